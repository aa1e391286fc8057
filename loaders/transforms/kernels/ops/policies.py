"""The pixel op of RandAugment and TrivialAugmentWide, with torchvision's fourteen operations."""

import math

from loaders.imaging import colour, warp
from loaders.imaging.axis import NEAREST
from loaders.imaging.buffers import Picture
from loaders.native import Struct, kernel
from loaders.transforms.kernels.pixel_op import Workspace, pixel_op
from loaders.transforms.kernels.rng import uniform

# A draw picks an operation by its number, so a seed's results depend on these.
_IDENTITY = 0
_SHEAR_X = 1
_SHEAR_Y = 2
_TRANSLATE_X = 3
_TRANSLATE_Y = 4
_ROTATE = 5
_BRIGHTNESS = 6
_SATURATION = 7
_CONTRAST = 8
_SHARPNESS = 9
_POSTERIZE = 10
_SOLARIZE = 11
_AUTOCONTRAST = 12
_EQUALIZE = 13
_OPERATION_COUNT = 14

_WARPS = (_SHEAR_X, _SHEAR_Y, _TRANSLATE_X, _TRANSLATE_Y, _ROTATE)
_DRAWS_PER_OPERATION = 3
_ALL_BITS = 8
_ABOVE_ALL_LEVELS = 256.0
RANDOM_MAGNITUDE = -1
"""As a `magnitude`, it has each operation draw its own."""


@pixel_op(
    operations="i8",
    magnitude="i8",
    bins="i8",
    filter="i8",
    fill="i8",
    # What the operations do at the highest magnitude:
    max_shear="f8",
    max_shift_pixels="f8",
    max_shift_share="f8",  # Of the image's side. The two shifts add up.
    max_degrees="f8",
    max_enhancement="f8",  # How far from 1 the factor of brightness and the like goes.
    max_bits_lost="i8",
)
def apply_policy(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Applies some random operations, each in a random direction."""
    for n in range(arguments.operations):
        draw = n * _DRAWS_PER_OPERATION
        operation = int(uniform(key, draw) * _OPERATION_COUNT)
        sign = 1.0 if uniform(key, draw + 1) < 0.5 else -1.0
        magnitude = arguments.magnitude
        if magnitude == RANDOM_MAGNITUDE:
            magnitude = int(uniform(key, draw + 2) * arguments.bins)
        strength = sign * magnitude / (arguments.bins - 1)
        _apply_operation(image, arguments, operation, strength, workspace.spare)
    return image


@kernel
def _apply_operation(
    image: Picture, arguments: Struct, operation: int, strength: float, spare: int
) -> None:
    """Applies one operation in place, at a strength from -1 to 1."""
    factor = 1 + strength * arguments.max_enhancement
    if operation in _WARPS:
        to_x, to_y = _warp_matrix(image, arguments, operation, strength)
        warp.affine(image, to_x, to_y, arguments.filter != NEAREST, arguments.fill, spare)
    elif operation in (_BRIGHTNESS, _CONTRAST):
        base = colour.mean_luma(image) if operation == _CONTRAST else 0
        colour.scale_from(image, base, factor, spare)
    elif operation == _SATURATION:
        colour.saturate(image, factor)
    elif operation == _SHARPNESS:
        colour.sharpen(image, factor, spare)
    elif operation in (_POSTERIZE, _SOLARIZE):
        bits = _ALL_BITS
        threshold = _ABOVE_ALL_LEVELS
        if operation == _POSTERIZE:
            bits = round(_ALL_BITS - abs(strength) * arguments.max_bits_lost)
        else:
            threshold = 255 * (1 - abs(strength))
        colour.posterize_and_solarize(image, bits, threshold, spare)
    elif operation in (_AUTOCONTRAST, _EQUALIZE):
        colour.spread_levels(image, operation == _EQUALIZE, spare)
    elif operation != _IDENTITY:
        raise NotImplementedError("a policy drew an operation that it does not know")


@kernel
def _warp_matrix(
    image: Picture, arguments: Struct, operation: int, strength: float
) -> tuple[warp.Row, warp.Row]:
    """The two rows that take an output pixel to its source."""
    if operation == _SHEAR_X:
        return (1.0, strength * arguments.max_shear, 0.0), (0.0, 1.0, 0.0)
    if operation == _SHEAR_Y:
        return (1.0, 0.0, 0.0), (strength * arguments.max_shear, 1.0, 0.0)
    if operation == _TRANSLATE_X:
        return (1.0, 0.0, -_shift(arguments, image.width, strength)), (0.0, 1.0, 0.0)
    if operation == _TRANSLATE_Y:
        return (1.0, 0.0, 0.0), (0.0, 1.0, -_shift(arguments, image.height, strength))
    if operation == _ROTATE:
        angle = math.radians(strength * arguments.max_degrees)
        cos = math.cos(angle)
        sin = math.sin(angle)
        x = image.width / 2
        y = image.height / 2
        return (cos, -sin, x - cos * x + sin * y), (sin, cos, y - sin * x - cos * y)
    raise NotImplementedError("a policy drew a warp that it does not know")


@kernel
def _shift(arguments: Struct, side: int, strength: float) -> float:
    """A shift in whole pixels."""
    return float(int(strength * (arguments.max_shift_pixels + arguments.max_shift_share * side)))
