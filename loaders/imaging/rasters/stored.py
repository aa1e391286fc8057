"""A raster as a record file stores it: a header, and then its values with the bands last."""

import struct

import numpy as np

from loaders.errors import LoaderError
from loaders.fields import RASTER_DTYPES
from loaders.imaging.formats import MAX_PIXELS, check_pixel_count
from loaders.imaging.header import describe_raw
from loaders.native import Struct, kernel, load_i64, load_u32

MAGIC = b"\x89RAS"
_HEADER = struct.Struct("<4sIII8s")  # Magic, height, width, bands, and the dtype's name.
_HEADER_BYTES = _HEADER.size
_MAGIC_NUMBER = int.from_bytes(MAGIC, "little")


def encode(pixels: np.ndarray) -> bytes:
    """Encodes a (height, width, bands) array."""
    header = _HEADER.pack(MAGIC, *pixels.shape, pixels.dtype.name.encode())
    return header + pixels.astype(pixels.dtype.newbyteorder("<"), copy=False).tobytes()


def view(data: bytes) -> np.ndarray:
    """Gives a read-only (height, width, bands) view of what `encode` stored."""
    _, height, width, bands, name = _HEADER.unpack_from(data.ljust(_HEADER_BYTES))
    dtype = name.rstrip(b"\0").decode(errors="replace")
    value_bytes = np.dtype(dtype).itemsize if dtype in RASTER_DTYPES else 0
    if not 0 < height * width * bands * value_bytes == len(data) - _HEADER_BYTES:
        raise LoaderError("its raster's values do not match their header")
    check_pixel_count(height, width)
    values = np.frombuffer(data, np.dtype(dtype).newbyteorder("<"), offset=_HEADER_BYTES)
    return values.reshape(height, width, bands)


def dtype_number(dtype: str) -> int:
    """A dtype's name in the header, as kernels load it."""
    return int.from_bytes(dtype.encode(), "little")


@kernel
def describe(address: int, length: int, raster: Struct, header: Struct) -> bool:
    """Tells whether stored bytes are what `encode` makes of the pixels that a RASTER expects.

    `header` then describes them as a raw image with a channel for each byte of a pixel.
    """
    if length <= _HEADER_BYTES or load_u32(address) != _MAGIC_NUMBER:
        return False
    if load_u32(address + 12) != raster.bands or load_i64(address + 16) != raster.dtype_number:
        return False
    height, width = load_u32(address + 4), load_u32(address + 8)
    if max(height, width) > MAX_PIXELS or height * width > MAX_PIXELS:
        return False
    describe_raw(header, address + _HEADER_BYTES, height, width, raster.pixel_bytes)
    header.orientation = 1
    return bool(height * width * raster.pixel_bytes == length - _HEADER_BYTES)
