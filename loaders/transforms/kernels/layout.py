"""A compiled step as kernels see it: its kind, its flags and its fields."""

from typing import Any, NamedTuple

import numpy as np

from loaders.native import Callback, Struct, new_struct, struct, struct_reader

RESAMPLES = 1 << 0
"""It scales the image with its `filter`."""
MAY_PAD = 1 << 1
"""Whatever it shows beyond the image's edges has its `fill_levels`."""
MUST_FIT = 1 << 2
"""An image that is smaller than its `height` and `width`, padding included, is an error."""
SETS_SIZE = 1 << 3
"""The output has its `height` and `width`."""
KEEPS_SIZE = 1 << 4
"""The output has the input's height and width."""
OWN_PASS = 1 << 5
"""Its `callback` works on finished pixels. All other steps only change a pair of axes."""

_FLAGS_BY_KIND: dict[int, int] = {}


def _new_kind(flags: int) -> int:
    """Numbers a kind of step. The number only tells it from the others, and is never stored."""
    kind = len(_FLAGS_BY_KIND) + 1
    _FLAGS_BY_KIND[kind] = flags
    return kind


RANDOM_RESIZED_CROP = _new_kind(RESAMPLES | SETS_SIZE)
CENTER_RESIZED_CROP = _new_kind(RESAMPLES | SETS_SIZE)
RESIZE = _new_kind(RESAMPLES | SETS_SIZE)
FITTED_RESIZE = _new_kind(RESAMPLES)
RESIZE_SHORT_SIDE = _new_kind(RESAMPLES)
CENTER_CROP = _new_kind(MAY_PAD | SETS_SIZE)
PLACED_CROP = _new_kind(MAY_PAD | MUST_FIT | SETS_SIZE)
RANDOM_CROP = _new_kind(MAY_PAD | MUST_FIT | SETS_SIZE)
TRANSLATE = _new_kind(MAY_PAD | KEEPS_SIZE)
HORIZONTAL_FLIP = _new_kind(KEEPS_SIZE)
VERTICAL_FLIP = _new_kind(KEEPS_SIZE)
PAD = _new_kind(OWN_PASS)
"""Padding with the image's own pixels."""
PIXEL_OP = _new_kind(OWN_PASS | KEEPS_SIZE)
"""Any kernel that is declared with `pixel_op`."""
FUNCTION = _new_kind(OWN_PASS)
"""Some Python functions in a row."""

STEP = struct(
    kind="i8",
    flag_bits="i8",
    stream="i8",  # The number that its random draws follow from.
    output_channels="i8",
    # For a step with its own pass:
    callback="i8",
    arguments="i8",  # The address of a pixel op's own struct.
    spent_ns="i8",
    calls="i8",
    # For geometry:
    height="i8",
    width="i8",
    filter="i8",  # One of imaging.axis's.
    fill_levels="i8",  # A byte per channel.
    padding=("i8", 4),  # Left, top, right and bottom.
    pads_to_fit="i8",  # Whether it pads further, up to `height` and `width`.
    padding_mode="i8",  # One of imaging.warp's.
    probability="f8",
    area_range=("f8", 2),  # Of a random box, as shares of the image's area.
    aspect_range=("f8", 2),
    position=("f8", 2),  # The share of the spare rows above a crop, and of the columns to its left.
    side_share="f8",  # Of a middle square, as a share of the shorter side.
    short_side="i8",
    max_long_side="i8",  # 0 sets no bound.
    covers="i8",  # Whether it covers `height` and `width`, rather than fits inside them.
)
"""One row of a plan. A field has the same meaning in every kind that uses it, and is else 0.

No field may have the name of an attribute of np.record, such as `flags` or `fill`, since Python
would find that attribute instead.
"""
step_at = struct_reader(STEP)


class Step(NamedTuple):
    """A STEP row, with what the row will point to. The plan fills those addresses in."""

    row: Struct
    callback: Callback | None = None
    arguments: np.ndarray | None = None


def new_step(kind: int, callback: Callback | None = None, **fields: Any) -> Step:
    """Makes a step of this kind, with the kind's flags and these fields of STEP."""
    row = new_struct(STEP, kind=kind, flag_bits=_FLAGS_BY_KIND[kind], **fields)
    return Step(row, callback)
