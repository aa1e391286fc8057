"""Blurring an image in place. Both blurs use `buffers.WORKING`."""

import math

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture
from loaders.imaging.warp import REFLECT, source_index
from loaders.native import kernel, load_f32, load_u8, reserve, store_f32, store_u8


@kernel
def convolve(
    image: Picture, across: int, across_taps: int, down: int, down_taps: int, scratch: int
) -> None:
    """Blurs along the rows and down the columns, with the border reflected.

    `across` and `down` are the addresses of an odd number of float32 weights, which add up to 1.
    """
    address, height, width, channels = image
    stride = width * channels
    floats = reserve(scratch, buffers.WORKING, 4 * height * stride)
    for y in range(height):
        for n in range(stride):
            total = 0.0
            for k in range(down_taps):
                row = source_index(y + k - down_taps // 2, height, REFLECT)
                total += load_f32(down + 4 * k) * load_u8(address + row * stride + n)
            store_f32(floats + 4 * (y * stride + n), total)
    for y in range(height):
        for x in range(width):
            for c in range(y * stride, y * stride + channels):
                total = 0.5
                for k in range(across_taps):
                    column = source_index(x + k - across_taps // 2, width, REFLECT)
                    level = load_f32(floats + 4 * (c + column * channels))
                    total += load_f32(across + 4 * k) * level
                store_u8(address + c + x * channels, min(int(total), 255))


@kernel
def box_gaussian(image: Picture, radius: float, scratch: int) -> None:
    """Blurs as Pillow's GaussianBlur does, with three boxes along each axis."""
    address, height, width, channels = image
    variance = radius * radius / 3
    reach = int((math.sqrt(12 * variance + 1) - 1) / 2)
    part = (2 * reach + 1) * (reach * (reach + 1) - 3 * variance)
    part /= 6 * (variance - (reach + 1) ** 2)
    length = np.float32(2 * np.float32(reach + part) + 1)
    inner = int(np.float32(1 << 24) / length)
    outer = ((1 << 24) - (2 * reach + 1) * inner) // 2
    line = reserve(scratch, buffers.WORKING, max(height, width))
    stride = width * channels
    for size, step, count, gap in (
        (width, channels, height, stride),
        (height, stride, width, channels),
    ):
        for n in range(3 * count * channels):
            start = address + n // channels % count * gap + n % channels
            for i in range(size):
                store_u8(line + i, load_u8(start + i * step))
            for i in range(size):
                total = 0.0
                for k in range(-reach - 1, reach + 2):
                    level = load_u8(line + min(max(i + k, 0), size - 1))
                    total += level * (outer if abs(k) > reach else inner)
                store_u8(start + i * step, int(total / (1 << 24) + 0.5))
