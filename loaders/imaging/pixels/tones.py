"""Changing an image's levels in place, with OpenCV's arithmetic.

A fourth channel is treated as the others are, whereas `colour` leaves it alone.
"""

import math

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture
from loaders.imaging.pixels.borders import REFLECT, source_index
from loaders.native import array_at, fill_bytes, kernel, load_u8, reserve, store_u8

_LEVELS = 256


@kernel
def level_count(image: Picture) -> int:
    return image.height * image.width * image.channels


@kernel
def as_one_channel(image: Picture) -> Picture:
    """The same memory as a wider grey image, so that `colour` spares no channel of it."""
    return Picture(image.address, image.height, image.width * image.channels, 1)


@kernel
def to_level(value: np.float32) -> np.uint8:
    """Clamps a value to the range 0 to 255, and drops its fraction. Loops over this vectorise."""
    not_negative = value if value > np.float32(0) else np.float32(0)
    return np.uint8(np.int32(not_negative if not_negative < np.float32(255) else np.float32(255)))


@kernel
def mean_level(image: Picture) -> float:
    levels = array_at(image.address, level_count(image), np.uint8)
    total = 0
    for n in range(len(levels)):
        total += levels[n]
    return total / len(levels)


@kernel
def multiply_add(image: Picture, factor: float, offset: float) -> None:
    """Multiplies each level by `factor`, adds `offset`, and rounds down."""
    levels = array_at(image.address, level_count(image), np.uint8)
    for n in range(len(levels)):
        levels[n] = to_level(np.float32(levels[n]) * np.float32(factor) + np.float32(offset))


@kernel
def solarize(image: Picture, lowest_inverted: np.uint8) -> None:
    """Inverts the levels from this one up."""
    levels = array_at(image.address, level_count(image), np.uint8)
    for n in range(len(levels)):
        level = levels[n]
        levels[n] = np.uint8(~level) if level >= lowest_inverted else level


@kernel
def posterize(image: Picture, bits: int) -> None:
    """Keeps the highest `bits` of each level."""
    levels = array_at(image.address, level_count(image), np.uint8)
    mask = np.uint8(256 - (256 >> bits))
    for n in range(len(levels)):
        levels[n] &= mask


@kernel
def map_channel(image: Picture, channel: int, table: int) -> None:
    """Replaces each level of one channel by its entry in a table of 256 bytes."""
    for n in range(image.height * image.width):
        address = image.address + n * image.channels + channel
        store_u8(address, load_u8(table + load_u8(address)))


@kernel
def equalize(image: Picture, spare: int) -> None:
    """Equalizes each channel's histogram. `spare` has room for `colour.SPARE_BYTES`."""
    pixels = image.height * image.width
    counts = array_at(spare + _LEVELS, _LEVELS, np.int64)
    for c in range(image.channels):
        fill_bytes(spare + _LEVELS, 0, 8 * _LEVELS)
        for n in range(pixels):
            counts[np.uint8(load_u8(image.address + n * image.channels + c))] += 1
        darkest = 0
        while not counts[darkest]:
            darkest += 1
        if counts[darkest] < pixels:
            scale = np.float32(255) / np.float32(pixels - counts[darkest])
            below = -counts[darkest]
            for level in range(darkest, _LEVELS):
                below += counts[level]
                store_u8(spare + level, to_level(np.rint(np.float32(below) * scale)))
            map_channel(image, c, spare)


@kernel
def equalize_tiles(grey: Picture, clip_limit: float, across: int, down: int, scratch: int) -> None:
    """Equalizes a grey image tile by tile, with limited contrast (CLAHE). It uses WORKING."""
    # Unless both sides divide evenly, OpenCV pads both, even one that did.
    is_padded = int(grey.height % down > 0 or grey.width % across > 0)
    tile_height = grey.height // down + is_padded
    tile_width = grey.width // across + is_padded
    counts = reserve(scratch, buffers.WORKING, _LEVELS * (8 + down * across))
    tables = counts + 8 * _LEVELS
    for n in range(down * across):
        box = n // across * tile_height, n % across * tile_width, tile_height, tile_width
        _count_levels(grey, box, counts)
        _make_clipped_table(counts, tile_height * tile_width, clip_limit, tables + _LEVELS * n)
    for y in range(grey.height):
        _blend_tables(grey, y, tables, (down, across), (tile_height, tile_width))


@kernel
def _count_levels(grey: Picture, box: tuple[int, int, int, int], counts_address: int) -> None:
    """Makes the histogram of a box, which may reach into the image's reflection."""
    top, left, height, width = box
    fill_bytes(counts_address, 0, 8 * _LEVELS)
    counts = array_at(counts_address, _LEVELS, np.int64)
    for y in range(top, top + height):
        row = grey.address + source_index(y, grey.height, REFLECT) * grey.width
        for x in range(left, left + width):
            column = x if x < grey.width else source_index(x, grey.width, REFLECT)
            counts[np.uint8(load_u8(row + column))] += 1


@kernel
def _make_clipped_table(counts_address: int, pixels: int, clip_limit: float, table: int) -> None:
    """Shares out what a histogram has above the limit, and writes the table that equalizes it."""
    counts = array_at(counts_address, _LEVELS, np.int64)
    limit = max(int(clip_limit * pixels / _LEVELS), 1)
    excess = 0
    for level in range(_LEVELS):
        excess += max(counts[level] - limit, 0)
        counts[level] = min(counts[level], limit)
    remainder = excess % _LEVELS
    for n in range(remainder):
        counts[n * (_LEVELS // remainder)] += 1
    scale = np.float32(255) / np.float32(pixels)
    below = 0
    for level in range(_LEVELS):
        below += counts[level] + excess // _LEVELS
        store_u8(table + level, to_level(np.rint(np.float32(below) * scale)))


@kernel
def _blend_tables(
    grey: Picture, y: int, tables: int, grid: tuple[int, int], tile: tuple[int, int]
) -> None:
    """Maps a row through the tables of the four nearest tiles, each weighted by its nearness."""
    down, across = grid
    one, half = np.float32(1), np.float32(0.5)
    tiles_above = np.float32(y) * (one / np.float32(tile[0])) - half
    lower_share = tiles_above - np.floor(tiles_above)
    upper = tables + _LEVELS * across * max(math.floor(tiles_above), 0)
    lower = tables + _LEVELS * across * min(math.floor(tiles_above) + 1, down - 1)
    tiles_per_pixel = one / np.float32(tile[1])
    row = grey.address + y * grey.width
    for n in range(across + 1):  # The pixels between the centres of tiles n - 1 and n.
        left = _LEVELS * max(n - 1, 0)
        right = _LEVELS * min(n, across - 1)
        end = n * tile[1] + (tile[1] + 1) // 2
        for x in range(max(end - tile[1], 0), min(end, grey.width)):
            share = np.float32(x) * tiles_per_pixel - half - np.float32(n - 1)
            level = load_u8(row + x)
            above = _mix(load_u8(upper + left + level), load_u8(upper + right + level), share)
            below = _mix(load_u8(lower + left + level), load_u8(lower + right + level), share)
            store_u8(row + x, np.int32(np.rint(_mix(above, below, lower_share))))


@kernel
def _mix(first: np.float32, second: np.float32, share: np.float32) -> np.float32:
    return np.float32(first) * (np.float32(1) - share) + np.float32(second) * share
