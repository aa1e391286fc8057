"""Telling the masks among a Python dataset's images, since an image is stored as a photograph."""

import contextlib
import enum
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from loaders import fields
from loaders.errors import LoaderError, warn
from loaders.imaging import formats

_MAX_IDS = 64
_MIN_PIXELS_PER_ID = 16
"""A tiny picture has few levels, whatever it shows."""


class Likeness(enum.IntEnum):
    """How much like a mask an image is."""

    NONE = 0
    GREY = 1
    """It has one band and few values."""
    PALETTE = 2
    """It has few numbers of a palette or is torchvision's Mask, and is its photograph's size."""


def likenesses(values: Mapping[Any, Any], follows_array: bool) -> dict[Any, Likeness]:
    """Judges each of one sample's images, by its key.

    One that stands alone is no mask, unless it `follows_array`, which may be its photograph.
    """
    images = {}
    for key, value in values.items() if len(values) > 1 or follows_array else ():
        with contextlib.suppress(LoaderError):  # The write names a bad image.
            data = formats.file_bytes(value)
            images[key] = formats.as_pil_image(value) if data is None else formats.open_image(data)
    photograph = next((image for image in images.values() if not _has_few_ids(image)), None)
    found = dict.fromkeys(images, Likeness.NONE)
    for key, image in images.items():
        if photograph is None:
            found[key] = Likeness.GREY if follows_array else Likeness.NONE
        elif image is photograph:
            continue
        elif _has_few_ids(image):
            is_marked = image.mode == "P" or type(values[key]).__name__ == "Mask"
            fits = image.size == photograph.size
            found[key] = Likeness.PALETTE if is_marked and fits else Likeness.GREY
        elif image.mode == "P" and photograph.mode != "P":
            found[key] = Likeness.GREY
    return found


def _has_few_ids(image: Image.Image) -> bool:
    if len(image.getbands()) > 1:
        return False
    with contextlib.suppress(LoaderError), formats.reporting_bad_images():
        count = len(np.unique(np.asarray(image)))
        return count <= min(_MAX_IDS, image.width * image.height // _MIN_PIXELS_PER_ID)
    return False


def with_masks(
    found: dict[str, fields.Field],
    declared: Mapping[str, fields.Field],
    seen: Mapping[str, Sequence[Likeness]],
) -> dict[str, fields.Field]:
    """Makes a Mask of each undeclared image that surely is one, and warns of those that may be."""
    images = [name for name, field in found.items() if isinstance(field, fields.AnyImage)]
    masks = [name for name in images if min(seen[name], default=0) and name not in declared]
    photographs = [name for name in images if name not in masks]
    result = dict(found)
    for name in masks:
        mask = fields.Mask(of=next(iter(photographs), "image"))
        if max(seen[name]) == Likeness.PALETTE and len(photographs) == 1:
            result[name] = mask
            continue
        warn(
            f"The field {name!r} looks like a mask, and is taken for an image, so JPEG and "
            f"resizing would blend its values. Declare fields={{{name!r}: "
            f"loaders.fields.Mask(of={mask.of!r})}}, or an Image to end this notice."
        )
    return result
