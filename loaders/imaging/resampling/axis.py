"""Geometry along one axis: which source pixels each output pixel is made from."""

import math
from typing import NamedTuple

from loaders.native import kernel

# The resampling filters.
BILINEAR = 0
BICUBIC = 1
AREA = 2
NEAREST = 3
LINEAR = 4  # This and the next are OpenCV's, which do not antialias.
CUBIC = 5

_TIE_BREAK = 1e-7
_REACH_MARGIN = 3
"""Source pixels kept beyond a filter's own reach, which cover that of subsampled chroma."""


class Axis(NamedTuple):
    """The mapping from output pixels to source pixels, along the rows or the columns.

    Output pixel i is centred on source coordinate `start + (i + 0.5) * step`.
    """

    start: float
    step: float
    """Source pixels per output pixel. It is negative when the axis is flipped."""
    size: int
    """The number of output pixels."""
    low: int
    high: int
    """The filter sees only the source pixels from `low` up to `high`."""
    first: int
    end: int
    """Only the output pixels from `first` up to `end` show the image. The rest are zero."""


@kernel
def whole(size: int) -> Axis:
    """The axis that copies `size` pixels as they are."""
    return Axis(0.0, 1.0, size, 0, size, 0, size)


@kernel
def is_padded(axis: Axis) -> bool:
    return axis.end - axis.first < axis.size


@kernel
def is_scaled(axis: Axis) -> bool:
    return abs(axis.step) != 1.0


@kernel
def cropped(axis: Axis, offset: int, size: int) -> Axis:
    """Crops the output to a window, which may reach past its edges."""
    first = min(max(axis.first - offset, 0), size)
    end = min(max(axis.end - offset, 0), size)
    return Axis(axis.start + offset * axis.step, axis.step, size, axis.low, axis.high, first, end)


@kernel
def flipped(axis: Axis) -> Axis:
    """Reverses the output."""
    start, step, size, low, high, first, end = axis
    return Axis(start + size * step, -step, size, low, high, size - end, size - first)


@kernel
def resized(axis: Axis, size: int) -> Axis:
    """Resizes the output to `size` pixels. The axis must be neither scaled nor padded."""
    low = int(min(axis.start, axis.start + axis.size * axis.step))
    return Axis(axis.start, axis.step * axis.size / size, size, low, low + axis.size, 0, size)


@kernel
def nudged(axis: Axis) -> Axis:
    """Shifts the axis very slightly, to break ties for the nearest filter.

    A centre on the line between two pixels then takes the same one, whatever flips follow.
    """
    start, step, size, low, high, first, end = axis
    return Axis(start + math.copysign(_TIE_BREAK, step), step, size, low, high, first, end)


@kernel
def mirrored(axis: Axis, source_size: int) -> Axis:
    """Gives the same output from a source that is stored the other way round."""
    start, step, size, low, high, first, end = axis
    return Axis(source_size - start, -step, size, source_size - high, source_size - low, first, end)


@kernel
def shrunk(axis: Axis, factor: int) -> Axis:
    """Gives the same output from a source that has been made `factor` times smaller."""
    start, step, size, low, high, first, end = axis
    return Axis(start / factor, step / factor, size, low // factor, -(-high // factor), first, end)


@kernel
def trimmed(axis: Axis, filter: int) -> Axis:
    """Drops the padding, and narrows the visible source to what the filter can reach."""
    size = axis.end - axis.first
    start = axis.start + axis.first * axis.step
    stop = start + size * axis.step
    reach = abs(axis.step) * (1.5 if filter == BICUBIC else 0.5) + _REACH_MARGIN
    low = max(axis.low, math.floor(min(start, stop) - reach))
    high = min(axis.high, math.ceil(max(start, stop) + reach))
    return Axis(start, axis.step, size, low, high, 0, size)
