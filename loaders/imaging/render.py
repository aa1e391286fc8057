"""From a stored image and a geometry to finished pixels."""

from loaders.imaging import buffers
from loaders.imaging.axis import Axis, is_padded, mirrored, trimmed
from loaders.imaging.buffers import Pixels
from loaders.imaging.decoder import decode_window
from loaders.imaging.resample import resample
from loaders.native import (
    Struct,
    fill_bytes,
    kernel,
    load_u8,
    load_u16,
    load_u32,
    reserve,
    store_u8,
    store_u16,
    store_u32,
)

# Bit n is set if EXIF orientation n stores that axis backwards.
_BACKWARD_ROWS, _BACKWARD_COLUMNS = 0b0_1101_1000, 0b1_1000_1100


@kernel
def is_sideways(header: Struct) -> bool:
    return bool(header.orientation > 4)


@kernel
def render(header: Struct, rows: Axis, columns: Axis, target: Pixels, decoder: Struct) -> bool:
    """Fills `target` from axes over the upright image. False if the JPEG could not be decoded."""
    channels = target.channels
    if is_padded(rows) or is_padded(columns):
        fill_bytes(target.address, 0, rows.size * target.stride)
        if rows.first == rows.end or columns.first == columns.end:
            return True
    corner = target.address + rows.first * target.stride + columns.first * channels
    target = drawn = Pixels(corner, target.stride, channels)
    rows, columns = trimmed(rows), trimmed(columns)
    if is_sideways(header):
        rows, columns = columns, rows
        stride = columns.size * channels
        sideways = reserve(decoder.scratch, buffers.SIDEWAYS, rows.size * stride)
        drawn = Pixels(sideways, stride, channels)
    if _BACKWARD_ROWS >> header.orientation & 1:
        rows = mirrored(rows, header.height)
    if _BACKWARD_COLUMNS >> header.orientation & 1:
        columns = mirrored(columns, header.width)

    window = decode_window(header, rows, columns, decoder)
    if not window.pixels.address:
        return False
    resample(window, rows, columns, drawn, decoder.scratch)
    if is_sideways(header):
        _transpose_pixels(drawn, rows.size, columns.size, target)
    return True


@kernel
def _transpose_pixels(source: Pixels, height: int, width: int, target: Pixels) -> None:
    channels = source.channels
    for x in range(width):
        for y in range(height):
            for c in range(channels):
                value = load_u8(source.address + y * source.stride + x * channels + c)
                store_u8(target.address + x * target.stride + y * channels + c, value)


@kernel
def look_up(
    source: int, pixels: int, channels: int, table: int, size: int, planar: int, target: int
) -> None:
    """Replaces each byte by one of its channel's 256 table entries, of `size` bytes each."""
    channel_step, pixel_step = (pixels * size, size) if planar else (size, channels * size)
    for start in range(0, pixels, 512):  # So that each channel's pass finds the rest in cache.
        end = min(start + 512, pixels)
        for c in range(channels):
            bytes_, entries, plane = source + c, table + c * 256 * size, target + c * channel_step
            if size == 4:
                for i in range(start, end):
                    entry = entries + 4 * load_u8(bytes_ + i * channels)
                    store_u32(plane + i * pixel_step, load_u32(entry))
            elif size == 2:
                for i in range(start, end):
                    entry = entries + 2 * load_u8(bytes_ + i * channels)
                    store_u16(plane + i * pixel_step, load_u16(entry))
            else:
                for i in range(start, end):
                    entry = entries + load_u8(bytes_ + i * channels)
                    store_u8(plane + i * pixel_step, load_u8(entry))
