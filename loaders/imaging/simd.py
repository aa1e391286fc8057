"""The vector operations of the kernels, in portable LLVM IR.

numba's own loops widen integers to 64 bits, which makes them several times slower than these.
Each operation is a numba intrinsic: it gives its signature, and a `codegen` function that emits the
instructions with the IR builder `b`. Kernels call it without the first argument.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from loaders.native import I8, I16, I32, I64, intrinsic, load_through, pointer, store_through

LANES = 32
"""The bytes in a vector."""
WEIGHT_UNIT = 65535
SIGNED_WEIGHT_UNIT = 1 << 14

_BYTES = ir.VectorType(I8, LANES)
_WORDS = ir.VectorType(I16, LANES // 2)


def pointer_at(builder: ir.IRBuilder, base: Any, stride: Any, index: Any) -> Any:
    """A pointer to `base + stride * index`. The last two may be Python ints."""
    stride, index = (I64(n) if isinstance(n, int) else n for n in (stride, index))
    return pointer(builder, builder.add(base, builder.mul(stride, index)))


def _indices(values: Iterable[int]) -> Any:
    """A constant vector of indices, for a shuffle."""
    values = list(values)
    return ir.Constant(ir.VectorType(I32, len(values)), values)


def shuffle(builder: ir.IRBuilder, first: Any, second: Any, picks: Iterable[int]) -> Any:
    """Picks elements of two vectors. Those of the second are numbered after those of the first."""
    return builder.shuffle_vector(first, second, _indices(picks))


def splat(builder: ir.IRBuilder, value: Any, vector: Any) -> Any:
    """Repeats a value in every lane of the type `vector`."""
    first = builder.insert_element(ir.Constant(vector, None), value, I32(0))
    return builder.shuffle_vector(first, first, _indices([0] * vector.count))


def _call_llvm(builder: ir.IRBuilder, name: str, left: Any, right: Any) -> Any:
    """Calls one of LLVM's own intrinsics on two vectors of the same type."""
    vector = left.type
    prototype = ir.FunctionType(vector, [vector, vector])
    full_name = f"llvm.{name}.v{vector.count}i{vector.element.width}"
    function = cgutils.get_or_insert_function(builder.module, prototype, full_name)
    return builder.call(function, [left, right])


def _high_product(builder: ir.IRBuilder, left: Any, right: Any) -> Any:
    """The high 16 bits of the products of unsigned words."""
    wide = ir.VectorType(I32, _WORDS.count)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.lshr(product, wide(16)), _WORDS)


def clamp_to_byte(builder: ir.IRBuilder, words: Any) -> Any:
    """Clamps each signed word to the range 0 to 255."""
    not_negative = _call_llvm(builder, "smax", words, words.type(0))
    return _call_llvm(builder, "smin", not_negative, words.type(255))


def _even_and_odd_sums(builder: ir.IRBuilder, bias: Any) -> list[Any]:
    """Allocates the sums of a vector's even bytes and of its odd bytes. Both start at `bias`."""
    return [cgutils.alloca_once_value(builder, bias) for _ in range(2)]


def _blender(blend_row: Callable[..., None]) -> Callable[..., Any]:
    """Makes the intrinsic that calls `blend_row` for each of some output rows."""

    def blend(
        _: Any, source: Any, stride: Any, outputs: Any, target: Any, target_stride: Any
    ) -> Any:
        """Writes rows that are weighted sums of the source's rows.

        `outputs` is a tuple. It has the addresses of the first output's entries in a Taps' `firsts`
        and `weights`, the stride of those weights, the taps of an output, and the count of outputs.
        """

        def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> None:
            source, stride, outputs, target, target_stride = arguments
            firsts, weights, weight_stride, taps, count = cgutils.unpack_tuple(b, outputs)
            with cgutils.for_range(b, count) as output:
                first = load_through(b, pointer_at(b, firsts, 8, output.index), I64)
                top = b.add(source, b.mul(first, stride))
                own_weights = b.add(weights, b.mul(I64(2), output.index))

                def weight_of(tap: Any) -> Any:
                    weight = load_through(b, pointer_at(b, own_weights, weight_stride, tap), I16)
                    return splat(b, weight, _WORDS)

                row = b.add(target, b.mul(target_stride, output.index))
                blend_row(b, top, stride, weight_of, taps, row)

        word = types.int64
        return types.void(word, word, types.UniTuple(word, 5), word, word), codegen

    return intrinsic(blend)


