"""Reading a JPEG's tables into the workspace. Those that the last image had too are kept."""

import numpy as np

from loaders.imaging.header import HUFFMAN_TABLES, QUANTISATION_TABLES
from loaders.imaging.jpeg import workspace as ws
from loaders.imaging.jpeg.huffman import build_table
from loaders.imaging.jpeg.idct import place_of
from loaders.native import (
    Struct,
    copy_bytes,
    fill_bytes,
    kernel,
    load_i64,
    load_u8,
    store_i64,
    store_u16,
)

_FIRST_QUANTISATION_TABLE = 8
_ZIGZAG = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[1 - sum(at) % 2]))
_PLACES = np.array([place_of(row, column) for row, column in _ZIGZAG])
"""Where the first block's coefficients lie in a buffer, in the order in which they are coded."""


@kernel
def read_tables(header: Struct, workspace: int) -> bool:
    """Fills the workspace's tables and its frame's layout. Tells whether all of them are valid."""
    frame = ws.frame_at(workspace, 0)
    scan = _find_definitions(header, workspace)
    if not scan or not _read_components(header, scan, frame):
        return False
    layout = frame.huffman_tables << 8 | frame.blocks_per_mcu
    is_new_layout = layout != frame.layout
    if is_new_layout:
        _lay_out_slots(workspace, frame)
        fill_bytes(workspace + ws.QUANTISER_COPIES, 255, 3 * 192)  # No table starts with this.
        frame.layout = layout
    for component in range(header.channels):
        number = load_u8(header.address + header.frame + 7 + 3 * component)
        if number > 3 or not _read_quantisers(workspace, frame, component, number):
            return False
        tables = frame.huffman_tables >> (8 * component)
        for table in (tables >> 4 & 3, ws.FIRST_AC_TABLE + (tables & 3)):
            if not _read_huffman_table(workspace, table):
                return False
    return True


@kernel
def _find_definitions(header: Struct, workspace: int) -> int:
    """Notes where each table is defined, and gives the address of the scan's header.

    It gives 0 if a definition is not valid. `read_header` has checked the segments' lengths.
    """
    fill_bytes(workspace + ws.DEFINITIONS, 0, 8 * 12)
    end = header.address + 2
    while True:
        marker = load_u8(end + 1)
        start = end + 4
        end += 2 + (load_u8(end + 2) << 8 | load_u8(end + 3))
        if end >= header.address + header.scan:
            return int(start)
        while marker in (HUFFMAN_TABLES, QUANTISATION_TABLES) and start < end:
            kind = load_u8(start) >> 4
            number = load_u8(start) & 15
            if kind > 1 or number > 3 or start + 17 > end:
                return 0
            size = 64 << kind
            table = _FIRST_QUANTISATION_TABLE + number
            if marker == HUFFMAN_TABLES:
                size = _huffman_table_bytes(start + 1)
                table = ws.FIRST_AC_TABLE * kind + number
            store_i64(workspace + ws.DEFINITIONS + 8 * table, start)
            start += 1 + size
            if start > end or size > 16 + 256:
                return 0


@kernel
def _huffman_table_bytes(counts: int) -> int:
    size = 16
    for n in range(16):
        size += load_u8(counts + n)
    return size


