"""Blurring an image in place. Both blurs use `buffers.WORKING`."""

import math
from typing import Any, NamedTuple

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture
from loaders.imaging.pixels.borders import REFLECT, source_index
from loaders.imaging.pixels.warp import transpose
from loaders.imaging.pixels.words import CHANNEL_COUNTS
from loaders.imaging.simd import LANES, WEIGHT_UNIT
from loaders.native import (
    kernel,
    load_f32,
    load_i64,
    reserve,
    store_i64,
    store_u16,
)
from loaders.native.vectors import (
    Variable,
    Vector,
    cases,
    constant,
    load,
    loop,
    maximum,
    minimum,
    multiply_add,
    repeat,
    store,
    vectorised,
    when,
)

_NEGLIGIBLE_WEIGHT = 2.0**-12
"""Dropping taps that weigh this much in all changes no result by more than 1/16 of a level."""
_SUMS = 64
"""The sums that are made at once."""
_MAX_FIXED_POINT_TAPS = 63
"""With more taps, the rounding of 16-bit products could add up to half a level."""
_BOX_UNIT = 1 << 24
_MAX_RADIUS = 1e6


class _Filter(NamedTuple):
    """A weighted sum of lines, whose levels are uint16s with 8 bits of fraction."""

    taps: int
    weights: int
    lines: int
    fixed_weights: int
    """These are the addresses of float32 weights, the lines' addresses, and uint16 weights."""


