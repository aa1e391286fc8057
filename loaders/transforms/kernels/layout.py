"""A step as kernels see it."""

from loaders.native import struct, struct_reader

(
    RANDOM_RESIZED_CROP,
    CENTER_RESIZED_CROP,
    RESIZE,
    FITTED_RESIZE,
    RESIZE_SHORT_SIDE,  # Up to here they resize.
    CENTER_CROP,
    PLACED_CROP,
    RANDOM_CROP,
    TRANSLATE,  # Up to here they may pad.
    FLIP,
    VERTICAL_FLIP,  # Up to here they only change the axes. The rest have a callback.
    PAD,
    CUTOUT,
    ERASE,
    JITTER,
    GREY,
    RAND_AUGMENT,
    TRIVIAL_AUGMENT,
    FUNCTION,
) = range(19)
STEP = struct(
    **dict.fromkeys(("kind", "stream", "callback", "height", "width", "channels"), "i8"),
    **dict.fromkeys(("short_side", "max_size", "filter", "fill", "pads_to_fit", "mode"), "i8"),
    **dict.fromkeys(("repeats", "bins", "spent_ns", "calls"), "i8"),
    padding=("i8", 4),
    probability="f8",
    low=("f8", 4),
    high=("f8", 4),
)
"""`stream` is the number that its draws follow from, and `fill` has a byte per channel.

`low` and `high` are the ends of its ranges, in the order of the transform's arguments.
"""
step_at = struct_reader(STEP)
