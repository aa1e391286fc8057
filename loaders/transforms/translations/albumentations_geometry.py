"""The translations of albumentations' crops, resizes, flips, warps and dropout."""

from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.transforms.adapters.libraries import ALBUMENTATIONS
from loaders.transforms.base import Transform
from loaders.transforms.choosing import with_chance
from loaders.transforms.photometric.erasing import CoarseDropout
from loaders.transforms.spatial.crops import (
    PlacedCrop,
    RandomCrop,
    RandomResizedCrop,
    RandomSizedCrop,
    StrictCenterCrop,
)
from loaders.transforms.spatial.flips import (
    RandomHorizontalFlip,
    RandomRotate90,
    RandomVerticalFlip,
    Transpose,
)
from loaders.transforms.spatial.padding import Pad, PadIfNeeded
from loaders.transforms.spatial.resizes import LongestMaxSize, RandomScale, Resize, SmallestMaxSize
from loaders.transforms.spatial.warps import Affine
from loaders.transforms.translations.registry import translates

# By the numbers of OpenCV's INTER_ and BORDER_ constants.
_RESIZE_INTERPOLATIONS = {0: "nearest-corner", 1: "linear", 2: "cubic", 3: "area", 5: "linear"}
_WARP_INTERPOLATIONS = {0: "nearest", 1: "linear", 2: "cubic", 3: "linear"}
_PADDING_MODES = {0: "constant", 1: "edge", 2: "symmetric", 3: "wrap", 4: "reflect"}

_FILLING = "border_mode fill fill_mask"
_WARPING = f"interpolation p {_FILLING}"
_CROPPING = f"height width pad_if_needed pad_position p {_FILLING}"


def _interpolation(theirs: Any, names: dict[int, str] = _RESIZE_INTERPOLATIONS) -> str:
    if theirs.interpolation not in names:
        raise LoaderError(f"OpenCV's interpolation {theirs.interpolation} has no native kernel.")
    return names[theirs.interpolation]


def _filling(theirs: Any) -> dict[str, Any]:
    """The arguments that say what lies beyond the image's edges."""
    mode = _PADDING_MODES[theirs.border_mode]
    if mode != "constant":
        return {"padding_mode": mode}
    # OpenCV rounds a fill. A mask has one channel, and so takes the first number.
    levels = np.round(np.atleast_1d(theirs.fill)).astype(int).tolist()
    if len(set(levels)) == 1:  # It then fits any number of channels, as it does there.
        levels = levels[:1]
    return {"fill": levels, "mask_fill": round(np.ravel(theirs.fill_mask)[0])}


@translates(ALBUMENTATIONS, "NoOp", "p")
def _no_op(theirs: Any, form: str) -> list[Transform]:
    return []


@translates(ALBUMENTATIONS, "HorizontalFlip", "p")
def _horizontal_flip(theirs: Any, form: str) -> Transform:
    return RandomHorizontalFlip(theirs.p)


@translates(ALBUMENTATIONS, "VerticalFlip", "p")
def _vertical_flip(theirs: Any, form: str) -> Transform:
    return RandomVerticalFlip(theirs.p)


@translates(ALBUMENTATIONS, "Transpose", "p")
def _transpose(theirs: Any, form: str) -> Transform:
    return Transpose(theirs.p)


@translates(ALBUMENTATIONS, "RandomRotate90", "p")
def _random_rotate_90(theirs: Any, form: str) -> Transform:
    return RandomRotate90(theirs.p)


@translates(ALBUMENTATIONS, "D4", "p")
@translates(ALBUMENTATIONS, "SquareSymmetry", "p")
def _square_symmetry(theirs: Any, form: str) -> list[Transform]:
    return with_chance([RandomRotate90(), RandomHorizontalFlip()], theirs.p)


@translates(ALBUMENTATIONS, "Resize", "height width interpolation p")
def _resize(theirs: Any, form: str) -> list[Transform]:
    return with_chance([Resize((theirs.height, theirs.width), _interpolation(theirs))], theirs.p)


@translates(ALBUMENTATIONS, "LongestMaxSize", "max_size interpolation p")
def _longest_max_size(theirs: Any, form: str) -> list[Transform]:
    return with_chance([LongestMaxSize(theirs.max_size, _interpolation(theirs))], theirs.p)


@translates(ALBUMENTATIONS, "SmallestMaxSize", "max_size interpolation p")
def _smallest_max_size(theirs: Any, form: str) -> list[Transform]:
    return with_chance([SmallestMaxSize(theirs.max_size, _interpolation(theirs))], theirs.p)


