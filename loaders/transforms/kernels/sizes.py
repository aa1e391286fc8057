"""The size that each step makes of an image, and the padding that it adds."""

import math

from loaders.native import Struct, kernel
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.affine import is_warp, warp_of
from loaders.transforms.kernels.rng import integer_in, log_uniform_in, uniform, uniform_in

ROWS = 0
COLUMNS = 1
_MAX_SIDE = float(1 << 30)
"""Far beyond any limit on pixels, and small enough that an area still fits in 64 bits."""


@kernel
def padding_of(step: Struct, axis: int, side: int) -> tuple[int, int]:
    """The fixed padding before and after the ROWS or the COLUMNS of an image with this side."""
    if axis == ROWS:
        before, after, wanted = step.padding[1], step.padding[3], step.height
    else:
        before, after, wanted = step.padding[0], step.padding[2], step.width
    missing = max(wanted - side - before - after, 0) if step.pads_to_fit else 0
    return before + missing, after + missing


@kernel
def border_of(step: Struct, axis: int, side: int, key: int) -> tuple[int, int]:
    """The fixed padding, and that which brings a side up to a minimum or to a multiple."""
    before, after = padding_of(step, axis, side)
    divisor = step.divisors[axis]
    missing = -side % divisor if divisor else max(step.min_size[axis] - side, 0)
    share = step.position[axis]
    if share == layout.RANDOM_POSITION:
        leading = int(uniform(key, axis) * (missing + 1))
    else:
        leading = int(share * missing)
    return before + leading, after + missing - leading


@kernel
def fits(step: Struct, height: int, width: int) -> bool:
    """Whether an image is large enough for the step."""
    if not step.flag_bits & layout.MUST_FIT:
        return True
    top, bottom = padding_of(step, ROWS, height)
    left, right = padding_of(step, COLUMNS, width)
    is_tall_enough = top + height + bottom >= max(step.height, 1)
    return bool(is_tall_enough and left + width + right >= max(step.width, 1))


@kernel
def size_after(step: Struct, height: int, width: int, key: int) -> tuple[int, int]:
    """The height and width that a native step makes of these."""
    kind = step.kind
    if step.flag_bits & layout.SETS_SIZE:
        return step.height, step.width
    if step.flag_bits & layout.KEEPS_SIZE:
        return height, width
    if step.flag_bits & layout.ADDS_BORDER:
        top, bottom = border_of(step, ROWS, height, key)
        left, right = border_of(step, COLUMNS, width, key)
        return max(top + height + bottom, 1), max(left + width + right, 1)
    if kind == layout.TRANSPOSE:
        return width, height
    if is_warp(step):
        drawn = warp_of(step, height, width, key)
        return drawn.height, drawn.width
    if kind == layout.RESIZE_SHORT_SIDE:
        return _with_short_side(step, height, width, key)
    if kind == layout.FITTED_RESIZE:
        scale = _fitting_scale(step, height, width)
        if step.rounds_to_even:
            return _side(round(height * scale)), _side(round(width * scale))
        return _side(height * scale + 0.5), _side(width * scale + 0.5)
    if kind == layout.SCALE:
        scale = _base_scale(step, height, width) * uniform_in(step.scale_range, key, 0)
        return _side(height * scale), _side(width * scale)
    if kind == layout.KEEP_RATIO_RESIZE:
        return _with_kept_ratio(step, height, width, key)
    raise NotImplementedError("size_after does not know this kind of step")


@kernel
def _side(length: float) -> int:
    """A length rounded down to whole pixels, of which there is at least one."""
    return int(min(max(length, 1.0), _MAX_SIDE))


@kernel
def _with_short_side(step: Struct, height: int, width: int, key: int) -> tuple[int, int]:
    """The size at which the shorter side is in the step's range, as torchvision rounds it."""
    short = integer_in(step.side_range, key, 0)
    long = short * max(height, width) // min(height, width)
    if 0 < step.max_long_side < long:
        short = max(step.max_long_side * short // long, 1)
        long = step.max_long_side
    return (long, short) if width <= height else (short, long)


@kernel
def _fitting_scale(step: Struct, height: int, width: int) -> float:
    """The factor by which an image fits inside the step's size, or covers it."""
    down = step.height / height
    across = step.width / width
    has_one_bound = step.height == 0 or step.width == 0
    return float(max(down, across) if step.covers or has_one_bound else min(down, across))


@kernel
def _base_scale(step: Struct, height: int, width: int) -> float:
    """The factor that a SCALE step's random one is multiplied by: 1, unless it has a size."""
    if not step.height:
        return 1.0
    scale = _fitting_scale(step, height, width)
    if step.max_long_side:
        return float(min(scale, step.max_long_side / max(height, width)))
    return scale


@kernel
def _with_kept_ratio(step: Struct, height: int, width: int, key: int) -> tuple[int, int]:
    """The size that timm's ResizeKeepRatio draws."""
    down = height / step.height
    across = width / step.width
    shrink = max(down, across) * (1 - step.covers) + min(down, across) * step.covers
    scale = 1.0
    if uniform(key, 0) < step.scale_probability:
        scale = uniform_in(step.scale_range, key, 1)
        if step.scales_area:
            scale = 1 / math.sqrt(scale)
    stretch = 1.0
    if uniform(key, 2) < step.aspect_probability:
        stretch = math.sqrt(log_uniform_in(step.aspect_range, key, 3))
    new_height = round(height * (scale / stretch) / shrink)
    return _side(new_height), _side(round(width * (scale * stretch) / shrink))
