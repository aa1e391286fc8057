"""Moving an image's pixels in ways that a pair of axes cannot describe."""

import math

from loaders.imaging.axis import BICUBIC, CUBIC, NEAREST
from loaders.imaging.buffers import Picture
from loaders.native import copy_bytes, kernel, load_u8, store_u8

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

Row = tuple[float, float, float]
"""One row of an affine matrix."""


@kernel
def warp(
    source: Picture,
    target: Picture,
    to_x: Row,
    to_y: Row,
    filter: int,
    border: int,
    fill: int,
    scratch: int,
) -> None:
    """Draws an affine transform of `source` in `target`.

    `to_x` and `to_y` take an output pixel's centre, (x + 0.5, y + 0.5, 1), to where it comes from.
    `fill` has a byte per channel, the first one lowest. This may use `buffers.WORKING`.
    """
    _, height, width, channels = source
    taps = 1 if filter == NEAREST else 4 if filter in (BICUBIC, CUBIC) else 2
    mode = EDGE if border == CLIPPED else border
    for y in range(target.height):
        for x in range(target.width):
            from_x = to_x[0] * (x + 0.5) + to_x[1] * (y + 0.5) + to_x[2]
            from_y = to_y[0] * (x + 0.5) + to_y[1] * (y + 0.5) + to_y[2]
            is_clipped = border == CLIPPED and not (0 <= from_x < width and 0 <= from_y < height)
            from_x = from_x if abs(from_x) < 1e9 else -1e9
            from_y = from_y if abs(from_y) < 1e9 else -1e9
            left = math.floor(from_x - (taps - 1) / 2)
            top = math.floor(from_y - (taps - 1) / 2)
            for c in range(channels):
                outside = (fill >> (8 * c)) & 255
                total = cover = 0.0
                for row in range(top, top + taps):
                    for column in range(left, left + taps):
                        weight = _weight(filter, from_x - column) * _weight(filter, from_y - row)
                        if mode in (CONSTANT, FADED) and not (
                            0 <= row < height and 0 <= column < width
                        ):
                            continue
                        pixel = source_index(row, height, mode) * width
                        pixel += source_index(column, width, mode)
                        total += weight * load_u8(source.address + pixel * channels + c)
                        cover += weight
                total = total * (cover if border == FADED else 1) + (1 - cover) * outside
                level = min(max(int(total + (1e-6 if border == CLIPPED else 0.5)), 0), 255)
                out = target.address + (y * target.width + x) * channels + c
                store_u8(out, outside if is_clipped else level)


@kernel
def _weight(filter: int, offset: float) -> float:
    """The filter's weight for the pixel that starts `offset` before the point."""
    x = abs(offset - 0.5)
    if filter not in (BICUBIC, CUBIC):
        return 1.0 if filter == NEAREST else 1 - x
    a = -1.0 if filter == BICUBIC else -0.75
    return ((a + 2) * x - a - 3) * x * x + 1 if x < 1 else a * (x - 1) * (x - 2) * (x - 2)


@kernel
def transpose(source: Picture, target: Picture) -> None:
    """Copies the rows of `source` to the columns of `target`."""
    _, height, width, channels = source
    for x in range(width):
        for y in range(height):
            for c in range(channels):
                level = load_u8(source.address + (y * width + x) * channels + c)
                store_u8(target.address + (x * height + y) * channels + c, level)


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

    `mode` is EDGE, REFLECT, SYMMETRIC or WRAP.
    """
    channels = image.channels
    for y in range(target.height):
        row = image.address + source_index(y - top, image.height, mode) * image.width * channels
        for x in range(target.width):
            pixel = row + source_index(x - left, image.width, mode) * channels
            for c in range(channels):
                store_u8(target.address + (y * target.width + x) * channels + c, load_u8(pixel + c))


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
