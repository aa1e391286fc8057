"""The geometric steps of a plan, as changes to a pair of axes. No pixel is touched here.

Python calls these kernels too, to learn sizes and to explain a plan.
"""

import math

from loaders.imaging.resampling.axis import (
    NEAREST,
    Axis,
    cropped,
    flipped,
    is_scaled,
    nudged,
    resized,
)
from loaders.native import Struct, kernel
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.rng import integer_in, log_uniform_in, uniform, uniform_in
from loaders.transforms.kernels.sizes import COLUMNS, ROWS, border_of, padding_of, size_after

BOX_TRIES = 10
"""How often torchvision draws a random box before it gives up."""
DRAWS_PER_TRY = 4
Box = tuple[int, int, int, int]
"""Top, left, height and width."""


@kernel
def needs_new_pass(step: Struct, scales: bool, pads: bool, fill: int) -> bool:
    """Whether a step cannot join a pass that so far scales, or pads with `fill`.

    A resize of what is already resized or padded must see those pixels, not the source's. And a
    pass has only one fill.
    """
    if step.flag_bits & layout.OWN_PASS:
        return True
    if step.flag_bits & layout.RESAMPLES:
        return scales or pads
    if step.flag_bits & layout.MAY_PAD:
        return bool(pads and step.fill_levels != fill)
    return False


@kernel
def apply_step(step: Struct, rows: Axis, columns: Axis, key: int) -> tuple[Axis, Axis]:
    """The axes after a step that is no warp, pixel op or function."""
    kind = step.kind
    if kind == layout.HORIZONTAL_FLIP:
        return rows, flipped(columns) if uniform(key, 0) < step.probability else columns
    if kind == layout.VERTICAL_FLIP:
        return flipped(rows) if uniform(key, 0) < step.probability else rows, columns
    if kind == layout.TRANSPOSE:
        return columns, rows

    # Every other kind takes a box of the image, and may then resize it.
    height, width = size_after(step, rows.size, columns.size, key)
    box_height, box_width = height, width
    if kind == layout.RANDOM_RESIZED_CROP:
        top, left, box_height, box_width = random_box(step, rows.size, columns.size, key)
    elif kind == layout.RANDOM_SIZED_CROP:
        top, left, box_height, box_width = _box_of_random_height(step, rows.size, columns.size, key)
    elif kind == layout.CENTER_RESIZED_CROP:
        box_height = box_width = max(int(step.side_share * min(rows.size, columns.size)), 1)
        top = (rows.size - box_height) // 2
        left = (columns.size - box_width) // 2
    elif step.flag_bits & layout.RESAMPLES:
        top, left, box_height, box_width = 0, 0, rows.size, columns.size
    elif kind in (layout.CENTER_CROP, layout.PLACED_CROP):
        top = _fixed_offset(step, ROWS, rows.size - height)
        left = _fixed_offset(step, COLUMNS, columns.size - width)
    elif kind in (layout.RANDOM_CROP, layout.TRANSLATE):
        top = _random_offset(step, ROWS, rows.size, height, key)
        left = _random_offset(step, COLUMNS, columns.size, width, key)
    elif step.flag_bits & layout.ADDS_BORDER:
        top = -border_of(step, ROWS, rows.size, key)[0]
        left = -border_of(step, COLUMNS, columns.size, key)[0]
    else:
        raise NotImplementedError("apply_step does not know this kind of step")
    rows = cropped(rows, top, box_height)
    columns = cropped(columns, left, box_width)
    if not step.flag_bits & layout.RESAMPLES:
        return rows, columns
    rows = resized(rows, height)
    columns = resized(columns, width)
    if step.filter == NEAREST and (is_scaled(rows) or is_scaled(columns)):
        return nudged(rows), nudged(columns)
    return rows, columns


@kernel
def _fixed_offset(step: Struct, axis: int, spare: int) -> int:
    """Where a crop starts that leaves `spare` pixels. An image that is too small is centred."""
    if spare < 0:
        return -(-spare // 2)
    offset = spare * step.position[axis]
    return int(offset) if step.rounds_down else round(offset)


@kernel
def _random_offset(step: Struct, axis: int, side: int, crop_side: int, key: int) -> int:
    """Where a random crop starts. It is negative if that is in the padding."""
    before, after = padding_of(step, axis, side)
    choices = before + side + after - crop_side + 1
    return int(uniform(key, axis) * choices) - before


@kernel
def random_sides(ranges: Struct, area: float, key: int, draw: int) -> tuple[int, int]:
    """Draws a rectangle's sides from a struct's `area_range` and `aspect_range`, with two draws.

    The aspect is the ratio of the second side to the first.
    """
    share = uniform_in(ranges.area_range, key, draw)
    aspect = log_uniform_in(ranges.aspect_range, key, draw + 1)
    return round(math.sqrt(area * share / aspect)), round(math.sqrt(area * share * aspect))


@kernel
def random_box(step: Struct, height: int, width: int, key: int) -> Box:
    """Draws a box with the distribution of torchvision's RandomResizedCrop."""
    for draw in range(0, DRAWS_PER_TRY * BOX_TRIES, DRAWS_PER_TRY):
        box_height, box_width = random_sides(step, height * width, key, draw)
        if 0 < box_height <= height and 0 < box_width <= width:
            top = int(uniform(key, draw + 2) * (height - box_height + 1))
            left = int(uniform(key, draw + 3) * (width - box_width + 1))
            return top, left, box_height, box_width
    box_height = min(height, max(round(width / step.aspect_range[0]), 1))
    box_width = min(width, max(round(height * step.aspect_range[1]), 1))
    return (height - box_height) // 2, (width - box_width) // 2, box_height, box_width


@kernel
def _box_of_random_height(step: Struct, height: int, width: int, key: int) -> Box:
    """Draws a box as albumentations' RandomSizedCrop does. It is cut down to the image's size."""
    box_height = integer_in(step.side_range, key, 0)
    box_width = min(max(int(box_height * step.aspect_range[0]), 1), width)
    box_height = min(box_height, height)
    top = int(uniform(key, 1) * (height - box_height + 1))
    left = int(uniform(key, 2) * (width - box_width + 1))
    return top, left, box_height, box_width


@kernel
def sampled_at_corners(axis: Axis) -> Axis:
    """Moves each output's sample from its centre to its first corner, as in OpenCV's nearest."""
    start, step, size, low, high, first, end = axis
    return Axis(start - is_scaled(axis) * step / 2, step, size, low, high, first, end)
