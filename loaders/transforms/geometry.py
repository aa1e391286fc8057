"""The geometric steps of a plan, as changes to a pair of axes. No pixel is touched here."""

import math

from loaders.imaging.axis import Axis, cropped, flipped, is_padded, is_scaled, resized
from loaders.native import Struct, kernel, struct
from loaders.transforms.draws import uniform

RANDOM_RESIZED_CROP, RESIZE, RESIZE_SHORT_SIDE, CENTER_CROP, FLIP, FUNCTION = range(6)
STEP = struct(
    kind="i8",
    height="i8",
    width="i8",
    short_side="i8",
    max_size="i8",
    probability="f8",
    min_scale="f8",
    max_scale="f8",
    min_ratio="f8",
    max_ratio="f8",
    callback="i8",
)
_CROP_TRIES = 10


@kernel
def needs_new_pass(step: Struct, rows: Axis, columns: Axis) -> bool:
    """A resize of what is already resized or padded must see those pixels, not the source's."""
    is_plain = not (is_scaled(rows) or is_scaled(columns) or is_padded(rows) or is_padded(columns))
    return bool(step.kind == FUNCTION or (step.kind <= RESIZE_SHORT_SIDE and not is_plain))


@kernel
def apply_step(step: Struct, rows: Axis, columns: Axis, key: int) -> tuple[Axis, Axis]:
    if step.kind == FLIP:
        return rows, flipped(columns) if uniform(key, 0) < step.probability else columns
    if step.kind == RANDOM_RESIZED_CROP:
        top, left, height, width = random_box(step, rows.size, columns.size, key)
        rows, columns = cropped(rows, top, height), cropped(columns, left, width)
    height, width = size_after(step, rows.size, columns.size)
    if step.kind == CENTER_CROP:
        return _centred(rows, height), _centred(columns, width)
    return resized(rows, height), resized(columns, width)


@kernel
def size_after(step: Struct, height: int, width: int) -> tuple[int, int]:
    if step.kind == FLIP:
        return height, width
    if step.kind != RESIZE_SHORT_SIDE:
        return step.height, step.width
    short, long = step.short_side, step.short_side * max(height, width) // min(height, width)
    if 0 < step.max_size < long:
        short, long = max(step.max_size * short // long, 1), step.max_size
    return (long, short) if width <= height else (short, long)


@kernel
def _centred(axis: Axis, size: int) -> Axis:
    spare = axis.size - size
    return cropped(axis, round(spare / 2) if spare >= 0 else -(-spare // 2), size)


@kernel
def random_box(step: Struct, height: int, width: int, key: int) -> tuple[int, int, int, int]:
    """Top, left, height and width, with the distribution of torchvision's RandomResizedCrop."""
    for draw in range(0, 4 * _CROP_TRIES, 4):
        scale = step.min_scale + uniform(key, draw) * (step.max_scale - step.min_scale)
        ratio = step.min_ratio * (step.max_ratio / step.min_ratio) ** uniform(key, draw + 1)
        area = height * width * scale
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            top = int(uniform(key, draw + 2) * (height - rows + 1))
            left = int(uniform(key, draw + 3) * (width - columns + 1))
            return top, left, rows, columns
    rows = min(height, max(round(width / step.min_ratio), 1))
    columns = min(width, max(round(height * step.max_ratio), 1))
    return (height - rows) // 2, (width - columns) // 2, rows, columns
