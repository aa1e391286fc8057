"""rocAL's operators. Means and deviations are on the scale of 0 to 255."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loaders import transforms as T
from loaders.errors import LoaderError, check_choice, checked_int, warn
from loaders.rocal import decoders, random, readers, types
from loaders.rocal.graph import CoinFlip, Images, current, strict, unsupported
from loaders.transforms.spatial import FittedResize, PlacedCrop

__all__ = ["crop_mirror_normalize", "decoders", "one_hot", "random", "readers", "resize"]

_FILTERS = {
    types.LINEAR_INTERPOLATION: "bilinear",
    types.TRIANGULAR_INTERPOLATION: "bilinear",
    types.CUBIC_INTERPOLATION: "bicubic",
    types.NEAREST_NEIGHBOR_INTERPOLATION: "nearest",
}
_FITS = (types.SCALING_MODE_NOT_SMALLER, types.SCALING_MODE_NOT_LARGER)
_FLOATS = {types.FLOAT: "float32", types.FLOAT16: "float16"}


def _continued(images: Any, operator: str) -> Images:
    if not isinstance(images, Images):
        raise LoaderError(f"{operator} takes decoded images, not {images!r:.60}.")
    if images.dtype != types.UINT8:
        raise LoaderError(
            f"{operator} cannot follow an operator whose output_dtype is {images.dtype}."
        )
    return images


def _normalising(mean: Any, std: Any, dtype: str) -> list[T.Transform]:
    mean, std = (np.atleast_1d(np.asarray(values, float)) for values in (mean, std))
    if dtype not in _FLOATS:
        if mean.any() or (std != 1).any():
            raise LoaderError("A mean or std needs output_dtype=types.FLOAT or types.FLOAT16.")
        return []
    if 0 < mean.max() <= 1 and std.max() <= 1:
        warn(
            f"mean={mean.tolist()} and std={std.tolist()} look as if they are for pixels from 0 to "
            "1, but these run to 255. Multiply both by 255."
        )
    order = (
        -1 if current().settings.get("output_type") == types.BGR else 1
    )  # Channels are swapped last.
    return [
        T.Normalize(
            (mean[::order] / 255).tolist(), (std[::order] / 255).tolist(), dtype=_FLOATS[dtype]
        )
    ]


@strict
def resize(
    images: Any,
    *,
    max_size: Any = (),
    resize_longer: int = 0,
    resize_shorter: int = 0,
    resize_width: int = 0,
    resize_height: int = 0,
    resize_x: int = 0,
    resize_y: int = 0,
    scaling_mode: str = types.SCALING_MODE_DEFAULT,
    interpolation_type: str = types.LINEAR_INTERPOLATION,
    antialias: bool = True,
    device: str | None = None,
    output_layout: str = types.NHWC,
    output_dtype: str = types.UINT8,
) -> Images:
    given, (height, width) = (
        _continued(images, "resize"),
        (resize_height or resize_y, resize_width or resize_x),
    )
    check_choice("interpolation_type", interpolation_type, _FILTERS)
    check_choice(
        "scaling_mode",
        scaling_mode,
        (
            types.SCALING_MODE_DEFAULT,
            *_FITS,
            *[types.SCALING_MODE_STRETCH] * bool(height and width),
        ),
    )
    if sum(map(bool, (height or width, resize_shorter, resize_longer))) != 1:
        raise LoaderError(
            "resize takes one of: a width or height or both, resize_shorter, resize_longer."
        )
    if not antialias or (np.size(max_size) and not (resize_shorter and np.size(max_size) == 1)):
        raise LoaderError(
            "resize always antialiases, and takes max_size only as one number, with resize_shorter."
        )
    interpolation, is_fixed = (
        _FILTERS[interpolation_type],
        height and width and scaling_mode not in _FITS,
    )
    step: T.Transform
    if given.random_crop:
        if not is_fixed:
            raise LoaderError("After a random crop, resize needs both a width and a height.")
        current().draw(given, "random crop")
        step = T.RandomResizedCrop((height, width), *given.random_crop, interpolation)
    elif is_fixed:
        step = T.Resize((height, width), interpolation)
    elif np.size(max_size):
        step = T.Resize(resize_shorter, interpolation, np.ravel(max_size).item())
    else:
        side, covers = (
            resize_shorter or resize_longer,
            bool(resize_shorter) or scaling_mode == types.SCALING_MODE_NOT_SMALLER,
        )
        step = FittedResize(
            side or height, side or width, covers and not resize_longer, interpolation
        )
    return Images(
        (*given.steps, step, *_normalising(0, 1, output_dtype)), None, output_layout, output_dtype
    )


@strict
def crop_mirror_normalize(
    images: Any,
    *,
    crop: Sequence[int] = (0, 0),
    crop_pos_x: float = 0.5,
    crop_pos_y: float = 0.5,
    crop_w: int = 0,
    crop_h: int = 0,
    mean: Any = (0.0,),
    std: Any = (1.0,),
    mirror: Any = 1,
    device: str | None = None,
    output_layout: str = types.NHWC,
    output_dtype: str = types.UINT8,
    image_type: str | None = None,
    pad_output: bool = False,
) -> Images:
    given = _continued(images, "crop_mirror_normalize")
    current().note(output_type=image_type)
    if given.random_crop or pad_output:
        raise LoaderError(
            "pad_output is not supported." if pad_output else "After a random crop comes a resize."
        )
    size = tuple(np.ravel(crop).tolist()) if np.any(crop) else (crop_h, crop_w)
    steps: list[T.Transform] = [PlacedCrop(size, (crop_pos_y, crop_pos_x))] if any(size) else []
    if isinstance(mirror, CoinFlip):
        current().draw(mirror, "coin_flip")
    chance = (
        mirror.probability
        if isinstance(mirror, CoinFlip)
        else checked_int("mirror", int(mirror) if isinstance(mirror, bool) else mirror, 0, 1)
    )
    steps += [T.RandomHorizontalFlip(chance), *_normalising(mean, std, output_dtype)]
    return Images((*given.steps, *steps), None, output_layout, output_dtype)


@strict
def one_hot(labels: Any, num_classes: int = 0, device: str | None = None) -> list[Any]:
    current().note(num_classes=checked_int("num_classes", num_classes, 1))
    return []


def __getattr__(name: str) -> Any:
    unsupported(f"fn.{name}")
