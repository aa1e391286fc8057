"""A compiled step as kernels see it: its kind, its flags and its fields."""

from collections.abc import Sequence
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
DRAWS_SIZE = 1 << 6
"""Two images of one size may come out at different sizes."""
ADDS_BORDER = 1 << 7
"""It pads the image as `sizes.border_of` says."""

RANDOM_POSITION = -1.0
"""As a `position`, it has padding draw its place."""

_FLAGS_BY_KIND: dict[int, int] = {}


def _new_kind(flags: int) -> int:
    """Numbers a kind of step. The number only tells it from the others, and is never stored."""
    kind = len(_FLAGS_BY_KIND) + 1
    _FLAGS_BY_KIND[kind] = flags
    return kind


RANDOM_RESIZED_CROP = _new_kind(RESAMPLES | SETS_SIZE)
CENTER_RESIZED_CROP = _new_kind(RESAMPLES | SETS_SIZE)
RESIZE = _new_kind(RESAMPLES | SETS_SIZE)
RANDOM_SIZED_CROP = _new_kind(RESAMPLES | SETS_SIZE)
FITTED_RESIZE = _new_kind(RESAMPLES)
RESIZE_SHORT_SIDE = _new_kind(RESAMPLES)
SCALE = _new_kind(RESAMPLES)
"""A resize by a factor, which rounds the sides down."""
KEEP_RATIO_RESIZE = _new_kind(RESAMPLES)
CENTER_CROP = _new_kind(MAY_PAD | SETS_SIZE)
PLACED_CROP = _new_kind(MAY_PAD | MUST_FIT | SETS_SIZE)
RANDOM_CROP = _new_kind(MAY_PAD | MUST_FIT | SETS_SIZE)
TRANSLATE = _new_kind(MAY_PAD | KEEPS_SIZE)
HORIZONTAL_FLIP = _new_kind(KEEPS_SIZE)
VERTICAL_FLIP = _new_kind(KEEPS_SIZE)
TRANSPOSE = _new_kind(0)
CONSTANT_PAD = _new_kind(MAY_PAD | MUST_FIT | ADDS_BORDER)
PAD = _new_kind(OWN_PASS | ADDS_BORDER)
"""Padding with the image's own pixels."""
TORCHVISION_WARP = _new_kind(OWN_PASS)
ALBUMENTATIONS_WARP = _new_kind(OWN_PASS)
"""The two libraries draw an affine matrix in different ways."""
PIXEL_OP = _new_kind(OWN_PASS | KEEPS_SIZE)
"""Any kernel that is declared with `pixel_op`."""
FUNCTION = _new_kind(OWN_PASS)
"""Some Python functions in a row."""
JOINT_FUNCTION = _new_kind(OWN_PASS)
"""Python functions that take the image, its masks and its boxes together. The plan pauses there."""
BRANCH = _new_kind(KEEPS_SIZE)
"""With its `probability` the plan goes on. Otherwise it skips `skipped_steps`."""

STEP = struct(
    kind="i8",
    flag_bits="i8",
    stream="i8",  # The number that its random draws follow from.
    output_channels="i8",
    # For a step with its own pass:
    callback="i8",
    arguments="i8",  # The address of a pixel op's own struct.
    spent_ns="i8",
    # For a branch:
    probability="f8",  # A flip's too.
    draw="i8",
    skipped_steps="i8",
    # For all geometry:
    height="i8",
    width="i8",
    filter="i8",  # One of imaging.resampling.axis's.
    fill_levels="i8",  # A byte per channel.
    padding_mode="i8",  # One of imaging.pixels.warp's borders.
    # For padding. A pair is for the rows and the columns.
    padding=("i8", 4),  # Left, top, right and bottom.
    pads_to_fit="i8",  # Whether it pads further, on both sides, by what `height` and `width` lack.
    min_size=("i8", 2),  # It pads up to these, or else to multiples of `divisors`.
    divisors=("i8", 2),
    # For crops:
    area_range=("f8", 2),  # Of a random box, as shares of the image's area.
    aspect_range=("f8", 2),
    position=("f8", 2),  # The share of the spare rows that lie above, and of the columns at left.
    rounds_down="i8",  # Whether that share is rounded down, rather than to the nearest pixel.
    side_share="f8",  # Of a middle square, as a share of the shorter side.
    # For resizes:
    side_range=("i8", 2),  # Of the shorter side, or of a crop's height.
    max_long_side="i8",  # 0 sets no bound.
    covers="f8",  # 1 if it covers `height` and `width`, and 0 if it fits inside them.
    rounds_to_even="i8",  # Whether a side that ends in a half does, rather than up.
    samples_corners="i8",  # Whether NEAREST takes the pixel under a corner, and not the centre.
    scale_range=("f8", 2),
    scale_probability="f8",
    scales_area="i8",  # Whether the scale is the share of the area that a later crop will show.
    aspect_probability="f8",
    # For warps. A pair of ranges is for x and y.
    degrees_range=("f8", 2),
    shear_ranges=("f8", (2, 2)),  # In degrees.
    scale_ranges=("f8", (2, 2)),
    shift_ranges=("f8", (2, 2)),
    shifts_in_pixels="i8",  # Otherwise they are shares of the sides.
    keeps_ratio="i8",
    balances_scale="i8",  # Whether shrinking and enlarging are equally likely.
    has_centre="i8",
    centre=("f8", 2),
    expands="i8",  # Whether the output grows to hold the whole image.
)
"""One row of a plan. A field has the same meaning in every kind that uses it, and is else 0.

No field may have the name of an attribute of np.record, such as `flags` or `fill`, since Python
would find that attribute instead.
"""
step_at = struct_reader(STEP)


class Step(NamedTuple):
    """A STEP row, with what the row will point to. The plan fills those addresses in."""

    row: Struct
    callback: Any = None
    """What has the `address` of the C function that runs a step with its own pass."""
    arguments: np.ndarray | None = None
    label: str = ""
    """The name of its transform."""
    caller: Any = None
    """What runs a step's Python functions."""


def new_step(
    kind: int, callback: Callback | None = None, *, draws_size: bool = False, **fields: Any
) -> Step:
    """Makes a step of this kind, with the kind's flags and these fields of STEP."""
    flag_bits = _FLAGS_BY_KIND[kind] | (DRAWS_SIZE if draws_size else 0)
    row = new_struct(STEP, kind=kind, flag_bits=flag_bits, **fields)
    return Step(row, callback)


def numbered(steps: Sequence[Step], stream: int, label: str) -> list[Step]:
    """Gives a transform's stream and label to those of its steps that belong to no other."""
    for step in steps:
        if not step.label:
            step.row.stream = stream
    return [step._replace(label=step.label or label) for step in steps]
