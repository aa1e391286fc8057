"""The bases of the transforms that move pixels."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, checked_int
from loaders.imaging.pixels import warp
from loaders.imaging.resampling import axis
from loaders.transforms.base import MAX_SIDE
from loaders.transforms.forms import PIL, entry_for_image, entry_for_mask
from loaders.transforms.kernels.branching import one_of
from loaders.transforms.kernels.layout import Step, new_step
from loaders.transforms.native import FILTER_NUMBERS, Native, PixelFormat

BORDER_NUMBERS = {
    "constant": warp.CONSTANT,
    "edge": warp.EDGE,
    "reflect": warp.REFLECT,
    "symmetric": warp.SYMMETRIC,
    "wrap": warp.WRAP,
}
_OPENCV_INTERPOLATIONS = ("linear", "cubic", "nearest-corner")
"""With these, a mask is resized as OpenCV's nearest does it."""
_WITHOUT_ANTIALIASING = {"bilinear": "linear", "bicubic": "cubic"}
_INT32 = np.iinfo(np.int32)


def sized_step(kind: int, size: Any, **other_fields: Any) -> Step:
    """Makes a step from a `size` that has been checked to be a height and a width."""
    height, width = size
    return new_step(kind, height=height, width=width, **other_fields)


@dataclass(frozen=True)
class Spatial(Native, abstract=True):
    """A transform that only moves pixels. The same steps run on the image's mask and boxes."""

    moves_pixels = True

    @property
    def followed_by(self) -> tuple[type[fields.Annotation], ...]:
        return fields.Mask, fields.Boxes

    @property
    def commutes_with_scaling(self) -> bool:
        # A fill would be on another scale, and a cubic's overshoot is clipped only in uint8.
        has_fill = any(vars(self).get("fill", ()))
        overshoots = vars(self).get("interpolation") in ("bicubic", "cubic", "random")
        return not (has_fill or overshoots)


@dataclass(frozen=True)
class Resampling(Spatial, abstract=True):
    """A transform that resizes, with its argument `interpolation`."""

    resizes = True

    @abstractmethod
    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        """Its steps, of which each that resamples has these fields."""

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        chosen = vars(self)["interpolation"]
        names = ["bilinear", "bicubic"] if chosen == "random" else [chosen]
        at_corners = chosen in _OPENCV_INTERPOLATIONS
        filters = dict.fromkeys(map(pixels.filter_number, names))
        alternatives = [
            self._resizing_steps(filter=n, samples_corners=at_corners and n == axis.NEAREST)
            for n in filters
        ]
        return one_of(alternatives, [1] * len(alternatives))

    def _check_interpolation(self, may_be_random: bool = False) -> None:
        self._check_choice("interpolation", [*FILTER_NUMBERS, *["random"] * may_be_random])

    def _fixed_interpolation(self) -> str:
        """The interpolation for validation. timm also takes bilinear where training draws one."""
        chosen: str = vars(self)["interpolation"]
        return "bilinear" if chosen == "random" else chosen

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        arguments = super().arguments_from_torchvision(theirs, form)
        name = arguments["interpolation"]
        if name == "nearest-exact":
            name = "nearest"
        elif form != PIL and name == "nearest":
            name = "nearest-corner"
        elif form != PIL and not theirs.antialias:
            name = _WITHOUT_ANTIALIASING.get(name, name)
        return arguments | {"interpolation": name}


@dataclass(frozen=True)
class Filling(Spatial, abstract=True):
    """A transform that may show what lies beyond the image's edges.

    It has the arguments `fill` and `mask_fill`, and may have a `padding_mode`.
    """

    def _check_filling(self) -> None:
        self._check_fill()
        self._check_int("mask_fill", _INT32.min, _INT32.max)
        if "padding_mode" in vars(self):
            self._check_choice("padding_mode", BORDER_NUMBERS)

    def _check_padding(self, lowest: int) -> None:
        """Makes `padding` the four numbers for left, top, right and bottom."""
        label = self._label("padding")
        sides = [checked_int(label, n, lowest, MAX_SIDE) for n in self._values("padding", 1, 2, 4)]
        self._set(padding=tuple(sides * (4 // len(sides))))

    def _fill_levels(self, pixels: PixelFormat) -> int:
        return self._packed_fill(pixels, vars(self)["fill"], vars(self)["mask_fill"])

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        fill = theirs.fill
        mask_fill: Any = 0
        if isinstance(fill, Mapping):  # By the class of the input, as v2 allows.
            fill, mask_fill = entry_for_image(fill, form), entry_for_mask(fill) or 0
        elif ".v2." in type(theirs).__module__ and isinstance(fill, int | float):
            mask_fill = fill
        levels = np.atleast_1d(fill or 0)
        if (levels % 1).any():
            raise LoaderError(f"Its fill of {fill} is not a level of a uint8 image.")
        fills = {"fill": levels.astype(int).tolist(), "mask_fill": int(np.ravel(mask_fill)[0])}
        return super().arguments_from_torchvision(theirs, form) | fills
