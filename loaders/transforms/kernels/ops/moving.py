"""The steps that move pixels in ways that a pair of axes cannot describe."""

from loaders.imaging.buffers import Picture
from loaders.imaging.header import describe_raw
from loaders.imaging.pixels import warp as warping
from loaders.native import Callback, reserve
from loaders.transforms.kernels.affine import inverse_of, warp_of
from loaders.transforms.kernels.layout import step_at
from loaders.transforms.kernels.pixel_op import SUCCEEDED, header_at, image_of
from loaders.transforms.kernels.sizes import COLUMNS, ROWS, border_of, size_after


@Callback
def pad(header_address: int, key: int, step_address: int, scratch: int, free_buffer: int) -> int:
    """Pads the image that a header describes into `free_buffer`, and describes the result."""
    header = header_at(header_address, 0)
    step = step_at(step_address, 0)
    image = image_of(header)
    height, width = size_after(step, image.height, image.width, key)
    address = reserve(scratch, free_buffer, height * width * image.channels)
    top, _ = border_of(step, ROWS, image.height, key)
    left, _ = border_of(step, COLUMNS, image.width, key)
    warping.pad(
        image, top, left, step.padding_mode, Picture(address, height, width, image.channels)
    )
    describe_raw(header, address, height, width, image.channels)
    return SUCCEEDED


@Callback
def warp(header_address: int, key: int, step_address: int, scratch: int, free_buffer: int) -> int:
    """Warps the image that a header describes into `free_buffer`, and describes the result."""
    header = header_at(header_address, 0)
    step = step_at(step_address, 0)
    image = image_of(header)
    drawn = warp_of(step, image.height, image.width, key)
    address = reserve(scratch, free_buffer, drawn.height * drawn.width * image.channels)
    target = Picture(address, drawn.height, drawn.width, image.channels)
    to_x, to_y = inverse_of(drawn)
    border = step.padding_mode
    warping.warp(image, target, to_x, to_y, step.filter, border, step.fill_levels, scratch)
    describe_raw(header, address, drawn.height, drawn.width, image.channels)
    return SUCCEEDED
