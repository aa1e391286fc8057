"""The inverse DCT of eight blocks at once, at full size or smaller, in portable LLVM IR.

A vector holds the same two coefficients of eight blocks, so neither pass needs a transpose, and
each is made of the sums of two products that CPUs have one instruction for. The weights and the
rounding are those of libjpeg's accurate integer transform, which makes the results equal.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from loaders.imaging.jpeg import workspace as ws
from loaders.imaging.simd import clamp_to_byte, pointer_at, shuffle
from loaders.native import I8, I16, I32, I64, intrinsic, kernel, load_through, store_through

GROUP_BLOCKS = 8
_PAIRS = ((0, 4), (2, 6), (1, 3), (5, 7))
"""The frequencies that lie side by side. The even ones come first."""
_FIRST_HALF = np.array(
    [
        [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
        [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
        [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
        [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
    ]
)
_WEIGHTS = np.vstack([_FIRST_HALF, _FIRST_HALF[::-1] * [1, -1, 1, -1, 1, -1, 1, -1]])
"""Each frequency's weight in each of the eight pixels, with 13 bits of fraction."""
_COLUMN_SHIFT = 11
_ROW_SHIFT = 18

_WORDS = ir.VectorType(I16, 2 * GROUP_BLOCKS)
_SUMS = ir.VectorType(I32, GROUP_BLOCKS)


def place_of(row: int, column: int) -> int:
    """The offset in a lane's buffer of the first block's coefficient at these frequencies."""
    pair = next(pair for pair in _PAIRS if row in pair)
    return (4 * column + _PAIRS.index(pair)) * ws.PAIR_ROW_BYTES + 2 * pair.index(row)


def _weighted_pair(b: ir.IRBuilder, words: Any, weights: Sequence[int]) -> Any:
    """For each block, the sum of its two words times the two weights."""
    wide = ir.VectorType(I32, _WORDS.count)
    products = b.mul(b.sext(words, wide), wide(list(weights) * GROUP_BLOCKS))
    return b.add(*(shuffle(b, products, products, range(n, wide.count, 2)) for n in (0, 1)))


