"""Finding the entry points of a JPEG that has no restart markers.

This has to walk the coded data in order. But it needs no AC values, only the symbols' lengths, so
one look-up passes several symbols.
"""

from loaders.imaging.jpeg import workspace as ws
from loaders.imaging.jpeg.huffman import (
    SKIPPED_COEFFICIENTS_SHIFT,
    SKIPPED_END_OF_BLOCK,
    decode_symbol,
    peek,
    skips_of,
    top_bits,
)
from loaders.imaging.jpeg.tables import component_of
from loaders.native import kernel, load_u16, load_u32, store_i64, store_u16, store_u32


@kernel
def skim(workspace: int, tiles: int, enough_bits: int) -> int:
    """Fills the frame's entries for its first tiles and their end. Gives how many it has passed.

    It stops at a tile that is not valid, or that starts beyond `enough_bits`.
    """
    frame = ws.frame_at(workspace, 0)
    tables = frame.huffman_tables
    for component in range(3 if frame.blocks_per_mcu > 1 else 1):
        skips_of(workspace, ws.FIRST_AC_TABLE + (tables >> (8 * component) & 3))
    start = 8 * frame.stream
    position = start
    bits = peek(position)
    mcus_left = frame.mcu_rows * frame.mcus_per_row
    entry = frame.entries
    store_i64(entry, 0)
    store_u16(entry + 8, 0)
    for tile in range(tiles):
        if position - start > enough_bits:
            return tile
        store_i64(entry + ws.ENTRY_BYTES + 2, _load_predictors(entry))
        entry += ws.ENTRY_BYTES
        for _ in range(min(frame.tile_mcus, mcus_left)):
            for block in range(frame.blocks_per_mcu):
                component = component_of(frame, block)
                selected = tables >> (8 * component)
                used, difference = _decode_dc(workspace, selected >> 4 & 3, position, bits)
                predictor = entry + 4 + 2 * component
                store_u16(predictor, load_u16(predictor) + difference)
                bits = peek(position) << used
                position, bits = _skip_ac(workspace, selected & 3, position + used, bits)
                if not used or not position:
                    return tile
            if position - start > frame.stream_bits:
                return tile
        store_u32(entry, position - start)
        mcus_left -= frame.tile_mcus
    return tiles


@kernel
def _load_predictors(entry: int) -> int:
    return int(load_u32(entry + 4) << 16 | load_u16(entry + 8) << 48)


@kernel
def _decode_dc(workspace: int, table: int, position: int, bits: int) -> tuple[int, int]:
    """Gives the bits that a DC difference uses, or 0 if it is not valid, and its low 16 bits."""
    lookups = workspace + ws.LOOKUPS + table * ws.LOOKUP_BYTES
    entry = load_u32(lookups + 4 * top_bits(bits, ws.LOOKUP_BITS))
    used = entry & 63
    if used:
        return used, top_bits(bits, used) + (entry >> 16)
    used, _, difference = decode_symbol(workspace, table, peek(position))
    return used, difference


@kernel
def _skip_ac(workspace: int, number: int, position: int, bits: int) -> tuple[int, int]:
    """Passes a block's AC coefficients. Gives the position after them, or 0, and the bits there."""
    skips = workspace + ws.SKIPS + number * ws.SKIPS_BYTES + (2 << ws.SKIP_BITS)
    coefficients = 1
    while coefficients < 64:
        ahead = peek(position)  # It loads while the look-up does, since `bits` has enough for that.
        skip = load_u16(skips + 2 * top_bits(bits, ws.SKIP_BITS))
        used = skip & 63
        passed = skip >> SKIPPED_COEFFICIENTS_SHIFT
        # A block that fills up has no end symbol, so the later symbols may be the next block's.
        if not skip or coefficients + passed % SKIPPED_END_OF_BLOCK >= 64:
            used, run, _ = decode_symbol(workspace, ws.FIRST_AC_TABLE + number, ahead)
            if not used:
                return 0, 0
            passed = run + 1
        coefficients += passed
        position += used
        bits = ahead << used
    return position, bits
