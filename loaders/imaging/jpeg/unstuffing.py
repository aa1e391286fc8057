"""Copying a JPEG's coded data without the zero after each FF, and without its restart markers."""

from typing import Any

from llvmlite import ir
from numba import types

from loaders.imaging.header import END_OF_IMAGE, FIRST_RESTART
from loaders.imaging.jpeg.workspace import ENTRY_BYTES
from loaders.native import (
    I8,
    I64,
    Struct,
    intrinsic,
    kernel,
    load_through,
    load_u8,
    pointer,
    store_i64,
    store_through,
    store_u16,
)

_VECTOR_BYTES = 64


@intrinsic
def _copy_until_ff(_: Any, target: Any, source: Any) -> Any:
    """Copies 64 bytes, and gives how many of them come before the first FF."""

    def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> Any:
        vector = ir.VectorType(I8, _VECTOR_BYTES)
        data = load_through(b, pointer(b, arguments[1]), vector, align=1)
        store_through(b, pointer(b, arguments[0]), data, align=1)
        return b.cttz(b.bitcast(b.icmp_unsigned("==", data, vector(-1)), I64), ir.IntType(1)(0))

    return types.int64(types.int64, types.int64), codegen


@kernel
def unstuff(header: Struct, frame: Struct, entries: int, tiles: int, enough_bytes: int) -> bool:
    """Copies coded data to the frame's stream, and tells whether its markers are in order.

    It stops after `tiles` restart intervals, or once it has `enough_bytes`. A JPEG without restart
    markers is one interval. Each interval's start, and the last one's end, is noted in `entries`.
    """
    mcus = frame.mcu_rows * frame.mcus_per_row
    last_tile = (mcus - 1) // header.interval if header.interval else 0
    source = header.address + header.scan
    source_end = header.address + header.length
    stream = frame.stream
    target = stream
    tile = 0
    _store_restart(entries, 0)
    while tile < tiles and target - stream < enough_bytes:
        plain = _copy_until_ff(target, source)
        source += plain
        target += plain
        if source + 2 > source_end:
            return False
        if plain == _VECTOR_BYTES:
            continue
        code = load_u8(source + 1)
        source += 2
        if code == 0:
            target += 1
            continue
        while code == 0xFF and source < source_end:  # Any number of these may precede a marker.
            code = load_u8(source)
            source += 1
        if code != (END_OF_IMAGE if tile == last_tile else FIRST_RESTART + (tile & 7)):
            return False
        tile += 1
        _store_restart(entries + ENTRY_BYTES * tile, 8 * (target - stream))
    frame.stream_bits = 8 * (target - stream)
    return True


@kernel
def _store_restart(entry: int, offset_bits: int) -> None:
    """Stores an entry point whose DC predictors are all 0."""
    store_i64(entry, offset_bits)
    store_u16(entry + 8, 0)
