"""The geometric steps of a plan, as changes to a pair of axes. No pixel is touched here."""

import math

from loaders.imaging.axis import (
    NEAREST,
    Axis,
    cropped,
    flipped,
    is_padded,
    is_scaled,
    nudged,
    resized,
)
from loaders.native import Struct, kernel
from loaders.transforms.kernels import layout as kinds
from loaders.transforms.kernels.rng import uniform

CROP_TRIES = 10


@kernel
def needs_new_pass(step: Struct, rows: Axis, columns: Axis, fill: int) -> bool:
    """A resize of what is already resized or padded must see those pixels, not the source's."""
    has_padding = is_padded(rows) or is_padded(columns)
    if step.kind <= kinds.RESIZE_SHORT_SIDE:
        return has_padding or is_scaled(rows) or is_scaled(columns)
    return bool(
        step.kind > kinds.VERTICAL_FLIP
        or (step.kind <= kinds.TRANSLATE and has_padding and step.fill != fill)
    )


@kernel
def padding_of(step: Struct, axis: int, side: int) -> tuple[int, int]:
    """Before and after, for the rows (0) or the columns (1)."""
    before, after = step.padding[1 - axis], step.padding[3 - axis]
    missing = max((step.width if axis else step.height) - side - before - after, 0)
    return before + missing * step.pads_to_fit, after + missing * step.pads_to_fit


@kernel
def padded_size(step: Struct, height: int, width: int) -> tuple[int, int]:
    (top, bottom), (left, right) = padding_of(step, 0, height), padding_of(step, 1, width)
    return top + height + bottom, left + width + right


@kernel
def fits(step: Struct, height: int, width: int) -> bool:
    if step.kind != kinds.RANDOM_CROP and step.kind != kinds.PLACED_CROP:
        return True
    height, width = padded_size(step, height, width)
    return bool(height >= step.height and width >= step.width)


@kernel
def apply_step(step: Struct, rows: Axis, columns: Axis, key: int) -> tuple[Axis, Axis]:
    if step.kind >= kinds.FLIP:
        if uniform(key, 0) >= step.probability:
            return rows, columns
        return (rows, flipped(columns)) if step.kind == kinds.FLIP else (flipped(rows), columns)
    height, width = size_after(step, rows.size, columns.size)
    if step.kind >= kinds.CENTER_CROP:
        top = _offset(step, 0, rows.size, height, key)
        return cropped(rows, top, height), cropped(
            columns, _offset(step, 1, columns.size, width, key), width
        )
    if step.kind == kinds.RANDOM_RESIZED_CROP:
        top, left, box_height, box_width = random_box(step, rows.size, columns.size, key)
        rows, columns = cropped(rows, top, box_height), cropped(columns, left, box_width)
    elif step.kind == kinds.CENTER_RESIZED_CROP:
        side = max(int(step.low[0] * min(rows.size, columns.size)), 1)
        rows, columns = (
            cropped(rows, (rows.size - side) // 2, side),
            cropped(columns, (columns.size - side) // 2, side),
        )
    rows, columns = resized(rows, height), resized(columns, width)
    return (nudged(rows), nudged(columns)) if step.filter == NEAREST else (rows, columns)


@kernel
def size_after(step: Struct, height: int, width: int) -> tuple[int, int]:
    if step.kind == kinds.PAD:
        return padded_size(step, height, width)
    if step.kind >= kinds.TRANSLATE:
        return height, width
    if step.kind == kinds.FITTED_RESIZE:
        down, across = step.height / height, step.width / width
        scale = max(down, across) if step.mode or not down * across else min(down, across)
        return max(int(height * scale + 0.5), 1), max(int(width * scale + 0.5), 1)
    if step.kind != kinds.RESIZE_SHORT_SIDE:
        return step.height, step.width
    short, long = step.short_side, step.short_side * max(height, width) // min(height, width)
    if 0 < step.max_size < long:
        short, long = max(step.max_size * short // long, 1), step.max_size
    return (long, short) if width <= height else (short, long)


@kernel
def _offset(step: Struct, axis: int, side: int, size: int, key: int) -> int:
    spare = side - size
    if step.kind <= kinds.PLACED_CROP:
        return int(round(spare * step.low[axis]) if spare >= 0 else -(-spare // 2))
    before, after = padding_of(step, axis, side)
    return int(uniform(key, axis) * (before + spare + after + 1)) - before


@kernel
def random_sides(step: Struct, area: int, key: int, draw: int) -> tuple[int, int]:
    """Of a rectangle with a random share of the area, and a random ratio of second to first."""
    scale = step.low[0] + uniform(key, draw) * (step.high[0] - step.low[0])
    ratio = step.low[1] * (step.high[1] / step.low[1]) ** uniform(key, draw + 1)
    return round(math.sqrt(area * scale / ratio)), round(math.sqrt(area * scale * ratio))


@kernel
def random_box(step: Struct, height: int, width: int, key: int) -> tuple[int, int, int, int]:
    """Top, left, height and width, with the distribution of torchvision's RandomResizedCrop."""
    for draw in range(0, 4 * CROP_TRIES, 4):
        rows, columns = random_sides(step, height * width, key, draw)
        if 0 < rows <= height and 0 < columns <= width:
            top = int(uniform(key, draw + 2) * (height - rows + 1))
            left = int(uniform(key, draw + 3) * (width - columns + 1))
            return top, left, rows, columns
    rows = min(height, max(round(width / step.low[1]), 1))
    columns = min(width, max(round(height * step.high[1]), 1))
    return (height - rows) // 2, (width - columns) // 2, rows, columns


@kernel
def erased_box(step: Struct, height: int, width: int, key: int) -> tuple[int, int, int, int]:
    """The same for RandomErasing. It may be empty."""
    for draw in range(1, 4 * CROP_TRIES * (uniform(key, 0) < step.probability), 4):
        columns, rows = random_sides(step, height * width, key, draw)
        if rows < height and columns < width:
            top = int(uniform(key, draw + 2) * (height - rows + 1))
            left = int(uniform(key, draw + 3) * (width - columns + 1))
            return top, left, rows, columns
    return 0, 0, 0, 0
