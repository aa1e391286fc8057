"""Transforms that crop, and may resize the crop."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from loaders.errors import check_flag, checked_float
from loaders.imaging.pixels import warp
from loaders.transforms.base import MAX_SIDE, Transform
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import moving
from loaders.transforms.native import MIN_RATIO, PixelFormat
from loaders.transforms.spatial.base import BORDER_NUMBERS, Filling, Resampling, Spatial, sized_step
from loaders.transforms.spatial.resizes import Resize

_IMAGENET_CROP_SHARE = 224 / 256


def resize_and_center_crop(size: Any, interpolation: str = "bilinear") -> list[Transform]:
    """ImageNet's usual validation transforms, for a crop of this height and width."""
    side = min(round(max(size) / _IMAGENET_CROP_SHARE), MAX_SIDE)
    return [Resize(side, interpolation), CenterCrop(size)]


@dataclass(frozen=True)
class RandomResizedCrop(Resampling):
    """Crops a random share (`scale`) of the area at a random aspect `ratio`, and resizes it."""

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"

    is_random = True
    fixes_size = True
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_range("scale", 0)
        self._check_range("ratio", MIN_RATIO)
        self._check_size()
        self._check_interpolation(may_be_random=True)

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        ranges = {"area_range": self.scale, "aspect_range": self.ratio}
        return [sized_step(layout.RANDOM_RESIZED_CROP, self.size, **ranges, **filter_fields)]

    def for_validation(self) -> list[Transform]:
        return resize_and_center_crop(self.size, self._fixed_interpolation())


@dataclass(frozen=True)
class RandomSizedCrop(Resampling):
    """Crops a box whose height in pixels is from the range `min_max_height`, and resizes it."""

    min_max_height: Sequence[int]
    size: int | Sequence[int]
    w2h_ratio: float = 1.0
    """The box's width, as a multiple of its height."""
    interpolation: Any = "linear"

    is_random = True
    fixes_size = True
    is_measured_in_pixels = True

    def __post_init__(self) -> None:
        self._check_whole_range("min_max_height", 1)
        self._check_size()
        self._check_float("w2h_ratio", MIN_RATIO, MAX_SIDE)
        self._check_interpolation()

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        ranges = {"side_range": self.min_max_height, "aspect_range": self.w2h_ratio}
        return [sized_step(layout.RANDOM_SIZED_CROP, self.size, **ranges, **filter_fields)]

    def for_validation(self) -> list[Transform]:
        return [Resize(self.size, self.interpolation)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomResizedCrop(self.size)]


@dataclass(frozen=True)
class CenterCrop(Spatial):
    """Crops the middle. A smaller image is padded with zeros."""

    size: int | Sequence[int]

    is_random = False
    resizes = True
    fixes_size = True
    is_measured_in_pixels = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_size()

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [sized_step(layout.CENTER_CROP, self.size, position=(0.5, 0.5))]


@dataclass(frozen=True)
class RandomCrop(Filling):
    """Pads, and then crops at a random position.

    `padding` is one number, (left and right, top and bottom), or (left, top, right, bottom).
    `mask_fill` is what constant padding is in a mask, such as the loss's ignored label.
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: int | Sequence[int] = 0
    padding_mode: str = "constant"
    _: KW_ONLY
    mask_fill: int = 0

    is_random = True
    resizes = True
    fixes_size = True
    is_measured_in_pixels = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_size()
        if self.padding is not None:
            self._check_padding(0)
        check_flag(self._label("pad_if_needed"), self.pad_if_needed)
        self._check_filling()

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        fill = self._fill_levels(pixels)
        padding = {"padding": self.padding or 0, "pads_to_fit": self.pad_if_needed}
        mode = BORDER_NUMBERS[self.padding_mode]
        if mode == warp.CONSTANT:
            return [sized_step(layout.RANDOM_CROP, self.size, fill_levels=fill, **padding)]
        return [
            sized_step(layout.PAD, self.size, callback=moving.pad, padding_mode=mode, **padding),
            sized_step(layout.RANDOM_CROP, self.size, fill_levels=fill),
        ]

    def for_validation(self) -> list[Transform]:
        return [CenterCrop(self.size)]

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        arguments = super().arguments_from_torchvision(theirs, form)
        if ".v2." in type(theirs).__module__ and theirs.padding:
            left, right, top, bottom = theirs.padding
            arguments["padding"] = (left, top, right, bottom)
        return arguments


@dataclass(frozen=True)
class PlacedCrop(Spatial):
    """Crops at a fixed position.

    `place` is the share of the spare rows that lie above it, and of the columns to its left.
    """

    size: int | Sequence[int]
    place: Sequence[float]

    is_random = False
    resizes = True
    fixes_size = True
    is_measured_in_pixels = True

    def __post_init__(self) -> None:
        label = self._label("place")
        self._set(place=tuple(checked_float(label, n, 0, 1) for n in self._values("place", 2)))
        self._check_size()

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [sized_step(layout.PLACED_CROP, self.size, position=self.place)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.CenterCrop(self.size)]


@dataclass(frozen=True)
class StrictCenterCrop(Spatial):
    """Crops the middle as albumentations does: it rounds the offset down, and never pads."""

    size: int | Sequence[int]

    is_random = False
    resizes = True
    fixes_size = True
    is_measured_in_pixels = True

    def __post_init__(self) -> None:
        self._check_size()

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [sized_step(layout.PLACED_CROP, self.size, position=(0.5, 0.5), rounds_down=True)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.CenterCrop(self.size)]


@dataclass(frozen=True)
class CenterResizedCrop(Resampling):
    """Resizes the middle square, whose side is `ratio` of the shorter side."""

    size: int | Sequence[int]
    ratio: float
    interpolation: Any = "bilinear"

    is_random = False
    fixes_size = True
    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        self._check_float("ratio", MIN_RATIO, 1)
        self._check_size()
        self._check_interpolation()

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        kind = layout.CENTER_RESIZED_CROP
        return [sized_step(kind, self.size, side_share=self.ratio, **filter_fields)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        area = self.ratio**2
        return [v2.RandomResizedCrop(self.size, scale=(area, area), ratio=(1, 1))]
