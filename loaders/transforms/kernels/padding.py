"""Padding with an image's own pixels, which a pair of axes cannot describe."""

from loaders.imaging import warp
from loaders.imaging.buffers import Picture
from loaders.imaging.header import describe_raw
from loaders.native import Callback, reserve
from loaders.transforms.kernels.geometry import COLUMNS, ROWS, padded_size, padding_of
from loaders.transforms.kernels.layout import step_at
from loaders.transforms.kernels.pixel_op import SUCCEEDED, header_at, image_of


@Callback
def pad(header_address: int, key: int, step_address: int, scratch: int, free_buffer: int) -> int:
    """Pads the image that a header describes into `free_buffer`, and describes the result."""
    header = header_at(header_address, 0)
    step = step_at(step_address, 0)
    image = image_of(header)
    height, width = padded_size(step, image.height, image.width)
    address = reserve(scratch, free_buffer, height * width * image.channels)
    top, _ = padding_of(step, ROWS, image.height)
    left, _ = padding_of(step, COLUMNS, image.width)
    warp.pad(image, top, left, step.padding_mode, Picture(address, height, width, image.channels))
    describe_raw(header, address, height, width, image.channels)
    return SUCCEEDED
