"""rocAL's operators. Means and deviations are on the scale of 0 to 255."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loaders import transforms as T
from loaders.errors import LoaderError, check_choice, checked_int, warn
from loaders.rocal import decoders, random, readers, types
from loaders.rocal.graph import (
    CoinFlip,
    Images,
    current_graph,
    raise_unsupported,
    reports_bad_arguments,
)
from loaders.transforms.spatial import FittedResize, PlacedCrop

__all__ = [
    "center_crop",
    "crop",
    "crop_mirror_normalize",
    "decoders",
    "flip",
    "one_hot",
    "random",
    "readers",
    "resize",
    "resize_mirror_normalize",
]

_FILTERS = {
    types.LINEAR_INTERPOLATION: "bilinear",
    types.TRIANGULAR_INTERPOLATION: "bilinear",
    types.CUBIC_INTERPOLATION: "bicubic",
    types.NEAREST_NEIGHBOR_INTERPOLATION: "nearest",
}
_KEEP_ASPECT_MODES = (types.SCALING_MODE_NOT_SMALLER, types.SCALING_MODE_NOT_LARGER)
_FLOAT_DTYPES = {types.FLOAT: "float32", types.FLOAT16: "float16"}


def _check_input(images: Any, operator: str) -> Images:
    """Checks that an operator's input is decoded uint8 images, and returns it."""
    if not isinstance(images, Images):
        raise LoaderError(f"{operator} takes decoded images, not {images!r:.60}.")
    if images.dtype != types.UINT8:
        raise LoaderError(
            f"{operator} cannot follow an operator whose output_dtype is {images.dtype}."
        )
    if images.random_crop and operator != "resize":
        raise LoaderError("After a random crop, the next operator must be a resize.")
    return images


def _normalize_transforms(mean: Any, std: Any, dtype: str) -> list[T.Transform]:
    """Gives a list of the one Normalize that makes floats, or an empty one for uint8."""
    mean, std = (np.atleast_1d(np.asarray(values, float)) for values in (mean, std))
    if dtype not in _FLOAT_DTYPES:
        if mean.any() or (std != 1).any():
            raise LoaderError("A mean or std needs output_dtype=types.FLOAT or types.FLOAT16.")
        return []
    if 0 < mean.max() <= 1 and std.max() <= 1:
        warn(
            f"mean={mean.tolist()} and std={std.tolist()} look as if they are for pixels from 0 to "
            "1, but rocAL's pixels go up to 255. Multiply both by 255."
        )
    if current_graph().settings.get("output_type") == types.BGR:
        # The images are still RGB when they are normalised. Their channels are swapped last.
        mean = mean[::-1]
        std = std[::-1]
    return [T.Normalize((mean / 255).tolist(), (std / 255).tolist(), dtype=_FLOAT_DTYPES[dtype])]


@reports_bad_arguments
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
    """Resizes images to a width or a height or both, or by their shorter or longer side."""
    given = _check_input(images, "resize")
    height = resize_height or resize_y
    width = resize_width or resize_x
    check_choice("interpolation_type", interpolation_type, _FILTERS)
    scaling_modes = [types.SCALING_MODE_DEFAULT, *_KEEP_ASPECT_MODES]
    if height and width:
        scaling_modes.append(types.SCALING_MODE_STRETCH)
    check_choice("scaling_mode", scaling_mode, scaling_modes)
    sizes_given = [size for size in (height or width, resize_shorter, resize_longer) if size]
    if len(sizes_given) != 1:
        raise LoaderError(
            "resize takes exactly one of these: a width or a height or both, resize_shorter, or "
            "resize_longer."
        )
    if not antialias:
        raise LoaderError("resize always antialiases, so antialias=False is not supported.")
    if np.size(max_size) and not (resize_shorter and np.size(max_size) == 1):
        raise LoaderError("resize takes max_size only as one number, and with resize_shorter.")

    interpolation = _FILTERS[interpolation_type]
    is_fixed_size = height and width and scaling_mode not in _KEEP_ASPECT_MODES
    transform: T.Transform
    if given.random_crop:
        if not is_fixed_size:
            raise LoaderError("After a random crop, resize needs both a width and a height.")
        current_graph().use_once(given, "random crop")
        transform = T.RandomResizedCrop((height, width), *given.random_crop, interpolation)
    elif is_fixed_size:
        transform = T.Resize((height, width), interpolation)
    elif np.size(max_size):
        transform = T.Resize(resize_shorter, interpolation, np.ravel(max_size).item())
    elif resize_shorter or resize_longer:
        side = resize_shorter or resize_longer
        transform = FittedResize(side, side, bool(resize_shorter), interpolation)
    else:
        covers = scaling_mode == types.SCALING_MODE_NOT_SMALLER
        transform = FittedResize(height, width, covers, interpolation)
    return _followed_by(given, [transform], output_layout, output_dtype)


