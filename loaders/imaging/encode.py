"""The three ways in which the writer stores pixels: raw, JPEG and PNG."""

import io
import math
import os
import tempfile
from typing import BinaryIO

from PIL import Image

from loaders.errors import LoaderError
from loaders.imaging.formats import RAW_HEADER, RAW_MAGIC

MCU_WIDTHS = {"4:2:0": 16, "4:2:2": 16, "4:4:4": 8}
"""The chroma subsamplings that can be written, and how many pixels wide an MCU is in each."""
_MAX_JPEG_SIDE = 65_500
_PNG_COMPRESS_LEVEL = 3
# The MCUs between restart markers must divide those in a row. The first that does is taken:
# short intervals fit a crop more closely, and each costs about three bytes.
_WIDE_MCU_INTERVALS = (2, 3, 1)
_NARROW_MCU_INTERVALS = (4, 5, 6, 3, 7, 8, 2, 1)


def restart_interval(width: int, mcu_width: int) -> int:
    """Chooses how many MCUs lie between the restart markers of a JPEG of this width."""
    intervals = _WIDE_MCU_INTERVALS if mcu_width > 8 else _NARROW_MCU_INTERVALS
    mcus_per_row = math.ceil(width / mcu_width)
    return next(interval for interval in intervals if mcus_per_row % interval == 0)


def encode_raw(image: Image.Image) -> bytes:
    """Encodes an image as a RAW_HEADER and its uncompressed pixels."""
    if image.mode == "RGBX":
        channels = 3
        pixels = image.tobytes("raw", "RGB")
    else:
        channels = len(image.getbands())
        pixels = image.tobytes()
    return RAW_HEADER.pack(RAW_MAGIC, image.height, image.width, channels) + pixels


def encode_compressed(
    image: Image.Image, jpeg_quality: int, optimize: bool = False, subsampling: str = "4:2:0"
) -> bytes:
    """Encodes an image as a JPEG with restart markers, or as a PNG if it has alpha to keep.

    The markers let a crop be decoded without the rest.
    """
    image.load()
    # The metadata is dropped from a second image that shares the pixels, so that the caller's keeps
    # its own. Pillow has no public way to make one without a copy.
    image = image._new(image.im)  # noqa: SLF001
    image.info = {}
    if image.mode == "RGBA":
        png = io.BytesIO()
        image.save(png, "PNG", compress_level=_PNG_COMPRESS_LEVEL)
        return png.getvalue()
    if max(image.size) > _MAX_JPEG_SIDE:
        raise LoaderError(f"a JPEG's side is at most {_MAX_JPEG_SIDE} pixels; set max_resolution")
    if image.mode == "L":  # There is no chroma, and an MCU is one block.
        subsampling = "4:4:4"
    options = {
        "quality": jpeg_quality,
        "subsampling": subsampling,
        "restart_marker_blocks": restart_interval(image.width, MCU_WIDTHS[subsampling]),
    }
    try:
        return _save_jpeg(image, optimize=optimize, **options)
    except OSError:  # To optimise, Pillow needs the result to fit in a byte or two per pixel.
        return _save_jpeg(image, **options)


def _save_jpeg(image: Image.Image, **options: object) -> bytes:
    with _file_in_memory() as file:
        image.save(file, "JPEG", **options)
        file.seek(0)
        return file.read()


def _file_in_memory() -> BinaryIO:
    """Opens a temporary file that has a descriptor, in memory where the system allows.

    Pillow releases the GIL while it encodes only if the file has a descriptor.
    """
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("jpeg"), "w+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)
