"""Huffman tables in the forms that decode quickly, and the decoding of a single symbol."""

from typing import Any

from llvmlite import ir
from numba import types

from loaders.imaging.jpeg import workspace as ws
from loaders.native import (
    I64,
    intrinsic,
    kernel,
    load_i64,
    load_through,
    load_u8,
    load_u16,
    load_u32,
    pointer,
    store_i64,
    store_u8,
    store_u16,
    store_u32,
)

SKIPPED_COEFFICIENTS_SHIFT = 6
SKIPPED_END_OF_BLOCK = 256
"""An entry of SKIPS has the bits to skip, and above them the coefficients, plus this at an end."""
_SIXTEEN_ZEROS = 0xF0


def emit_bytes_at(builder: ir.IRBuilder, position: Any) -> Any:
    """Loads 64 bits, the first one highest, from the byte that holds the bit at `position`."""
    address = builder.lshr(position, I64(3))
    return builder.bswap(load_through(builder, pointer(builder, address), I64, align=1))


@intrinsic
def peek(_: Any, position: Any) -> Any:
    """The 57 or more bits from a bit address on, with the first one highest."""

    def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> Any:
        return b.shl(emit_bytes_at(b, arguments[0]), b.and_(arguments[0], I64(7)))

    return types.int64(types.int64), codegen


@kernel
def top_bits(bits: int, count: int) -> int:
    """The highest `count` of 64 bits, as a number. The count must be from 1 to 63."""
    return (bits >> (64 - count)) & ((1 << count) - 1)


@kernel
def _run_of(symbol: int, table: int) -> int:
    """How many zeros come before the symbol's coefficient."""
    is_end = table >= ws.FIRST_AC_TABLE and symbol & 15 == 0 and symbol != _SIXTEEN_ZEROS
    return ws.END_OF_BLOCK_RUN if is_end else symbol >> 4


@kernel
def decode_symbol(workspace: int, table: int, bits: int) -> tuple[int, int, int]:
    """Decodes any symbol from the top of `bits`, and gives the bits used, its run and its value.

    It uses no bits if they start with no code of the table.
    """
    codes = workspace + ws.CODES + table * ws.CODE_BYTES
    start = top_bits(bits, 16)
    shorter = 0
    for n in range(16):
        shorter += start >= load_u32(codes + ws.CODE_LIMITS + 4 * n)
    if shorter == 16:
        return 0, 0, 0
    number = (start >> (15 - shorter)) + load_i64(codes + ws.CODE_SHIFTS + 8 * shorter)
    symbol = load_u8(codes + ws.CODE_SYMBOLS + number)
    used = shorter + 1 + (symbol & 15)
    mask = (1 << (symbol & 15)) - 1
    value = top_bits(bits, used) & mask
    return used, _run_of(symbol, table), value if value > mask >> 1 else value - mask


@kernel
def build_table(workspace: int, table: int) -> bool:
    """Makes a table's CODES and LOOKUPS from its counts and symbols. Tells whether it is valid."""
    codes = workspace + ws.CODES + table * ws.CODE_BYTES
    lookups = workspace + ws.LOOKUPS + table * ws.LOOKUP_BYTES
    store_u8(codes + ws.CODE_HAS_SKIPS, 0)
    for n in range(1 << ws.LOOKUP_BITS):
        store_u32(lookups + 4 * n, ws.STALLED << 8)
    code = 0
    number = 0
    for length in range(1, 17):
        count = load_u8(codes + ws.CODE_COUNTS + length - 1)
        if code + count >= 1 << length:  # No code may be all ones.
            return False
        store_i64(codes + ws.CODE_SHIFTS + 8 * (length - 1), number - code)
        for _ in range(count):
            symbol = load_u8(codes + ws.CODE_SYMBOLS + number)
            if table < ws.FIRST_AC_TABLE and symbol > 15:
                return False
            size = symbol & 15
            if length + (size > 0) <= ws.LOOKUP_BITS and length + size <= ws.MAX_QUICK_BITS:
                span = 1 << (ws.LOOKUP_BITS - length)
                positive = length + size + (_run_of(symbol, table) << 8) - (code << size << 16)
                negative = positive - ((1 << size) - 1 << 16)  # Its first bit is 0.
                for n in range(span):
                    store_u32(
                        lookups + 4 * (code * span + n), negative if 2 * n < span else positive
                    )
            code += 1
            number += 1
        store_u32(codes + ws.CODE_LIMITS + 4 * (length - 1), code << (16 - length))
        code *= 2
    return True


@kernel
def skips_of(workspace: int, table: int) -> int:
    """The address of a uint16 for each SKIP_BITS bits, which passes all AC symbols in them.

    It is 0 where the first code is longer. The table for n bits lies at entry 2^n, and is made
    from those for fewer bits.
    """
    codes = workspace + ws.CODES + table * ws.CODE_BYTES
    skips = workspace + ws.SKIPS + (table - ws.FIRST_AC_TABLE) * ws.SKIPS_BYTES
    if not load_u8(codes + ws.CODE_HAS_SKIPS):
        store_u8(codes + ws.CODE_HAS_SKIPS, 1)
        for width in range(1, ws.SKIP_BITS + 1):
            entry = 1 << width
            number = 0
            for length in range(1, width + 1):
                for _ in range(load_u8(codes + ws.CODE_COUNTS + length - 1)):
                    symbol = load_u8(codes + ws.CODE_SYMBOLS + number)
                    used = length + (symbol & 15)
                    run = _run_of(symbol, table)
                    is_end = run == ws.END_OF_BLOCK_RUN
                    passed = SKIPPED_END_OF_BLOCK if is_end else run + 1
                    first = used + (passed << SKIPPED_COEFFICIENTS_SHIFT)
                    rest = 1 if is_end else 1 << max(width - used, 0)  # Entry 1 is always 0.
                    for n in range(1 << (width - length)):
                        others = load_u16(skips + 2 * (rest + (n & (rest - 1))))
                        store_u16(skips + 2 * (entry + n), first + others)
                    entry += 1 << (width - length)
                    number += 1
            for n in range(entry, 2 << width):
                store_u16(skips + 2 * n, 0)
    return skips + (2 << ws.SKIP_BITS)
