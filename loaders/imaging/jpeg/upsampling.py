"""Turning Y, Cb and Cr planes into RGB pixels, with exactly the arithmetic of libjpeg.

Chroma that is stored at half size is interpolated: along each halved axis, a pixel takes three
quarters of the nearer sample and one quarter of the farther.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from loaders.imaging.buffers import Pixels
from loaders.imaging.simd import clamp_to_byte, pointer_at, shuffle, splat
from loaders.native import (
    I8,
    I16,
    I32,
    Struct,
    intrinsic,
    kernel,
    load_through,
    load_u8,
    pointer,
    store_through,
    store_u8,
)

_PIXELS = 32
"""How many pixels are converted at a time."""
_WORDS = ir.VectorType(I16, _PIXELS)
_BYTES = ir.VectorType(I8, _PIXELS)


def _load_words(b: ir.IRBuilder, address: Any, offset: int, count: int) -> Any:
    data = load_through(b, pointer_at(b, address, 1, offset), ir.VectorType(I8, count), align=1)
    return b.zext(data, ir.VectorType(I16, count))


def _chroma(b: ir.IRBuilder, near: Any, far: Any, biases: list[Any], is_halved: bool) -> Any:
    """Interpolates one plane between two of its rows, and centres it on 0."""
    count = _PIXELS // 2 if is_halved else _PIXELS
    words = ir.VectorType(I16, count)

    def blend_rows(offset: int) -> Any:
        nearer, farther = (_load_words(b, row, offset, count) for row in (near, far))
        return b.add(b.mul(nearer, words(3)), farther)

    def blend_columns(offset: int, bias: Any) -> Any:
        total = b.add(b.mul(blend_rows(0), words(3)), blend_rows(offset))
        return b.lshr(b.add(total, splat(b, b.trunc(bias, I16), words)), words(4))

    if is_halved:
        even, odd = blend_columns(-1, biases[0]), blend_columns(1, biases[1])
        levels = shuffle(b, even, odd, (n // 2 + n % 2 * count for n in range(_PIXELS)))
    else:
        levels = blend_columns(0, biases[0])
    return b.sub(levels, _WORDS(128))


def _to_rgb(b: ir.IRBuilder, y: Any, cb: Any, cr: Any) -> list[Any]:
    """Converts as JFIF defines. Whole multiples are added apart, so the weights fit in 16 bits."""
    wide = ir.VectorType(I32, _PIXELS)

    def in_65536ths(words: Any, weight: int) -> Any:
        return b.mul(b.sext(words, wide), wide(weight))

    def rounded(words: Any, weight: int) -> Any:
        halves = b.trunc(b.ashr(in_65536ths(b.add(words, words), weight), wide(16)), _WORDS)
        return b.ashr(b.add(halves, _WORDS(1)), _WORDS(1))

    green = b.add(b.add(in_65536ths(cb, -22554), in_65536ths(cr, 18734)), wide(32768))
    colours = (
        b.add(b.add(y, cr), rounded(cr, 26345)),
        b.add(b.sub(y, cr), b.trunc(b.ashr(green, wide(16)), _WORDS)),
        b.add(b.add(y, b.add(cb, cb)), rounded(cb, -14942)),
    )
    return [b.trunc(clamp_to_byte(b, colour), _BYTES) for colour in colours]


def _converter(is_halved: bool, pixel_bytes: int) -> Callable[..., Any]:
    """Makes the intrinsic for chroma that is or is not halved across, and for RGB or RGBX."""

    def convert(_: Any, luma: Any, blue: Any, red: Any, far: Any, biases: Any, target: Any) -> Any:
        """Writes 32 pixels. `far` is the offset from the nearer chroma row to the farther."""

        def codegen(_: Any, b: ir.IRBuilder, __: Any, arguments: Any) -> None:
            luma, blue, red, far, biases, target = arguments
            biases = [b.extract_value(biases, n) for n in (0, 1)]
            cb, cr = (_chroma(b, row, b.add(row, far), biases, is_halved) for row in (blue, red))
            reds, greens, blues = _to_rgb(b, _load_words(b, luma, 0, _PIXELS), cb, cr)
            first = shuffle(b, reds, greens, range(2 * _PIXELS))
            second = shuffle(b, blues, _BYTES(-1), range(2 * _PIXELS))
            picks = (c * _PIXELS + x for x in range(_PIXELS) for c in range(pixel_bytes))
            store_through(b, pointer(b, target), shuffle(b, first, second, picks), align=1)

        word = types.int64
        return types.void(word, word, word, word, types.UniTuple(word, 2), word), codegen

    return intrinsic(convert)


_full_to_rgb = _converter(False, 3)
_halved_to_rgb = _converter(True, 3)
_full_to_rgbx = _converter(False, 4)
_halved_to_rgbx = _converter(True, 4)


@kernel
def planes_to_rgb(frame: Struct, height: int, width: int, target: Pixels) -> None:
    """Converts the top left of the frame's planes, whose edges are taken as the image's.

    Each row is written in whole vectors, so the writes reach up to 124 bytes past its end.
    """
    stride, blue_plane, red_plane = frame.stride, frame.blue, frame.red
    is_halved_down = frame.luma_rows - 1
    is_halved_across = frame.luma_columns - 1
    chroma_rows = (height + is_halved_down) >> is_halved_down
    last = (width - 1) >> 1
    for row in range(chroma_rows * is_halved_across):
        for start in (blue_plane + row * stride, red_plane + row * stride):
            store_u8(start - 1, load_u8(start))
            store_u8(start + last + 1, load_u8(start + last))

    for y in range(height):
        near = y >> is_halved_down
        far = min(max(near + is_halved_down * (2 * (y & 1) - 1), 0), chroma_rows - 1)
        to_far = (far - near) * stride
        # libjpeg rounds up and down by turns, in sixteenths, so that no bias is left.
        biases = (4 + 4 * (y & 1), 0)
        if is_halved_across:
            biases = (8, 7) if is_halved_down else (4, 8)
        for x in range(0, width, _PIXELS):
            luma = frame.luma + y * stride + x
            blue = blue_plane + near * stride + (x >> is_halved_across)
            red = blue + red_plane - blue_plane
            pixels = target.address + y * target.stride + x * target.channels
            if is_halved_across and target.channels == 3:
                _halved_to_rgb(luma, blue, red, to_far, biases, pixels)
            elif is_halved_across:
                _halved_to_rgbx(luma, blue, red, to_far, biases, pixels)
            elif target.channels == 3:
                _full_to_rgb(luma, blue, red, to_far, biases, pixels)
            else:
                _full_to_rgbx(luma, blue, red, to_far, biases, pixels)
