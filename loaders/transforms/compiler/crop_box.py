"""Which part of an image a list of transforms shows, without touching a pixel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loaders.imaging.axis import BILINEAR, trimmed, whole
from loaders.transforms.compiler.chains import views_of
from loaders.transforms.compiler.compiling import rows_of
from loaders.transforms.kernels.geometry import apply_step
from loaders.transforms.kernels.layout import PAD
from loaders.transforms.kernels.rng import derive_key
from loaders.transforms.spatial import Spatial


class CropBox(NamedTuple):
    """A part of an image, and the size that it is resized to."""

    box: tuple[float, ...]
    """Left, top, right and bottom, as shares of the image."""
    size: tuple[int, int]
    """Width and height of the output."""


def crop_box(transforms: Sequence[Any], height: int, width: int, key: int) -> CropBox:
    """Where the first view's spatial steps would crop. Flips and padding are left out."""
    rows, columns = whole(height), whole(width)
    with np.errstate(over="ignore"):
        for n, step in views_of(transforms)[0]:
            for row in (
                rows_of(step, np.size(getattr(step, "fill", 0)))
                if isinstance(step, Spatial)
                else ()
            ):
                if row.kind < PAD:
                    rows, columns = apply_step(row, rows, columns, derive_key(key, n))
    rows, columns = (
        trimmed(axis, BILINEAR) if axis.first < axis.end else whole(side)
        for axis, side in ((rows, height), (columns, width))
    )
    (left, right), (top, bottom) = (
        np.clip(sorted([axis.start / side, (axis.start + axis.size * axis.step) / side]), 0, 1)
        for axis, side in ((columns, width), (rows, height))
    )
    return CropBox((left, top, right, bottom), (int(columns.size), int(rows.size)))
