"""Which part of an image a list of transforms shows, without touching a pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loaders.imaging.axis import BILINEAR, Axis, trimmed, whole
from loaders.transforms.base import Transform
from loaders.transforms.compiler.views import views_of
from loaders.transforms.kernels.geometry import apply_step
from loaders.transforms.kernels.layout import OWN_PASS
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
    """Finds where the first view's spatial transforms crop. Flips and padding are left out."""
    rows = whole(height)
    columns = whole(width)
    for stream, transform in views_of(transforms)[0]:
        if not isinstance(transform, Spatial):
            continue
        channels_of_fill = np.size(getattr(transform, "fill", 0))
        for step in transform.to_steps(PixelFormat(channels_of_fill)):
            if not step.row.flag_bits & OWN_PASS:
                with np.errstate(over="ignore"):
                    rows, columns = apply_step(step.row, rows, columns, derive_key(key, stream))
    top, bottom, output_height = _span(rows, height)
    left, right, output_width = _span(columns, width)
    return CropBox((left, top, right, bottom), (output_width, output_height))


def _span(axis: Axis, side: int) -> tuple[float, float, int]:
    """The two ends of what an axis shows, as shares of `side`, and its size without padding."""
    shows_the_image = axis.first < axis.end
    axis = trimmed(axis, BILINEAR) if shows_the_image else whole(side)
    ends = [axis.start / side, (axis.start + axis.size * axis.step) / side]
    low, high = np.clip(sorted(ends), 0, 1)
    return low, high, int(axis.size)
