"""Transforms that move pixels. Masks and boxes follow them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from loaders.errors import LoaderError, check_flag, checked_float, checked_int
from loaders.transforms.base import MAX_SIDE, Transform

FILTERS = ("bilinear", "bicubic", "area", "nearest")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


@dataclass(frozen=True)
class Spatial(Transform):
    pass


@dataclass(frozen=True)
class RandomResizedCrop(Spatial):
    """Crops a random share (`scale`) of the area at a random aspect `ratio`, and resizes it."""

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"

    def __post_init__(self) -> None:
        scale, ratio = self._range("scale", 0), self._range("ratio", 1e-6)
        self._set(size=self._height_and_width(), scale=scale, ratio=ratio)
        self._check_choice("interpolation", FILTERS)


@dataclass(frozen=True)
class Resize(Spatial):
    """Resizes to (height, width), or the shorter side to `size` and the longer in `max_size`."""

    size: int | Sequence[int]
    interpolation: Any = "bilinear"
    max_size: int | None = None

    def __post_init__(self) -> None:
        self._check_choice("interpolation", FILTERS)
        sides = self._sides()
        self._set(size=sides[0] if len(sides) == 1 else tuple(sides))
        if self.max_size is not None:
            if len(sides) == 2:
                raise LoaderError("Resize takes max_size only when size is one number.")
            label = self._label("max_size")
            self._set(max_size=checked_int(label, self.max_size, sides[0] + 1, MAX_SIDE))


@dataclass(frozen=True)
class CenterCrop(Spatial):
    """Crops the middle. A smaller image is padded with zeros."""

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        self._set(size=self._height_and_width())


@dataclass(frozen=True)
class RandomHorizontalFlip(Spatial):
    """Mirrors left and right with probability `p`."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self._check_chance()


@dataclass(frozen=True)
class RandomVerticalFlip(Spatial):
    """Mirrors top and bottom with probability `p`."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self._check_chance()


@dataclass(frozen=True)
class RandomCrop(Spatial):
    """Pads, and then crops at a random place.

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

    def __post_init__(self) -> None:
        self._set(size=self._height_and_width())
        if self.padding is not None:
            sides = [
                checked_int(self._label("padding"), n, 0, MAX_SIDE)
                for n in self._values("padding", 1, 2, 4)
            ]
            self._set(padding=tuple(sides * (4 // len(sides))))
        check_flag(self._label("pad_if_needed"), self.pad_if_needed)
        self._check_fill()
        self._check_choice("padding_mode", PADDING_MODES)
        self._check_int("mask_fill", -(2**31), 2**31 - 1)


@dataclass(frozen=True)
class RandomTranslate(Spatial):
    """Shifts by up to `padding` whole pixels along each axis, and fills the gap."""

    padding: int
    fill: int | Sequence[int] = 0
    _: KW_ONLY
    mask_fill: int = 0

    def __post_init__(self) -> None:
        self._check_int("padding", 0)
        self._check_fill()
        self._check_int("mask_fill", -(2**31), 2**31 - 1)


@dataclass(frozen=True)
class PlacedCrop(Spatial):
    """`place` is the share of the spare rows that lie above it, and of the columns to its left."""

    size: int | Sequence[int]
    place: Sequence[float]

    def __post_init__(self) -> None:
        place = tuple(
            checked_float(self._label("place"), n, 0, 1) for n in self._values("place", 2)
        )
        self._set(size=self._height_and_width(), place=place)


@dataclass(frozen=True)
class CenterResizedCrop(Spatial):
    """Resizes the middle square, whose side is `ratio` of the shorter side."""

    size: int | Sequence[int]
    ratio: float
    interpolation: Any = "bilinear"

    def __post_init__(self) -> None:
        ratio = checked_float(self._label("ratio"), self.ratio, 1e-6, 1)
        self._set(size=self._height_and_width(), ratio=ratio)
        self._check_choice("interpolation", FILTERS)


@dataclass(frozen=True)
class FittedResize(Spatial):
    """Keeps the shape, and fits inside a box or else `covers` it. A side of 0 sets no bound."""

    height: int
    width: int
    covers: bool = False
    interpolation: Any = "bilinear"

    def __post_init__(self) -> None:
        self._check_int("height", 0)
        self._check_int("width", 0 if self.height else 1)
        check_flag(self._label("covers"), self.covers)
        self._check_choice("interpolation", FILTERS)
