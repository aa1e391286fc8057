"""Vectors of pixels as 32-bit words, with the first channel in the lowest byte.

In that form, the same vector code serves images of any channel count.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from loaders.native.vectors import (
    Vector,
    clip,
    concatenate,
    fenced,
    load,
    store,
)

WORDS = 8
"""The pixels in a vector."""
CHANNEL_COUNTS = (1, 2, 3, 4)


def load_words(address: Vector, channels: int) -> Vector:
    """Loads pixels. The bytes of a word that have no channel are arbitrary."""
    # Each half is loaded apart, since CPUs shuffle bytes within 16 of them.
    halves = [load(address + 4 * channels * n, np.uint8, 16) for n in range(WORDS // 4)]
    picks = [n // 16 * 16 + n % 16 // 4 * channels + n % 4 for n in range(4 * WORDS)]
    return fenced(concatenate(halves)[picks].view(np.int32))


def store_words(address: Vector, words: Vector, channels: int, end: Vector | None = None) -> None:
    """Stores pixels, but nothing from `end` on."""
    picks = [4 * pixel + c for pixel in range(words.lanes) for c in range(channels)]
    store(address, fenced(words).view(np.uint8)[picks], end)


def levels_of(words: Vector, channel: Vector | int) -> Vector:
    """One channel's levels, as floats."""
    return (words >> 8 * channel & 255).astype(np.float32)


def to_levels(floats: Vector) -> Vector:
    """Rounds floats down to int32s from 0 to 255. They must be in the range of an int32."""
    return clip(floats.astype(np.int32), 0, 255)


def words_of(channels: Sequence[Vector]) -> Vector:
    """Makes words of each channel's floats, as `to_levels` rounds them."""
    return functools.reduce(operator.or_, (to_levels(v) << 8 * c for c, v in enumerate(channels)))
