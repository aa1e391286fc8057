"""The rows of one transform outside any plan, for calling the geometry kernels directly."""

from loaders.native import Struct
from loaders.transforms.native import Native, PixelFormat


def rows_of(transform: Native, channels: int) -> list[Struct]:
    """The STEP rows of a transform, for an image with so many channels."""
    return [step.row for step in transform.to_steps(PixelFormat(channels))]
