"""Transforms that move pixels. Masks and boxes follow them."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, check_flag, checked_float, checked_int
from loaders.imaging import warp
from loaders.transforms.base import MAX_SIDE, Transform
from loaders.transforms.forms import PIL
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.layout import Step, new_step
from loaders.transforms.kernels.padding import pad
from loaders.transforms.native import FILTER_NUMBERS, MIN_RATIO, Native, PixelFormat

_PADDING_NUMBERS = {
    "constant": warp.CONSTANT,
    "edge": warp.EDGE,
    "reflect": warp.REFLECT,
    "symmetric": warp.SYMMETRIC,
}
_IMAGENET_CROP_SHARE = 224 / 256
_INT32 = np.iinfo(np.int32)


@dataclass(frozen=True)
class Spatial(Native, abstract=True):
    """A transform that only moves pixels. The same steps run on the image's mask and boxes."""

    moves_pixels = True

    @property
    def followed_by(self) -> tuple[type[fields.Annotation], ...]:
        return fields.Mask, fields.Boxes


def _sized_step(kind: int, size: Any, **other_fields: Any) -> Step:
    """Makes a step from a `size` that has been checked to be a height and a width."""
    height, width = size
    return new_step(kind, height=height, width=width, **other_fields)


def _with_our_filter(arguments: dict[str, Any], theirs: Any, form: str) -> dict[str, Any]:
    """The arguments of one of torchvision's resizes, with our name for its interpolation."""
    name = getattr(theirs.interpolation, "value", theirs.interpolation)
    if name == "nearest-exact":
        return arguments | {"interpolation": "nearest"}
    if form != PIL and (name == "nearest" or not theirs.antialias):
        raise LoaderError("On tensors, nearest is half a pixel off, and antialiasing is optional.")
    return arguments


def resize_and_center_crop(size: Any, interpolation: str = "bilinear") -> list[Transform]:
    """ImageNet's usual validation transforms, for a crop of this height and width."""
    side = min(round(max(size) / _IMAGENET_CROP_SHARE), MAX_SIDE)
    return [Resize(side, interpolation), CenterCrop(size)]


@dataclass(frozen=True)
class RandomResizedCrop(Spatial):
    """Crops a random share (`scale`) of the area at a random aspect `ratio`, and resizes it."""

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"

    is_random = True
    resizes = True
    fixes_size = True
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_range("scale", 0)
        self._check_range("ratio", MIN_RATIO)
        self._check_size()
        self._check_choice("interpolation", FILTER_NUMBERS)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = _sized_step(
            layout.RANDOM_RESIZED_CROP,
            self.size,
            area_range=self.scale,
            aspect_range=self.ratio,
            filter=pixels.filter_number(self.interpolation),
        )
        return [step]

    def for_validation(self) -> list[Transform]:
        return resize_and_center_crop(self.size, self.interpolation)

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        arguments = super().arguments_from_torchvision(theirs, form)
        return _with_our_filter(arguments, theirs, form)


@dataclass(frozen=True)
class Resize(Spatial):
    """Resizes to (height, width), or the shorter side to `size` and the longer in `max_size`."""

    size: int | Sequence[int]
    interpolation: Any = "bilinear"
    max_size: int | None = None

    is_random = False
    resizes = True
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    @property
    def fixes_size(self) -> bool:
        return not isinstance(self.size, int)

    def __post_init__(self) -> None:
        self._check_choice("interpolation", FILTER_NUMBERS)
        sides = self._sides()
        self._set(size=sides[0] if len(sides) == 1 else tuple(sides))
        if self.max_size is not None:
            if len(sides) == 2:
                raise LoaderError("Resize takes max_size only when size is one number.")
            self._check_int("max_size", sides[0] + 1)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        filter = pixels.filter_number(self.interpolation)
        if self.fixes_size:
            return [_sized_step(layout.RESIZE, self.size, filter=filter)]
        sides: dict[str, Any] = {"short_side": self.size, "max_long_side": self.max_size or 0}
        return [new_step(layout.RESIZE_SHORT_SIDE, filter=filter, **sides)]

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        if theirs.size is None:
            raise LoaderError("Resize needs a size as well as a max_size.")
        arguments = super().arguments_from_torchvision(theirs, form)
        return _with_our_filter(arguments, theirs, form)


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
        return [_sized_step(layout.CENTER_CROP, self.size, position=(0.5, 0.5))]


