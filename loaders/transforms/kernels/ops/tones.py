"""Pixel ops that change levels, as albumentations does. Draw 0 decides whether each acts."""

import math

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture
from loaders.imaging.pixels import colour, hues, tones
from loaders.native import Struct, reserve, store_u8
from loaders.transforms.kernels.pixel_op import Workspace, pixel_op
from loaders.transforms.kernels.rng import uniform, uniform_in


@pixel_op(probability="f8", brightness=("f8", 2), contrast=("f8", 2), by_max="?", is_safe="?")
def brighten(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Multiplies the levels by a random factor, and adds a random offset."""
    if uniform(key, 0) >= arguments.probability:
        return image
    factor = 1 + uniform_in(arguments.contrast, key, 1)
    offset = uniform_in(arguments.brightness, key, 2)
    offset *= 255.0 if arguments.by_max else tones.mean_level(image)
    if arguments.is_safe and factor > 0:
        offset = min(max(offset, 0.0), 255.0)
        factor = min(factor, (255 - offset) / 255)
    elif arguments.is_safe:
        offset = min(offset, 255.0)
        factor = max(factor, -offset / 255)
    tones.multiply_add(image, factor, offset)
    return image


@pixel_op(probability="f8", percent=("f8", 2))
def adjust_gamma(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Raises the levels, on a scale of 0 to 1, to a random power."""
    if uniform(key, 0) >= arguments.probability:
        return image
    gamma = uniform_in(arguments.percent, key, 1) / 100
    for level in range(256):
        store_u8(workspace.spare + level, int((level * (1 / 255)) ** gamma * 255))
    colour.map_levels(tones.as_one_channel(image), workspace.spare)
    return image


@pixel_op(probability="f8", threshold=("f8", 2))
def solarize(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Inverts the levels from a random share of 255 up."""
    if uniform(key, 0) < arguments.probability:
        threshold = math.ceil(255 * uniform_in(arguments.threshold, key, 1))
        tones.solarize(image, np.uint8(threshold))
    return image


@pixel_op(probability="f8", bits=("i8", 2))
def posterize(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Keeps a random count of each level's highest bits."""
    if uniform(key, 0) < arguments.probability:
        fewest, most = arguments.bits[0], arguments.bits[1]
        tones.posterize(image, fewest + int(uniform(key, 1) * (most - fewest + 1)))
    return image


@pixel_op(probability="f8")
def equalize(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Equalizes each channel's histogram."""
    if uniform(key, 0) < arguments.probability:
        tones.equalize(image, workspace.spare)
    return image


@pixel_op(probability="f8", clip_limit=("f8", 2), across="i8", down="i8")
def equalize_tiles(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Equalizes the lightness tile by tile, with a random limit to the contrast."""
    if uniform(key, 0) >= arguments.probability:
        return image
    limit = uniform_in(arguments.clip_limit, key, 1)
    is_grey = image.channels == 1
    lightness = Picture(image.address if is_grey else workspace.spare, image.height, image.width, 1)
    if not is_grey:
        hues.to_lab(image, workspace.spare)
    tones.equalize_tiles(lightness, limit, arguments.across, arguments.down, workspace.scratch)
    if not is_grey:
        row = reserve(workspace.scratch, buffers.WORKING, 2 * 3 * image.width)
        hues.from_lab(workspace.spare, image, row)
    return image
