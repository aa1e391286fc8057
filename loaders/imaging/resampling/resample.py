"""Resampling, with the filters of Pillow, torchvision and OpenCV.

The output is made in strips of 32 rows, which stay in the nearest caches. A strip is blended
down the columns, transposed, blended again and transposed back, so both passes are plain vector
sums. YCbCr planes are resized as they are, and become RGB at the output's size.
"""

from loaders.imaging import buffers
from loaders.imaging.buffers import Pixels, Window
from loaders.imaging.resampling.axis import AREA, BILINEAR, Axis
from loaders.imaging.resampling.taps import Taps, make_taps, through_upsampling
from loaders.imaging.simd import (
    LANES,
    blend_32,
    blend_64,
    blend_96,
    blend_signed_32,
    blend_signed_64,
    prefetch,
    transpose_32x16,
    ycbcr_to_rgb,
)
from loaders.native import (
    copy_bytes,
    fill_bytes,
    kernel,
    load_f64,
    load_i64,
    load_u8,
    reserve,
    store_u8,
)

# With more taps than these, the rounding of 16-bit weights would add up to a visible error.
_MAX_VECTOR_TAPS = 96
_MAX_SIGNED_VECTOR_TAPS = 64

_CACHE_LINE_BYTES = 64
_NEUTRAL_CHROMA = 128


@kernel
def _blend_rows(
    source: int,
    stride: int,
    width: int,
    taps: Taps,
    first: int,
    end: int,
    target: int,
    target_stride: int,
) -> None:
    """Blends source rows into the output rows from `first` up to `end`.

    Rows are written in whole vectors, so the writes may reach past `width`.
    """
    count = taps.length
    if count > (_MAX_SIGNED_VECTOR_TAPS if taps.is_signed else _MAX_VECTOR_TAPS):
        _blend_exactly(source, stride, width, taps, first, end, target, target_stride)
        return
    outputs = (taps.firsts + 8 * first, taps.weights + 2 * first, 2 * taps.size, count, end - first)
    for x in range(0, width, (2 if taps.is_signed else 3) * LANES):
        if taps.is_signed and width - x > LANES:
            blend_signed_64(source + x, stride, outputs, target + x, target_stride)
        elif taps.is_signed:
            blend_signed_32(source + x, stride, outputs, target + x, target_stride)
        elif width - x > 2 * LANES:
            blend_96(source + x, stride, outputs, target + x, target_stride)
        elif width - x > LANES:
            blend_64(source + x, stride, outputs, target + x, target_stride)
        else:
            blend_32(source + x, stride, outputs, target + x, target_stride)


@kernel
def _blend_exactly(
    source: int,
    stride: int,
    width: int,
    taps: Taps,
    first: int,
    end: int,
    target: int,
    target_stride: int,
) -> None:
    """Does the work of `_blend_rows` with the exact weights, a byte at a time."""
    for i in range(first, end):
        top = source + load_i64(taps.firsts + 8 * i) * stride
        for x in range(width):
            total = 0.5
            for k in range(taps.length):
                weight = load_f64(taps.exact_weights + 8 * (k * taps.size + i))
                total += weight * load_u8(top + k * stride + x)
            store_u8(target + (i - first) * target_stride + x, min(max(int(total), 0), 255))


@kernel
def _transpose(
    source: int, stride: int, rows: int, width: int, target: int, target_stride: int
) -> None:
    """Transposes bytes in whole tiles of 32 rows and 16 columns."""
    for y in range(0, rows, LANES):
        for x in range(0, width, 16):
            tile = source + y * stride + x
            transpose_32x16(tile, stride, target + x * target_stride + y, target_stride)


@kernel
def _strip_stride(width: int) -> int:
    """The stride for a strip's rows of `width` bytes.

    It is an odd number of cache lines, so that a column's bytes do not compete for one cache set.
    """
    whole_lines_bytes = (width + _CACHE_LINE_BYTES - 1) & -_CACHE_LINE_BYTES
    return whole_lines_bytes | _CACHE_LINE_BYTES


