"""Transforms that add a border, or shift the image by whole pixels."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from loaders.errors import LoaderError
from loaders.imaging.pixels import warp
from loaders.transforms.base import MAX_SIDE, Transform
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.layout import Step, new_step
from loaders.transforms.kernels.ops import moving
from loaders.transforms.native import PixelFormat
from loaders.transforms.spatial.base import BORDER_NUMBERS, Filling

_SHARES_BEFORE = {
    "center": (0.5, 0.5),
    "top_left": (0, 0),
    "top_right": (0, 1),
    "bottom_left": (1, 0),
    "bottom_right": (1, 1),
    "random": (layout.RANDOM_POSITION, layout.RANDOM_POSITION),
}
"""For each place of the image, the share of the padding that lies above it, and to its left."""


@dataclass(frozen=True)
class Padding(Filling, abstract=True):
    """A transform that adds a border."""

    resizes = True
    fixes_size = False
    is_measured_in_pixels = True

    def _padding_step(self, pixels: PixelFormat, **border_fields: Any) -> Step:
        mode = BORDER_NUMBERS[vars(self)["padding_mode"]]
        if mode == warp.CONSTANT:
            fill = self._fill_levels(pixels)
            return new_step(layout.CONSTANT_PAD, fill_levels=fill, **border_fields)
        return new_step(layout.PAD, moving.pad, padding_mode=mode, **border_fields)


@dataclass(frozen=True)
class Pad(Padding):
    """Pads by one number, by (left and right, top and bottom), or by (left, top, right, bottom).

    Constant padding may be negative, and then trims.
    """

    padding: int | Sequence[int]
    fill: int | Sequence[int] = 0
    padding_mode: str = "constant"
    _: KW_ONLY
    mask_fill: int = 0

    is_random = False
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_filling()
        self._check_padding(-MAX_SIDE if self.padding_mode == "constant" else 0)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [self._padding_step(pixels, padding=self.padding)]


@dataclass(frozen=True)
class PadIfNeeded(Padding):
    """Pads each side up to a minimum, or else to a multiple of its divisor.

    `position` is where the image lies: "center", "random", or a corner such as "top_left".
    """

    min_height: int | None = None
    min_width: int | None = None
    pad_height_divisor: int | None = None
    pad_width_divisor: int | None = None
    position: str = "center"
    _: KW_ONLY
    fill: int | Sequence[int] = 0
    padding_mode: str = "constant"
    mask_fill: int = 0

    @property
    def is_random(self) -> bool:
        return self.position == "random"

    def __post_init__(self) -> None:
        for side in ("height", "width"):
            names = (f"min_{side}", f"pad_{side}_divisor")
            given = [name for name in names if getattr(self, name) is not None]
            if len(given) != 1:
                raise LoaderError(f"PadIfNeeded takes either {names[0]} or {names[1]}.")
            self._check_int(given[0], 1)
        self._check_choice("position", _SHARES_BEFORE)
        self._check_filling()

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = self._padding_step(
            pixels,
            min_size=(self.min_height or 0, self.min_width or 0),
            divisors=(self.pad_height_divisor or 0, self.pad_width_divisor or 0),
            position=_SHARES_BEFORE[self.position],
        )
        return [step]

    def for_validation(self) -> list[Transform]:
        return [dataclasses.replace(self, position="center") if self.is_random else self]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        def missing(side: int, least: int | None, divisor: int | None) -> int:
            return -side % divisor if divisor else max((least or 0) - side, 0)

        def pad(image: Any) -> Any:
            rows = missing(image.shape[1], self.min_height, self.pad_height_divisor)
            columns = missing(image.shape[2], self.min_width, self.pad_width_divisor)
            return v2.functional.pad(image, [0, 0, columns, rows])

        return [pad]


@dataclass(frozen=True)
class RandomTranslate(Filling):
    """Shifts by up to `padding` whole pixels along each axis, and fills the gap."""

    padding: int
    fill: int | Sequence[int] = 0
    _: KW_ONLY
    mask_fill: int = 0

    is_random = True
    resizes = False
    fixes_size = False
    is_measured_in_pixels = True

    def __post_init__(self) -> None:
        self._check_int("padding", 0)
        self._check_filling()

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        fill = self._fill_levels(pixels)
        return [new_step(layout.TRANSLATE, padding=self.padding, fill_levels=fill)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [lambda image: v2.RandomCrop(image.shape[1:], self.padding)(image)]