def _transform(b: ir.IRBuilder, pairs: list[Any], side: int, bias: int) -> list[Any]:
    """Turns eight frequencies into `side` values. Each is the mean of the pixels that it covers."""
    weights = np.rint(_WEIGHTS.reshape(side, -1, 8).mean(axis=1)).astype(int)

    def total(output: int, numbers: tuple[int, int], start: int) -> Any:
        result = _SUMS(start)
        for n in numbers:
            first, second = weights[output, _PAIRS[n]].tolist()
            if first < 0:  # LLVM then finds that another output has made the same products.
                result = b.sub(result, _weighted_pair(b, pairs[n], (-first, -second)))
            elif first or second:
                result = b.add(result, _weighted_pair(b, pairs[n], (first, second)))
        return result

    outputs = [None] * side
    for output in range((side + 1) // 2):
        even, odd = total(output, (0, 1), bias), total(output, (2, 3), 0)
        outputs[side - 1 - output] = b.sub(even, odd)
        outputs[output] = b.add(even, odd)
    return outputs


def _side_by_side(b: ir.IRBuilder, first: Any, second: Any, shift: int) -> Any:
    """Shifts two vectors of sums down, and makes a pair of words of them for each block."""
    low = b.ashr(first, _SUMS(shift))
    high = b.shl(second, _SUMS(16 - shift)) if shift < 16 else b.ashr(second, _SUMS(shift - 16))
    picks = (n + _WORDS.count * (n % 2) for n in range(_WORDS.count))
    return shuffle(b, b.bitcast(low, _WORDS), b.bitcast(high, _WORDS), picks)


def _pixel_rows(b: ir.IRBuilder, sums: list[Any]) -> Any:
    """Turns the sums of a row's pixels into a vector that has each block's row as one integer."""
    side = len(sums)
    padded = sums + sums[:1] * (8 - side)
    pairs = [_side_by_side(b, padded[n], padded[n + 1], _ROW_SHIFT) for n in range(0, 8, 2)]
    halves = []
    for n in (0, 2):  # The order is that of the instruction which packs words within 16 bytes.
        order = [*range(8), *range(16, 24), *range(8, 16), *range(24, 32)]
        words = clamp_to_byte(b, shuffle(b, pairs[n], pairs[n + 1], order))
        halves.append(b.trunc(words, ir.VectorType(I8, 32)))
    picks = (
        x // 4 * 32 + block // 4 * 16 + x // 2 % 2 * 8 + block % 4 * 2 + x % 2
        for block in _STORE_ORDER
        for x in range(side)
    )
    return b.bitcast(
        shuffle(b, halves[0], halves[1], picks), ir.VectorType(ir.IntType(8 * side), GROUP_BLOCKS)
    )


_STORE_ORDER = (0, 1, 4, 5, 2, 3, 6, 7)
"""The order of blocks that takes no shuffle across the halves of a vector."""


def _group_transformer(side: int) -> Callable[..., Any]:
    """Makes the intrinsic whose blocks become squares of `side` pixels."""

    def transform(_: Any, buffer: Any, quantisers: Any, destinations: Any, stride: Any) -> Any:
        """Writes the pixels of eight blocks to their destinations, and zeros their coefficients."""

        def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> None:
            buffer, quantisers, destinations, stride = arguments
            halfway = cgutils.alloca_once(b, _WORDS, size=4 * side)

            def transform_column(column: int) -> list[Any]:
                pairs = []
                for row in range(4 * column, 4 * column + 4):
                    place = pointer_at(b, buffer, ws.PAIR_ROW_BYTES, row)
                    factors = pointer_at(b, quantisers, ws.PAIR_ROW_BYTES, row)
                    pairs.append(
                        b.mul(*(load_through(b, p, _WORDS, align=2) for p in (place, factors)))
                    )
                    store_through(b, place, _WORDS(0), align=2)
                return _transform(b, pairs, side, 1 << _COLUMN_SHIFT - 1)

            for n, columns in enumerate(_PAIRS):
                first, second = map(transform_column, columns)
                for row in range(side):
                    words = _side_by_side(b, first[row], second[row], _COLUMN_SHIFT)
                    b.store(words, b.gep(halfway, [I64(4 * row + n)]))

            corners = [
                load_through(b, pointer_at(b, destinations, 8, n), I64) for n in _STORE_ORDER
            ]
            with cgutils.for_range(b, I64(side)) as loop:
                start = b.mul(loop.index, I64(4))
                pairs = [b.load(b.gep(halfway, [b.add(start, I64(n))])) for n in range(4)]
                # The bias rounds, and adds the 128 that the encoder took off.
                rows = _pixel_rows(b, _transform(b, pairs, side, 257 << _ROW_SHIFT - 1))
                for n, corner in enumerate(corners):
                    row = b.extract_element(rows, I32(n))
                    store_through(b, pointer_at(b, corner, stride, loop.index), row, align=1)

        return types.void(*[types.int64] * 4), codegen

    return intrinsic(transform)


_to_8_pixels = _group_transformer(8)
_to_4_pixels = _group_transformer(4)
_to_2_pixels = _group_transformer(2)
_to_1_pixel = _group_transformer(1)


@kernel
def transform_blocks(workspace: int, buffer: int, blocks: int, side: int, stride: int) -> None:
    """Turns the first blocks of a lane's buffer into pixels, in whole groups, and clears them."""
    for block in range(0, blocks, GROUP_BLOCKS):
        group = buffer + 4 * block
        quantisers = workspace + ws.QUANTISERS + 4 * block
        destinations = buffer + ws.DESTINATIONS + 8 * block
        if side == 8:
            _to_8_pixels(group, quantisers, destinations, stride)
        elif side == 4:
            _to_4_pixels(group, quantisers, destinations, stride)
        elif side == 2:
            _to_2_pixels(group, quantisers, destinations, stride)
        else:
            _to_1_pixel(group, quantisers, destinations, stride)
