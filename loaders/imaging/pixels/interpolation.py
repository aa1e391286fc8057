"""Reading an image between its pixels.

Each filter takes `Pixels` and `Points`, and writes a word per point, in whole vectors. It checks no
bounds. `rounding` is added to levels before they are rounded down.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from loaders.imaging.pixels.words import WORDS, to_levels
from loaders.native.vectors import (
    Variable,
    Vector,
    concatenate,
    constant,
    load,
    loop,
    multiply_add,
    store,
    vectorised,
    where,
)

_Mixer = Callable[..., Vector]


@vectorised
def nearest(image: Any, points: Any, words: Vector) -> None:
    for at in loop(0, 4 * points.length, 4 * WORDS):
        for n, offset in enumerate(_offsets(points, at)):
            store(words + at + 4 * n, load(image.address + offset, np.int32))


@vectorised
def bilinear(image: Any, points: Any, rounding: Vector, words: Vector) -> None:
    for at in loop(0, 4 * points.length, 4 * WORDS):
        offsets = _offsets(points, at)
        rows = [_pairs(image, offsets, y, 0) for y in range(2)]
        across, down = (functools.partial(mix, share=share) for share in _fractions(points, at))
        store(words + at, _blend(rows, across, down, image.channels, rounding))


@vectorised
def cubic(image: Any, points: Any, slope: Vector, rounding: Vector, words: Vector) -> None:
    """Keys' cubic convolution, with this slope at a distance of 1."""
    for at in loop(0, 4 * points.length, 4 * WORDS):
        offsets = _offsets(points, at)
        rows = [_pairs(image, offsets, y, -1) + _pairs(image, offsets, y, 1) for y in range(-1, 3)]
        across, down = (_cubic_mixer(share, slope) for share in _fractions(points, at))
        store(words + at, _blend(rows, across, down, image.channels, rounding))


def mix(first: Vector, second: Vector, share: Vector) -> Vector:
    """Goes this share of the way from the first to the second."""
    return multiply_add(second - first, share, first)


def _cubic_mixer(share: Vector, slope: Vector) -> _Mixer:
    """Mixes four levels, for a point this share of the way from the second to the third."""
    rest = 1 - share
    lobes = slope.astype(np.float32) * share * rest
    before, after = lobes * rest, lobes * share
    smooth_step = share * share * multiply_add(share, -2, 3)
    weights = before, 1 - smooth_step - after, smooth_step - before, after

    def weighted_sum(*levels: Vector) -> Vector:
        total = levels[0] * weights[0]
        for level, weight in zip(levels[1:], weights[1:], strict=True):
            total = multiply_add(level, weight, total)
        return total

    return weighted_sum


def _fractions(points: Any, at: Vector) -> list[Vector]:
    return [load(array + at, np.float32, WORDS) for array in (points.across, points.down)]


def _offsets(points: Any, at: Vector) -> list[Vector]:
    return [load(points.offsets + at + 4 * n, np.uint32).astype(np.int64) for n in range(WORDS)]


def _pairs(image: Any, offsets: list[Vector], y: int, x: int) -> list[Vector]:
    """The words of the pixels at (y, x) from these offsets, and those of their neighbours."""
    start = image.address + image.stride * y + image.channels * x
    order = [0, 1, 4, 5, 2, 3, 6, 7]  # So no word has to move between the halves of a register.
    both = concatenate([load(start + offsets[n], np.uint64) for n in order])
    second = both >> (8 * image.channels).astype(np.uint64)
    return [words.view(np.int32)[[2 * n for n in order]] for words in (both, second)]


def _blend(
    rows: list[list[Vector]], across: _Mixer, down: _Mixer, channels: Vector, rounding: Vector
) -> Vector:
    """Mixes each channel's levels in rows of words, and makes words of the results."""
    # A channel is masked where it lies, and only the result is shifted. The highest is signed.
    rows = [[words ^ -(1 << 31) for words in row] for row in rows]
    result = Variable(constant([0] * WORDS, np.int32))
    scale = Variable(constant([1], np.float32))
    for channel in loop(0, channels):
        shift = 8 * channel.astype(np.int32)
        mask = constant([255], np.int32) << shift
        blended = down(*(across(*((w & mask).astype(np.float32) for w in row)) for row in rows))
        offset = rounding.astype(np.float32)
        levels = multiply_add(blended, scale.get(), where(channel < 3, offset, offset + 128))
        result.set(result.get() | to_levels(levels) << shift)
        scale.set(scale.get() * (1 / 256))
    return result.get()
