"""Filling and transposing rectangles of pixels."""

import numpy as np

from loaders.imaging.buffers import Pixels
from loaders.imaging.pixels.words import CHANNEL_COUNTS, WORDS, load_words, store_words
from loaders.native import copy_bytes, kernel, store_u8
from loaders.native.vectors import (
    Vector,
    cases,
    concatenate,
    load,
    store,
    vectorised,
)


@kernel
def paint(target: Pixels, height: int, width: int, fill: int) -> None:
    """Fills a rectangle with one colour. `fill` has a byte per channel, the first one lowest."""
    for x in range(width * (height > 0)):
        for c in range(target.channels):
            store_u8(target.address + x * target.channels + c, (fill >> (8 * c)) & 255)
    for y in range(1, height):
        copy_bytes(target.address + y * target.stride, target.address, width * target.channels)


@vectorised
def copy_pixel(target: Vector, source: Vector, channels: Vector) -> None:
    """Copies one pixel."""
    for count in cases(channels, CHANNEL_COUNTS):
        store(target, load(source, np.uint8, count))


@kernel
def transpose_pixels(source: Pixels, height: int, width: int, target: Pixels) -> None:
    """Copies `height` rows of `width` pixels, so that the rows become the target's columns."""
    channels = source.channels
    if min(height, width) < WORDS:
        for y in range(height):
            for x in range(width):
                pixel = source.address + y * source.stride + x * channels
                copy_pixel(target.address + x * target.stride + y * channels, pixel, channels)
        return
    for top in range(0, height, WORDS):
        for left in range(0, width, WORDS):
            y, x = min(top, height - WORDS), min(left, width - WORDS)  # The last tiles overlap.
            tile = source.address + y * source.stride + x * channels
            turned = target.address + x * target.stride + y * channels
            _transpose_tile(tile, source.stride, turned, target.stride, channels)


@vectorised
def _transpose_tile(
    source: Vector, stride: Vector, target: Vector, target_stride: Vector, channels: Vector
) -> None:
    """Transposes 8 x 8 pixels, by swapping ever larger blocks across the diagonal."""
    for count in cases(channels, CHANNEL_COUNTS):
        rows = [load_words(source + stride * y, count) for y in range(WORDS)]
        for gap in (1, 2, 4):
            picks = [x - gap + WORDS if x & gap else x for x in range(WORDS)]
            for y in (y for y in range(WORDS) if not y & gap):
                pair = concatenate([rows[y], rows[y + gap]])
                rows[y], rows[y + gap] = pair[picks], pair[[pick + gap for pick in picks]]
        for x, row in enumerate(rows):
            store_words(target + target_stride * x, row, count)
