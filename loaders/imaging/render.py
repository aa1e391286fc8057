"""Drawing finished pixels from a stored image and a pair of axes."""

from loaders.imaging import buffers, sharing
from loaders.imaging.buffers import Pixels, Window
from loaders.imaging.decoder import crop_for, decode_window
from loaders.imaging.header import JPEG
from loaders.imaging.pixels.copying import paint, transpose_pixels
from loaders.imaging.resampling.axis import (
    NEAREST,
    Axis,
    is_padded,
    is_scaled,
    mirrored,
    shrunk,
    trimmed,
)
from loaders.imaging.resampling.resample import resample
from loaders.native import (
    Struct,
    copy_bytes,
    kernel,
    load_u8,
    load_u32,
    reserve,
    store_u8,
    store_u32,
)

# Bit n is set if EXIF orientation n stores that axis backwards.
_BACKWARD_ROWS = 0b0_1101_1000
_BACKWARD_COLUMNS = 0b1_1000_1100
_MAX_PICKED_COLUMNS = 48
"""The widest image that is flipped pixel by pixel. The resampler's vectors are faster beyond it."""


@kernel
def is_sideways(header: Struct) -> bool:
    """Whether turning the image upright swaps its height and width."""
    return bool(header.orientation > 4)


@kernel
def render(
    header: Struct,
    rows: Axis,
    columns: Axis,
    filter: int,
    fill: int,
    target: Pixels,
    decoder: Struct,
) -> bool:
    """Decodes and resamples an image into `target`, and tells whether it could be decoded.

    The axes are over the upright image. Their padding is painted with `fill`.
    """
    channels = target.channels
    if is_padded(rows) or is_padded(columns):
        paint(target, rows.size, columns.size, fill)
        if rows.first == rows.end or columns.first == columns.end:
            return True
    corner = target.address + rows.first * target.stride + columns.first * channels
    target = Pixels(corner, target.stride, channels)
    drawn = target
    rows, columns = over_stored(header, rows, columns, filter)
    if is_sideways(header):
        stride = columns.size * channels
        sideways = reserve(decoder.scratch, buffers.SIDEWAYS, rows.size * stride)
        drawn = Pixels(sideways, stride, channels)

    crop = crop_for(header, rows, columns, filter, decoder)
    window, shrink = decode_window(header, crop, decoder)
    rows = shrunk(rows, shrink)
    columns = shrunk(columns, shrink)
    if not window.pixels.address:
        return False
    is_copy = not (is_scaled(rows) or is_scaled(columns))
    copies_whole_rows = columns.step > 0 and window.pixels.channels == channels
    is_quick = columns.size <= _MAX_PICKED_COLUMNS or copies_whole_rows
    if filter == NEAREST or (is_copy and is_quick):
        _pick_nearest(window, rows, columns, drawn, decoder.scratch)
    else:
        resample(window, rows, columns, filter, drawn, decoder.scratch)
    if is_sideways(header):
        transpose_pixels(drawn, rows.size, columns.size, target)
    return True


@kernel
def expect_render(header: Struct, rows: Axis, columns: Axis, filter: int, decoder: Struct) -> None:
    """Notes what `render` will need for these axes, so that several views can share a decode."""
    if header.format == JPEG and rows.first < rows.end and columns.first < columns.end:
        rows, columns = over_stored(header, rows, columns, filter)
        sharing.expect(decoder.sharing, header, crop_for(header, rows, columns, filter, decoder))


@kernel
def over_stored(header: Struct, rows: Axis, columns: Axis, filter: int) -> tuple[Axis, Axis]:
    """Trims axes over the upright image, and turns them to the image as it is stored."""
    rows = trimmed(rows, filter)
    columns = trimmed(columns, filter)
    if is_sideways(header):
        rows, columns = columns, rows
    if (_BACKWARD_ROWS >> header.orientation) & 1:
        rows = mirrored(rows, header.height)
    if (_BACKWARD_COLUMNS >> header.orientation) & 1:
        columns = mirrored(columns, header.width)
    return rows, columns


@kernel
def nearest_source(axis: Axis, n: int) -> int:
    """The source pixel that is nearest to output pixel `n`."""
    return min(max(int(axis.start + (n + 0.5) * axis.step), axis.low), axis.high - 1)


@kernel
def _pick_nearest(window: Window, rows: Axis, columns: Axis, target: Pixels, scratch: int) -> None:
    """Copies the nearest source pixel to each output. The window must have no chroma planes."""
    source = window.pixels
    channels = target.channels
    row_bytes = columns.size * channels
    has_same_channels = source.channels == channels
    offsets = reserve(scratch, buffers.LUMA_COLUMN_TAPS, 4 * row_bytes)
    for x in range(columns.size):
        offset = (nearest_source(columns, x) - window.left) * source.channels
        for c in range(channels):
            store_u32(offsets + 4 * (x * channels + c), offset + c * has_same_channels)
    for y in range(rows.size):
        row = source.address + (nearest_source(rows, y) - window.top) * source.stride
        out = target.address + y * target.stride
        if has_same_channels and columns.step == 1:
            copy_bytes(out, row + load_u32(offsets), row_bytes)
        else:
            for n in range(row_bytes):
                store_u8(out + n, load_u8(row + load_u32(offsets + 4 * n)))
