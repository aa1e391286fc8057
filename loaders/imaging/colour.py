"""Changing an image's levels and colours in place, with Pillow's arithmetic.

A fourth channel is left alone. `spare` is the address of SPARE_BYTES and room for the image.
"""

import numpy as np

from loaders.imaging.buffers import Picture
from loaders.native import copy_bytes, fill_bytes, kernel, load_i64, load_u8, store_i64, store_u8

SPARE_BYTES = 256 + 8 * 256
"""A table of levels, and a histogram."""


@kernel
def _colours(image: Picture) -> int:
    return min(image.channels, 3)


@kernel
def _end(image: Picture) -> int:
    return image.address + image.height * image.width * image.channels


@kernel
def _luma(pixel: int) -> int:
    return int(
        (19595 * load_u8(pixel) + 38470 * load_u8(pixel + 1) + 7471 * load_u8(pixel + 2) + 0x8000)
        >> 16
    )


@kernel
def _blend(base: int, level: int, factor: float) -> int:
    blended = np.float32(base) + np.float32(factor) * np.float32(level - base)
    return int(min(max(blended, np.float32(0)), np.float32(255)))


@kernel
def _look_up(image: Picture, first: int, end: int, table: int) -> None:
    for c in range(first, end):
        for address in range(image.address + c, _end(image), image.channels):
            store_u8(address, load_u8(table + load_u8(address)))


@kernel
def scale_from(image: Picture, base: int, factor: float, spare: int) -> None:
    """From 0 it changes the brightness, and from the mean the contrast."""
    for level in range(256):
        store_u8(spare + level, _blend(base, level, factor))
    _look_up(image, 0, _colours(image), spare)


@kernel
def mean_luma(image: Picture) -> int:
    total = 0
    for pixel in range(image.address, _end(image), image.channels):
        total += _luma(pixel) if image.channels > 1 else load_u8(pixel)
    return int(total / (image.height * image.width) + 0.5)


@kernel
def saturate(image: Picture, factor: float) -> None:
    for pixel in range(image.address, _end(image) * (image.channels > 1), image.channels):
        grey = _luma(pixel)
        for c in range(3):
            store_u8(pixel + c, _blend(grey, load_u8(pixel + c), factor))


@kernel
def to_grey(image: Picture, channels: int, target: int) -> None:
    for n in range(image.height * image.width):
        pixel = image.address + n * image.channels
        grey = _luma(pixel) if image.channels > 1 else load_u8(pixel)
        for c in range(channels):
            store_u8(target + n * channels + c, grey)


@kernel
def shift_hue(image: Picture, turns: float) -> None:
    """In floats, as torchvision does for tensors. Pillow rounds hues to 8 bits."""
    shift = np.float32(6 * turns + 12)
    for pixel in range(image.address, _end(image) * (image.channels > 1), image.channels):
        red, green, blue = load_u8(pixel), load_u8(pixel + 1), load_u8(pixel + 2)
        high = max(red, green, blue)
        spread = high - min(red, green, blue)
        sixths = (
            green - blue
            if high == red
            else blue - red + 2 * spread
            if high == green
            else red - green + 4 * spread
        )
        hue = np.float32(sixths) / np.float32(max(spread, 1)) + shift
        for c in range(3):
            phase = hue + np.float32(5 - 2 * c)
            phase -= np.float32(6 * int(phase * np.float32(1 / 6)))
            drop = max(min(phase, np.float32(4) - phase, np.float32(1)), np.float32(0))
            store_u8(pixel + c, int(np.float32(high) - np.float32(spread) * drop + np.float32(0.5)))


@kernel
def sharpen(image: Picture, factor: float, spare: int) -> None:
    """Away from a 3 x 3 blur. The border stays."""
    stride, left = image.width * image.channels, image.channels
    copy_bytes(spare, image.address, image.height * stride)
    for y in range(1, image.height - 1):
        for x in range(left, stride - left):
            at = spare + y * stride + x
            total = 4 * load_u8(at)
            for row in (at - stride, at, at + stride):
                total += load_u8(row - left) + load_u8(row) + load_u8(row + left)
            blurred = np.int32(np.float32(np.int32(total)) * np.float32(1 / 13) + np.float32(0.5))
            store_u8(image.address + y * stride + x, _blend(int(blurred), load_u8(at), factor))
    for alpha in range(3, image.height * stride * (image.channels == 4), 4):
        store_u8(image.address + alpha, load_u8(spare + alpha))


@kernel
def posterize_and_solarize(image: Picture, bits: int, threshold: float, spare: int) -> None:
    for level in range(256):
        store_u8(spare + level, (level if level < threshold else 255 - level) & -1 << 8 - bits)
    _look_up(image, 0, _colours(image), spare)


@kernel
def spread_levels(image: Picture, equalizes: bool, spare: int) -> None:
    """Each channel alone: so that its histogram is flat, or else that it runs from 0 to 255."""
    counts = spare + 256
    for c in range(_colours(image)):
        fill_bytes(counts, 0, 8 * 256)
        for address in range(image.address + c, _end(image), image.channels):
            count = counts + 8 * load_u8(address)
            store_i64(count, load_i64(count) + 1)
        low, high = 0, 255
        while not load_i64(counts + 8 * low):
            low += 1
        while not load_i64(counts + 8 * high):
            high -= 1
        step = (image.height * image.width - load_i64(counts + 8 * high)) // 255
        if low < high and (step or not equalizes):
            below, scale = step // 2, 255 / (high - low)
            for level in range(256):
                spread = below // step if equalizes else int(level * scale - low * scale)
                store_u8(spare + level, min(max(spread, 0), 255))
                below += load_i64(counts + 8 * level)
            _look_up(image, c, c + 1, spare)
