"""Moving an image's pixels in ways that a pair of axes cannot describe."""

import math

from loaders.imaging.buffers import Picture
from loaders.native import copy_bytes, kernel, load_u8, store_u8

CONSTANT, EDGE, REFLECT, SYMMETRIC = range(4)
Row = tuple[float, float, float]


@kernel
def affine(image: Picture, to_x: Row, to_y: Row, is_smooth: bool, fill: int, spare: int) -> None:
    """In place, as Pillow does it. The rows take an output's (x, y, 1) to where it comes from."""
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
                    store_u8(out + c, fill >> 8 * c & 255)
            elif is_smooth:
                _interpolate(
                    Picture(spare, height, width, channels), from_x - 0.5, from_y - 0.5, out
                )
            else:
                pixel = spare + int(from_y) * stride + int(from_x) * channels
                for c in range(channels):
                    store_u8(out + c, load_u8(pixel + c))


@kernel
def _interpolate(image: Picture, x: float, y: float, out: int) -> None:
    left, top, stride = math.floor(x), math.floor(y), image.width * image.channels
    upper, lower = (
        image.address + max(top, 0) * stride,
        image.address + min(top + 1, image.height - 1) * stride,
    )
    first, second = max(left, 0) * image.channels, min(left + 1, image.width - 1) * image.channels
    for c in range(image.channels):
        above, below = load_u8(upper + first + c), load_u8(lower + first + c)
        above += (load_u8(upper + second + c) - above) * (x - left)
        below += (load_u8(lower + second + c) - below) * (x - left)
        store_u8(out + c, int(above + (below - above) * (y - top)))


@kernel
def pad(image: Picture, top: int, left: int, mode: int, target: Picture) -> None:
    """With the image's own pixels."""
    channels = image.channels
    for y in range(target.height):
        row = image.address + _inside(y - top, image.height, mode) * image.width * channels
        for x in range(target.width):
            pixel = row + _inside(x - left, image.width, mode) * channels
            for c in range(channels):
                store_u8(target.address + (y * target.width + x) * channels + c, load_u8(pixel + c))


@kernel
def _inside(place: int, size: int, mode: int) -> int:
    if mode == EDGE or size == 1 or 0 <= place < size:
        return min(max(place, 0), size - 1)
    repeats_edge = int(mode == SYMMETRIC)
    period = 2 * (size - 1 + repeats_edge)
    return min(place % period, period - repeats_edge - place % period)
