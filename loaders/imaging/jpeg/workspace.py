"""The layout of the fixed memory in which one thread decodes JPEGs.

It starts as zeros, and keeps its tables from one image to the next. All of it lies at constant
offsets from one address, so that the Huffman loop needs a single register to reach it.
"""

from loaders.native import int_struct, struct_reader

LANE_COUNT = 3
LOOKUP_BITS = 11
"""How many bits one look-up sees. They must hold a symbol's code and the sign of its value."""
SYMBOLS_PER_ROUND = 3
MAX_QUICK_BITS = 56 // SYMBOLS_PER_ROUND
"""The longest symbol, with its value, that a round can take from its 56 bits."""
SKIP_BITS = 11
"""How many bits one look-up sees when symbols are only skipped."""

SEGMENT_BLOCKS = 12
"""The most blocks that a lane decodes without a pause. Every size of MCU divides it."""
BUFFER_BLOCKS = 24
"""The blocks that a lane collects for the inverse DCT, which takes them eight at a time."""
PAIR_ROW_BYTES = 4 * BUFFER_BLOCKS
"""A buffer has 32 rows. Each holds the same two int16 coefficients of all of its blocks."""
BUFFER_BYTES = 32 * PAIR_ROW_BYTES

# A slot is a lane's place in its segment: block * BLOCK_SLOTS + the coefficient last decoded.
BLOCK_SLOTS = 256
END_OF_BLOCK_RUN = 63
"""The run that stands for an end of block. From any AC coefficient, it reaches past the last."""
STALLED = 128
"""The run of a symbol that no look-up can decode, and so the bit that marks a stalled slot."""
IDLE_SLOT = SEGMENT_BLOCKS * BLOCK_SLOTS
FINISHED_SLOT = IDLE_SLOT + STALLED

ENTRY_BYTES = 10
"""An entry point is a uint32 bit offset into the unstuffed data, and three int16 DC predictors."""
STREAM_PADDING_BYTES = 4096
"""More than a segment can read. Lanes check their position only between segments."""

FRAME = int_struct(
    "mcu_rows mcus_per_row luma_rows luma_columns blocks_per_mcu mcus_per_segment "
    "huffman_tables layout "
    "stream stream_bits entries tile_mcus long_tile "
    "first_row end_row first_column end_column block_side stride luma blue red trash"
)
"""The struct that describes the JPEG in hand. It is at the start of the workspace.

An MCU has `luma_rows` by `luma_columns` luma blocks. `huffman_tables` has a byte per component,
with the number of its DC table in the high half and of its AC table in the low half. `layout`
identifies the blocks and tables for which the slots were laid out.

`stream` is the address of the unstuffed data, and `entries` that of its entry points, which are
`tile_mcus` apart. `long_tile` is -1, or the number of a tile that reaches to the end of the image.

The crop is in MCUs. Its blocks become squares of `block_side` pixels in the three planes, which
share one `stride`. Blocks outside it go to `trash`.
"""
LANE = int_struct(
    "position slot base end_position buffer filled_blocks segment_mcus mcus_left "
    "row column luma_dc blue_dc red_dc"
)
"""The struct of one lane.

Positions are addresses in bits. `base` is what the slots' places are counted from. `row` and
`column` are those of the segment's first MCU.
"""
frame_at = struct_reader(FRAME)
lane_at = struct_reader(LANE)

# Huffman tables 0 to 3 are for DC, and 4 to 7 for AC. Table 8 is all zeros, and decodes nothing.
FIRST_AC_TABLE = 4
EMPTY_TABLE = 8

# The parts of a table's CODES, which can decode any of its symbols.
CODE_LIMITS = 0  # By length - 1, a uint32: the first 16 bits that need a longer code.
CODE_SHIFTS = 64  # By length - 1, an int64: what turns a code into the number of its symbol.
CODE_HAS_SKIPS = 192  # A byte: whether the table's SKIPS are up to date.
CODE_COUNTS = 200  # The table as the JPEG has it: 16 counts, and then the symbols.
CODE_SYMBOLS = CODE_COUNTS + 16
CODE_BYTES = 512

LOOKUP_BYTES = 4 << LOOKUP_BITS
SKIPS_BYTES = 4 << SKIP_BITS
LANE_BUFFER_BYTES = BUFFER_BYTES + 192 + 8 * BUFFER_BLOCKS
NO_PLACE = BUFFER_BYTES + 64
"""The place, beyond the buffer from any base, to which a stalled lane writes its junk."""
DESTINATIONS = BUFFER_BYTES + 192
"""The offset, from a lane's buffer, of the address of each block's pixels."""
_SLOT_TABLE_BYTES = 2 * (IDLE_SLOT + BLOCK_SLOTS) + 192  # The extra spreads them over cache sets.

# The offsets of the workspace's parts.
LANES = 256
LOOKUPS = LANES + 512
"""For each table and its next LOOKUP_BITS bits: a byte of bits used, a byte of run, and an int16.

The bits used, taken as a number, plus that int16 give the coefficient.
"""
PLACES = LOOKUPS + (EMPTY_TABLE + 1) * LOOKUP_BYTES
"""For each slot, a uint16: where its coefficient lies, from the lane's base."""
NEXT_SLOTS = PLACES + _SLOT_TABLE_BYTES
"""For each slot, a uint16: the slot that the next symbol's run is counted from."""
NEXT_LOOKUPS = NEXT_SLOTS + _SLOT_TABLE_BYTES
"""For each slot, a uint16: the first entry in LOOKUPS of the next symbol's table."""
LANE_BUFFERS = NEXT_LOOKUPS + _SLOT_TABLE_BYTES
QUANTISERS = LANE_BUFFERS + LANE_COUNT * LANE_BUFFER_BYTES
"""The factor for each coefficient of a lane's buffer."""
QUANTISER_COPIES = QUANTISERS + BUFFER_BYTES
"""For each component, 192 bytes with the table that its QUANTISERS were made from."""
CODES = QUANTISER_COPIES + 3 * 192
SKIPS = CODES + EMPTY_TABLE * CODE_BYTES
DEFINITIONS = SKIPS + 4 * SKIPS_BYTES
"""The address in the JPEG of each Huffman table, and then of the four quantisation tables."""
WORKSPACE_BYTES = DEFINITIONS + 8 * 12
