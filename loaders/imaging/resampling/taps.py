"""The weights with which a resampling filter makes each output, along one axis."""

import math
from typing import NamedTuple

import numpy as np

from loaders.imaging.resampling.axis import AREA, BICUBIC, BILINEAR, CUBIC, LINEAR, Axis
from loaders.imaging.simd import SIGNED_WEIGHT_UNIT, WEIGHT_UNIT
from loaders.native import (
    array_at,
    fill_bytes,
    kernel,
    load_f64,
    load_i64,
    reserve,
    store_f64,
    store_i64,
)

_PILLOW_SLOPE = -0.5
OPENCV_SLOPE = -0.75
"""The slope of a cubic filter at a distance of 1, which is usually called a."""


class Taps(NamedTuple):
    """A filter's weights along one axis.

    Each of `size` outputs is a weighted sum of `length` neighbours among `span` inputs.
    """

    size: int
    length: int
    low: int
    span: int
    firsts: int
    """The address of an int64 per output: its first input, counted from `low`."""
    weights: int
    """The address of `length` rows of uint16s. Row k has the weight of each output's input k."""
    exact_weights: int
    """The address of the same weights as float64s."""
    is_signed: bool
    """Whether `weights` are int16s instead."""


@kernel
def make_taps(
    axis: Axis, filter: int, origin: int, subsampling: int, scratch: int, buffer: int
) -> Taps:
    """Computes the filter's taps along an axis, in a scratch buffer.

    The plane that they apply to starts at the image's pixel `origin`, and has one value for every
    `subsampling` pixels. Only the bilinear and area filters take a subsampled plane.
    """
    radius = 1.0 if filter in (LINEAR, CUBIC) else max(abs(axis.step), 1.0) / subsampling
    is_signed = filter in (BICUBIC, CUBIC)
    if subsampling > 1:  # Stands for libjpeg's chroma interpolation followed by the resize.
        radius = math.sqrt(radius * radius * (0.5 if filter == AREA else 1) + 1)
        filter = BILINEAR
    elif filter == AREA:
        radius = (abs(axis.step) + 1) / 2
    elif is_signed:
        radius *= 2
    # Clamping keeps chroma's centres inside. It would shift the weights of a filter's far lobes.
    margin = 0.0 if is_signed else 0.5
    low = (axis.low - origin) // subsampling
    span = (axis.high - origin + subsampling - 1) // subsampling - low
    count = min(math.ceil(2 * radius), span)  # The same for all, so that branches are predicted.
    size = axis.size
    taps = _reserve_taps(size, count, low, span, is_signed, scratch, buffer)
    firsts = array_at(taps.firsts, size, np.int64)
    offsets = array_at(taps.firsts + 8 * size, size, np.float64)  # From centres to first inputs.
    inverse_radius = 1 / radius
    shrink = 1 / subsampling
    # The inner loops run over the outputs, so that they are vectorised. They convert by way of
    # int32, since only AVX-512 converts vectors of int64.
    for i in range(size):
        centre = axis.start + (float(np.int32(i)) + 0.5) * axis.step
        centre = min(max(centre, axis.low + margin), axis.high - margin)
        centre = (centre - origin) * shrink - low - 0.5
        first = np.int32(max(min(centre - radius + 1, span - count), 0))
        firsts[i], offsets[i] = first, first - centre
    for k in range(count):
        exact = array_at(taps.exact_weights + 8 * k * size, size, np.float64)
        for i in range(size):
            exact[i] = _weight(filter, abs(offsets[i] + k), radius, inverse_radius)
    if filter == CUBIC:  # OpenCV repeats the edge, where Pillow drops what lies beyond it.
        exact = array_at(taps.exact_weights, count * size, np.float64)
        for n in range(2 * size):
            i, beyond = n >> 1, n & 1
            exact[i] += _cubic(abs(offsets[i] - 1 - beyond), OPENCV_SLOPE)
            exact[i - size] += _cubic(abs(offsets[i] + count + beyond), OPENCV_SLOPE)
    _normalise(taps)
    return taps


@kernel
def through_upsampling(luma: Taps, scratch: int, buffer: int) -> Taps:
    """The taps that act on half-size chroma as `luma` does after libjpeg has upsampled that."""
    low = luma.low >> 1
    span = ((luma.low + luma.span + 1) >> 1) - low
    count = min((luma.length + 4) >> 1, span)
    size = luma.size
    taps = _reserve_taps(size, count, low, span, luma.is_signed, scratch, buffer)
    fill_bytes(taps.exact_weights, 0, 8 * count * size)
    for i in range(size):
        start = load_i64(luma.firsts + 8 * i) + (luma.low & 1)
        first = max(min((start - 1) >> 1, span - count), 0)
        store_i64(taps.firsts + 8 * i, first)
        for k in range(luma.length):
            quarter = load_f64(luma.exact_weights + 8 * (k * size + i)) / 4
            near = (start + k) >> 1
            far = min(max(near + 2 * ((start + k) & 1) - 1, 0), span - 1)
            for sample, weight in ((near, 3 * quarter), (far, quarter)):
                total = taps.exact_weights + 8 * ((sample - first) * size + i)
                store_f64(total, load_f64(total) + weight)
    _normalise(taps)
    return taps


@kernel
def _reserve_taps(
    size: int, count: int, low: int, span: int, is_signed: bool, scratch: int, buffer: int
) -> Taps:
    """Makes unwritten taps. After their `firsts` there is room for a float64 per output."""
    firsts = reserve(scratch, buffer, size * (16 + 10 * count))
    exact = firsts + 16 * size
    return Taps(size, count, low, span, firsts, exact + 8 * count * size, exact, is_signed)


@kernel
def _normalise(taps: Taps) -> None:
    """Scales each output's exact weights to add up to 1, and writes the rounded ones."""
    size = taps.size
    unit = SIGNED_WEIGHT_UNIT if taps.is_signed else WEIGHT_UNIT
    totals = array_at(taps.firsts + 8 * size, size, np.float64)
    fill_bytes(taps.firsts + 8 * size, 0, 8 * size)
    for k in range(taps.length):
        exact = array_at(taps.exact_weights + 8 * k * size, size, np.float64)
        for i in range(size):
            totals[i] += exact[i]
    for i in range(size):
        totals[i] = 1 / totals[i]
    for k in range(taps.length):
        exact = array_at(taps.exact_weights + 8 * k * size, size, np.float64)
        rounded = array_at(taps.weights + 2 * k * size, size, np.uint16)
        for i in range(size):
            exact[i] = weight = exact[i] * totals[i]
            rounded[i] = np.int32(weight * unit + 65536.5)  # This rounds negative ones too.


@kernel
def _weight(filter: int, distance: float, radius: float, inverse_radius: float) -> float:
    """The filter's weight, not yet normalised, for a source pixel at `distance` from its centre."""
    if filter == AREA:  # The overlap of a source pixel with an output pixel.
        return max(0.0, min(radius - distance, 1.0, 2 * radius - 1))
    if filter == BICUBIC:
        return _cubic(2 * distance * inverse_radius, _PILLOW_SLOPE)
    if filter == CUBIC:
        return _cubic(distance, OPENCV_SLOPE)
    return max(0.0, 1 - distance * inverse_radius)


@kernel
def _cubic(distance: float, slope: float) -> float:
    """Keys' cubic convolution kernel."""
    if distance < 1:
        return ((slope + 2) * distance - slope - 3) * distance * distance + 1
    to_end = min(distance - 2, 0.0)
    return slope * (distance - 1) * to_end * to_end
