"""Changing an image's levels and colours in place, with Pillow's arithmetic.

A fourth channel is left alone. `spare` is the address of working memory, which has room for
SPARE_BYTES and a copy of the image.
"""

import numpy as np

from loaders.imaging.buffers import Picture
from loaders.native import copy_bytes, fill_bytes, kernel, load_i64, load_u8, store_i64, store_u8

_TABLE_BYTES = 256
_HISTOGRAM_BYTES = 8 * 256
SPARE_BYTES = _TABLE_BYTES + _HISTOGRAM_BYTES
"""Room for a table of levels, and a histogram of int64s."""

# The weights of luma in ITU-R 601, in 65,536ths.
_RED_WEIGHT = 19595
_GREEN_WEIGHT = 38470
_BLUE_WEIGHT = 7471


@kernel
def _colour_channels(image: Picture) -> int:
    return min(image.channels, 3)


@kernel
def _end_address(image: Picture) -> int:
    return image.address + image.height * image.width * image.channels


@kernel
def _luma(pixel: int) -> int:
    """The grey level of the RGB pixel at this address, rounded."""
    red = _RED_WEIGHT * load_u8(pixel)
    green = _GREEN_WEIGHT * load_u8(pixel + 1)
    blue = _BLUE_WEIGHT * load_u8(pixel + 2)
    return int((red + green + blue + 0x8000) >> 16)


@kernel
def _blend(base: int, level: int, factor: float) -> int:
    """Scales a level's distance from `base` by `factor`, within 0 to 255."""
    blended = np.float32(base) + np.float32(factor) * np.float32(level - base)
    return int(min(max(blended, np.float32(0)), np.float32(255)))


@kernel
def _look_up(image: Picture, first: int, end: int, table: int) -> None:
    """Replaces each level by its entry in `table`, in the channels from `first` up to `end`."""
    for c in range(first, end):
        for address in range(image.address + c, _end_address(image), image.channels):
            store_u8(address, load_u8(table + load_u8(address)))


@kernel
def map_levels(image: Picture, table: int) -> None:
    """Replaces each level of the colour channels by its entry in a table of 256 bytes."""
    _look_up(image, 0, _colour_channels(image), table)


@kernel
def scale_from(image: Picture, base: int, factor: float, spare: int) -> None:
    """Scales each level's distance from `base` by `factor`.

    A base of 0 changes the brightness, and the mean luma as base changes the contrast.
    """
    for level in range(256):
        store_u8(spare + level, _blend(base, level, factor))
    map_levels(image, spare)


@kernel
def mean_luma(image: Picture) -> int:
    """The image's mean grey level, rounded."""
    total = 0
    for pixel in range(image.address, _end_address(image), image.channels):
        total += _luma(pixel) if image.channels > 1 else load_u8(pixel)
    return int(total / (image.height * image.width) + 0.5)


@kernel
def saturate(image: Picture, factor: float) -> None:
    """Scales each pixel's distance from its own grey by `factor`."""
    end = _end_address(image) * (image.channels > 1)  # A grey image has nothing to change.
    for pixel in range(image.address, end, image.channels):
        grey = _luma(pixel)
        for c in range(3):
            store_u8(pixel + c, _blend(grey, load_u8(pixel + c), factor))


@kernel
def to_grey(image: Picture, channels: int, target: int) -> None:
    """Writes the image's grey levels to `target`, repeated in each of `channels`."""
    for n in range(image.height * image.width):
        pixel = image.address + n * image.channels
        grey = _luma(pixel) if image.channels > 1 else load_u8(pixel)
        for c in range(channels):
            store_u8(target + n * channels + c, grey)


@kernel
def shift_hue(image: Picture, turns: float) -> None:
    """Rotates each pixel's hue by a fraction of a turn.

    This works in floats, as torchvision does for tensors. Pillow rounds hues to 8 bits.
    """
    shift = np.float32(6 * turns + 12)  # In sixths. Two whole turns keep each hue positive.
    end = _end_address(image) * (image.channels > 1)  # A grey image has nothing to change.
    for pixel in range(image.address, end, image.channels):
        red, green, blue = load_u8(pixel), load_u8(pixel + 1), load_u8(pixel + 2)
        high = max(red, green, blue)
        spread = high - min(red, green, blue)
        if high == red:
            sixths = green - blue
        elif high == green:
            sixths = blue - red + 2 * spread
        else:
            sixths = red - green + 4 * spread
        hue = np.float32(sixths) / np.float32(max(spread, 1)) + shift
        for c in range(3):
            phase = hue + np.float32(5 - 2 * c)
            phase -= np.float32(6 * int(phase * np.float32(1 / 6)))
            drop = max(min(phase, np.float32(4) - phase, np.float32(1)), np.float32(0))
            store_u8(pixel + c, int(np.float32(high) - np.float32(spread) * drop + np.float32(0.5)))


@kernel
def sharpen(image: Picture, factor: float, spare: int) -> None:
    """Scales each pixel's distance from a 3 x 3 blur by `factor`. The border stays as it is."""
    stride = image.width * image.channels
    pixel_bytes = image.channels
    copy_bytes(spare, image.address, image.height * stride)
    for y in range(1, image.height - 1):
        for x in range(pixel_bytes, stride - pixel_bytes):
            centre = spare + y * stride + x
            total = 4 * load_u8(centre)
            for row in (centre - stride, centre, centre + stride):
                total += load_u8(row - pixel_bytes) + load_u8(row) + load_u8(row + pixel_bytes)
            blurred = np.int32(np.float32(np.int32(total)) * np.float32(1 / 13) + np.float32(0.5))
            store_u8(image.address + y * stride + x, _blend(int(blurred), load_u8(centre), factor))
    # The loop above changed alpha too, if there is any.
    for alpha in range(3, image.height * stride * (image.channels == 4), 4):
        store_u8(image.address + alpha, load_u8(spare + alpha))


@kernel
def posterize_and_solarize(image: Picture, bits: int, threshold: float, spare: int) -> None:
    """Inverts the levels from `threshold` up, and keeps the highest `bits` of each level."""
    for level in range(256):
        solarized = level if level < threshold else 255 - level
        store_u8(spare + level, solarized & (-1 << (8 - bits)))
    map_levels(image, spare)


@kernel
def spread_levels(image: Picture, equalizes: bool, spare: int) -> None:
    """Equalizes each channel's histogram, or else stretches its levels to cover 0 to 255."""
    counts = spare + _TABLE_BYTES
    for c in range(_colour_channels(image)):
        fill_bytes(counts, 0, _HISTOGRAM_BYTES)
        for address in range(image.address + c, _end_address(image), image.channels):
            count = counts + 8 * load_u8(address)
            store_i64(count, load_i64(count) + 1)
        low = 0
        high = 255
        while not load_i64(counts + 8 * low):
            low += 1
        while not load_i64(counts + 8 * high):
            high -= 1
        step = (image.height * image.width - load_i64(counts + 8 * high)) // 255
        if low < high and (step or not equalizes):
            below = step // 2
            scale = 255 / (high - low)
            for level in range(256):
                spread = below // step if equalizes else int(level * scale - low * scale)
                store_u8(spare + level, min(max(spread, 0), 255))
                below += load_i64(counts + 8 * level)
            _look_up(image, c, c + 1, spare)
