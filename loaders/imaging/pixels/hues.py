"""Changing an RGB image's colours in place, by way of OpenCV's 8-bit grey, HSV and Lab.

The loops keep to 32-bit numbers and have no branches, so that LLVM vectorises them.
"""

import numpy as np
from numpy import float32, int32

from loaders.imaging.buffers import Picture
from loaders.imaging.pixels.tones import level_count, to_level
from loaders.native import array_at, kernel

HUES = 180
"""The steps in a turn of the hue."""


@kernel
def _larger(first: float32, second: float32) -> float32:
    return first if first > second else second  # `max` would look out for NaNs, which is slow.


@kernel
def _smaller(first: float32, second: float32) -> float32:
    return first if first < second else second


@kernel
def _colour_at(levels: np.ndarray, n: int) -> tuple[float32, float32, float32]:
    first = np.uint64(3 * n)  # An unsigned index is not checked for wrapping round.
    return (
        float32(levels[first]),
        float32(levels[first + np.uint64(1)]),
        float32(levels[first + np.uint64(2)]),
    )


@kernel
def _set_colour(
    levels: np.ndarray, n: int, red: np.integer, green: np.integer, blue: np.integer
) -> None:
    first = np.uint64(3 * n)
    levels[first] = red
    levels[first + np.uint64(1)] = green
    levels[first + np.uint64(2)] = blue


@kernel
def _grey(red: float32, green: float32, blue: float32) -> float32:
    weighted = red * float32(9798) + green * float32(19235) + blue * float32(3735)
    return float32(np.floor(weighted * float32(2**-15) + float32(0.5)))


@kernel
def mean_grey(image: Picture) -> float:
    levels = array_at(image.address, level_count(image), np.uint8)
    total = 0
    for n in range(image.height * image.width):
        red, green, blue = _colour_at(levels, n)
        total += int(int32(_grey(red, green, blue)))
    return total / (image.height * image.width)


@kernel
def take_colour_out(image: Picture) -> None:
    levels = array_at(image.address, level_count(image), np.uint8)
    for n in range(image.height * image.width):
        red, green, blue = _colour_at(levels, n)
        grey = np.uint8(int32(_grey(red, green, blue)))
        _set_colour(levels, n, grey, grey, grey)


@kernel
def saturate(image: Picture, factor: float) -> None:
    """Scales each pixel's distance from its own grey by `factor`."""
    levels = array_at(image.address, level_count(image), np.uint8)
    for n in range(image.height * image.width):
        red, green, blue = _colour_at(levels, n)
        grey = _grey(red, green, blue) * float32(1 - factor)
        new_red = to_level(np.rint(red * float32(factor) + grey))
        new_green = to_level(np.rint(green * float32(factor) + grey))
        new_blue = to_level(np.rint(blue * float32(factor) + grey))
        _set_colour(levels, n, new_red, new_green, new_blue)