@dataclass(frozen=True)
class Flip(Spatial, abstract=True):
    """Mirrors one axis with probability `p`."""

    p: float = 0.5

    is_random = True
    resizes = False
    fixes_size = False
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)

    def is_certain(self) -> bool:
        return self.p in (0, 1)


@dataclass(frozen=True)
class RandomHorizontalFlip(Flip):
    """Mirrors left and right with probability `p`."""

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [new_step(layout.HORIZONTAL_FLIP, probability=self.p)]


@dataclass(frozen=True)
class RandomVerticalFlip(Flip):
    """Mirrors top and bottom with probability `p`."""

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [new_step(layout.VERTICAL_FLIP, probability=self.p)]


@dataclass(frozen=True)
class RandomCrop(Spatial):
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
            label = self._label("padding")
            sides = [checked_int(label, n, 0, MAX_SIDE) for n in self._values("padding", 1, 2, 4)]
            self._set(padding=tuple(sides * (4 // len(sides))))
        check_flag(self._label("pad_if_needed"), self.pad_if_needed)
        self._check_fill()
        self._check_choice("padding_mode", _PADDING_NUMBERS)
        self._check_int("mask_fill", _INT32.min, _INT32.max)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        fill = self._packed_fill(pixels, self.fill, self.mask_fill)
        padding = {"padding": self.padding or 0, "pads_to_fit": self.pad_if_needed}
        mode = _PADDING_NUMBERS[self.padding_mode]
        if mode == warp.CONSTANT:
            return [_sized_step(layout.RANDOM_CROP, self.size, fill_levels=fill, **padding)]
        return [
            _sized_step(layout.PAD, self.size, callback=pad, padding_mode=mode, **padding),
            _sized_step(layout.RANDOM_CROP, self.size, fill_levels=fill),
        ]

    def for_validation(self) -> list[Transform]:
        return [CenterCrop(self.size)]

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        arguments = super().arguments_from_torchvision(theirs, form)
        if ".v2." in type(theirs).__module__:
            if theirs.padding:
                left, right, top, bottom = theirs.padding
                arguments["padding"] = (left, top, right, bottom)
            if isinstance(theirs.fill, int):
                arguments["mask_fill"] = theirs.fill
        return arguments


@dataclass(frozen=True)
class RandomTranslate(Spatial):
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
        self._check_fill()
        self._check_int("mask_fill", _INT32.min, _INT32.max)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        fill = self._packed_fill(pixels, self.fill, self.mask_fill)
        return [new_step(layout.TRANSLATE, padding=self.padding, fill_levels=fill)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [lambda image: v2.RandomCrop(image.shape[1:], self.padding)(image)]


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
        return [_sized_step(layout.PLACED_CROP, self.size, position=self.place)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.CenterCrop(self.size)]


@dataclass(frozen=True)
class CenterResizedCrop(Spatial):
    """Resizes the middle square, whose side is `ratio` of the shorter side."""

    size: int | Sequence[int]
    ratio: float
    interpolation: Any = "bilinear"

    is_random = False
    resizes = True
    fixes_size = True
    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        self._check_float("ratio", MIN_RATIO, 1)
        self._check_size()
        self._check_choice("interpolation", FILTER_NUMBERS)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        kind = layout.CENTER_RESIZED_CROP
        filter = pixels.filter_number(self.interpolation)
        return [_sized_step(kind, self.size, side_share=self.ratio, filter=filter)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        area = self.ratio**2
        return [v2.RandomResizedCrop(self.size, scale=(area, area), ratio=(1, 1))]


@dataclass(frozen=True)
class FittedResize(Spatial):
    """Keeps the shape, and fits inside a box or else `covers` it. A side of 0 sets no bound."""

    height: int
    width: int
    covers: bool = False
    interpolation: Any = "bilinear"

    is_random = False
    resizes = True
    fixes_size = False
    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        self._check_int("height", 0)
        self._check_int("width", 0 if self.height else 1)
        check_flag(self._label("covers"), self.covers)
        self._check_choice("interpolation", FILTER_NUMBERS)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        box = (self.height, self.width)
        filter = pixels.filter_number(self.interpolation)
        return [_sized_step(layout.FITTED_RESIZE, box, covers=self.covers, filter=filter)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.Resize(max(self.height, self.width))]