@kernel
def _resize_strip(
    plane: Pixels,
    second_plane: int,
    rows: Taps,
    columns: Taps,
    top: int,
    spare: tuple[int, int],
    target: int,
) -> None:
    """Resizes the strip of output rows that starts at `top`.

    It is written transposed: for each output column and channel, its 32 rows. `second_plane` is 0,
    or the address of another plane of one channel, which becomes the second channel.
    """
    wide, tall = spare
    planes = 2 if second_plane else 1
    width = columns.span * plane.channels
    column_bytes = LANES * plane.channels * planes
    stride = _strip_stride(width)
    end = min(top + LANES, rows.size)
    for n in range(planes):
        corner = (second_plane if n else plane.address) + rows.low * plane.stride
        corner += columns.low * plane.channels
        _blend_rows(corner, plane.stride, width, rows, top, end, wide, stride)
        _transpose(wide, stride, LANES, width, tall + n * LANES, planes * LANES)
    _blend_rows(tall, column_bytes, column_bytes, columns, 0, columns.size, target, column_bytes)


@kernel
def _chroma_taps(
    luma: Taps, axis: Axis, filter: int, origin: int, scratch: int, buffer: int
) -> Taps:
    """The taps for a plane that has half as many samples along the axis as `luma` is for."""
    if filter in (BILINEAR, AREA):  # One wider triangle comes close, with fewer taps.
        return make_taps(axis, filter, origin, 2, scratch, buffer)
    return through_upsampling(luma, scratch, buffer)


@kernel
def resample(
    window: Window, rows: Axis, columns: Axis, filter: int, target: Pixels, scratch: int
) -> None:
    """Resamples a window into `target`, which has the window's channels or is RGB.

    The axes must have no padding.
    """
    row_taps = make_taps(rows, filter, window.top, 1, scratch, buffers.LUMA_ROW_TAPS)
    column_taps = make_taps(columns, filter, window.left, 1, scratch, buffers.LUMA_COLUMN_TAPS)
    chroma_rows = row_taps
    chroma_columns = column_taps
    if window.rows_per_chroma > 1:
        chroma_rows = _chroma_taps(
            row_taps, rows, filter, window.top, scratch, buffers.CHROMA_ROW_TAPS
        )
    if window.columns_per_chroma > 1:
        chroma_columns = _chroma_taps(
            column_taps, columns, filter, window.left, scratch, buffers.CHROMA_COLUMN_TAPS
        )

    row_bytes = columns.size * target.channels
    stride = _strip_stride(row_bytes)
    strip_bytes = LANES * max(stride, _strip_stride(column_taps.span * window.pixels.channels))
    strip_bytes = max(strip_bytes, 2 * LANES * _strip_stride(chroma_columns.span))
    plane_bytes = LANES * _strip_stride(columns.size)
    # `wide` holds a strip's rows and `tall` its transpose. `finished` is transposed too.
    wide = reserve(scratch, buffers.STRIPS, 3 * strip_bytes + 3 * plane_bytes)
    tall = wide + strip_bytes
    finished = wide + 2 * strip_bytes
    luma = wide + 3 * strip_bytes
    chroma = luma + plane_bytes
    spare = (wide, tall)
    converts_to_rgb = window.pixels.channels < target.channels
    if converts_to_rgb and not window.blue:
        fill_bytes(chroma, _NEUTRAL_CHROMA, 2 * plane_bytes)  # Grey is YCbCr without colour.

    for top in range(0, rows.size, LANES):
        resized = luma if converts_to_rgb else finished
        _resize_strip(window.pixels, 0, row_taps, column_taps, top, spare, resized)
        if window.blue:
            blue = Pixels(window.blue, window.chroma_stride, 1)
            _resize_strip(blue, window.red, chroma_rows, chroma_columns, top, spare, chroma)
        if converts_to_rgb:
            for x in range(0, columns.size * LANES, LANES):
                ycbcr_to_rgb(luma + x, chroma + 2 * x, chroma + 2 * x + LANES, finished + 3 * x)
                # The batch's memory is in no cache, and this loop leaves the bus idle.
                prefetch(target.address + top * target.stride + 3 * x)
                prefetch(target.address + top * target.stride + 3 * x + _CACHE_LINE_BYTES)
        _transpose(finished, LANES, row_bytes, LANES, wide, stride)
        for y in range(min(LANES, rows.size - top)):
            copy_bytes(target.address + (top + y) * target.stride, wide + y * stride, row_bytes)
