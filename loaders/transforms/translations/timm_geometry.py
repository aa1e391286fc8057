"""The translations of timm's crops, resizes and erasing."""

import math
from typing import Any

from loaders.errors import LoaderError
from loaders.transforms.adapters.libraries import TIMM
from loaders.transforms.base import Transform
from loaders.transforms.forms import PIL
from loaders.transforms.photometric.erasing import TimmErasing
from loaders.transforms.spatial.crops import CenterCrop, RandomCrop, RandomResizedCrop
from loaders.transforms.spatial.padding import Pad, PadIfNeeded
from loaders.transforms.spatial.resizes import ResizeKeepRatio
from loaders.transforms.translations.registry import translates

_KEEP_RATIO_ARGUMENTS = (
    "size longest random_scale_prob random_scale_range random_scale_area random_aspect_prob "
    "random_aspect_range"
)
_ERASING_RANGES = "min_area max_area min_aspect max_aspect min_count max_count"


def _interpolation(theirs: Any, form: str) -> str:
    given = theirs.interpolation
    modes = given if isinstance(given, tuple | list) else [given]
    names = [str(getattr(mode, "value", mode)) for mode in modes]
    if len(names) > 1 and sorted(names) != ["bicubic", "bilinear"]:
        raise LoaderError(f"It draws its interpolation from {names}.")
    if names == ["nearest"] and form != PIL:
        return "nearest-corner"
    return "random" if len(names) > 1 else names[0]


@translates(TIMM, "RandomResizedCropAndInterpolation", "size scale ratio interpolation")
def _random_resized_crop(theirs: Any, form: str) -> Transform:
    return RandomResizedCrop(theirs.size, theirs.scale, theirs.ratio, _interpolation(theirs, form))


@translates(TIMM, "ResizeKeepRatio", f"interpolation {_KEEP_RATIO_ARGUMENTS}")
def _resize_keep_ratio(theirs: Any, form: str) -> Transform:
    arguments = {name: getattr(theirs, name) for name in _KEEP_RATIO_ARGUMENTS.split()}
    return ResizeKeepRatio(interpolation=_interpolation(theirs, form), **arguments)


def _padding(theirs: Any, position: str) -> Transform:
    height, width = theirs.size
    mode = theirs.padding_mode
    return PadIfNeeded(height, width, position=position, fill=theirs.fill, padding_mode=mode)


@translates(TIMM, "CenterCropOrPad", "size fill padding_mode")
def _center_crop_or_pad(theirs: Any, form: str) -> list[Transform]:
    return [_padding(theirs, "center"), CenterCrop(theirs.size)]


@translates(TIMM, "RandomCropOrPad", "size fill padding_mode")
def _random_crop_or_pad(theirs: Any, form: str) -> list[Transform]:
    return [_padding(theirs, "random"), RandomCrop(theirs.size)]


@translates(TIMM, "TrimBorder", "border_size")
def _trim_border(theirs: Any, form: str) -> Transform:
    return Pad(-theirs.border_size)


# `num_splits` and `device` matter only to a call on a whole batch.
@translates(TIMM, "RandomErasing", f"probability mode num_splits device {_ERASING_RANGES}")
def _random_erasing(theirs: Any, form: str) -> Transform:
    return TimmErasing(
        p=theirs.probability,
        scale=(theirs.min_area, theirs.max_area),
        ratio=[round(math.exp(end), 12) for end in theirs.log_aspect_ratio],
        mode="pixel" if theirs.per_pixel else "rand" if theirs.rand_color else "const",
        count=(theirs.min_count, theirs.max_count),
    )