@kernel
def shift_hsv(image: Picture, hue_shift: int, saturation_shift: int, value_shift: int) -> None:
    """Adds to each pixel's hue, saturation and value. A grey pixel stays grey.

    The levels are rounded down, as in OpenCV's vector code. Its scalar code, which takes the last
    few pixels of a row, rounds them to the nearest.
    """
    levels = array_at(image.address, level_count(image), np.uint8)
    zero, full, turn = float32(0), float32(255), float32(HUES)
    forward_shift = float32(hue_shift % HUES)
    for n in range(image.height * image.width):
        red, green, blue = _colour_at(levels, n)
        value = _larger(_larger(red, green), blue)
        spread = value - _smaller(_smaller(red, green), blue)
        sixths = red - green + float32(4) * spread
        sixths = blue - red + float32(2) * spread if value == green else sixths
        sixths = green - blue if value == red else sixths
        hue = _scaled_ratio(sixths, spread, HUES // 6) + forward_shift
        hue = hue + turn if hue < zero else hue
        hue = hue - turn if hue >= turn else hue
        saturation = _scaled_ratio(spread, value, 255) + float32(saturation_shift)
        saturation = _smaller(_larger(saturation, zero), full) if spread > zero else zero
        value = _smaller(_larger(value + float32(value_shift), zero), full)

        hue *= float32(6 / HUES)
        saturation *= float32(1 / 255)
        value *= float32(1 / 255)
        new_red = _dimmed(value, saturation, _smaller(hue - float32(1), float32(5) - hue))
        new_green = _dimmed(value, saturation, _larger(float32(1) - hue, hue - float32(3)))
        new_blue = _dimmed(value, saturation, _larger(float32(3) - hue, hue - float32(5)))
        _set_colour(levels, n, new_red, new_green, new_blue)


@kernel
def _scaled_ratio(dividend: float32, divisor: float32, scale: int) -> float32:
    """Their ratio times `scale`, rounded as by OpenCV's tables of 12-bit reciprocals."""
    reciprocal = np.rint(float32(scale << 12) / _larger(divisor, float32(1)))
    return float32(np.floor(dividend * reciprocal * float32(2**-12) + float32(0.5)))


@kernel
def _dimmed(value: float32, saturation: float32, drop: float32) -> np.uint8:
    """A channel's level. It is the pixel's highest at a `drop` of 0, and its lowest from 1 up."""
    drop = _smaller(_larger(drop, float32(0)), float32(1))
    return np.uint8(int32(value * (float32(1) - saturation * drop) * float32(255)))


_WHITE = np.array([[0.950456], [1], [1.088754]])
_TO_XYZ = (
    np.array(
        [
            [0.412453, 0.357580, 0.180423],
            [0.212671, 0.715160, 0.072169],
            [0.019334, 0.119193, 0.950227],
        ]
    )
    / _WHITE
)
_LINEAR_UNIT = 8 * 255
_LINEAR_STEPS = 4096
_KNEE = 6 / 29
"""Below this, Lab's cube root gives way to a straight line."""


def _lab_tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tables from levels to linear light, from that to its cube root, and back to levels."""
    level = np.arange(256) / 255
    linear = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    light = np.arange(_LINEAR_UNIT + 1) / _LINEAR_UNIT
    root = np.where(light < _KNEE**3, light / (3 * _KNEE**2) + 4 / 29, np.cbrt(light))
    light = np.arange(_LINEAR_STEPS) / _LINEAR_STEPS
    level = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    return (
        np.rint(_LINEAR_UNIT * linear).astype(np.uint16),
        np.rint(2**15 * root).astype(np.uint16),
        np.rint(255 * level).astype(np.uint8),
    )


_LINEAR_OF_LEVEL, _CUBE_ROOT, _LEVEL_OF_LINEAR = _lab_tables()
_XYZ_WEIGHTS = np.rint(2**12 * _TO_XYZ).astype(np.int64)
_RGB_WEIGHTS = (_LINEAR_STEPS * np.linalg.inv(_TO_XYZ)).astype(float32)


@kernel
def to_lab(image: Picture, planes: int) -> None:
    """Writes planes of the image's L, a and b, one after the other."""
    levels = array_at(image.address, level_count(image), np.uint8)
    pixels = image.height * image.width
    lab = array_at(planes, 3 * pixels, np.uint8)
    for n in range(pixels):
        red = _LINEAR_OF_LEVEL[levels[np.uint64(3 * n)]]
        green = _LINEAR_OF_LEVEL[levels[np.uint64(3 * n + 1)]]
        blue = _LINEAR_OF_LEVEL[levels[np.uint64(3 * n + 2)]]
        x = _root_of_light(0, red, green, blue)
        y = _root_of_light(1, red, green, blue)
        z = _root_of_light(2, red, green, blue)
        # With 15 bits of fraction. L is 2.55 * (116 * y - 16), and a and b are centred on 128.
        lab[np.uint64(n)] = (296 * y - int(40.3 * 2**15)) >> 15
        lab[np.uint64(pixels + n)] = (500 * (x - y) + int(128.5 * 2**15)) >> 15
        lab[np.uint64(2 * pixels + n)] = (200 * (y - z) + int(128.5 * 2**15)) >> 15


@kernel
def _root_of_light(axis: int, red: int, green: int, blue: int) -> int:
    """The cube root of X, Y or Z, with 15 bits of fraction."""
    light = red * _XYZ_WEIGHTS[axis, 0] + green * _XYZ_WEIGHTS[axis, 1]
    light += blue * _XYZ_WEIGHTS[axis, 2]
    return int(np.int64(_CUBE_ROOT[np.uint64((light + 2**11) >> 12)]))


@kernel
def from_lab(planes: int, image: Picture, linear: int) -> None:
    """Undoes `to_lab`. `linear` is the address of room for a row of the image as uint16s."""
    pixels = image.height * image.width
    light = array_at(linear, 3 * image.width, np.uint16)
    for top in range(0, pixels, image.width):
        lightness = array_at(planes + top, image.width, np.uint8)
        a = array_at(planes + pixels + top, image.width, np.uint8)
        b = array_at(planes + 2 * pixels + top, image.width, np.uint8)
        for n in range(image.width):
            root = float32(lightness[n]) * float32(1 / 2.55 / 116) + float32(16 / 116)
            x = _cube(root + (float32(a[n]) - float32(128)) * float32(1 / 500))
            y = _cube(root)
            z = _cube(root - (float32(b[n]) - float32(128)) * float32(1 / 200))
            _set_colour(light, n, _light(0, x, y, z), _light(1, x, y, z), _light(2, x, y, z))
        row = array_at(image.address + 3 * top, 3 * image.width, np.uint8)
        for n in range(len(row)):
            row[n] = _LEVEL_OF_LINEAR[light[n]]


@kernel
def _cube(root: float32) -> float32:
    straight = (root - float32(4 / 29)) * float32(3 * _KNEE**2)
    return root * root * root if root > float32(_KNEE) else straight


@kernel
def _light(channel: int, x: float32, y: float32, z: float32) -> np.uint16:
    """A channel's linear light, as an index into the table of levels."""
    light = x * _RGB_WEIGHTS[channel, 0] + y * _RGB_WEIGHTS[channel, 1]
    light += z * _RGB_WEIGHTS[channel, 2] + float32(0.5)
    return np.uint16(int32(_smaller(_larger(light, float32(0)), float32(_LINEAR_STEPS - 1))))