def _blend_unsigned(
    vectors: int, b: ir.IRBuilder, source: Any, stride: Any, weight_of: Any, taps: Any, target: Any
) -> None:
    """Writes the sum of `taps` rows, weighted by uint16s that add up to WEIGHT_UNIT.

    Even and odd bytes are summed apart as 8.8 fixed point, which needs no shuffle.
    """
    # Half a level to round, and half a unit for each product's truncation.
    bias = splat(b, b.trunc(b.add(I64(128), b.lshr(taps, I64(1))), I16), _WORDS)
    sums = [_even_and_odd_sums(b, bias) for _ in range(vectors)]
    high_byte = _WORDS(-256)
    with cgutils.for_range(b, taps) as loop:
        weight = weight_of(loop.index)
        row = b.add(source, b.mul(stride, loop.index))
        for n, pair in enumerate(sums):
            words = load_through(b, pointer_at(b, row, LANES, n), _WORDS, align=1)
            halves = b.shl(words, _WORDS(8)), b.and_(words, high_byte)
            for total, half in zip(pair, halves, strict=True):
                product = _high_product(b, half, weight)
                b.store(_call_llvm(b, "uadd.sat", b.load(total), product), total)
    for n, (even, odd) in enumerate(sums):
        joined = b.or_(b.lshr(b.load(even), _WORDS(8)), b.and_(b.load(odd), high_byte))
        store_through(b, pointer_at(b, target, LANES, n), joined, align=1)


def _blend_signed(
    vectors: int, b: ir.IRBuilder, source: Any, stride: Any, weight_of: Any, taps: Any, target: Any
) -> None:
    """Writes the sum of `taps` rows, weighted by int16s that add up to SIGNED_WEIGHT_UNIT.

    Levels are centred on 0 to fit signed words, and the sums keep six bits of fraction.
    """
    wide = ir.VectorType(I32, _WORDS.count)
    bias = splat(b, b.trunc(b.add(I64(128 * 64 + 32), b.lshr(taps, I64(1))), I16), _WORDS)
    sums = [_even_and_odd_sums(b, bias) for _ in range(vectors)]
    with cgutils.for_range(b, taps) as loop:
        weight = b.sext(weight_of(loop.index), wide)
        row = b.add(source, b.mul(stride, loop.index))
        for n, pair in enumerate(sums):
            levels = load_through(b, pointer_at(b, row, LANES, n), _BYTES, align=1)
            words = b.bitcast(b.xor(levels, _BYTES(-128)), _WORDS)
            halves = b.shl(words, _WORDS(8)), b.and_(words, _WORDS(-256))
            for total, half in zip(pair, halves, strict=True):
                product = b.ashr(b.mul(b.sext(half, wide), weight), wide(16))
                b.store(b.add(b.load(total), b.trunc(product, _WORDS)), total)
    for n, pair in enumerate(sums):
        even, odd = (clamp_to_byte(b, b.ashr(b.load(total), _WORDS(6))) for total in pair)
        store_through(
            b, pointer_at(b, target, LANES, n), b.or_(even, b.shl(odd, _WORDS(8))), align=1
        )


