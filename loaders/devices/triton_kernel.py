"""Crop, antialiased resize, flip and normalise, over a ragged batch, in one Triton kernel.

Importing this needs Triton. `resampling.py` describes the tables. Triton compiles annotations too,
so the kernels have none but its own.
"""

import torch
import triton
import triton.language as tl

BLOCK = 512


@triton.jit
def _axis(places, axes):  # type: ignore[no-untyped-def]
    """For each place along an axis: the filter's centre, its radius, and its first and end taps."""
    step = tl.load(axes + 1)
    centre = tl.load(axes) + (places.to(tl.float32) + 0.5) * step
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
    image = tl.program_id(1).to(tl.int64)
    element = tl.program_id(0) * block + tl.arange(0, block)
    is_inside = element < height * width * channels
    c, x, y = element % channels, element // channels % width, element // channels // width
    y_centre, y_radius, y_first, y_end = _axis(y, axes + image * 8)
    x_centre, x_radius, x_first, x_end = _axis(x, axes + image * 8 + 4)
    layout = layouts + image * 4
    source = pixels + tl.load(layout) + c * tl.load(layout + 1)
    source_row_stride, source_column_stride = tl.load(layout + 2), tl.load(layout + 3)

    total, weights = tl.zeros([block], tl.float32), tl.zeros([block], tl.float32)
    # While loops, since the interpreter of Triton 3.6 cannot take a loaded value as a range.
    y_taps, x_taps = tl.max(y_end - y_first, 0), tl.max(x_end - x_first, 0)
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
            place = source + row * source_row_stride + column * source_column_stride
            total += weight * tl.load(place, mask=is_tap, other=0).to(tl.float32)
            weights += weight
            j += 1
        i += 1

    level = tl.minimum(tl.floor(total / tl.maximum(weights, 1e-9) + 0.5), 255.0)
    value = level * tl.load(affine + c) + tl.load(affine + channels + c)
    place = out + image * height * width * channels + y * row_stride + x * column_stride
    tl.store(place + c * channel_stride, value.to(out.dtype.element_ty), mask=is_inside)


def resample(
    pixels: torch.Tensor,
    layouts: torch.Tensor,
    axes: torch.Tensor,
    affine: torch.Tensor,
    out: torch.Tensor,
) -> None:
    count, channels, height, width = out.shape
    strides = out.stride(2), out.stride(3), out.stride(1)
    grid = triton.cdiv(height * width * channels, BLOCK), count
    resample_kernel[grid](
        pixels, layouts, axes, affine, out, height, width, *strides, channels, BLOCK
    )
