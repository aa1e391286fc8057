"""Finding the points of its source that a row of a warp shows.

Coordinates are float32s, as in OpenCV and torchvision.
"""

from typing import Any, NamedTuple

import numpy as np

from loaders.imaging.pixels.borders import CLIPPED, FADED, REFLECT, SYMMETRIC, WRAP
from loaders.imaging.pixels.words import WORDS
from loaders.native.vectors import (
    Variable,
    Vector,
    cases,
    clip,
    constant,
    floor,
    loop,
    maximum,
    minimum,
    multiply_add,
    store,
    vectorised,
    when,
    where,
)

MARGIN = 4
"""The pixels of border that a source must have around it. No filter reads beyond them."""
_REACH = 2
"""How far from the image a point must be for no filter to see the image."""


class Points(NamedTuple):
    """Places in an image. All but `length` are addresses of arrays with 4 bytes per point."""

    length: int
    offsets: int
    """The uint32 offset in bytes of the pixel that each point is at, or after."""
    across: int
    down: int
    """How far right of that pixel and below it the point is, from 0 to 1."""
    covers: int
    """The share of the point that shows the image, where a border needs that."""


@vectorised
def locate(source: Any, xs: Any, ys: Any, centre: Vector, border: Vector, points: Any) -> None:
    """Writes the `Points` of a row of outputs, with offsets from the corner of the margin.

    `xs` and `ys` are the slope and the intercept of each coordinate along the row. `centre` is 0.5
    to find the pixel whose centre comes before each point, or 0 for the pixel that it is in.
    """
    lines = [[term.astype(np.float32) for term in line] for line in (xs, ys)]
    width, height = source.width.astype(np.int32), source.height.astype(np.int32)
    outputs = Variable(constant([n + 0.5 for n in range(WORDS)], np.float32))
    for at in loop(0, 4 * points.length, 4 * WORDS):
        x, y = (multiply_add(outputs.get(), *line) for line in lines)
        outputs.set(outputs.get() + WORDS)
        column, across = _split(x, width, centre, border)
        row, down = _split(y, height, centre, border)
        pixel = (row + MARGIN) * (width + 2 * MARGIN) + column + MARGIN
        store(points.offsets + at, pixel * source.channels.astype(np.int32))
        store(points.across + at, across)
        store(points.down + at, down)
        for mode in cases(border, (CLIPPED, FADED)):
            store(points.covers + at, _cover(x, width, mode) * _cover(y, height, mode))


def _split(
    coordinates: Vector, size: Vector, centre: Vector, border: Vector
) -> tuple[Vector, Vector]:
    """Splits any coordinates, even NaNs, into pixels near the image and fractions of a pixel."""
    last = size + (_REACH - 1)
    folded = _fold(coordinates, size.astype(np.float32), border)
    near = clip(folded - centre.astype(np.float32), -_REACH, last.astype(np.float32))
    # As a float32, a long side may have been rounded up.
    return minimum(floor(near).astype(np.int32), last), near - floor(near)


def _fold(coordinates: Vector, size: Vector, border: Vector) -> Vector:
    """Moves coordinates into the image, if the border repeats that."""
    folded = Variable(coordinates)
    one = constant([1], np.float32)
    with when(border.equals(WRAP)):
        folded.set(multiply_add(floor(coordinates * (one / size)), 0 - size, coordinates))
    with when(border.equals(REFLECT) | border.equals(SYMMETRIC)):
        mirror = where(border.equals(REFLECT), one * 0.5, 0)
        period = maximum(2 * size - 4 * mirror, 1)
        turns = floor(multiply_add(coordinates - mirror, one / period, 0.5))
        folded.set(abs(multiply_add(turns, 0 - period, coordinates - mirror)) + mirror)
    return folded.get()


def _cover(coordinates: Vector, size: Vector, border: int) -> Vector:
    """The image's share of each point along one axis. The rest is the fill's."""
    size = size.astype(np.float32)
    if border == CLIPPED:
        return where((coordinates >= 0) & (coordinates < size), constant([1], np.float32), 0)
    return clip(minimum(coordinates, size - coordinates) + 0.5, 0, 1)
