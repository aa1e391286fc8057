"""Encoding masks and boxes, scaled to the size at which their image is stored."""

from typing import Any

import numpy as np
from PIL import Image

from loaders import fields
from loaders.errors import LoaderError, warn
from loaders.imaging import annotations, formats, tiff
from loaders.imaging.annotations import Size
from loaders.imaging.formats import as_pil_image, file_bytes
from loaders.imaging.rasters import reading, stored
from loaders.records.values import checked_array


def source_size(value: Any, field: fields.AnyImage) -> Size:
    """Returns the height and width of a source's image, before any cap."""
    if isinstance(field, fields.Raster):
        return reading.size_of(value, field)
    data = file_bytes(value)
    if data is None:
        image = as_pil_image(value)
        return image.height, image.width
    return formats.decoded_size(formats.open_image(data), field.upright)


def exif_turn(value: Any, field: fields.AnyImage) -> int:
    """Returns the EXIF orientation that is applied to a source's image, which is 1 if none is."""
    data = file_bytes(value) if field.upright else None
    if data is None or data.startswith((*tiff.MAGICS, stored.MAGIC)):
        return 1
    return formats.orientation(formats.open_image(data))


def lined_up_mask(value: Any, field: fields.Mask, size: Size, turn: int) -> Any:
    """Gives a mask that lies as its image does, which has this size once EXIF's `turn` is applied.

    A mask's file is turned only if it asks for the same turn. Otherwise nobody can tell whether it
    was drawn on the stored pixels or on the upright ones, unless its shape says so.
    """
    if turn == 1:
        return value
    mask = _checked_mask(value, field)
    data = file_bytes(value)
    fits_stored = mask.shape == (size[::-1] if formats.is_sideways(turn) else size)
    if not fits_stored:
        return mask
    if data and formats.orientation(formats.open_image(data)) == turn:
        return reading.turned(mask, turn)
    cure = "upright=False, as an option of the Dataset or of the image's field,"
    if mask.shape != size:
        raise LoaderError(
            f"it is {mask.shape[1]} x {mask.shape[0]}, as its image was before its EXIF "
            f"orientation turned it. {cure} leaves the image as it is stored"
        )
    warn(
        "Some images are turned or mirrored by their EXIF orientation, and their masks are not. "
        f"If the masks were drawn on the pixels as they are stored, {cure} lines them up."
    )
    return mask


def store_annotation(value: Any, field: fields.Annotation, old: Size, new: Size) -> bytes:
    """Encodes a mask or boxes whose image has the size `old`, and is stored at the size `new`."""
    if isinstance(field, fields.Boxes):
        return annotations.encode_boxes(_checked_boxes(value, field), old, new)
    assert isinstance(field, fields.Mask)
    mask = _checked_mask(value, field)
    if mask.shape != old:
        raise LoaderError(
            f"it is {mask.shape[1]} x {mask.shape[0]}, and its image is {old[1]} x {old[0]}"
        )
    return annotations.encode_mask(mask, new)


def _checked_mask(value: Any, field: fields.Mask) -> np.ndarray:
    """Converts an image file, a PIL image or an array to an array of two dimensions."""
    data = file_bytes(value)
    if data is not None:
        value = formats.open_image(data)
    if isinstance(value, Image.Image):
        with formats.reporting_bad_images():
            value = np.asarray(value)  # A palette image gives its numbers, not their colours.
    shape: Any = getattr(value, "shape", ())
    if len(shape) == 3 and 1 in (shape[0], shape[2]):
        value = value[0] if shape[0] == 1 else value[..., 0]
    elif data and len(shape) == 3 and (value[..., :3] == value[..., :1]).all():
        value = value[..., 0]  # Editors save grey pictures as RGB.
    elif len(shape) == 3:
        raise LoaderError(f"a mask has one number per pixel, and this has the shape {tuple(shape)}")
    return checked_array(fields.Array(field.dtype, (None, None)), value)


def _checked_boxes(value: Any, field: fields.Boxes) -> np.ndarray:
    """Converts boxes to an array with a row each, and checks their corners."""
    layout = getattr(getattr(value, "format", None), "name", "XYXY")  # torchvision's BoundingBoxes.
    boxes = checked_array(fields.Array("float32", (None, field.columns)), value)
    are_valid = np.isfinite(boxes[:, :4]).all() and (boxes[:, :2] <= boxes[:, 2:4]).all()
    if layout != "XYXY" or not are_valid:
        raise LoaderError("boxes must be left, top, right, bottom, with no side negative")
    return boxes
