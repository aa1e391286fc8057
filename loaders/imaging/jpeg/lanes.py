"""Huffman decoding of several tiles at once, in one thread.

A lane decodes one tile, a segment of a few MCUs at a time. Its whole state is a bit position and a
slot, and tables give the next slot, so a symbol takes no branch, even at the end of a block. The
lanes do not depend on each other, so the CPU works on one while another waits for a look-up.

A lane stalls at a symbol that is too long for a look-up, and at the end of its segment. It then
stays where it is until the round is over, when ordinary code sees to it.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types

from loaders.imaging import buffers
from loaders.imaging.jpeg import workspace as ws
from loaders.imaging.jpeg.huffman import decode_symbol, emit_bytes_at, peek
from loaders.imaging.jpeg.idct import GROUP_BLOCKS, transform_blocks
from loaders.native import (
    I16,
    I32,
    I64,
    Struct,
    fill_bytes,
    int_struct,
    intrinsic,
    kernel,
    load_u16,
    load_u32,
    pointer,
    reserve,
    store_i64,
    store_through,
    store_u16,
    struct_reader,
)

_TILE = int_struct("entry row column mcus")
"""The start of a tile that the crop needs, and how many of its MCUs reach to the last needed one.

If the tile starts in a row above the first that it is needed for, its `column` is negative.
"""
_TILE_BYTES = _TILE.itemsize
_tile_at = struct_reader(_TILE)


@intrinsic
def _advance_lanes(_: Any, workspace: Any) -> Any:
    """Decodes symbols in all lanes until one has stalled, and gives that lane's number."""

    def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> Any:
        workspace = pointer(b, arguments[0])

        def at(offset: int, kind: Any, index: Any) -> Any:
            table = b.gep(workspace, [I64(offset)])
            return b.gep(b.bitcast(table, kind.as_pointer(table.type.addrspace)), [index])

        def load(offset: int, kind: Any, index: Any) -> Any:
            return b.zext(b.load(at(offset, kind, index)), I64)

        def field(lane: int, name: str) -> Any:
            number = list(ws.LANE.names or ()).index(name)
            return at(ws.LANES + lane * ws.LANE.itemsize, I64, I64(number))

        lanes = range(ws.LANE_COUNT)
        first_slots = [b.load(field(lane, "slot")) for lane in lanes]
        before, each_round, after = b.block, b.append_basic_block(), b.append_basic_block()
        b.branch(each_round)
        b.position_at_end(each_round)
        slots_at_start = [b.phi(I64) for _ in lanes]
        slots = list(slots_at_start)
        bits = []
        for lane in lanes:
            position = b.load(field(lane, "position"))
            # A 1 behind the data moves up with it, and so counts the bits that the round uses.
            marked = b.or_(emit_bytes_at(b, position), I64(1))
            bits.append(b.shl(marked, b.and_(position, I64(7))))

        for _ in range(ws.SYMBOLS_PER_ROUND):
            for lane in lanes:
                seen = b.lshr(bits[lane], I64(64 - ws.LOOKUP_BITS))
                index = b.add(load(ws.NEXT_LOOKUPS, I16, slots[lane]), seen)
                entry = load(ws.LOOKUPS, I32, index)
                run = b.and_(b.lshr(entry, I64(8)), I64(255))
                slots[lane] = b.add(load(ws.NEXT_SLOTS, I16, slots[lane]), run)
                taken = b.lshr(bits[lane], b.and_(b.neg(entry), I64(63)))
                bits[lane] = b.shl(bits[lane], b.and_(entry, I64(63)))
                value = b.trunc(b.add(taken, b.lshr(entry, I64(16))), I16)
                base = b.load(field(lane, "base"))
                store_through(b, pointer(b, b.add(base, load(ws.PLACES, I16, slots[lane]))), value)

        for lane in lanes:
            whole_bytes = b.and_(b.load(field(lane, "position")), I64(-8))
            position = b.add(whole_bytes, b.cttz(bits[lane], ir.IntType(1)(1)))
            b.store(position, field(lane, "position"))
            slots_at_start[lane].add_incoming(first_slots[lane], before)
            slots_at_start[lane].add_incoming(slots[lane], each_round)
        any_stalled = b.and_(functools.reduce(b.or_, slots), I64(ws.STALLED))
        b.cbranch(b.icmp_unsigned("==", any_stalled, I64(0)), each_round, after)

        b.position_at_end(after)
        stalled = I64(0)
        for lane in lanes:
            b.store(slots[lane], field(lane, "slot"))
            stalled = b.or_(stalled, b.shl(b.and_(slots[lane], I64(ws.STALLED)), I64(lane)))
        return b.cttz(b.udiv(stalled, I64(ws.STALLED)), ir.IntType(1)(1))

    return types.int64(types.int64), codegen


