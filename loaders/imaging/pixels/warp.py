"""Moving an image's pixels in ways that a pair of axes cannot describe."""

from typing import Any

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture, Pixels
from loaders.imaging.pixels import interpolation
from loaders.imaging.pixels.borders import (
    CLIPPED,
    CONSTANT,
    EDGE,
    FADED,
    REFLECT,
    SYMMETRIC,
    WRAP,
    pad,
)
from loaders.imaging.pixels.copying import paint, transpose_pixels
from loaders.imaging.pixels.interpolation import mix
from loaders.imaging.pixels.points import MARGIN, Points, locate
from loaders.imaging.pixels.words import CHANNEL_COUNTS, WORDS, levels_of, store_words, words_of
from loaders.imaging.resampling.axis import BICUBIC, CUBIC, NEAREST
from loaders.imaging.resampling.taps import OPENCV_SLOPE
from loaders.native import kernel, reserve
from loaders.native.vectors import (
    Vector,
    cases,
    is_any,
    load,
    loop,
    repeat,
    store,
    vectorised,
    when,
    where,
)

__all__ = [
    "CLIPPED",
    "CONSTANT",
    "EDGE",
    "FADED",
    "REFLECT",
    "SYMMETRIC",
    "WRAP",
    "Row",
    "pad",
    "transpose",
    "warp",
]

Row = tuple[float, float, float]
"""One row of an affine matrix."""

_PILLOW_SLOPE = -1.0
"""That of the cubic in Pillow's warps, which is not the one in its resizes."""
_FLOAT_ERROR = 2.0**-12
"""Is added before rounding down, so that a flat colour does not lose a level."""


@kernel
def warp(
    source: Picture,
    target: Picture,
    to_x: Row,
    to_y: Row,
    filter: int,
    border: int,
    fill: int,
    scratch: int,
) -> None:
    """Draws an affine transform of `source` in `target`.

    `to_x` and `to_y` take an output pixel's centre, (x + 0.5, y + 0.5, 1), to where it comes from.
    `fill` has a byte per channel, the first one lowest. This may use `buffers.WORKING`.
    """
    channels = source.channels
    height, width = source.height + 2 * MARGIN, source.width + 2 * MARGIN
    size = 4 * (target.width + WORDS)  # The bytes of an array with an entry per output in a row.
    words = reserve(scratch, buffers.WORKING, 5 * size + height * width * channels)
    offsets = words + size
    points = Points(target.width, offsets, offsets + size, offsets + 2 * size, offsets + 3 * size)

    # With a copy of the source that has its border around it, no filter needs to look for the edge.
    padded = Pixels(words + 5 * size, width * channels, channels)
    fades = border == FADED and filter != NEAREST
    mode = EDGE if border == CLIPPED else CONSTANT if border == FADED else border
    if mode == CONSTANT:
        paint(padded, height, width, 0 if fades else fill)
    pad(source, MARGIN, MARGIN, mode, Picture(padded.address, height, width, channels))

    rounding = _FLOAT_ERROR if border == CLIPPED else 0.5
    for y in range(target.height):
        xs = (float(to_x[0]), to_x[1] * (y + 0.5) + to_x[2])
        ys = (float(to_y[0]), to_y[1] * (y + 0.5) + to_y[2])
        locate(source, xs, ys, 0.0 if filter == NEAREST else 0.5, border, points)
        if filter == NEAREST:
            interpolation.nearest(padded, points, words)
        elif filter in (BICUBIC, CUBIC):
            slope = _PILLOW_SLOPE if filter == BICUBIC else OPENCV_SLOPE
            interpolation.cubic(padded, points, slope, rounding, words)
        else:
            interpolation.bilinear(padded, points, rounding, words)
        if border == CLIPPED or fades:
            _blend_with_fill(words, points, fill)
        _write_row(words, target.width, channels, target.address + y * target.width * channels)


@vectorised
def _blend_with_fill(words: Vector, points: Any, fill: Vector) -> None:
    """Gives the fill the share of each word that the image does not cover."""
    fills = repeat(fill.astype(np.int32), WORDS)
    for at in loop(0, 4 * points.length, 4 * WORDS):
        covers = load(points.covers + at, np.float32, WORDS)
        own = where(covers > 0, load(words + at, np.int32, WORDS), fills)
        store(words + at, own)
        with when(is_any((covers > 0) & (covers < 1))):
            blended = [mix(levels_of(fills, c), levels_of(own, c), covers) + 0.5 for c in range(4)]
            store(words + at, words_of(blended))


@vectorised
def _write_row(words: Vector, width: Vector, channels: Vector, row: Vector) -> None:
    for count in cases(channels, CHANNEL_COUNTS):
        for x in loop(0, width, WORDS):
            pixels = load(words + 4 * x, np.int32, WORDS)
            store_words(row + x * count, pixels, count, row + width * count)


@kernel
def transpose(source: Picture, target: Picture) -> None:
    """Copies the rows of `source` to the columns of `target`."""
    _, height, width, channels = source
    rows = Pixels(source.address, width * channels, channels)
    transpose_pixels(rows, height, width, Pixels(target.address, height * channels, channels))
