"""Following a plan's steps in Python, to learn the size of their result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from loaders.transforms.kernels import sizes
from loaders.transforms.kernels.branching import skipped_by
from loaders.transforms.kernels.layout import BRANCH, DRAWS_SIZE, SETS_SIZE, Step
from loaders.transforms.kernels.rng import derive_key

Size = tuple[int, int]
"""A height and a width."""


def steps_taken(steps: Sequence[Step], key: int) -> Iterator[Step]:
    """Yields the steps that the sample with this key takes, without the branches."""
    number = 0
    while number < len(steps):
        step = steps[number]
        number += 1
        if step.row.kind != BRANCH:
            yield step
            continue
        with np.errstate(over="ignore"):
            number += skipped_by(step.row, key)


def size_after_steps(steps: Sequence[Step], size: Size) -> Size:
    """The size that an image comes out at. Where that is left to chance, it is one example."""
    for step in steps_taken(steps, 0):
        if step.caller:
            height, width = step.caller.probe(*size)[:2]
            size = (height, width)
        else:
            size = _size_after(step, size)
    return size


def fixed_size_after(steps: Sequence[Step], size: Size | None) -> Size | None:
    """The size after some native steps, if every way through them gives the same one.

    None stands for a size that varies, before them too.
    """
    sizes_at: dict[int, set[Size | None]] = defaultdict(set, {0: {size}})
    for number, step in enumerate(steps):
        row = step.row
        if row.kind == BRANCH:
            sizes_at[number + 1 + row.skipped_steps] |= sizes_at[number]
            if row.probability > 0:
                sizes_at[number + 1] |= sizes_at[number]
            continue
        for before in sizes_at[number]:
            if row.flag_bits & SETS_SIZE:
                before = (row.height, row.width)
            varies = row.flag_bits & DRAWS_SIZE
            sizes_at[number + 1].add(None if varies or not before else _size_after(step, before))
    possible = sizes_at[len(steps)]
    return possible.pop() if len(possible) == 1 else None


def _size_after(step: Step, size: Size) -> Size:
    with np.errstate(over="ignore"):
        height, width = sizes.size_after(step.row, *size, derive_key(0, step.row.stream))
    return int(height), int(width)
