"""Moving boxes as a step moves their image. A box is a row of float32s, its four sides first."""

from loaders.imaging.resampling.axis import Axis, whole
from loaders.native import Struct, kernel, load_f32, store_f32
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.affine import Warp, is_warp, warp_of
from loaders.transforms.kernels.geometry import apply_step

FLOAT_BYTES = 4
Sides = tuple[float, float, float, float]
"""Left, top, right and bottom."""


@kernel
def move_boxes(step: Struct, key: int, header: Struct) -> None:
    """Moves the boxes that a header describes, in place, and gives it the image's new size.

    The header has their `address`, their `length` in bytes, and their columns as `channels`.
    """
    boxes = range(header.address, header.address + header.length, FLOAT_BYTES * header.channels)
    if is_warp(step):
        warp = warp_of(step, header.height, header.width, key)
        for box in boxes:
            _store(box, _warped(_load(box), warp))
        header.height, header.width = warp.height, warp.width
        return
    rows, columns = apply_step(step, whole(header.height), whole(header.width), key)
    for box in boxes:
        left, top, right, bottom = _load(box)
        if step.kind == layout.TRANSPOSE:
            left, top, right, bottom = top, left, bottom, right
        left, right = _moved(left, right, columns)
        top, bottom = _moved(top, bottom, rows)
        _store(box, (left, top, right, bottom))
    header.height, header.width = rows.size, columns.size


@kernel
def _load(box: int) -> Sides:
    return load_f32(box), load_f32(box + 4), load_f32(box + 8), load_f32(box + 12)


@kernel
def _store(box: int, sides: Sides) -> None:
    for n in range(4):
        store_f32(box + FLOAT_BYTES * n, sides[n])


@kernel
def _moved(near: float, far: float, axis: Axis) -> tuple[float, float]:
    """A box's two sides along one axis, moved, and clipped to the image."""
    one = min(max((near - axis.start) / axis.step, axis.first), axis.end)
    other = min(max((far - axis.start) / axis.step, axis.first), axis.end)
    return min(one, other), max(one, other)


@kernel
def _warped(sides: Sides, warp: Warp) -> Sides:
    """The box around a box's warped corners, clipped to the image."""
    left, top, right, bottom = sides
    x, y = (left + right) / 2, (top + bottom) / 2
    half_width, half_height = (right - left) / 2, (bottom - top) / 2
    if half_width * half_height == 0:  # It was cropped away. Turning a line would give it area.
        half_width = half_height = 0.0
    (xx, xy, x_shift), (yx, yy, y_shift) = warp.to_x, warp.to_y
    x, y = xx * x + xy * y + x_shift, yx * x + yy * y + y_shift
    x_reach = abs(xx) * half_width + abs(xy) * half_height
    y_reach = abs(yx) * half_width + abs(yy) * half_height
    left, right = _moved(x - x_reach, x + x_reach, whole(warp.width))
    top, bottom = _moved(y - y_reach, y + y_reach, whole(warp.height))
    return left, top, right, bottom
