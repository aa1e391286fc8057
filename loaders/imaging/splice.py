"""Cutting a small, valid JPEG out of one that has restart markers, for a GPU to decode.

If the intervals between markers tile the image, the header and the tiles under a crop make a JPEG
of their own, which decodes to exactly the same coefficients.
"""

from typing import NamedTuple

from loaders.imaging import buffers
from loaders.imaging.header import END_OF_IMAGE, FIRST_RESTART
from loaders.imaging.resampling.axis import Axis
from loaders.imaging.simd import lowest_bit, markers_in_64
from loaders.native import (
    Struct,
    copy_bytes,
    kernel,
    load_i64,
    load_u8,
    reserve,
    store_i64,
    store_u8,
)


class Piece(NamedTuple):
    """A JPEG of one rectangle of an image."""

    address: int
    length: int
    top: int
    left: int
    height: int
    width: int


@kernel
def splice(header: Struct, rows: Axis, columns: Axis, margin: int, scratch: int) -> Piece:
    """Cuts the smallest piece that covers what the axes see and a margin.

    That may be the whole JPEG.
    """
    top, bottom = rows.low - margin, rows.high + margin
    left, right = columns.low - margin, columns.high + margin
    whole = Piece(header.address, header.length, 0, 0, header.height, header.width)
    interval, mcus_per_row = header.interval, -(-header.width // header.mcu_width)
    if not interval or (mcus_per_row % interval and interval % mcus_per_row):
        return whole
    tile_height = header.mcu_height * max(interval // mcus_per_row, 1)
    tile_width = header.mcu_width * min(interval, mcus_per_row)
    tiles_per_row = max(mcus_per_row // interval, 1)
    first_row, end_row = max(top, 0) // tile_height, -(-min(bottom, header.height) // tile_height)
    first, end = max(left, 0) // tile_width, -(-min(right, header.width) // tile_width)
    top, left = first_row * tile_height, first * tile_width
    height = min(end_row * tile_height, header.height) - top
    width = min(end * tile_width, header.width) - left
    if height == header.height and width == header.width:
        return whole

    tile_count = -(-header.height // tile_height) * tiles_per_row
    starts = _find_tiles(header, (end_row - 1) * tiles_per_row + end, tile_count, scratch)
    if not starts:
        return whole
    piece = reserve(scratch, buffers.SPLICED, header.length)
    copy_bytes(piece, header.address, header.scan)
    _declare_size(piece, header, height, width)
    length, markers = header.scan, 0
    for row in range(first_row, end_row):
        row_starts = starts + 8 * row * tiles_per_row
        span_start = load_i64(row_starts + 8 * first)
        span_length = load_i64(row_starts + 8 * end) - span_start
        copy_bytes(piece + length, header.address + span_start, span_length)
        for tile in range(first, end):  # A marker ends each tile, and they count modulo 8.
            tile_end = load_i64(row_starts + 8 * (tile + 1)) - span_start
            store_u8(piece + length + tile_end - 1, FIRST_RESTART + markers % 8)
            markers += 1
        length += span_length
    store_u8(piece + length - 1, END_OF_IMAGE)
    return Piece(piece, length, top, left, height, width)


@kernel
def _declare_size(piece: int, header: Struct, height: int, width: int) -> None:
    """Writes another size into the frame header of the JPEG at `piece`."""
    for n, byte in enumerate((height >> 8, height & 255, width >> 8, width & 255)):
        store_u8(piece + header.frame + n, byte)


@kernel
def _find_tiles(header: Struct, wanted: int, tile_count: int, scratch: int) -> int:
    """Finds where each of the first `wanted` tiles starts, and where the last of them ends.

    Gives the address of those offsets, or 0 if the markers are not as the header promises.
    """
    starts = reserve(scratch, buffers.RESTARTS, 8 * (wanted + 64))
    address, length, offset, found = header.address, header.length, header.scan, 0
    store_i64(starts, offset)
    while found < wanted and offset < length:
        markers = markers_in_64(address + offset)
        while True:  # Stores even if there is none, since that branch could not be predicted.
            store_i64(starts + 8 * (found + 1), offset + lowest_bit(markers) + 2)
            found += markers != 0
            markers &= markers - 1
            if not markers:
                break
        offset += 64
    if found < wanted:
        return 0
    for tile in range(wanted):
        end = load_i64(starts + 8 * (tile + 1))
        expected = END_OF_IMAGE if tile == tile_count - 1 else FIRST_RESTART + tile % 8
        if end > length or load_u8(address + end - 1) != expected:
            return 0
    return starts