@kernel
def decode_crop(workspace: int, scratch: int) -> bool:
    """Decodes the frame's crop into its planes, and tells whether the coded data was valid."""
    frame = ws.frame_at(workspace, 0)
    tiles, tile_count = _list_tiles(frame, scratch)
    fill_bytes(workspace + ws.LANE_BUFFERS, 0, ws.LANE_COUNT * ws.LANE_BUFFER_BYTES)
    for n in range(ws.LANE_COUNT):
        lane = ws.lane_at(workspace + ws.LANES, n)
        lane.base = lane.buffer = workspace + ws.LANE_BUFFERS + n * ws.LANE_BUFFER_BYTES
        lane.position = lane.end_position = 8 * frame.stream
        lane.filled_blocks = lane.segment_mcus = lane.mcus_left = 0
        lane.slot = ws.FINISHED_SLOT

    busy_lanes = ws.LANE_COUNT
    next_tile = 0
    while busy_lanes:
        lane = ws.lane_at(workspace + ws.LANES, _advance_lanes(workspace))
        if lane.slot != ws.FINISHED_SLOT:
            if not _decode_long_symbol(workspace, lane):
                return False
            continue
        if lane.position > lane.end_position:
            return False
        _finish_segment(frame, lane)
        if not lane.mcus_left and next_tile < tile_count:
            if not _enter_tile(frame, lane, _tile_at(tiles, next_tile)):
                return False
            next_tile += 1
        if lane.filled_blocks == ws.BUFFER_BLOCKS or not lane.mcus_left:
            _empty_buffer(workspace, frame, lane)
        if lane.mcus_left:
            _start_segment(frame, lane)
        else:
            lane.slot = ws.IDLE_SLOT
            busy_lanes -= 1
    return True


@kernel
def _list_tiles(frame: Struct, scratch: int) -> tuple[int, int]:
    """Lists the tiles that the crop needs, and gives their address and how many there are."""
    size = frame.tile_mcus
    most_per_row = (frame.end_column - frame.first_column) // size + 2
    most = (frame.end_row - frame.first_row) * most_per_row
    tiles = reserve(scratch, buffers.TILES, most * _TILE_BYTES)
    count = 0
    last_listed = -1
    for row in range(frame.first_row, frame.end_row):
        row_start = row * frame.mcus_per_row
        end = row_start + frame.end_column
        number = (row_start + frame.first_column) // size
        while number * size < end:
            if number != last_listed:
                tile = _tile_at(tiles, count)
                tile.entry = frame.entries + number * ws.ENTRY_BYTES
                tile.row = row
                tile.column = number * size - row_start
                count += 1
                last_listed = number
            _tile_at(tiles, count - 1).mcus = min(end - number * size, size)
            number += 1
    if frame.long_tile < 0:
        return tiles, count
    # The long tile changes places with the first, or its lane would be left to finish alone.
    first, last = _tile_at(tiles, 0), _tile_at(tiles, frame.long_tile)
    last.mcus = frame.mcu_rows * frame.mcus_per_row - frame.long_tile * size
    first.entry, last.entry = last.entry, first.entry
    first.row, last.row = last.row, first.row
    first.column, last.column = last.column, first.column
    first.mcus, last.mcus = last.mcus, first.mcus
    return tiles, frame.long_tile + 1