@kernel
def convolve(
    image: Picture, across: int, across_taps: int, down: int, down_taps: int, scratch: int
) -> None:
    """Blurs along the rows and down the columns, with the border reflected.

    `across` and `down` are the addresses of an odd number of float32 weights, which add up to 1.
    """
    address, height, width, channels = image
    across, across_taps = _trimmed(across, across_taps)
    down, down_taps = _trimmed(down, down_taps)
    if across_taps == down_taps == 1:
        return
    stride = width * channels
    margin, reach = across_taps // 2, down_taps // 2
    # A ring holds the rows that are blurred across, for as long as they are needed.
    ring_rows = min(down_taps, height)
    row_bytes = 2 * _SUMS * -(-stride // _SUMS)
    line_bytes = row_bytes + 4 * margin * channels
    filter_bytes = 10 * (across_taps + down_taps)
    ring = reserve(scratch, buffers.WORKING, ring_rows * row_bytes + line_bytes + filter_bytes)
    line = ring + ring_rows * row_bytes
    across_filter = _make_filter(across, across_taps, line + line_bytes)
    down_filter = _make_filter(down, down_taps, line + line_bytes + 10 * across_taps)
    for k in range(across_taps):
        store_i64(across_filter.lines + 8 * k, line + 2 * k * channels)
    first_pixel = line + 2 * margin * channels
    for y in range(-min(reach, height), height):
        ahead = y + min(reach, height)
        if ahead < height:
            _widen(address + ahead * stride, stride, first_pixel)
            for n in range(2 * margin):
                x = n - margin if n < margin else n - margin + width
                pixel = first_pixel + 2 * channels * source_index(x, width, REFLECT)
                _copy_wide_pixel(first_pixel + 2 * channels * x, pixel, channels)
            _sum_to_line(across_filter, stride, ring + ahead % ring_rows * row_bytes)
        if y >= 0:
            for k in range(down_taps):
                entry = down_filter.lines + 8 * k
                if y and k < down_taps - 1:
                    store_i64(entry, load_i64(entry + 8))
                else:
                    slot = source_index(y + k - reach, height, REFLECT) % ring_rows
                    store_i64(entry, ring + slot * row_bytes)
            _sum_to_levels(down_filter, stride, address + y * stride)


@kernel
def _trimmed(weights: int, taps: int) -> tuple[int, int]:
    """Drops negligible taps from both ends, and gives the address and the count of the rest."""
    dropped = 0.0
    while taps > 1:
        dropped += load_f32(weights) + load_f32(weights + 4 * (taps - 1))
        if dropped > _NEGLIGIBLE_WEIGHT:
            break
        weights, taps = weights + 4, taps - 2
    return weights, taps


@kernel
def _make_filter(weights: int, taps: int, memory: int) -> _Filter:
    """Makes a filter in 10 bytes of memory for each tap. Its lines are still to be written."""
    filter = _Filter(taps, weights, memory, memory + 8 * taps)
    total = 0.0
    for k in range(taps):
        total += load_f32(weights + 4 * k)
    running = 0.0
    given = 0
    for k in range(taps):  # The running total is rounded, so that the weights add up exactly.
        running += load_f32(weights + 4 * k)
        weight = int(running / total * WEIGHT_UNIT + 0.5) - given
        store_u16(filter.fixed_weights + 2 * k, weight)
        given += weight
    return filter


@vectorised
def _widen(levels: Vector, count: Vector, line: Vector) -> None:
    """Writes levels to a line, with the half that rounds the result.

    Added this early, the half also makes black lose as much in the products as other levels do.
    """
    for n in loop(0, count, _SUMS):
        store(line + 2 * n, load(levels + n, np.uint8, _SUMS).astype(np.uint16) << 8 | 128)


@vectorised
def _copy_wide_pixel(target: Vector, source: Vector, channels: Vector) -> None:
    for count in cases(channels, CHANNEL_COUNTS):
        store(target, load(source, np.uint16, count))


@vectorised
def _sum_to_line(filter: Any, count: Vector, target: Vector) -> None:
    for n in loop(0, count, _SUMS):
        store(target + 2 * n, _weighted_sum(filter, n))


@vectorised
def _sum_to_levels(filter: Any, count: Vector, target: Vector) -> None:
    for n in loop(0, count, _SUMS):
        store(target + n, (_weighted_sum(filter, n) >> 8).astype(np.uint8), target + count)


def _weighted_sum(filter: Any, first: Vector) -> Vector:
    """The filter's sums of the levels from `first` on."""

    def levels(k: Vector) -> Vector:
        return load(load(filter.lines + 8 * k, np.int64) + 2 * first, np.uint16, _SUMS)

    # On average, each product loses half a unit.
    total = Variable(repeat((filter.taps + 1 >> 1).astype(np.uint16), _SUMS))
    with when(filter.taps <= _MAX_FIXED_POINT_TAPS):
        for k in loop(0, filter.taps):
            weight = repeat(load(filter.fixed_weights + 2 * k, np.uint16), _SUMS)
            product = levels(k).astype(np.uint32) * weight.astype(np.uint32)
            total.set(total.get() + (product >> 16).astype(np.uint16))
    with when(filter.taps > _MAX_FIXED_POINT_TAPS):
        exact = Variable(constant([0.5] * _SUMS, np.float32))
        for k in loop(0, filter.taps):
            weight = load(filter.weights + 4 * k, np.float32)
            exact.set(multiply_add(levels(k).astype(np.float32), weight, exact.get()))
        total.set(exact.get().astype(np.int32).astype(np.uint16))
    return total.get()


@kernel
def box_gaussian(image: Picture, radius: float, scratch: int) -> None:
    """Blurs as Pillow's GaussianBlur does, with three boxes along each axis."""
    if not abs(radius) > 0:
        return
    _, height, width, channels = image
    strip_bytes = LANES * max(height, width)
    strips = reserve(scratch, buffers.WORKING, 2 * strip_bytes + height * width * channels)
    turned = Picture(strips + 2 * strip_bytes, width, height, channels)
    box = _box_for(np.float32(min(abs(radius), _MAX_RADIUS)))
    for source, target in ((image, turned), (turned, image)):
        transpose(source, target)
        stride = target.width * channels
        for x in range(0, stride, LANES):
            # A strip of columns goes through both buffers, and back to where it came from.
            column = (target.address + x, stride)
            stops = (column, (strips, LANES), (strips + strip_bytes, LANES), column)
            for n in range(3):
                _box_down(
                    stops[n],
                    stops[n + 1],
                    target.height,
                    min(stride - x, LANES) if n == 2 else LANES,
                    box,
                )


@kernel
def _box_for(radius: np.float32) -> tuple[int, int, int]:
    """The box that has a third of a Gaussian's variance (Gwosdek et al., 2011).

    It gives the box's reach in whole pixels, their weight, and that of the next on either side.
    """
    variance = radius * radius / np.float32(3)
    reach = int((math.sqrt(12 * variance + 1) - 1) / 2)
    part = np.float32(2 * reach + 1) * (np.float32(reach * (reach + 1)) - np.float32(3) * variance)
    part /= np.float32(6) * (variance - np.float32((reach + 1) * (reach + 1)))
    inner = int(np.float32(_BOX_UNIT) / np.float32(2 * (np.float32(reach) + part) + 1))
    return reach, inner, (_BOX_UNIT - (2 * reach + 1) * inner) // 2


@vectorised
def _box_down(source: Any, target: Any, height: Vector, count: Vector, box: Any) -> None:
    """Blurs `count` columns of bytes with a running sum. Each end is an address and a stride."""
    reach, inner, outer = box[0], box[1].astype(np.int32), box[2].astype(np.int32)

    def row(y: Any) -> Vector:
        return load(source[0] + y * source[1], np.uint8, LANES).astype(np.int32)

    inside = minimum(reach, height)
    total = Variable(
        row(0) * (reach + 1).astype(np.int32) + row(height - 1) * (reach - inside).astype(np.int32)
    )
    for y in loop(0, inside):
        total.set(total.get() + row(y))
    total.set(total.get() + row(minimum(reach, height - 1)) - row(0))
    for y in loop(0, height):
        before, after = row(maximum(y - reach - 1, 0)), row(minimum(y + reach + 1, height - 1))
        blurred = total.get() * inner + (before + after) * outer + _BOX_UNIT // 2
        out = target[0] + y * target[1]
        store(out, (blurred.view(np.uint32) >> 24).astype(np.uint8), out + count)
        total.set(total.get() + after - row(maximum(y - reach, 0)))
