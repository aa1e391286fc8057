"""The operations that augmentation policies draw from. Each takes one number, its amount."""

import math
from typing import NamedTuple

from loaders.imaging.buffers import Picture
from loaders.imaging.pixels import colour, warp
from loaders.native import copy_bytes, kernel
from loaders.transforms.kernels.pixel_op import Workspace

# RandAugment's draws pick an operation by its number, so a seed's results depend on these.
IDENTITY = 0
SHEAR_X = 1  # The amount is a slope.
SHEAR_Y = 2
TRANSLATE_X = 3  # Pixels.
TRANSLATE_Y = 4
ROTATE = 5  # Degrees.
BRIGHTNESS = 6  # A factor, of which 1 changes nothing.
SATURATION = 7
CONTRAST = 8
SHARPNESS = 9
POSTERIZE = 10  # The bits to keep, rounded down.
SOLARIZE = 11  # The lowest level to invert.
AUTOCONTRAST = 12
EQUALIZE = 13
OPERATION_COUNT = 14

WARPS = (SHEAR_X, SHEAR_Y, TRANSLATE_X, TRANSLATE_Y, ROTATE)
ALL_BITS = 8
ABOVE_ALL_LEVELS = 256.0


class Warping(NamedTuple):
    """How the operations that move pixels sample the image, as `warp.warp` takes it."""

    filter: int
    border: int
    fill: int


@kernel
def apply_operation(
    image: Picture, operation: int, amount: float, warping: Warping, workspace: Workspace
) -> None:
    """Applies one operation in place."""
    spare = workspace.spare
    if operation in WARPS:
        to_x, to_y = _warp_matrix(image, operation, amount)
        copy_bytes(spare, image.address, image.height * image.width * image.channels)
        source = Picture(spare, image.height, image.width, image.channels)
        filter, border, fill = warping
        warp.warp(source, image, to_x, to_y, filter, border, fill, workspace.scratch)
    elif operation in (BRIGHTNESS, CONTRAST):
        base = colour.mean_luma(image) if operation == CONTRAST else 0
        colour.scale_from(image, base, amount, spare)
    elif operation == SATURATION:
        colour.saturate(image, amount)
    elif operation == SHARPNESS:
        colour.sharpen(image, amount, spare)
    elif operation in (POSTERIZE, SOLARIZE):
        bits = int(amount) if operation == POSTERIZE else ALL_BITS
        threshold = amount if operation == SOLARIZE else ABOVE_ALL_LEVELS
        colour.posterize_and_solarize(image, bits, threshold, spare)
    elif operation in (AUTOCONTRAST, EQUALIZE):
        colour.spread_levels(image, operation == EQUALIZE, spare)
    elif operation != IDENTITY:
        raise NotImplementedError("a policy drew an operation that it does not know")


@kernel
def side_along(image: Picture, translation: int) -> int:
    """The image's length in the direction of TRANSLATE_X or TRANSLATE_Y."""
    return image.width if translation == TRANSLATE_X else image.height


@kernel
def _warp_matrix(image: Picture, operation: int, amount: float) -> tuple[warp.Row, warp.Row]:
    """The two rows that take an output pixel to its source."""
    if operation == SHEAR_X:
        return (1.0, amount, 0.0), (0.0, 1.0, 0.0)
    if operation == SHEAR_Y:
        return (1.0, 0.0, 0.0), (amount, 1.0, 0.0)
    if operation == TRANSLATE_X:
        return (1.0, 0.0, -amount), (0.0, 1.0, 0.0)
    if operation == TRANSLATE_Y:
        return (1.0, 0.0, 0.0), (0.0, 1.0, -amount)
    cos = math.cos(math.radians(amount))
    sin = math.sin(math.radians(amount))
    x = image.width / 2
    y = image.height / 2
    return (cos, -sin, x - cos * x + sin * y), (sin, cos, y - sin * x - cos * y)
