"""Masks and boxes as bytes. Each starts with the height and width of its image."""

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


def _run_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype([("length", "<u4"), ("value", dtype)])


def encode_mask(mask: np.ndarray, size: Size) -> bytes:
    """Resized to `size` by its nearest values. As runs, if those take less room."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(mask.shape, size, strict=True)
    )
    values = (mask if mask.shape == size else mask[rows][:, columns]).reshape(-1)
    starts = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
    runs = np.empty(len(starts), _run_dtype(mask.dtype))
    runs["length"], runs["value"] = np.diff(starts, append=len(values)), values[starts]
    return SIZE.pack(*size) + (runs if runs.nbytes < values.nbytes else values).tobytes()


def decode_mask(data: bytes, dtype: str) -> np.ndarray:
    height, width = _size(data)
    kind = np.dtype(dtype).newbyteorder("<")
    if len(data) - SIZE.size == height * width * kind.itemsize:
        return np.frombuffer(data, kind, offset=SIZE.size).reshape(height, width).copy()
    runs = np.frombuffer(data, _run_dtype(kind), offset=SIZE.size)
    if runs["length"].sum(dtype=np.int64) != height * width:
        raise ValueError("its runs do not fill it")
    return np.repeat(runs["value"], runs["length"]).reshape(height, width)


@kernel
def unpack_mask(address: int, length: int, value_bytes: int, header: Struct, scratch: int) -> bool:
    """Describes it as a raw image with a channel per byte of a value. False if it is not valid."""
    if not has_size(address, length):
        return False
    height, width = load_u32(address), load_u32(address + 4)
    pixels, size_bytes = address + SIZE_BYTES, height * width * value_bytes
    if length - SIZE_BYTES != size_bytes:
        runs = range(pixels, address + length - 3 - value_bytes, 4 + value_bytes)
        total = 0
        for run in runs:
            total += load_u32(run)
        if total != height * width or (length - SIZE_BYTES) % (4 + value_bytes):
            return False
        pixels = out = reserve(scratch, buffers.UNPACKED, size_bytes)
        for run in runs:
            end = out + load_u32(run) * value_bytes
            for byte in range(value_bytes):
                for place in range(out + byte, end, value_bytes):
                    store_u8(place, load_u8(run + 4 + byte))
            out = end
    describe_raw(header, pixels, height, width, value_bytes)
    header.orientation = 1
    return True


@kernel
def has_size(address: int, length: int) -> bool:
    if length < SIZE_BYTES:
        return False
    height, width = load_u32(address), load_u32(address + 4)
    return bool(max(height, width) <= MAX_PIXELS and 0 < height * width <= MAX_PIXELS)


def encode_boxes(boxes: np.ndarray, old: Size, new: Size) -> bytes:
    scaled = boxes.astype("<f4")
    scaled[:, :4] *= np.tile([new[1] / old[1], new[0] / old[0]], 2)
    return SIZE.pack(*new) + scaled.tobytes()


def decode_boxes(data: bytes, columns: int) -> np.ndarray:
    _size(data)
    return np.frombuffer(data, "<f4", offset=SIZE.size).reshape(-1, columns).copy()


def _size(data: bytes) -> Size:
    if len(data) < SIZE.size:
        raise LoaderError("it is too short to be a mask or boxes")
    height, width = SIZE.unpack_from(data)
    check_pixel_count(height, width)
    return height, width
