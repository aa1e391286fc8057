"""Pixels: decoding only what a crop needs, resampling it, and encoding images to store.

The names here are those that the workbench uses. They are not public API.
"""

from loaders.imaging.checking import check_decodes
from loaders.imaging.formats import (
    MODES,
    as_pil_image,
    decoded_size,
    file_bytes,
    open_image,
    orientation,
    to_array,
    to_channels,
    upright,
)
from loaders.imaging.lossless import can_add_markers, check_can_add_markers
from loaders.imaging.rasters import reading as raster_reading

__all__ = [
    "MODES",
    "as_pil_image",
    "can_add_markers",
    "check_can_add_markers",
    "check_decodes",
    "decoded_size",
    "file_bytes",
    "open_image",
    "orientation",
    "raster_reading",
    "to_array",
    "to_channels",
    "upright",
]