@kernel
def _enter_tile(frame: Struct, lane: Struct, tile: Struct) -> bool:
    """Moves a lane to a tile's entry point, and tells whether the tile lies in the stream."""
    start_bits = load_u32(tile.entry)
    end_bits = load_u32(tile.entry + ws.ENTRY_BYTES)
    lane.position = 8 * frame.stream + start_bits
    lane.end_position = 8 * frame.stream + end_bits
    lane.luma_dc = load_u16(tile.entry + 4)
    lane.blue_dc = load_u16(tile.entry + 6)
    lane.red_dc = load_u16(tile.entry + 8)
    lane.row = tile.row
    lane.column = tile.column
    lane.mcus_left = tile.mcus
    return bool(start_bits <= end_bits <= frame.stream_bits)


@kernel
def _start_segment(frame: Struct, lane: Struct) -> None:
    """Sets a lane to decode as many MCUs as its tile, its buffer and a segment allow.

    The slots end at a fixed block, so a short segment starts late, with its base moved to match.
    """
    mcus = min(lane.mcus_left, frame.mcus_per_segment)
    while lane.filled_blocks + mcus * frame.blocks_per_mcu > ws.BUFFER_BLOCKS:
        mcus -= 1
    first_block = ws.SEGMENT_BLOCKS - mcus * frame.blocks_per_mcu
    lane.slot = first_block * ws.BLOCK_SLOTS + ws.STALLED
    lane.base = lane.buffer + 4 * (lane.filled_blocks - first_block)
    lane.segment_mcus = mcus
    lane.mcus_left -= mcus


@kernel
def _decode_long_symbol(workspace: int, lane: Struct) -> bool:
    """Decodes the symbol at which a lane has stalled, and tells whether it is a valid one."""
    table = load_u16(workspace + ws.NEXT_LOOKUPS + 2 * lane.slot) >> ws.LOOKUP_BITS
    used, run, value = decode_symbol(workspace, table, peek(lane.position))
    lane.position += used
    lane.slot += run - ws.STALLED
    store_u16(lane.base + load_u16(workspace + ws.PLACES + 2 * lane.slot), value)
    return used > 0


@kernel
def _finish_segment(frame: Struct, lane: Struct) -> None:
    """Adds up the DC differences of the segment's blocks, and notes where their pixels belong."""
    side = frame.block_side
    block_row_bytes = side * frame.stride
    luma_rows, luma_columns = frame.luma_rows, frame.luma_columns
    dc = lane.buffer + 4 * lane.filled_blocks
    destination = lane.buffer + ws.DESTINATIONS + 8 * lane.filled_blocks
    for _ in range(lane.segment_mcus):
        down = (lane.row - frame.first_row) * block_row_bytes
        across = (lane.column - frame.first_column) * side
        luma = frame.luma + down * luma_rows + across * luma_columns
        blue = frame.blue + down + across
        red = frame.red + down + across
        if not frame.first_column <= lane.column < frame.end_column:
            luma = blue = red = frame.trash
        luma_dc = lane.luma_dc
        for y in range(2):  # With constant bounds, these loops are unrolled and not vectorised.
            for x in range(2):
                if y < luma_rows and x < luma_columns:
                    luma_dc += load_u16(dc)
                    store_u16(dc, luma_dc)
                    store_i64(destination, luma + y * block_row_bytes + x * side)
                    dc += 4
                    destination += 8
        lane.luma_dc = luma_dc
        if frame.blocks_per_mcu > 1:
            lane.blue_dc += load_u16(dc)
            lane.red_dc += load_u16(dc + 4)
            store_u16(dc, lane.blue_dc)
            store_u16(dc + 4, lane.red_dc)
            store_i64(destination, blue)
            store_i64(destination + 8, red)
            dc += 8
            destination += 16
        lane.column += 1
        if lane.column == frame.mcus_per_row:
            lane.column = 0
            lane.row += 1
    lane.filled_blocks += lane.segment_mcus * frame.blocks_per_mcu


@kernel
def _empty_buffer(workspace: int, frame: Struct, lane: Struct) -> None:
    """Turns the blocks that a lane has collected into pixels."""
    blocks = lane.filled_blocks
    while blocks % GROUP_BLOCKS:
        store_i64(lane.buffer + ws.DESTINATIONS + 8 * blocks, frame.trash)
        blocks += 1
    transform_blocks(workspace, lane.buffer, blocks, frame.block_side, frame.stride)
    lane.filled_blocks = 0
