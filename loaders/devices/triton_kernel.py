"""Crop, antialiased resize, flip and normalise, over a ragged batch, in one Triton kernel.

Importing this needs Triton. `resampling.py` describes the tables. Triton compiles annotations too,
so the kernels have none but its own.
"""

import torch
import triton
import triton.language as tl

BLOCK = 512
"""The output values that one program of the grid computes."""


@triton.jit
def _filter_taps(coordinates, axes):  # type: ignore[no-untyped-def]
    """Gives the filter's centre, radius, and first and end taps at these output coordinates."""
    step = tl.load(axes + 1)
    centre = tl.load(axes) + (coordinates.to(tl.float32) + 0.5) * step
    radius = tl.maximum(tl.abs(step), 1.0)
    first = tl.maximum(tl.floor(centre - radius + 0.5), tl.load(axes + 2))
    end = tl.minimum(tl.floor(centre + radius + 0.5), tl.load(axes + 3))
    return centre, radius, first.to(tl.int32), end.to(tl.int32)


@triton.jit  # type: ignore[untyped-decorator]
def resample_kernel(  # type: ignore[no-untyped-def]
    pixels,
    layouts,
    axes,
    affine,
    out,
    height,
    width,
    row_stride,
    column_stride,
    channel_stride,
    channels: tl.constexpr,
    block: tl.constexpr,
):
    """Computes one block of one image's output values."""
    image = tl.program_id(1).to(tl.int64)
    element = tl.program_id(0) * block + tl.arange(0, block)
    is_inside = element < height * width * channels
    c = element % channels
    x = element // channels % width
    y = element // channels // width
    # Each image has 8 numbers in `axes`: the 4 of its rows, and then those of its columns.
    y_centre, y_radius, y_first, y_end = _filter_taps(y, axes + image * 8)
    x_centre, x_radius, x_first, x_end = _filter_taps(x, axes + image * 8 + 4)
    # It has 4 in `layouts`: its offset in `pixels`, and its channel, row and column strides.
    layout = layouts + image * 4
    source = pixels + tl.load(layout) + c * tl.load(layout + 1)
    source_row_stride = tl.load(layout + 2)
    source_column_stride = tl.load(layout + 3)

    total = tl.zeros([block], tl.float32)
    weights = tl.zeros([block], tl.float32)
    # While loops, since the interpreter of Triton 3.6 cannot take a loaded value as a range.
    y_taps = tl.max(y_end - y_first, 0)
    x_taps = tl.max(x_end - x_first, 0)
    i = y_taps * 0
    while i < y_taps:
        row = y_first + i
        y_weight = tl.maximum(1 - tl.abs(row.to(tl.float32) + 0.5 - y_centre) / y_radius, 0.0)
        j = x_taps * 0
        while j < x_taps:
            column = x_first + j
            x_weight = 1 - tl.abs(column.to(tl.float32) + 0.5 - x_centre) / x_radius
            is_tap = is_inside & (row < y_end) & (column < x_end)
            weight = tl.where(is_tap, y_weight * tl.maximum(x_weight, 0.0), 0.0)
            tap = source + row * source_row_stride + column * source_column_stride
            total += weight * tl.load(tap, mask=is_tap, other=0).to(tl.float32)
            weights += weight
            j += 1
        i += 1

    level = tl.minimum(tl.floor(total / tl.maximum(weights, 1e-9) + 0.5), 255.0)
    value = level * tl.load(affine + c) + tl.load(affine + channels + c)
    pixel = out + image * height * width * channels + y * row_stride + x * column_stride
    tl.store(pixel + c * channel_stride, value.to(out.dtype.element_ty), mask=is_inside)


def resample(
    pixels: torch.Tensor,
    layouts: torch.Tensor,
    axes: torch.Tensor,
    affine: torch.Tensor,
    out: torch.Tensor,
) -> None:
    """Launches the kernel, which fills `out` from images that lie end to end in `pixels`."""
    count, channels, height, width = out.shape
    _, channel_stride, row_stride, column_stride = out.stride()
    strides = row_stride, column_stride, channel_stride
    grid = triton.cdiv(height * width * channels, BLOCK), count
    resample_kernel[grid](
        pixels, layouts, axes, affine, out, height, width, *strides, channels, BLOCK
    )
