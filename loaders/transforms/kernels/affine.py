"""Drawing the matrix of a warp. An image, its masks and its boxes all follow the same one."""

import math
from typing import NamedTuple

from loaders.imaging.pixels.warp import Row
from loaders.native import Struct, kernel
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.rng import uniform, uniform_in

_X = 0
_Y = 1
# The numbers of the draws. All but the angle have one for x, and the next for y.
_ANGLE = 0
_SHIFT = 1
_SHEAR = 3
_SCALE = 5
_SCALE_SIDE = 7
_ROUNDING_ERROR_PX = 1e-6
Linear = tuple[float, float, float, float]
"""A 2 x 2 matrix, row by row."""


class Warp(NamedTuple):
    """Where each point (x, y, 1) of an image goes, and the size of the result."""

    to_x: Row
    to_y: Row
    height: int
    width: int


@kernel
def is_warp(step: Struct) -> bool:
    return step.kind in (layout.TORCHVISION_WARP, layout.ALBUMENTATIONS_WARP)


@kernel
def warp_of(step: Struct, height: int, width: int, key: int) -> Warp:
    """Draws a step's warp for an image of this size."""
    angle = math.radians(uniform_in(step.degrees_range, key, _ANGLE))
    shear_x = math.radians(uniform_in(step.shear_ranges[_X], key, _SHEAR + _X))
    shear_y = math.radians(uniform_in(step.shear_ranges[_Y], key, _SHEAR + _Y))
    scale_x = _scale(step, _X, key)
    scale_y = scale_x if step.keeps_ratio else _scale(step, _Y, key)
    if step.kind == layout.TORCHVISION_WARP:
        xx, xy, yx, yy = _shear_and_turn(angle, shear_x, shear_y)
    else:
        xx, xy, yx, yy = _turn_and_shear(angle, shear_x, shear_y)
    xx, xy, yx, yy = xx * scale_x, xy * scale_y, yx * scale_x, yy * scale_y

    # The point (x, y) is what the image turns around, and it ends up at (new_x, new_y).
    x, y = (step.centre[_X], step.centre[_Y]) if step.has_centre else (width / 2, height / 2)
    new_x = x + _shift(step, _X, width, key)
    new_y = y + _shift(step, _Y, height, key)
    if step.expands:
        new_width = _covering_side(width, abs(xx) * width + abs(xy) * height)
        new_height = _covering_side(height, abs(yx) * width + abs(yy) * height)
        height, width = new_height, new_width
        new_x, new_y = width / 2, height / 2
    return Warp((xx, xy, new_x - xx * x - xy * y), (yx, yy, new_y - yx * x - yy * y), height, width)


@kernel
def inverse_of(warp: Warp) -> tuple[Row, Row]:
    """The rows that take each point of the result back to where it came from."""
    (xx, xy, x), (yx, yy, y) = warp.to_x, warp.to_y
    area = xx * yy - xy * yx
    to_x = (yy / area, -xy / area, (xy * y - yy * x) / area)
    return to_x, (-yx / area, xx / area, (yx * x - xx * y) / area)


@kernel
def _shear_and_turn(angle: float, shear_x: float, shear_y: float) -> Linear:
    """torchvision's matrix: a shear along x, one along y, and then a clockwise turn."""
    cos, sin = math.cos(angle), math.sin(angle)
    slope_x, slope_y = -math.tan(shear_x), -math.tan(shear_y)
    xx, yx = cos - sin * slope_y, sin + cos * slope_y
    return xx, xx * slope_x - sin, yx, yx * slope_x + cos


@kernel
def _turn_and_shear(angle: float, shear_x: float, shear_y: float) -> Linear:
    """albumentations' matrix: a counter-clockwise turn, and then both shears at once."""
    cos, sin = math.cos(angle), math.sin(angle)
    slope_x, slope_y = -math.tan(shear_x), -math.tan(shear_y)
    return cos - slope_x * sin, sin + slope_x * cos, slope_y * cos - sin, slope_y * sin + cos


@kernel
def _scale(step: Struct, axis: int, key: int) -> float:
    low, high = step.scale_ranges[axis, 0], step.scale_ranges[axis, 1]
    if step.balances_scale:  # One end of the range becomes 1, even if that lay outside it.
        shrinks = low < 1 and (high <= 1 or uniform(key, _SCALE_SIDE + axis) < 0.5)
        low, high = (low, 1.0) if shrinks else (1.0, high)
    return float(low + uniform(key, _SCALE + axis) * (high - low))


@kernel
def _shift(step: Struct, axis: int, side: int, key: int) -> int:
    """A shift in whole pixels, rounded as the step's library rounds it."""
    low, high = step.shift_ranges[axis, 0], step.shift_ranges[axis, 1]
    drawn = uniform(key, _SHIFT + axis)
    if step.shifts_in_pixels:
        return int(low) + int(drawn * (high - low + 1))
    pixels = float((low + drawn * (high - low)) * side)
    return round(pixels) if step.kind == layout.TORCHVISION_WARP else int(pixels)


@kernel
def _covering_side(old_side: int, extent: float) -> int:
    """How many pixels of the old grid a centred extent touches. A whole extent needs no more."""
    if abs(extent - round(extent)) < _ROUNDING_ERROR_PX:
        return round(extent)
    return math.ceil((old_side + extent) / 2) - math.floor((old_side - extent) / 2)
