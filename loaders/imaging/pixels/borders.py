"""What lies beyond an image's edge, and padding an image with that."""

from loaders.imaging.buffers import Picture
from loaders.imaging.pixels.copying import copy_pixel
from loaders.native import copy_bytes, kernel

# The padding modes, with torchvision's meanings.
CONSTANT = 0
EDGE = 1
REFLECT = 2
SYMMETRIC = 3
WRAP = 4
# Two more borders, for warps alone.
CLIPPED = 5
"""Pillow's: a pixel whose centre comes from outside gets the fill, and levels are rounded down."""
FADED = 6
"""torchvision's for tensors: the image fades to black at its edge, and that fades to the fill."""

_BAND_ROWS = 16
_MAX_PICTURE_CHANNELS = 4
"""A raster has a channel for each byte of a pixel, and so may have more."""


@kernel
def pad(image: Picture, top: int, left: int, mode: int, target: Picture) -> None:
    """Copies the image into `target` at (top, left), and pads it with its own pixels.

    `mode` is EDGE, REFLECT, SYMMETRIC or WRAP. With CONSTANT, the margins are left as they are.
    """
    _, height, width, channels = image
    stride = target.width * channels
    first = min(max(left, 0), target.width)
    end = min(max(left + width, first), target.width)
    # In a band of rows, a column of the margins is found once, and all stays in the cache.
    for band in range(0, target.height, _BAND_ROWS):
        band_end = min(band + _BAND_ROWS, target.height)
        for y in range(band, band_end):
            if mode == CONSTANT and not top <= y < top + height:
                continue
            pixel = source_index(y - top, height, mode) * width + first - left
            out = target.address + y * stride + first * channels
            copy_bytes(out, image.address + pixel * channels, (end - first) * channels)
        for n in range(0 if mode == CONSTANT else target.width - (end - first)):
            x = n if n < first else n + end - first
            column = source_index(x - left, width, mode)
            for y in range(band, band_end):
                pixel = source_index(y - top, height, mode) * width + column
                out = target.address + y * stride + x * channels
                if channels > _MAX_PICTURE_CHANNELS:
                    copy_bytes(out, image.address + pixel * channels, channels)
                else:
                    copy_pixel(out, image.address + pixel * channels, channels)


@kernel
def source_index(index: int, size: int, mode: int) -> int:
    """The row or column that padding shows at `index`, which may lie outside 0 to `size`."""
    if mode == EDGE or size == 1 or 0 <= index < size:
        return min(max(index, 0), size - 1)
    if mode == WRAP:
        return index % size
    repeats_edge = int(mode == SYMMETRIC)
    period = 2 * (size - 1 + repeats_edge)
    return min(index % period, period - repeats_edge - index % period)
