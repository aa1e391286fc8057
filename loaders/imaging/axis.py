"""Geometry along one axis: which source pixels each output pixel is made from."""

import math
from typing import NamedTuple

from loaders.native import kernel

BILINEAR, BICUBIC, AREA, NEAREST = range(4)


class Axis(NamedTuple):
    """Output pixel i is centred on source coordinate `start + (i + 0.5) * step`."""

    start: float
    step: float
    """Negative when flipped."""
    size: int
    low: int
    high: int
    """The filter sees only the source pixels from `low` up to `high`."""
    first: int
    end: int
    """Only the output pixels from `first` up to `end` show the image. The rest are zero."""


@kernel
def whole(size: int) -> Axis:
    return Axis(0.0, 1.0, size, 0, size, 0, size)


@kernel
def is_padded(axis: Axis) -> bool:
    return axis.end - axis.first < axis.size


@kernel
def is_scaled(axis: Axis) -> bool:
    return abs(axis.step) != 1.0


@kernel
def cropped(axis: Axis, offset: int, size: int) -> Axis:
    """A window of the output, which may reach past its edges."""
    first, end = min(max(axis.first - offset, 0), size), min(max(axis.end - offset, 0), size)
    return Axis(axis.start + offset * axis.step, axis.step, size, axis.low, axis.high, first, end)


@kernel
def flipped(axis: Axis) -> Axis:
    start, step, size, low, high, first, end = axis
    return Axis(start + size * step, -step, size, low, high, size - end, size - first)


@kernel
def resized(axis: Axis, size: int) -> Axis:
    """For an axis that is neither scaled nor padded."""
    low = int(min(axis.start, axis.start + axis.size * axis.step))
    return Axis(axis.start, axis.step * axis.size / size, size, low, low + axis.size, 0, size)


@kernel
def nudged(axis: Axis) -> Axis:
    """So that a centre on the line between two pixels takes the same one, whatever flips follow."""
    start, step, size, low, high, first, end = axis
    return Axis(start + math.copysign(1e-7, step), step, size, low, high, first, end)


@kernel
def mirrored(axis: Axis, source_size: int) -> Axis:
    """The same output, from a source that is stored the other way round."""
    start, step, size, low, high, first, end = axis
    return Axis(source_size - start, -step, size, source_size - high, source_size - low, first, end)


@kernel
def shrunk(axis: Axis, factor: int) -> Axis:
    """The same output, from a source that has been made `factor` times smaller."""
    start, step, size, low, high, first, end = axis
    return Axis(start / factor, step / factor, size, low // factor, -(-high // factor), first, end)


@kernel
def trimmed(axis: Axis, filter: int) -> Axis:
    """Without its padding, and seeing no more of the source than its filter can reach."""
    size = axis.end - axis.first
    start = axis.start + axis.first * axis.step
    stop = start + size * axis.step
    reach = abs(axis.step) * (1.5 if filter == BICUBIC else 0.5) + 3  # With subsampled chroma's.
    low = max(axis.low, math.floor(min(start, stop) - reach))
    high = min(axis.high, math.ceil(max(start, stop) + reach))
    return Axis(start, axis.step, size, low, high, 0, size)
