"""The three ways in which the writer stores pixels: raw, JPEG and PNG."""

import io
import os
import tempfile
from typing import BinaryIO

from PIL import Image

from loaders.errors import LoaderError
from loaders.imaging.formats import RAW_HEADER, RAW_MAGIC

_MAX_JPEG_SIDE = 65_500
# The MCUs between restart markers must divide those in a row. The first that does is taken:
# short intervals fit a crop more closely, and each costs about three bytes.
_WIDE_MCU_INTERVALS, _NARROW_MCU_INTERVALS = (2, 3, 1), (4, 5, 6, 3, 7, 8, 2, 1)


def restart_interval(width: int, mcu_width: int) -> int:
    intervals = _WIDE_MCU_INTERVALS if mcu_width > 8 else _NARROW_MCU_INTERVALS
    return next(n for n in intervals if -(-width // mcu_width) % n == 0)


def encode_raw(image: Image.Image) -> bytes:
    if image.mode == "RGBX":
        return RAW_HEADER.pack(RAW_MAGIC, image.height, image.width, 3) + image.tobytes(
            "raw", "RGB"
        )
    header = RAW_HEADER.pack(RAW_MAGIC, image.height, image.width, len(image.getbands()))
    return header + image.tobytes()


def encode_compressed(image: Image.Image, jpeg_quality: int, optimize: bool = False) -> bytes:
    """A JPEG that can be entered at any tile, or a PNG if there is alpha to keep."""
    image.load()
    image = image._new(image.im)  # The same pixels, so that the caller's keeps its metadata.
    image.info = {}
    if image.mode == "RGBA":
        png = io.BytesIO()
        image.save(png, "PNG", compress_level=3)
        return png.getvalue()
    if max(image.size) > _MAX_JPEG_SIDE:
        raise LoaderError(f"a JPEG's side is at most {_MAX_JPEG_SIDE}; set max_resolution")
    is_grey = image.mode == "L"
    options = {
        "quality": jpeg_quality,
        "subsampling": "4:4:4" if is_grey else "4:2:0",
        "restart_marker_blocks": restart_interval(image.width, 8 if is_grey else 16),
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
    """Pillow releases the GIL while it encodes only if the file has a descriptor."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("jpeg"), "w+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)
