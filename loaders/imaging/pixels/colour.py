"""Changing an image's levels and colours in place, with Pillow's arithmetic.

A fourth channel is left alone. `spare` is the address of working memory, which has room for
SPARE_BYTES and a copy of the image.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from loaders.imaging.buffers import Picture
from loaders.imaging.pixels.words import (
    CHANNEL_COUNTS,
    WORDS,
    levels_of,
    load_words,
    store_words,
    to_levels,
    words_of,
)
from loaders.imaging.simd import LANES
from loaders.native import copy_bytes, fill_bytes, kernel, load_u32, store_u8
from loaders.native.vectors import (
    Variable,
    Vector,
    cases,
    clip,
    constant,
    floor,
    load,
    loop,
    maximum,
    minimum,
    multiply_add,
    store,
    vectorised,
    where,
)

_TABLE_BYTES = 256
_HISTOGRAM_BYTES = 4 * 256
SPARE_BYTES = 3 * (_TABLE_BYTES + _HISTOGRAM_BYTES)
"""Room for each colour's table of levels, and its histogram of uint32s."""

_LUMA_WEIGHTS = (19595 / 65536, 38470 / 65536, 7471 / 65536)
"""Those of ITU-R 601. A float32 holds their products with levels exactly."""
_MAX_FACTOR = 1e6
"""Keeps scaled levels within an int32. A larger factor would give the same levels."""


@kernel
def map_levels(image: Picture, table: int) -> None:
    """Replaces each level of the colour channels by its entry in a table of 256 bytes."""
    _look_up(image, table, 0)


@kernel
def scale_from(image: Picture, base: int, factor: float, spare: int) -> None:
    """Scales each level's distance from `base` by `factor`.

    A base of 0 changes the brightness, and the mean luma as base changes the contrast.
    """
    _scale_from(image, base, factor)


@kernel
def mean_luma(image: Picture) -> int:
    """The image's mean grey level, rounded."""
    return int(_total_luma(image) / (image.height * image.width) + 0.5)


@kernel
def saturate(image: Picture, factor: float) -> None:
    """Scales each pixel's distance from its own grey by `factor`."""
    _saturate(image, factor)


@kernel
def to_grey(image: Picture, channels: int, target: int) -> None:
    """Writes the image's grey levels to `target`, repeated in each of `channels`."""
    _to_grey(image, channels, target)


@kernel
def shift_hue(image: Picture, turns: float) -> None:
    """Rotates each pixel's hue by a fraction of a turn.

    This works in floats, as torchvision does for tensors. Pillow rounds hues to 8 bits.
    """
    _shift_hue(image, np.float32(6 * turns))


@kernel
def sharpen(image: Picture, factor: float, spare: int) -> None:
    """Scales each pixel's distance from a 3 x 3 blur by `factor`. The border stays as it is."""
    copy_bytes(spare, image.address, image.height * image.width * image.channels)
    _sharpen(image, factor, spare)


@kernel
def posterize_and_solarize(image: Picture, bits: int, threshold: float, spare: int) -> None:
    """Inverts the levels from `threshold` up, and keeps the highest `bits` of each level."""
    _posterize_and_solarize(image, -1 << (8 - bits), math.ceil(min(max(threshold, 0), 256)))


@kernel
def spread_levels(image: Picture, equalizes: bool, spare: int) -> None:
    """Equalizes each channel's histogram, or else stretches its levels to cover 0 to 255."""
    histograms = spare + 3 * _TABLE_BYTES
    fill_bytes(histograms, 0, 3 * _HISTOGRAM_BYTES)
    _count_levels(image, histograms)
    for c in range(min(image.channels, 3)):
        counts = histograms + c * _HISTOGRAM_BYTES
        low = 0
        high = 255
        while not load_u32(counts + 4 * low):
            low += 1
        while not load_u32(counts + 4 * high):
            high -= 1
        step = (image.height * image.width - load_u32(counts + 4 * high)) // 255
        below = step // 2
        for level in range(256):
            spread = level
            if low < high and not equalizes:
                scale = 255 / (high - low)
                spread = int(level * scale - low * scale)
            elif low < high and step:
                spread = below // step
            store_u8(spare + c * _TABLE_BYTES + level, min(max(spread, 0), 255))
            below += load_u32(counts + 4 * level)
    _look_up(image, spare, _TABLE_BYTES)


@vectorised
def _look_up(image: Any, tables: Vector, table_stride: Vector) -> None:
    for channel, address in _each_level(image):
        level = load(address, np.uint8).astype(np.int64)
        store(address, load(tables + channel * table_stride + level, np.uint8))


@vectorised
def _count_levels(image: Any, histograms: Vector) -> None:
    for channel, address in _each_level(image):
        level = load(address, np.uint8).astype(np.int64)
        count = histograms + channel * _HISTOGRAM_BYTES + 4 * level
        store(count, load(count, np.uint32) + 1)


@vectorised
def _scale_from(image: Any, base: Vector, factor: Vector) -> None:
    def scale(address: Vector) -> Vector:
        levels = load(address, np.uint8, LANES).astype(np.int32).astype(np.float32)
        return to_levels(_scaled(levels, base.astype(np.float32), factor)).astype(np.uint8)

    _replace_levels(image.address, _end(image), image.channels, scale)


@vectorised
def _posterize_and_solarize(image: Any, mask: Vector, threshold: Vector) -> None:
    inverter = where(threshold > 255, constant([0], np.uint8), 255)

    def change(address: Vector) -> Vector:
        levels = load(address, np.uint8, LANES)
        solarized = where(levels >= threshold.astype(np.uint8), levels ^ inverter, levels)
        return solarized & mask.astype(np.uint8)

    _replace_levels(image.address, _end(image), image.channels, change)