@translates(ALBUMENTATIONS, "RandomScale", "scale_limit interpolation p")
def _random_scale(theirs: Any, form: str) -> Transform:
    return RandomScale(theirs.scale_limit, _interpolation(theirs), theirs.p)


@translates(ALBUMENTATIONS, "RandomResizedCrop", "size scale ratio interpolation p")
def _random_resized_crop(theirs: Any, form: str) -> list[Transform]:
    crop = RandomResizedCrop(theirs.size, theirs.scale, theirs.ratio, _interpolation(theirs))
    return with_chance([crop], theirs.p)


@translates(ALBUMENTATIONS, "RandomSizedCrop", "min_max_height size w2h_ratio interpolation p")
def _random_sized_crop(theirs: Any, form: str) -> list[Transform]:
    interpolation = _interpolation(theirs)
    crop = RandomSizedCrop(theirs.min_max_height, theirs.size, theirs.w2h_ratio, interpolation)
    return with_chance([crop], theirs.p)


def _padded_crop(theirs: Any, crop: Transform) -> list[Transform]:
    if not theirs.pad_if_needed:
        return with_chance([crop], theirs.p)
    sides = (theirs.height, theirs.width)
    padding = PadIfNeeded(*sides, position=theirs.pad_position, **_filling(theirs))
    return with_chance([padding, crop], theirs.p)


@translates(ALBUMENTATIONS, "RandomCrop", _CROPPING)
def _random_crop(theirs: Any, form: str) -> list[Transform]:
    return _padded_crop(theirs, RandomCrop((theirs.height, theirs.width)))


@translates(ALBUMENTATIONS, "CenterCrop", _CROPPING)
def _center_crop(theirs: Any, form: str) -> list[Transform]:
    return _padded_crop(theirs, StrictCenterCrop((theirs.height, theirs.width)))


@translates(ALBUMENTATIONS, "Crop", f"x_min y_min x_max y_max pad_position p {_FILLING}")
def _crop(theirs: Any, form: str) -> list[Transform]:
    up_to_far_corner = PlacedCrop((theirs.y_max, theirs.x_max), (0, 0))
    return with_chance([up_to_far_corner, Pad((-theirs.x_min, -theirs.y_min, 0, 0))], theirs.p)


@translates(ALBUMENTATIONS, "Pad", f"padding p {_FILLING}")
def _pad(theirs: Any, form: str) -> list[Transform]:
    return with_chance([Pad(theirs.padding, **_filling(theirs))], theirs.p)


@translates(
    ALBUMENTATIONS,
    "PadIfNeeded",
    f"min_height min_width pad_height_divisor pad_width_divisor position p {_FILLING}",
)
def _pad_if_needed(theirs: Any, form: str) -> list[Transform]:
    divisors = (theirs.pad_height_divisor, theirs.pad_width_divisor)
    padding = PadIfNeeded(
        theirs.min_height, theirs.min_width, *divisors, theirs.position, **_filling(theirs)
    )
    return with_chance([padding], theirs.p)


def _warp(theirs: Any, **amounts: Any) -> Transform:
    interpolation = _interpolation(theirs, _WARP_INTERPOLATIONS)
    return Affine(interpolation=interpolation, p=theirs.p, **amounts, **_filling(theirs))


_AMOUNTS = "scale translate_percent translate_px rotate shear keep_ratio balanced_scale"
_LIMITS = "shift_limit shift_limit_x shift_limit_y scale_limit rotate_limit"


@translates(ALBUMENTATIONS, "Affine", f"{_AMOUNTS} {_WARPING}")
@translates(
    ALBUMENTATIONS, "ShiftScaleRotate", f"{_LIMITS} {_WARPING}"
)  # It keeps them as amounts.
def _affine(theirs: Any, form: str) -> Transform:
    return _warp(theirs, **{name: getattr(theirs, name) for name in _AMOUNTS.split()})


@translates(ALBUMENTATIONS, "Rotate", f"limit {_WARPING}")
def _rotate(theirs: Any, form: str) -> Transform:
    return _warp(theirs, rotate=theirs.limit)


@translates(
    ALBUMENTATIONS, "CoarseDropout", "num_holes_range hole_height_range hole_width_range fill p"
)
def _coarse_dropout(theirs: Any, form: str) -> Transform:
    if isinstance(theirs.fill, str):
        raise LoaderError(f"Its fill {theirs.fill!r} has no native kernel.")
    sides = (theirs.hole_height_range, theirs.hole_width_range)
    return CoarseDropout(theirs.num_holes_range, *sides, theirs.fill, theirs.p)
