"""Moving an image's pixels in ways that a pair of axes cannot describe."""

import math

from loaders.imaging.buffers import Picture
from loaders.native import copy_bytes, kernel, load_u8, store_u8

# The padding modes, with torchvision's meanings.
CONSTANT = 0
EDGE = 1
REFLECT = 2
SYMMETRIC = 3

Row = tuple[float, float, float]
"""One row of an affine matrix."""


@kernel
def affine(image: Picture, to_x: Row, to_y: Row, is_smooth: bool, fill: int, spare: int) -> None:
    """Applies an affine transform in place, as Pillow does.

    `to_x` and `to_y` take an output pixel's (x, y, 1) to where it comes from. Pixels that come from
    outside the image get `fill`. `spare` is the address of room for a copy of the image.
    """
    _, height, width, channels = image
    stride = width * channels
    copy_bytes(spare, image.address, height * stride)
    for y in range(height):
        for x in range(width):
            out = image.address + y * stride + x * channels
            from_x = to_x[0] * (x + 0.5) + to_x[1] * (y + 0.5) + to_x[2]
            from_y = to_y[0] * (x + 0.5) + to_y[1] * (y + 0.5) + to_y[2]
            if not (0 <= from_x < width and 0 <= from_y < height):
                for c in range(channels):
                    store_u8(out + c, (fill >> (8 * c)) & 255)
            elif is_smooth:
                original = Picture(spare, height, width, channels)
                _interpolate(original, from_x - 0.5, from_y - 0.5, out)
            else:
                pixel = spare + int(from_y) * stride + int(from_x) * channels
                for c in range(channels):
                    store_u8(out + c, load_u8(pixel + c))


@kernel
def _interpolate(image: Picture, x: float, y: float, out: int) -> None:
    """Writes the bilinear blend of the four pixels around (x, y) to the address `out`."""
    left = math.floor(x)
    top = math.floor(y)
    stride = image.width * image.channels
    upper = image.address + max(top, 0) * stride
    lower = image.address + min(top + 1, image.height - 1) * stride
    first = max(left, 0) * image.channels
    second = min(left + 1, image.width - 1) * image.channels
    for c in range(image.channels):
        above = load_u8(upper + first + c)
        below = load_u8(lower + first + c)
        above += (load_u8(upper + second + c) - above) * (x - left)
        below += (load_u8(lower + second + c) - below) * (x - left)
        store_u8(out + c, int(above + (below - above) * (y - top)))


@kernel
def pad(image: Picture, top: int, left: int, mode: int, target: Picture) -> None:
    """Copies the image into `target` at (top, left), and pads it with its own pixels.

    `mode` is EDGE, REFLECT or SYMMETRIC.
    """
    channels = image.channels
    for y in range(target.height):
        row = image.address + _source_index(y - top, image.height, mode) * image.width * channels
        for x in range(target.width):
            pixel = row + _source_index(x - left, image.width, mode) * channels
            for c in range(channels):
                store_u8(target.address + (y * target.width + x) * channels + c, load_u8(pixel + c))


@kernel
def _source_index(index: int, size: int, mode: int) -> int:
    """The row or column that padding shows at `index`, which may lie outside 0 to `size`."""
    if mode == EDGE or size == 1 or 0 <= index < size:
        return min(max(index, 0), size - 1)
    repeats_edge = int(mode == SYMMETRIC)
    period = 2 * (size - 1 + repeats_edge)
    return min(index % period, period - repeats_edge - index % period)
