"""Filters that are not separable, as OpenCV has them. They work in place, and use WORKING."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture
from loaders.imaging.pixels.borders import EDGE, REFLECT, source_index
from loaders.imaging.pixels.tones import to_level
from loaders.imaging.simd import LANES, pointer_at, splat
from loaders.native import (
    I8,
    I64,
    array_at,
    copy_bytes,
    fill_bytes,
    intrinsic,
    kernel,
    load_f32,
    load_through,
    pointer,
    reserve,
    store_through,
)

MAX_MEDIAN_SIZE = 15
"""The widest square whose pixels can be counted in a byte."""
_MEDIAN_LANES = 4 * LANES


@kernel
def _padded(image: Picture, radius: int, mode: int, scratch: int) -> tuple[int, int, int]:
    """Copies the image with a border.

    It returns the copy's address and stride, and the address of room for four of its rows.
    """
    _, height, width, channels = image
    stride = (width + 2 * radius) * channels
    row_bytes = 4 * stride + _MEDIAN_LANES
    spare_row = reserve(scratch, buffers.WORKING, row_bytes + (height + 2 * radius) * stride)
    padded = spare_row + row_bytes
    for y in range(height + 2 * radius):
        source = image.address + source_index(y - radius, height, mode) * width * channels
        target = padded + y * stride + radius * channels
        copy_bytes(target, source, width * channels)
        for n in range(radius):
            for x in (-1 - n, width + n):
                column = source_index(x, width, mode)
                copy_bytes(target + x * channels, source + column * channels, channels)
    return padded, stride, spare_row


@kernel
def correlate(image: Picture, weights: int, size: int, scratch: int) -> None:
    """Replaces each pixel by a weighted sum of the square around it, with the border reflected.

    `weights` is the address of `size` rows of `size` float32s. A weight of 0 costs next to nothing.
    """
    padded, stride, spare_row = _padded(image, size // 2, REFLECT, scratch)
    count = image.width * image.channels
    sums = array_at(spare_row, count, np.float32)
    for y in range(image.height):
        fill_bytes(spare_row, 0, 4 * count)
        for down in range(size):
            for across in range(size):
                weight = np.float32(load_f32(weights + 4 * (down * size + across)))
                if weight != 0:
                    start = padded + (y + down) * stride + across * image.channels
                    neighbours = array_at(start, count, np.uint8)
                    for n in range(count):
                        sums[n] += weight * np.float32(neighbours[n])
        row = array_at(image.address + y * count, count, np.uint8)
        for n in range(count):
            row[n] = to_level(np.rint(sums[n]))


@kernel
def median(image: Picture, size: int, scratch: int) -> None:
    """Replaces each level by the median of the square around it, with the border repeated."""
    padded, stride, spare_row = _padded(image, size // 2, EDGE, scratch)
    count = image.width * image.channels
    for y in range(image.height):
        corner = padded + y * stride
        if size == 3:
            _medians_of_nine(corner, stride, image.channels, count, spare_row)
        else:
            for x in range(0, count, _MEDIAN_LANES):
                _medians(corner + x, stride, image.channels, size, spare_row + x)
        copy_bytes(image.address + y * count, spare_row, count)


@kernel
def _medians_of_nine(corner: int, stride: int, channels: int, count: int, target: int) -> None:
    """Writes a row of medians of 3 x 3. Once its columns are sorted, a square has three candidates.

    `target` has room for four rows.
    """
    columns = count + 2 * channels
    above = array_at(corner, columns, np.uint8)
    level = array_at(corner + stride, columns, np.uint8)
    below = array_at(corner + 2 * stride, columns, np.uint8)
    lows = array_at(target + columns, columns, np.uint8)
    middles = array_at(target + 2 * columns, columns, np.uint8)
    highs = array_at(target + 3 * columns, columns, np.uint8)
    for n in range(columns):
        first, second, third = above[n], level[n], below[n]
        lows[n] = min(first, second, third)
        middles[n] = _middle(first, second, third)
        highs[n] = max(first, second, third)
    medians = array_at(target, count, np.uint8)
    for n in range(count):
        centre, right = np.uint64(n + channels), np.uint64(n + 2 * channels)
        low = max(lows[n], lows[centre], lows[right])
        high = min(highs[n], highs[centre], highs[right])
        medians[n] = _middle(low, _middle(middles[n], middles[centre], middles[right]), high)


@kernel
def _middle(first: int, second: int, third: int) -> int:
    return max(min(first, second), min(max(first, second), third))


@intrinsic
def _medians(_: Any, corner: Any, stride: Any, channels: Any, size: Any, target: Any) -> Any:
    """Writes the medians of 128 squares, whose top left levels lie side by side from `corner` on.

    Each is found bit by bit, from the highest: it is the last level that most of its square reach.
    """

    def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> None:
        corner, stride, channels, size, target = arguments
        vector = ir.VectorType(I8, _MEDIAN_LANES)
        half = splat(b, b.trunc(b.lshr(b.mul(size, size), I64(1)), I8), vector)
        found = cgutils.alloca_once_value(b, vector(0))
        with cgutils.for_range(b, I64(8)) as bit:
            mask = splat(b, b.trunc(b.lshr(I64(128), bit.index), I8), vector)
            guess = b.or_(b.load(found), mask)
            reached = cgutils.alloca_once_value(b, vector(0))
            with cgutils.for_range(b, size) as down, cgutils.for_range(b, size) as across:
                row = b.add(corner, b.mul(stride, down.index))
                levels = load_through(
                    b, pointer_at(b, row, channels, across.index), vector, align=1
                )
                reaches = b.zext(b.icmp_unsigned(">=", levels, guess), vector)
                b.store(b.add(b.load(reached), reaches), reached)
            is_low_enough = b.icmp_unsigned(">", b.load(reached), half)
            b.store(b.select(is_low_enough, guess, b.load(found)), found)
        store_through(b, pointer(b, target), b.load(found), align=1)

    return types.void(*[types.int64] * 5), codegen