@reports_bad_arguments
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
    """Crops images, flips them and normalises them. As in rocAL, the default flips every one."""
    given = _check_input(images, "crop_mirror_normalize")
    current_graph().add_settings(output_type=image_type)
    if pad_output:
        raise LoaderError("pad_output is not supported.")
    transforms = list(given.transforms)
    size = _crop_size(crop, crop_h, crop_w)
    if any(size):
        transforms.append(PlacedCrop(size, (crop_pos_y, crop_pos_x)))
    transforms.append(T.RandomHorizontalFlip(_flip_probability("mirror", mirror)))
    transforms += _normalize_transforms(mean, std, output_dtype)
    return Images(tuple(transforms), layout=output_layout, dtype=output_dtype, mean=mean, std=std)


def resize_mirror_normalize(
    images: Any,
    *,
    mean: Any = (0.0,),
    std: Any = (1.0,),
    mirror: Any = 1,
    output_layout: str = types.NHWC,
    output_dtype: str = types.UINT8,
    **resizing: Any,
) -> Images:
    """Resizes images, flips them and normalises them. As in rocAL, the default flips every one."""
    return crop_mirror_normalize(
        resize(images, **resizing),
        mean=mean,
        std=std,
        mirror=mirror,
        output_layout=output_layout,
        output_dtype=output_dtype,
    )


@reports_bad_arguments
def crop(
    images: Any,
    *,
    crop: Sequence[int] = (0, 0),
    crop_pos_x: float = 0.5,
    crop_pos_y: float = 0.5,
    crop_w: int = 0,
    crop_h: int = 0,
    device: str | None = None,
    output_layout: str = types.NHWC,
    output_dtype: str = types.UINT8,
) -> Images:
    """Crops images to a fixed size, at a fixed position."""
    given = _check_input(images, "crop")
    size = _crop_size(crop, crop_h, crop_w)
    if not any(size):
        raise LoaderError("A crop of a random size is not supported. Give crop=(height, width).")
    return _followed_by(
        given, [PlacedCrop(size, (crop_pos_y, crop_pos_x))], output_layout, output_dtype
    )


def center_crop(images: Any, **cropping: Any) -> Images:
    """Crops the middle of each image. It takes the keywords of `crop`."""
    return crop(images, **cropping)


@reports_bad_arguments
def flip(
    images: Any,
    *,
    horizontal: Any = 0,
    vertical: Any = 0,
    device: str | None = None,
    output_layout: str = types.NHWC,
    output_dtype: str = types.UINT8,
) -> Images:
    """Flips images along either axis, or both."""
    flips = [
        T.RandomHorizontalFlip(_flip_probability("horizontal", horizontal)),
        T.RandomVerticalFlip(_flip_probability("vertical", vertical)),
    ]
    return _followed_by(_check_input(images, "flip"), flips, output_layout, output_dtype)


def _followed_by(given: Images, added: Sequence[T.Transform], layout: str, dtype: str) -> Images:
    """The output of an operator that does not normalise."""
    transforms = (*given.transforms, *added, *_normalize_transforms(0, 1, dtype))
    return Images(transforms, layout=layout, dtype=dtype)


def _crop_size(size: Sequence[int], height: int, width: int) -> tuple[int, ...]:
    return tuple(np.ravel(size).tolist()) if np.any(size) else (height, width)


def _flip_probability(name: str, choice: Any) -> float:
    """Translates an argument that is a coin flip, 0 for never, or 1 for always."""
    if isinstance(choice, CoinFlip):
        current_graph().use_once(choice, "coin_flip")
        return choice.probability
    return checked_int(name, int(choice) if isinstance(choice, bool) else choice, 0, 1)


@reports_bad_arguments
def one_hot(labels: Any, num_classes: int = 0, device: str | None = None) -> list[Any]:
    """Makes the pipeline give its labels one-hot."""
    current_graph().add_settings(num_classes=checked_int("num_classes", num_classes, 1))
    return []


def __getattr__(name: str) -> Any:
    raise_unsupported(f"fn.{name}")
