"""Encoding masks and boxes, scaled to the size at which their image is stored."""

from typing import Any

import numpy as np
from PIL import Image

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import annotations, formats
from loaders.imaging.annotations import Size
from loaders.imaging.formats import as_pil_image, file_bytes
from loaders.records.values import checked_array


def source_size(value: Any, field: fields.Image) -> Size:
    """Returns the height and width of a source's image, before any cap."""
    data = file_bytes(value)
    if data is None:
        image = as_pil_image(value)
        return image.height, image.width
    return formats.decoded_size(formats.open_image(data), field.upright)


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