# The number in each name is the width of the rows, in bytes.
blend_32 = _blender(functools.partial(_blend_unsigned, 1))
blend_64 = _blender(functools.partial(_blend_unsigned, 2))
blend_96 = _blender(functools.partial(_blend_unsigned, 3))
blend_signed_32 = _blender(functools.partial(_blend_signed, 1))
blend_signed_64 = _blender(functools.partial(_blend_signed, 2))


@intrinsic
def transpose_32x16(_: Any, source: Any, source_stride: Any, target: Any, stride: Any) -> Any:
    """Turns 32 rows of 16 bytes into 16 rows of 32."""

    def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> None:
        source, source_stride, target, stride = arguments

        def load(row: int) -> Any:
            start = pointer_at(b, source, source_stride, row)
            return load_through(b, start, ir.VectorType(I8, 16), align=1)

        def interleave(start: int) -> Any:  # Within each 16 bytes, as CPUs do in one instruction.
            return _indices(k // 16 * 16 + start + k % 16 // 2 + k % 2 * 32 for k in range(32))

        rows = [b.shuffle_vector(load(i), load(i + 16), _indices(range(32))) for i in range(16)]
        for _ in range(4):
            rows = [
                b.shuffle_vector(rows[i], rows[i + 8], interleave(start))
                for i in range(8)
                for start in (0, 8)
            ]
        for i, row in enumerate(rows):
            store_through(b, pointer_at(b, target, stride, i), row, align=1)

    return types.void(*[types.int64] * 4), codegen


@intrinsic
def ycbcr_to_rgb(_: Any, luma: Any, blue: Any, red: Any, target: Any) -> Any:
    """Converts 32 pixels as JFIF defines, and writes 32 reds, 32 greens and 32 blues."""

    def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> None:
        wide = ir.VectorType(I16, LANES)
        *planes, target = arguments
        y, cb, cr = (b.zext(load_through(b, pointer(b, a), _BYTES, align=1), wide) for a in planes)
        cb = b.sub(cb, wide(128))
        cr = b.sub(cr, wide(128))

        def in_256ths(blues: int, reds: int) -> Any:
            total = b.add(b.mul(cb, wide(blues)), b.mul(cr, wide(reds)))
            return b.ashr(b.add(total, wide(128)), wide(8))

        # Whole multiples are added apart, so that every product fits in 16 bits.
        colours = (
            b.add(b.add(y, cr), in_256ths(0, 103)),
            b.add(b.sub(y, cr), in_256ths(-88, 73)),
            b.add(b.add(y, b.add(cb, cb)), in_256ths(-58, 0)),
        )
        for n, colour in enumerate(colours):
            clamped = clamp_to_byte(b, colour)
            store_through(b, pointer_at(b, target, LANES, n), b.trunc(clamped, _BYTES), align=1)

    return types.void(*[types.int64] * 4), codegen


@intrinsic
def markers_in_64(_: Any, address: Any) -> Any:
    """A bit for each of 64 bytes, set where a JPEG marker (FF, then 01 to FE) starts."""

    def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> Any:
        vector = ir.VectorType(I8, 64)
        first = load_through(b, pointer_at(b, arguments[0], 1, 0), vector, align=1)
        second = load_through(b, pointer_at(b, arguments[0], 1, 1), vector, align=1)
        is_code = b.icmp_unsigned("<", b.sub(second, vector(1)), vector(-2))
        found = b.and_(b.icmp_unsigned("==", first, vector(-1)), is_code)
        return b.bitcast(found, I64)

    return types.int64(types.int64), codegen


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The index of the lowest bit that is set, or 64 if none is."""

    def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> Any:
        return b.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), codegen


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Starts to fetch a cache line that will be written. Any address is harmless."""

    def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> None:
        line = pointer(b, arguments[0])
        prototype = ir.FunctionType(ir.VoidType(), [line.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(b.module, prototype, "llvm.prefetch.p1")
        # The options mean: for writing, kept in all caches, and data rather than code.
        b.call(function, [line, I32(1), I32(3), I32(1)])

    return types.void(types.int64), codegen
