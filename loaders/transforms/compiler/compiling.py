"""From a native transform to the rows that kernels run."""

from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.native import Struct, new_struct
from loaders.transforms import photometric, spatial
from loaders.transforms.base import Transform
from loaders.transforms.kernels import layout as kinds
from loaders.transforms.kernels.layout import STEP


def rows_of(step: Transform, channels: int, mask_dtype: str | None = None) -> list[Struct]:
    """`channels` are those of its input. A mask takes the nearest value, and has its own fill."""
    shared: dict[str, Any] = {"channels": channels, "probability": getattr(step, "p", 1)}
    if interpolation := getattr(step, "interpolation", None):
        shared["filter"] = spatial.FILTERS.index("nearest" if mask_dtype else interpolation)
    if mask_dtype and hasattr(step, "mask_fill"):
        if not np.iinfo(mask_dtype).min <= step.mask_fill <= np.iinfo(mask_dtype).max:
            raise LoaderError(f"A mask of {mask_dtype} cannot hold mask_fill={step.mask_fill}.")
        shared["fill"] = step.mask_fill % 2**32
    elif hasattr(step, "fill"):
        shared["fill"] = _packed(step, step.fill, channels)
    if isinstance(size := getattr(step, "size", None), tuple):
        shared["height"], shared["width"] = size
    return [new_struct(STEP, **shared | row) for row in _own_values(step, channels)]


def _packed(step: Transform, levels: Any, channels: int) -> int:
    if isinstance(levels, str) or not all(0 <= level <= 255 for level in levels):
        raise LoaderError(f"Before Normalize, {step!r} needs values from 0 to 255.")
    if len(levels) not in (1, channels):
        raise LoaderError(f"{step!r} does not fit images of {channels} channel(s).")
    return int.from_bytes(bytes(np.resize(np.array(levels, np.uint8), 4)), "little")


def _ranges(*ranges: Any) -> dict[str, Any]:
    low, high = np.resize(ranges, (4, 2)).T
    return {"low": low, "high": high}


def _own_values(step: Any, channels: int) -> list[dict[str, Any]]:
    match step:
        case spatial.RandomResizedCrop(_, scale, ratio):
            return [{"kind": kinds.RANDOM_RESIZED_CROP, **_ranges(scale, ratio)}]
        case spatial.CenterResizedCrop(_, ratio):
            return [{"kind": kinds.CENTER_RESIZED_CROP, "low": ratio}]
        case spatial.Resize(int(side), _, max_size):
            return [
                {"kind": kinds.RESIZE_SHORT_SIDE, "short_side": side, "max_size": max_size or 0}
            ]
        case spatial.Resize():
            return [{"kind": kinds.RESIZE}]
        case spatial.FittedResize(height, width, covers):
            return [{"kind": kinds.FITTED_RESIZE, "height": height, "width": width, "mode": covers}]
        case spatial.CenterCrop():
            return [{"kind": kinds.CENTER_CROP, "low": 0.5}]
        case spatial.PlacedCrop(_, place):
            return [{"kind": kinds.PLACED_CROP, "low": [*place, 0, 0]}]
        case spatial.RandomCrop(_, padding, pad_if_needed, _, mode):
            pads = {"padding": padding or 0, "pads_to_fit": pad_if_needed}
            if mode == "constant":
                return [{"kind": kinds.RANDOM_CROP, **pads}]
            return [
                {"kind": kinds.PAD, "mode": spatial.PADDING_MODES.index(mode), **pads},
                {"kind": kinds.RANDOM_CROP},
            ]
        case spatial.RandomTranslate(padding):
            return [{"kind": kinds.TRANSLATE, "padding": padding}]
        case spatial.RandomHorizontalFlip():
            return [{"kind": kinds.FLIP}]
        case spatial.RandomVerticalFlip():
            return [{"kind": kinds.VERTICAL_FLIP}]
        case photometric.Cutout(side):
            return [{"kind": kinds.CUTOUT, "height": side, "width": side}]
        case photometric.RandomErasing(_, scale, ratio, value):
            return [
                {
                    "kind": kinds.ERASE,
                    "fill": _packed(step, value, channels),
                    **_ranges(scale, ratio),
                }
            ]
        case photometric.ColorJitter():
            return [
                {
                    "kind": kinds.JITTER,
                    **_ranges(step.brightness, step.contrast, step.saturation, step.hue),
                }
            ]
        case photometric.Grayscale(count):
            return [{"kind": kinds.GREY, "channels": count}]
        case photometric.RandomGrayscale():
            return [{"kind": kinds.GREY}]
        case photometric.RandAugment(repeats, magnitude, bins):
            return [
                {"kind": kinds.RAND_AUGMENT, "repeats": repeats, "low": magnitude, "bins": bins}
            ]
        case photometric.TrivialAugmentWide(bins):
            return [{"kind": kinds.TRIVIAL_AUGMENT, "repeats": 1, "bins": bins}]
    raise AssertionError(f"{step!r} has no kernel")
