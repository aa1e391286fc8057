"""The pixel op of RandAugment and TrivialAugmentWide, with torchvision's fourteen operations."""

from loaders.imaging.buffers import Picture
from loaders.imaging.pixels import warp
from loaders.native import Struct, kernel
from loaders.transforms.kernels.ops import operations as ops
from loaders.transforms.kernels.pixel_op import Workspace, pixel_op
from loaders.transforms.kernels.rng import uniform

_DRAWS_PER_OPERATION = 3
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
    warping = ops.Warping(arguments.filter, warp.CLIPPED, arguments.fill)
    for n in range(arguments.operations):
        draw = n * _DRAWS_PER_OPERATION
        operation = int(uniform(key, draw) * ops.OPERATION_COUNT)
        sign = 1.0 if uniform(key, draw + 1) < 0.5 else -1.0
        magnitude = arguments.magnitude
        if magnitude == RANDOM_MAGNITUDE:
            magnitude = int(uniform(key, draw + 2) * arguments.bins)
        strength = sign * magnitude / (arguments.bins - 1)
        amount = _amount(image, arguments, operation, strength)
        ops.apply_operation(image, operation, amount, warping, workspace)
    return image


@kernel
def _amount(image: Picture, arguments: Struct, operation: int, strength: float) -> float:
    """An operation's amount at a strength from -1 to 1."""
    if operation in (ops.SHEAR_X, ops.SHEAR_Y):
        return float(strength * arguments.max_shear)
    if operation in (ops.TRANSLATE_X, ops.TRANSLATE_Y):
        share_pixels = arguments.max_shift_share * ops.side_along(image, operation)
        return float(int(strength * (arguments.max_shift_pixels + share_pixels)))
    if operation == ops.ROTATE:
        return float(strength * arguments.max_degrees)
    if operation == ops.POSTERIZE:
        return float(round(ops.ALL_BITS - abs(strength) * arguments.max_bits_lost))
    if operation == ops.SOLARIZE:
        return 255 * (1 - abs(strength))
    return float(1 + strength * arguments.max_enhancement)