@kernel
def _read_components(header: Struct, scan: int, frame: Struct) -> bool:
    """Reads the shape of an MCU and its Huffman tables. Tells whether the scan is the usual one."""
    channels = header.channels
    if header.address + header.scan - scan != 4 + 2 * channels:
        return False
    spectrum = scan + 1 + 2 * channels
    if load_u8(spectrum) or load_u8(spectrum + 1) != 63 or load_u8(spectrum + 2):
        return False
    components = header.address + header.frame + 5
    frame.huffman_tables = 0
    for n in range(channels):
        name = load_u8(components + 3 * n)
        sampling = load_u8(components + 3 * n + 1)
        tables = load_u8(scan + 2 + 2 * n)
        is_repeated = channels == 3 and name == load_u8(components + 3 * ((n + 1) % 3))
        if name != load_u8(scan + 1 + 2 * n) or is_repeated or tables & 0xCC:
            return False
        if not (1 <= sampling >> 4 <= 4 and 1 <= sampling & 15 <= 4):
            return False
        frame.huffman_tables |= tables << (8 * n)
    frame.luma_rows = header.mcu_height >> 3
    frame.luma_columns = header.mcu_width >> 3
    frame.blocks_per_mcu = frame.luma_rows * frame.luma_columns + channels - 1
    frame.mcus_per_segment = ws.SEGMENT_BLOCKS // frame.blocks_per_mcu
    frame.mcu_rows = -(-header.height // header.mcu_height)
    frame.mcus_per_row = -(-header.width // header.mcu_width)
    return True


@kernel
def component_of(frame: Struct, block: int) -> int:
    """The component of an MCU's nth block: 0 for luma, 1 for Cb and 2 for Cr."""
    return int(max(block + 1 - frame.luma_rows * frame.luma_columns, 0))


@kernel
def _lay_out_slots(workspace: int, frame: Struct) -> None:
    """Fills the tables that say, for each slot, where its coefficient goes and what comes next."""
    for block in range(ws.SEGMENT_BLOCKS):
        tables = frame.huffman_tables >> (8 * component_of(frame, block % frame.blocks_per_mcu))
        dc = tables >> 4 & 3
        ac = ws.FIRST_AC_TABLE + (tables & 3)
        first = block * ws.BLOCK_SLOTS
        for n in range(64):
            store_u16(workspace + ws.PLACES + 2 * (first + n), _PLACES[n] + 4 * block)
            _link(workspace, first + n, first + n + 1, ac)
            store_u16(workspace + ws.PLACES + 2 * (first + ws.STALLED + n), ws.NO_PLACE)
            _link(workspace, first + ws.STALLED + n, first + n, ac if n else dc)
        for n in range(63, ws.STALLED):  # As in libjpeg, a run that is too long ends at the last.
            store_u16(workspace + ws.PLACES + 2 * (first + n), _PLACES[63] + 4 * block)
            _link(workspace, first + n, ws.FINISHED_SLOT, ws.EMPTY_TABLE)
            if block:
                _link(workspace, first - ws.BLOCK_SLOTS + n, first, dc)
    for slot in (ws.IDLE_SLOT, ws.FINISHED_SLOT):
        store_u16(workspace + ws.PLACES + 2 * slot, ws.NO_PLACE)
        _link(workspace, slot, slot, ws.EMPTY_TABLE)


@kernel
def _link(workspace: int, slot: int, next_slot: int, table: int) -> None:
    store_u16(workspace + ws.NEXT_SLOTS + 2 * slot, next_slot)
    store_u16(workspace + ws.NEXT_LOOKUPS + 2 * slot, table << ws.LOOKUP_BITS)


@kernel
def _refresh(copy: int, source: int, size: int) -> bool:
    """Makes `copy` equal to 8 or more bytes at `source`, and tells whether that changed it."""
    difference = load_i64(copy + size - 8) ^ load_i64(source + size - 8)
    for n in range(size >> 3):
        difference |= load_i64(copy + 8 * n) ^ load_i64(source + 8 * n)
    if difference:
        copy_bytes(copy, source, size)
    return bool(difference)


@kernel
def _read_quantisers(workspace: int, frame: Struct, component: int, number: int) -> bool:
    """Gives a component's blocks the quantisation table of this number, if there is one."""
    source = load_i64(workspace + ws.DEFINITIONS + 8 * (_FIRST_QUANTISATION_TABLE + number))
    if not source:
        return False
    is_wide = load_u8(source) >> 4
    if _refresh(workspace + ws.QUANTISER_COPIES + 192 * component, source, 1 + (64 << is_wide)):
        for block in range(ws.BUFFER_BLOCKS):
            if component_of(frame, block % frame.blocks_per_mcu) == component:
                for n in range(64):
                    last = source + ((n + 1) << is_wide)
                    factor = load_u8(last) + 256 * is_wide * load_u8(last - 1)
                    store_u16(workspace + ws.QUANTISERS + _PLACES[n] + 4 * block, factor)
    return True


@kernel
def _read_huffman_table(workspace: int, table: int) -> bool:
    """Builds a Huffman table unless it is built already, and tells whether it is valid."""
    source = load_i64(workspace + ws.DEFINITIONS + 8 * table)
    size = _huffman_table_bytes(source + 1) if source else 0
    if size <= 16:
        return False
    copy = workspace + ws.CODES + table * ws.CODE_BYTES + ws.CODE_COUNTS
    if _refresh(copy, source + 1, size) and not build_table(workspace, table):
        fill_bytes(copy, 0, 16)  # Or the next image with this table would find it built.
        return False
    return True
