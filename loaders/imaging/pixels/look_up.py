"""Turning finished levels into a batch's values, such as normalised floats, by a table."""

import numpy as np

from loaders.native import kernel, load_u8, load_u16, load_u32, store_u8, store_u16, store_u32
from loaders.native.vectors import (
    Vector,
    cases,
    concatenate,
    constant,
    load,
    loop,
    stream,
    vectorised,
    when,
)

_LOOK_UP_PIXELS = 512
"""Pixels looked up at a time: few enough that each channel's pass finds them still in cache."""
_STREAMED_BYTES = 16
_MIN_STREAMED_PIXELS = 64 * 64
"""A batch of smaller images may well stay in the cache until it is used."""


@kernel
def look_up(
    source: int, pixels: int, channels: int, table: int, size: int, planar: int, target: int
) -> None:
    """Replaces each byte by one of its channel's 256 table entries, of `size` bytes each.

    If `planar`, the target gets one channel after another. Otherwise they stay interleaved.
    """
    is_aligned = target % _STREAMED_BYTES == 0 and pixels * size % _STREAMED_BYTES == 0
    if channels == 3 and size in (2, 4) and is_aligned and pixels >= _MIN_STREAMED_PIXELS:
        _stream_rgb(source, pixels, table, size, planar, target)
        return
    channel_stride = pixels * size if planar else size
    pixel_stride = size if planar else channels * size
    for start in range(0, pixels, _LOOK_UP_PIXELS):
        end = min(start + _LOOK_UP_PIXELS, pixels)
        for c in range(channels):
            levels = source + c
            entries = table + c * 256 * size
            plane = target + c * channel_stride
            if size == 4:
                for i in range(start, end):
                    entry = entries + 4 * load_u8(levels + i * channels)
                    store_u32(plane + i * pixel_stride, load_u32(entry))
            elif size == 2:
                for i in range(start, end):
                    entry = entries + 2 * load_u8(levels + i * channels)
                    store_u16(plane + i * pixel_stride, load_u16(entry))
            else:
                for i in range(start, end):
                    entry = entries + load_u8(levels + i * channels)
                    store_u8(plane + i * pixel_stride, load_u8(entry))


@vectorised
def _stream_rgb(
    source: Vector, pixels: Vector, table: Vector, size: Vector, planar: Vector, target: Vector
) -> None:
    """Does the work of `look_up` past the caches, which spares reading the batch's memory first."""
    for entry_bytes in cases(size, (2, 4)):
        lanes = _STREAMED_BYTES // entry_bytes
        with when(planar.equals(0)):
            for first in loop(0, 3 * pixels, 3 * lanes):
                entries = [
                    _entry(source + first + n, table, n % 3, entry_bytes) for n in range(3 * lanes)
                ]
                for n in range(0, 3 * lanes, lanes):
                    stream(target + (first + n) * entry_bytes, concatenate(entries[n : n + lanes]))
        with when(planar > 0):  # One plane after another, since CPUs are slow at mixed streams.
            for c in loop(0, constant([3], np.int64)):
                for first in loop(0, pixels, lanes):
                    levels = [source + 3 * (first + n) + c for n in range(lanes)]
                    entries = [_entry(level, table, c, entry_bytes) for level in levels]
                    stream(target + (c * pixels + first) * entry_bytes, concatenate(entries))


def _entry(address: Vector, table: Vector, channel: Vector | int, entry_bytes: int) -> Vector:
    """The table's entry for the level at this address."""
    level = load(address, np.uint8).astype(np.int64)
    return load(table + channel * 256 * entry_bytes + level * entry_bytes, f"u{entry_bytes}")
