"""The geometric steps of a plan, as changes to a pair of axes. No pixel is touched here.

Python calls these kernels too, to learn sizes and to explain a plan.
"""

import math

from loaders.imaging.axis import NEAREST, Axis, cropped, flipped, nudged, resized
from loaders.native import Struct, kernel
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.rng import uniform, uniform_in

ROWS = 0
COLUMNS = 1
BOX_TRIES = 10
"""How often torchvision draws a random box before it gives up."""
DRAWS_PER_TRY = 4
Box = tuple[int, int, int, int]
"""Top, left, height and width."""


@kernel
def needs_new_pass(step: Struct, is_scaled: bool, is_padded: bool, fill: int) -> bool:
    """Whether a step cannot join a pass that so far scales, or pads with `fill`.

    A resize of what is already resized or padded must see those pixels, not the source's. And a
    pass has only one fill.
    """
    if step.flag_bits & layout.OWN_PASS:
        return True
    if step.flag_bits & layout.RESAMPLES:
        return is_scaled or is_padded
    if step.flag_bits & layout.MAY_PAD:
        return bool(is_padded and step.fill_levels != fill)
    return False


@kernel
def padding_of(step: Struct, axis: int, side: int) -> tuple[int, int]:
    """The padding before and after the ROWS or the COLUMNS of an image with this side."""
    if axis == ROWS:
        before, after, wanted = step.padding[1], step.padding[3], step.height
    else:
        before, after, wanted = step.padding[0], step.padding[2], step.width
    missing = max(wanted - side - before - after, 0) if step.pads_to_fit else 0
    return before + missing, after + missing


@kernel
def padded_size(step: Struct, height: int, width: int) -> tuple[int, int]:
    """An image's height and width with the step's padding."""
    top, bottom = padding_of(step, ROWS, height)
    left, right = padding_of(step, COLUMNS, width)
    return top + height + bottom, left + width + right


@kernel
def fits(step: Struct, height: int, width: int) -> bool:
    """Whether an image is large enough for the step."""
    if not step.flag_bits & layout.MUST_FIT:
        return True
    height, width = padded_size(step, height, width)
    return bool(height >= step.height and width >= step.width)


@kernel
def size_after(step: Struct, height: int, width: int) -> tuple[int, int]:
    """The height and width that a native step makes of these."""
    if step.flag_bits & layout.SETS_SIZE:
        return step.height, step.width
    if step.flag_bits & layout.KEEPS_SIZE:
        return height, width
    if step.kind == layout.RESIZE_SHORT_SIDE:
        short = step.short_side
        long = short * max(height, width) // min(height, width)
        if 0 < step.max_long_side < long:
            short = max(step.max_long_side * short // long, 1)
            long = step.max_long_side
        return (long, short) if width <= height else (short, long)
    if step.kind == layout.FITTED_RESIZE:
        down = step.height / height
        across = step.width / width
        has_one_bound = step.height == 0 or step.width == 0
        scale = max(down, across) if step.covers or has_one_bound else min(down, across)
        return max(int(height * scale + 0.5), 1), max(int(width * scale + 0.5), 1)
    if step.kind == layout.PAD:
        return padded_size(step, height, width)
    raise NotImplementedError("size_after does not know this kind of step")


@kernel
def apply_step(step: Struct, rows: Axis, columns: Axis, key: int) -> tuple[Axis, Axis]:
    """The axes after a step that has no pass of its own."""
    kind = step.kind
    if kind == layout.HORIZONTAL_FLIP:
        return rows, flipped(columns) if uniform(key, 0) < step.probability else columns
    if kind == layout.VERTICAL_FLIP:
        return flipped(rows) if uniform(key, 0) < step.probability else rows, columns

    # Every other kind takes a box of the image, and may then resize it.
    height, width = size_after(step, rows.size, columns.size)
    box_height, box_width = height, width
    if kind == layout.RANDOM_RESIZED_CROP:
        top, left, box_height, box_width = random_box(step, rows.size, columns.size, key)
    elif kind == layout.CENTER_RESIZED_CROP:
        box_height = box_width = max(int(step.side_share * min(rows.size, columns.size)), 1)
        top = (rows.size - box_height) // 2
        left = (columns.size - box_width) // 2
    elif kind in (layout.RESIZE, layout.RESIZE_SHORT_SIDE, layout.FITTED_RESIZE):
        top, left, box_height, box_width = 0, 0, rows.size, columns.size
    elif kind in (layout.CENTER_CROP, layout.PLACED_CROP):
        top = _fixed_offset(step.position[ROWS], rows.size - height)
        left = _fixed_offset(step.position[COLUMNS], columns.size - width)
    elif kind in (layout.RANDOM_CROP, layout.TRANSLATE):
        top = _random_offset(step, ROWS, rows.size, height, key)
        left = _random_offset(step, COLUMNS, columns.size, width, key)
    else:
        raise NotImplementedError("apply_step does not know this kind of step")
    rows = cropped(rows, top, box_height)
    columns = cropped(columns, left, box_width)
    if not step.flag_bits & layout.RESAMPLES:
        return rows, columns
    rows = resized(rows, height)
    columns = resized(columns, width)
    return (nudged(rows), nudged(columns)) if step.filter == NEAREST else (rows, columns)


@kernel
def _fixed_offset(position: float, spare: int) -> int:
    """Where a crop starts that leaves `spare` pixels. An image that is too small is centred."""
    return int(round(spare * position) if spare >= 0 else -(-spare // 2))


@kernel
def _random_offset(step: Struct, axis: int, side: int, crop_side: int, key: int) -> int:
    """Where a random crop starts. It is negative if that is in the padding."""
    before, after = padding_of(step, axis, side)
    choices = before + side + after - crop_side + 1
    return int(uniform(key, axis) * choices) - before


@kernel
def random_sides(ranges: Struct, area: int, key: int, draw: int) -> tuple[int, int]:
    """Draws a rectangle's sides from a struct's `area_range` and `aspect_range`, with two draws.

    The aspect is the ratio of the second side to the first.
    """
    share = uniform_in(ranges.area_range, key, draw)
    min_aspect, max_aspect = ranges.aspect_range[0], ranges.aspect_range[1]
    aspect = min_aspect * (max_aspect / min_aspect) ** uniform(key, draw + 1)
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