@vectorised
def _sharpen(image: Any, factor: Vector, original: Vector) -> None:
    channels = image.channels
    stride = image.width * channels

    def sharpened(address: Vector) -> Vector:
        centre = address - image.address + original
        around = [
            load(centre + y * stride + x * channels, np.uint8, LANES).astype(np.uint16)
            for y in (-1, 0, 1)
            for x in (-1, 0, 1)
        ]
        total = sum(around, 4 * around[4] + 6).astype(np.int32)
        blurred = total * math.ceil(65536 / 13) >> 16  # The weights add up to 13.
        levels = around[4].astype(np.int32).astype(np.float32)
        return to_levels(_scaled(levels, blurred.astype(np.float32), factor)).astype(np.uint8)

    for row in loop(image.address + stride, _end(image) - stride, stride):
        _replace_levels(row + channels, row + stride - channels, channels, sharpened)


@vectorised
def _total_luma(image: Any) -> Vector:
    totals = Variable(constant([0] * WORDS, np.int64))
    for first, greys in _each_grey(image):
        remaining = (image.height * image.width - first).astype(np.int32)
        own = where(constant(range(WORDS), np.int32) < remaining, greys, 0)
        totals.set(totals.get() + own.astype(np.int64))
    return sum((totals.get()[lane] for lane in range(1, WORDS)), totals.get()[0])


@vectorised
def _to_grey(image: Any, channels: Vector, target: Vector) -> None:
    end = target + image.height * image.width * channels
    for first, greys in _each_grey(image):
        words = greys.view(np.uint8)[[n & -4 for n in range(4 * WORDS)]].view(np.int32)
        for count in cases(channels, CHANNEL_COUNTS):
            store_words(target + first * count, words, count, end)


@vectorised
def _saturate(image: Any, factor: Vector) -> None:
    _replace_colours(image, lambda rgb: [_scaled(levels, _luma(rgb), factor) for levels in rgb])


@vectorised
def _shift_hue(image: Any, sixths: Vector) -> None:
    def shifted(rgb: list[Vector]) -> list[Vector]:
        red, green, blue = rgb
        high = maximum(maximum(red, green), blue)
        spread = high - minimum(minimum(red, green), blue)
        if_not_red = where(
            high.equals(green),
            multiply_add(spread, 2, blue - red),
            multiply_add(spread, 4, red - green),
        )
        hue = where(high.equals(red), green - blue, if_not_red) / maximum(spread, 1) + sixths
        hue = multiply_add(floor(hue * (1 / 6)), -6, hue)
        drops = 2 - abs(hue - 3), abs(hue - 2) - 1, abs(hue - 4) - 1
        return [multiply_add(0 - spread, clip(drop, 0, 1), high + 0.5) for drop in drops]

    _replace_colours(image, shifted)


def _end(image: Any) -> Vector:
    end: Vector = image.address + image.height * image.width * image.channels
    return end


def _luma(rgb: list[Vector]) -> Vector:
    """The grey levels of these colours, rounded."""
    total = constant([0.5], np.float32)
    for levels, weight in zip(rgb, _LUMA_WEIGHTS, strict=True):
        total = multiply_add(levels, weight, total)
    return floor(total)


def _scaled(levels: Vector, base: Vector, factor: Vector) -> Vector:
    """Scales the levels' distances from `base`."""
    return base + clip(factor.astype(np.float32), -_MAX_FACTOR, _MAX_FACTOR) * (levels - base)


def _each_level(image: Any) -> Iterator[tuple[int, Vector]]:
    """Loops over the channel and the address of each level, except alpha."""
    for channels in cases(image.channels, (1, 3, 4)):
        for pixel in loop(image.address, _end(image), channels):
            for channel in range(min(channels, 3)):
                yield channel, pixel + channel


def _each_grey(image: Any) -> Iterator[tuple[Vector, Vector]]:
    """Loops over vectors of pixels, and gives the number of the first and their grey levels."""
    greys = Variable(constant([0] * WORDS, np.int32))
    for first in loop(0, image.height * image.width, WORDS):
        for channels in cases(image.channels, (1, 3, 4)):
            words = load_words(image.address + first * channels, channels)
            rgb = [levels_of(words, c) for c in range(3)]
            greys.set(_luma(rgb).astype(np.int32) if channels > 1 else words & 255)
        yield first, greys.get()


def _replace_levels(
    start: Vector, end: Vector, channels: Vector, levels_for: Callable[[Vector], Vector]
) -> None:
    """Replaces each vector of bytes by what a function gives for its address, except alpha."""
    alpha = where(channels.equals(4), constant([3], np.uint8), 4)
    is_alpha = constant([n % 4 for n in range(LANES)], np.uint8).equals(alpha)
    for address in loop(start, end, LANES):
        store(address, where(is_alpha, load(address, np.uint8, LANES), levels_for(address)), end)


def _replace_colours(image: Any, change: Callable[[list[Vector]], list[Vector]]) -> None:
    """Replaces red, green and blue by a function of them. A grey image has nothing to change."""
    for channels in cases(image.channels, (3, 4)):
        for address in loop(image.address, _end(image), WORDS * channels):
            words = load_words(address, channels)
            changed = words_of(change([levels_of(words, c) for c in range(3)]))
            store_words(address, changed | words & -(1 << 24), channels, _end(image))
