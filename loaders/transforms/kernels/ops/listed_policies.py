"""The pixel ops of the policies that list their operations: timm's, AutoAugment and AugMix.

Each gets a table with a row for each operation. They differ in how they draw from it.
"""

import math
from typing import Any

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture
from loaders.imaging.pixels import blur, colour
from loaders.imaging.resampling import axis
from loaders.native import Struct, array_at, copy_bytes, kernel, reserve, store_u8, struct
from loaders.transforms.kernels import distributions
from loaders.transforms.kernels.ops import operations as ops
from loaders.transforms.kernels.pixel_op import Workspace, pixel_op
from loaders.transforms.kernels.rng import derive_key, uniform

# The operations that only timm has.
SOLARIZE_ADD = ops.OPERATION_COUNT  # The amount is added to the darker half of the levels.
BLUR = SOLARIZE_ADD + 1  # The radius in pixels.
RANDOM_BLUR = BLUR + 1  # One end of the radius's range, whose other is _MIN_BLUR_RADIUS.
_MIN_BLUR_RADIUS = 0.1

# How an operation's magnitude is drawn from that of its row.
NORMAL = 0  # Around it, by `magnitude_std`.
UNIFORM = 1  # Below it.
UNIFORM_WHOLE = 2  # From the whole numbers below it.

RANDOM_FILTER = -1
"""As a `filter`, it has each operation draw bilinear or bicubic."""
RANDOM_DEPTH = -1
"""As a `depth`, it has each chain draw a length from 1 to 3."""
MAX_ROWS = 256

ROW = struct(
    probability="f8",
    magnitude="f8",
    # The rest are those of a `Scale`, which explains them.
    operation="i8",
    base="f8",
    span="f8",
    is_signed="i8",
    is_whole="i8",
    is_share="i8",
    lowest="f8",
    highest="f8",
)
_TABLE: dict[str, Any] = {
    "rows": (ROW, MAX_ROWS),
    "row_count": "i8",
    "distribution": "i8",
    "magnitude_std": "f8",
    "magnitude_max": "f8",
    "full_magnitude": "f8",  # The one at which an amount has moved by its whole span.
    "filter": "i8",
    "border": "i8",
    "fill": "i8",
}


@pixel_op(**_TABLE, layers="i8", weights=("f8", MAX_ROWS), is_weighted="i8")
def apply_layers(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Applies some random rows. If they have weights, none is drawn twice."""
    time = -1.0
    for layer in range(arguments.layers):
        row = int(uniform(derive_key(key, 0), layer) * arguments.row_count)
        if arguments.is_weighted:
            row, time = _next_in_race(arguments, time, derive_key(key, 0))
        _apply_row(image, arguments, row, derive_key(key, 1 + layer), workspace)
    return image


@kernel
def _next_in_race(arguments: Struct, after: float, key: int) -> tuple[int, float]:
    """The row that comes next, and when, if each waits for a random time by its weight."""
    winner = 0
    earliest = math.inf
    for row in range(arguments.row_count):
        time = distributions.exponential(derive_key(key, row)) / arguments.weights[row]
        if after < time < earliest:
            winner = row
            earliest = time
    return winner, earliest


@pixel_op(**_TABLE, sub_policies="i8", starts=("i8", MAX_ROWS + 1))
def apply_sub_policy(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Applies a random sub-policy, which is the rows from one of the `starts` up to the next."""
    chosen = int(uniform(key, 0) * arguments.sub_policies)
    for row in range(arguments.starts[chosen], arguments.starts[chosen + 1]):
        _apply_row(image, arguments, row, derive_key(key, 1 + row), workspace)
    return image


@pixel_op(**_TABLE, chains="i8", depth="i8", alpha="f8")
def mix_chains(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Blends the image with copies of it, each of which went through a chain of random rows."""
    size = image.height * image.width * image.channels
    copy = workspace.output
    levels = array_at(image.address, size, np.uint8)
    changed = array_at(copy.address, size, np.uint8)
    change = array_at(reserve(workspace.scratch, buffers.HELD, 4 * size), size, np.float32)
    for n in range(size):
        change[n] = 0
    share = distributions.dirichlet(arguments.alpha, 2, 0, derive_key(key, 0))
    for chain in range(arguments.chains):
        copy_bytes(copy.address, image.address, size)
        _apply_chain(copy, arguments, derive_key(key, 2 + chain), workspace)
        part = distributions.dirichlet(arguments.alpha, arguments.chains, chain, derive_key(key, 1))
        weight = np.float32(share * part)
        for n in range(size):
            change[n] += weight * (np.float32(changed[n]) - np.float32(levels[n]))
    for n in range(size):
        levels[n] = min(max(np.int32(np.float32(levels[n]) + change[n]), 0), 255)
    return image


@kernel
def _apply_chain(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> None:
    depth = 1 + int(uniform(key, 0) * 3) if arguments.depth == RANDOM_DEPTH else arguments.depth
    for link in range(depth):
        row = int(uniform(key, 1 + 2 * link) * arguments.row_count)
        _apply_row(image, arguments, row, derive_key(key, 2 + 2 * link), workspace)


@kernel
def _apply_row(
    image: Picture, arguments: Struct, index: int, key: int, workspace: Workspace
) -> None:
    """Applies a row's operation in place, if its chance comes up."""
    row = arguments.rows[index]
    if uniform(key, 0) >= row.probability:
        return
    change = _magnitude(arguments, row, derive_key(key, 1)) / arguments.full_magnitude * row.span
    if row.is_share:
        change *= ops.side_along(image, row.operation)
    if row.is_whole:
        change = float(int(change))
    if row.is_signed and uniform(key, 2) < 0.5:
        change = -change
    amount = min(max(row.base + change, row.lowest), row.highest)

    if row.operation == SOLARIZE_ADD:
        for level in range(256):
            store_u8(workspace.spare + level, level + int(amount) * (level < 128))
        colour.map_levels(image, workspace.spare)
    elif row.operation in (BLUR, RANDOM_BLUR):
        if row.operation == RANDOM_BLUR:
            amount += (_MIN_BLUR_RADIUS - amount) * uniform(key, 3)
        if amount > 0:
            blur.box_gaussian(image, amount, workspace.scratch)
    else:
        filter = arguments.filter
        if filter == RANDOM_FILTER:
            filter = axis.BILINEAR if uniform(key, 3) < 0.5 else axis.BICUBIC
        warping = ops.Warping(filter, arguments.border, arguments.fill)
        ops.apply_operation(image, row.operation, amount, warping, workspace)


@kernel
def _magnitude(arguments: Struct, row: Struct, key: int) -> float:
    if arguments.distribution == NORMAL:
        magnitude = row.magnitude + arguments.magnitude_std * distributions.normal(key)
    else:
        magnitude = row.magnitude * uniform(key, 0)
    if arguments.distribution == UNIFORM_WHOLE:
        magnitude = float(int(magnitude))
    return float(min(max(magnitude, 0.0), arguments.magnitude_max))
