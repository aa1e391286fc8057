"""Resizing a whole image from Python, with the kernels."""

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Pixels, Window
from loaders.imaging.resampling.axis import Axis
from loaders.imaging.resampling.resample import resample
from loaders.native import SLACK_BYTES, Entry, Scratch, address_of


def empty_pixels(height: int, width: int, channels: int) -> np.ndarray:
    """Allocates an image, with the slack after it that `resize_image` may read."""
    count = height * width * channels
    return np.empty(count + SLACK_BYTES, np.uint8)[:count].reshape(height, width, channels)


def resize_image(
    pixels: np.ndarray, size: tuple[int, int], extent: tuple[float, float], filter: int
) -> np.ndarray:
    """Resizes an image to `size`, a height and a width.

    `pixels` must come from `empty_pixels`. `extent` is the height and width of the part of them
    that shows the image.
    """
    height, width, channels = pixels.shape
    scratch = Scratch(buffers.BUFFER_COUNT)
    result = np.empty((*size, channels), np.uint8)
    source = (address_of(pixels), height, width)
    target = (address_of(result), *size)
    _resize(source, (float(extent[0]), float(extent[1])), target, channels, filter, scratch.address)
    return result


@Entry
def _resize(
    source: tuple[int, int, int],
    extent: tuple[float, float],
    target: tuple[int, int, int],
    channels: int,
    filter: int,
    scratch: int,
) -> None:
    """Resamples `source` into `target`. Each is an address, a height and a width."""
    source_address, source_height, source_width = source
    target_address, height, width = target
    rows = Axis(0.0, extent[0] / height, height, 0, source_height, 0, height)
    columns = Axis(0.0, extent[1] / width, width, 0, source_width, 0, width)
    source_pixels = Pixels(source_address, source_width * channels, channels)
    target_pixels = Pixels(target_address, width * channels, channels)
    window = Window(source_pixels, 0, 0, 0, 0, 0, 1, 1)
    resample(window, rows, columns, filter, target_pixels, scratch)
