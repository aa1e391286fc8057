"""Pixel ops that change colours, as albumentations does. Draw 0 decides whether each acts."""

import math

import numpy as np

from loaders.imaging.buffers import Picture
from loaders.imaging.pixels import hues, tones
from loaders.native import Struct, array_at, kernel, load_u8, store_u8
from loaders.transforms.kernels.pixel_op import Workspace, pixel_op
from loaders.transforms.kernels.rng import derive_key, uniform, uniform_in

# The changes that `jitter` makes, as it numbers their ranges.
_BRIGHTNESS = 0
_CONTRAST = 1
_SATURATION = 2
_HUE = 3
_CHANGE_COUNT = 4


@pixel_op(probability="f8", hue=("f8", 2), saturation=("f8", 2), value=("f8", 2))
def shift_hsv(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Adds a random amount to each of the hue, the saturation and the value."""
    if uniform(key, 0) >= arguments.probability:
        return image
    hue = uniform_in(arguments.hue, key, 1)
    saturation = uniform_in(arguments.saturation, key, 2)
    value = uniform_in(arguments.value, key, 3)
    if image.channels == 1:
        tones.multiply_add(image, 1.0, float(int(value)))
    elif hue != 0 or saturation != 0 or value != 0:  # The way to HSV and back loses a little.
        hues.shift_hsv(image, math.floor(hue), int(saturation), int(value))
    return image


@pixel_op(probability="f8", shares=("f8", (3, 2)))
def shift_channels(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Adds a random share of 255 to each channel."""
    if uniform(key, 0) >= arguments.probability:
        return image
    for c in range(image.channels):
        shift = int(255 * uniform_in(arguments.shares[c], key, 1 + c))
        for level in range(256):
            store_u8(workspace.spare + level, min(max(level + shift, 0), 255))
        tones.map_channel(image, c, workspace.spare)
    return image


@pixel_op(probability="f8", ranges=("f8", (_CHANGE_COUNT, 2)))
def jitter(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Makes four changes in a random order, each by a random amount from its range."""
    if uniform(key, 0) >= arguments.probability:
        return image
    is_grey = image.channels == 1
    order = array_at(workspace.spare, _CHANGE_COUNT, np.int64)
    _draw_order(order, derive_key(key, 1))
    for change in order:
        amount = uniform_in(arguments.ranges[change], key, 2 + change)
        if change == _BRIGHTNESS and amount != 1:
            tones.multiply_add(image, amount, 0.0)
        elif change == _CONTRAST and amount != 1:
            mean = tones.mean_level(image) if is_grey else hues.mean_grey(image)
            tones.multiply_add(image, amount, mean * (1 - amount) if amount else mean + 0.5)
        elif change == _SATURATION and amount != 1 and not is_grey:
            hues.saturate(image, amount)
        elif change == _HUE and amount != 0 and not is_grey:
            hues.shift_hsv(image, math.floor(hues.HUES * amount), 0, 0)
    return image


@pixel_op(probability="f8")
def take_colour_out(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Gives each pixel its own grey."""
    if uniform(key, 0) < arguments.probability and image.channels > 1:
        hues.take_colour_out(image)
    return image


@pixel_op(probability="f8")
def shuffle_channels(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Puts the channels in a random order."""
    if uniform(key, 0) >= arguments.probability:
        return image
    channels = image.channels
    order = array_at(workspace.spare, channels, np.int64)
    _draw_order(order, derive_key(key, 1))
    for c in range(channels):
        source = image.address + order[c]
        target = workspace.output.address + c
        for n in range(image.height * image.width):
            store_u8(target + n * channels, load_u8(source + n * channels))
    return workspace.output


@kernel
def _draw_order(order: np.ndarray, key: int) -> None:
    """Fills an array with its own indices, in a random order."""
    for n in range(len(order)):
        other = int(uniform(key, n) * (n + 1))
        order[n] = order[other]
        order[other] = n
