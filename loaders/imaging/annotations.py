"""Masks and boxes as stored bytes. Each starts with the height and width of its image.

A mask's values follow row by row, or run-length encoded: a uint32 length and then the value, for
each run. The size of the data tells which. Boxes follow as rows of float32.
"""

import struct

import numpy as np

from loaders.errors import LoaderError
from loaders.imaging import buffers
from loaders.imaging.formats import MAX_PIXELS, check_pixel_count
from loaders.imaging.header import describe_raw
from loaders.native import Struct, kernel, load_u8, load_u32, reserve, store_u8

SIZE = struct.Struct("<II")
SIZE_BYTES = SIZE.size
Size = tuple[int, int]
"""Height and width."""
_RUN_LENGTH_BYTES = 4


def _run_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype([("length", "<u4"), ("value", dtype)])


def _nearest_indices(old_side: int, new_side: int) -> np.ndarray:
    """For each pixel of a resized side, the index of the nearest old one."""
    return ((np.arange(new_side) + 0.5) * old_side / new_side).astype(int)


def encode_mask(mask: np.ndarray, size: Size) -> bytes:
    """Encodes a mask, resized to `size` by its nearest values.

    It is run-length encoded if that takes less room.
    """
    if mask.shape != size:
        rows, columns = (_nearest_indices(*sides) for sides in zip(mask.shape, size, strict=True))
        mask = mask[rows][:, columns]
    values = mask.reshape(-1)
    starts = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
    runs = np.empty(len(starts), _run_dtype(mask.dtype))
    runs["length"] = np.diff(starts, append=len(values))
    runs["value"] = values[starts]
    smaller = runs if runs.nbytes < values.nbytes else values
    return SIZE.pack(*size) + smaller.tobytes()


def decode_mask(data: bytes, dtype: str) -> np.ndarray:
    """Decodes a stored mask to a (height, width) array. `unpack_mask` does so in kernels."""
    height, width = _read_size(data)
    value_dtype = np.dtype(dtype).newbyteorder("<")
    if len(data) - SIZE.size == height * width * value_dtype.itemsize:
        return np.frombuffer(data, value_dtype, offset=SIZE.size).reshape(height, width).copy()
    runs = np.frombuffer(data, _run_dtype(value_dtype), offset=SIZE.size)
    if runs["length"].sum(dtype=np.int64) != height * width:
        raise ValueError("the mask's run lengths do not add up to its size")
    return np.repeat(runs["value"], runs["length"]).reshape(height, width)


@kernel
def unpack_mask(address: int, length: int, value_bytes: int, header: Struct, scratch: int) -> bool:
    """Unpacks a stored mask, and tells whether it is valid.

    `header` then describes it as a raw image with a channel for each byte of a value.
    """
    if not has_size(address, length):
        return False
    height, width = load_u32(address), load_u32(address + 4)
    pixels = address + SIZE_BYTES
    size_bytes = height * width * value_bytes
    if length - SIZE_BYTES != size_bytes:
        run_bytes = _RUN_LENGTH_BYTES + value_bytes
        runs = range(pixels, address + length - run_bytes + 1, run_bytes)
        total = 0
        for run in runs:
            total += load_u32(run)
        if total != height * width or (length - SIZE_BYTES) % run_bytes:
            return False
        pixels = reserve(scratch, buffers.UNPACKED, size_bytes)
        out = pixels
        for run in runs:
            end = out + load_u32(run) * value_bytes
            for byte in range(value_bytes):
                for byte_address in range(out + byte, end, value_bytes):
                    store_u8(byte_address, load_u8(run + _RUN_LENGTH_BYTES + byte))
            out = end
    describe_raw(header, pixels, height, width, value_bytes)
    header.orientation = 1
    return True


@kernel
def has_size(address: int, length: int) -> bool:
    """Whether a stored mask or boxes start with a valid height and width."""
    if length < SIZE_BYTES:
        return False
    height, width = load_u32(address), load_u32(address + 4)
    return bool(max(height, width) <= MAX_PIXELS and 0 < height * width <= MAX_PIXELS)


def encode_boxes(boxes: np.ndarray, old: Size, new: Size) -> bytes:
    """Encodes the boxes of an image that is resized from `old` to `new`."""
    scaled = boxes.astype("<f4")
    x_scale = new[1] / old[1]
    y_scale = new[0] / old[0]
    scaled[:, :4] *= np.tile([x_scale, y_scale], 2)
    return SIZE.pack(*new) + scaled.tobytes()


def decode_boxes(data: bytes, columns: int) -> np.ndarray:
    """Decodes stored boxes to an array with a row for each."""
    _read_size(data)
    return np.frombuffer(data, "<f4", offset=SIZE.size).reshape(-1, columns).copy()


def _read_size(data: bytes) -> Size:
    """Reads and checks the height and width at the start of a stored mask or boxes."""
    if len(data) < SIZE.size:
        raise LoaderError("it is too short to be a mask or boxes")
    height, width = SIZE.unpack_from(data)
    check_pixel_count(height, width)
    return height, width
