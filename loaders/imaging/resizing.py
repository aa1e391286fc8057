"""Resizing a whole image from Python, with the kernels."""

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.axis import Axis
from loaders.imaging.buffers import Pixels, Window
from loaders.imaging.resample import resample
from loaders.native import SLACK_BYTES, Entry, Scratch, address_of


def empty_pixels(height: int, width: int, channels: int) -> np.ndarray:
    """With the room after them that `resized` needs."""
    count = height * width * channels
    return np.empty(count + SLACK_BYTES, np.uint8)[:count].reshape(height, width, channels)


def resize_image(
    pixels: np.ndarray, size: tuple[int, int], extent: tuple[float, float], filter: int
) -> np.ndarray:
    """`pixels` are from `empty_pixels`. `extent` is the height and width that show the image."""
    (height, width, channels), scratch = pixels.shape, Scratch(buffers.BUFFER_COUNT)
    result = np.empty((*size, channels), np.uint8)
    source, target = (address_of(pixels), height, width), (address_of(result), *size)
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
    rows = Axis(0.0, extent[0] / target[1], target[1], 0, source[1], 0, target[1])
    columns = Axis(0.0, extent[1] / target[2], target[2], 0, source[2], 0, target[2])
    window = Window(Pixels(source[0], source[2] * channels, channels), 0, 0, 0, 0, 0, 1, 1)
    resample(
        window, rows, columns, filter, Pixels(target[0], target[2] * channels, channels), scratch
    )
