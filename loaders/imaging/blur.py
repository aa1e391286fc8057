"""Blurring an image in place. Both blurs use `buffers.WORKING`."""

import math
from typing import Any

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.borders import REFLECT, source_index
from loaders.imaging.buffers import Picture
from loaders.imaging.simd import LANES
from loaders.imaging.warp import transpose
from loaders.imaging.words import to_levels
from loaders.native import (
    fill_bytes,
    kernel,
    load_f32,
    reserve,
    store_f32,
    store_i64,
)
from loaders.native.vectors import (
    Variable,
    Vector,
    constant,
    load,
    loop,
    maximum,
    minimum,
    multiply_add,
    store,
    vectorised,
    when,
)

_NEGLIGIBLE_WEIGHT = 2.0**-12
"""Dropping taps that weigh this much in all changes no result by more than 1/16 of a level."""
_FLOATS = 64
"""The sums that are made at once. So many hide the latency of a multiply-add."""
_BOX_UNIT = 1 << 24
_MAX_RADIUS = 1e6


@kernel
def convolve(
    image: Picture, across: int, across_taps: int, down: int, down_taps: int, scratch: int
) -> None:
    """Blurs along the rows and down the columns, with the border reflected.

    `across` and `down` are the addresses of an odd number of float32 weights, which add up to 1.
    """
    address, height, width, channels = image
    across, across_taps, across_total = _trimmed(across, across_taps)
    down, down_taps, down_total = _trimmed(down, down_taps)
    if across_taps == down_taps == 1:
        return
    stride = width * channels
    margin, reach = across_taps // 2, down_taps // 2
    # A ring holds the rows that are blurred across, as floats, for as long as they are needed.
    ring_rows = min(down_taps, height)
    row_bytes = 4 * ((stride + _FLOATS - 1) & -_FLOATS)
    line_bytes = row_bytes + 8 * margin * channels
    taps = across_taps + down_taps
    ring = reserve(scratch, buffers.WORKING, ring_rows * row_bytes + line_bytes + 12 * taps)
    line = ring + ring_rows * row_bytes
    shifted_lines = line + line_bytes
    rows = shifted_lines + 8 * across_taps
    weights = rows + 8 * down_taps
    fill_bytes(line, 0, line_bytes)  # Leftover bytes may be denormal floats, which are slow.
    for k in range(across_taps):
        store_i64(shifted_lines + 8 * k, line + 4 * k * channels)
        store_f32(weights + 4 * k, load_f32(across + 4 * k) / (across_total * down_total))
    first_pixel = line + 4 * margin * channels
    for y in range(-min(reach, height), height):
        ahead = y + min(reach, height)
        if ahead < height:
            _to_floats(address + ahead * stride, stride, first_pixel)
            for n in range(2 * margin):
                x = n - margin if n < margin else n - margin + width
                pixel = first_pixel + 4 * channels * source_index(x, width, REFLECT)
                _copy_floats(pixel, channels, first_pixel + 4 * channels * x)
            row = ring + ahead % ring_rows * row_bytes
            _sum_to_floats(shifted_lines, weights, across_taps, stride, row)
        if y >= 0:
            for k in range(down_taps):
                slot = source_index(y + k - reach, height, REFLECT) % ring_rows
                store_i64(rows + 8 * k, ring + slot * row_bytes)
            _sum_to_levels(rows, down, down_taps, stride, address + y * stride)


@kernel
def _trimmed(weights: int, taps: int) -> tuple[int, int, float]:
    """Drops negligible taps from both ends. Gives the address, count and total of the rest."""
    dropped = 0.0
    while taps > 1:
        ends = load_f32(weights) + load_f32(weights + 4 * (taps - 1))
        if dropped + ends > _NEGLIGIBLE_WEIGHT:
            break
        weights, taps, dropped = weights + 4, taps - 2, dropped + ends
    return weights, taps, 1 - dropped


@vectorised
def _to_floats(levels: Vector, count: Vector, floats: Vector) -> None:
    for n in loop(0, count, _FLOATS):
        store(
            floats + 4 * n, load(levels + n, np.uint8, _FLOATS).astype(np.int32).astype(np.float32)
        )


@vectorised
def _copy_floats(source: Vector, count: Vector, target: Vector) -> None:
    for n in range(4):
        with when(count > n):
            store(target + 4 * n, load(source + 4 * n, np.float32))


@vectorised
def _sum_to_floats(
    lines: Vector, weights: Vector, taps: Vector, count: Vector, target: Vector
) -> None:
    for n in loop(0, count, _FLOATS):
        store(target + 4 * n, _weighted_sum(lines, weights, taps, n, 0))


@vectorised
def _sum_to_levels(
    lines: Vector, weights: Vector, taps: Vector, count: Vector, target: Vector
) -> None:
    for n in loop(0, count, _FLOATS):
        levels = to_levels(_weighted_sum(lines, weights, taps, n, 0.5))
        store(target + n, levels.astype(np.uint8), target + count)


def _weighted_sum(
    lines: Vector, weights: Vector, taps: Vector, first: Vector, bias: float
) -> Vector:
    """Sums floats from `first` on, of the lines whose addresses are in the array `lines`."""
    total = Variable(constant([bias] * _FLOATS, np.float32))
    for k in loop(0, taps):
        floats = load(load(lines + 8 * k, np.int64) + 4 * first, np.float32, _FLOATS)
        total.set(multiply_add(floats, load(weights + 4 * k, np.float32), total.get()))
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
