"""Which part of an image a list of transforms shows, without touching a pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loaders.imaging.resampling.axis import BILINEAR, Axis, trimmed, whole
from loaders.transforms.base import Transform
from loaders.transforms.choosing import Choosing
from loaders.transforms.compiler.step_sizes import steps_taken
from loaders.transforms.compiler.views import NumberedTransforms, alternatives_of, views_of
from loaders.transforms.function import name_of
from loaders.transforms.kernels.branching import one_of
from loaders.transforms.kernels.geometry import apply_step
from loaders.transforms.kernels.layout import OWN_PASS, TRANSPOSE, Step, numbered
from loaders.transforms.kernels.rng import derive_key
from loaders.transforms.native import PixelFormat
from loaders.transforms.spatial import Spatial


class CropBox(NamedTuple):
    """A part of an image, and the size that it is resized to."""

    box: tuple[float, ...]
    """Left, top, right and bottom, as shares of the image."""
    size: tuple[int, int]
    """Width and height of the output."""


def crop_box(transforms: Sequence[Transform], height: int, width: int, key: int) -> CropBox:
    """Finds where the first view's spatial transforms crop. Turns and padding are left out."""
    rows = whole(height)
    columns = whole(width)
    is_transposed = False
    with np.errstate(over="ignore"):
        for step in steps_taken(_spatial_steps(views_of(transforms)[0]), key):
            if not step.row.flag_bits & OWN_PASS:
                step_key = derive_key(key, step.row.stream)
                rows, columns = apply_step(step.row, rows, columns, step_key)
                is_transposed ^= step.row.kind == TRANSPOSE
    if is_transposed:
        rows, columns = columns, rows
    top, bottom, output_height = _span(rows, height)
    left, right, output_width = _span(columns, width)
    return CropBox((left, top, right, bottom), (output_width, output_height))


def _spatial_steps(transforms: NumberedTransforms) -> list[Step]:
    """The steps of those transforms that only move pixels, with their streams and branches."""
    steps: list[Step] = []
    for stream, transform in transforms:
        own: list[Step] = []
        if isinstance(transform, Choosing):
            bodies = [_spatial_steps(parts) for parts in alternatives_of(stream, transform)]
            own = one_of(bodies, [weight for _, weight in transform.alternatives()])
        elif isinstance(transform, Spatial):
            own = transform.to_steps(PixelFormat(np.size(getattr(transform, "fill", 0))))
        steps += numbered(own, stream, name_of(transform))
    return steps


def _span(axis: Axis, side: int) -> tuple[float, float, int]:
    """The two ends of what an axis shows, as shares of `side`, and its size without padding."""
    shows_the_image = axis.first < axis.end
    axis = trimmed(axis, BILINEAR) if shows_the_image else whole(side)
    ends = [axis.start / side, (axis.start + axis.size * axis.step) / side]
    low, high = np.clip(sorted(ends), 0, 1)
    return low, high, int(axis.size)
