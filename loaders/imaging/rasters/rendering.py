"""Drawing a raster through a pair of axes, and writing it into a batch, without the GIL.

To the rest of a plan, a raster is a raw image with a channel for each byte of a pixel. Only the
kernels here know its dtype. They are compiled apart for each, when a plan first needs them.
"""

import functools
from typing import Any

import numpy as np

from loaders.fields import Raster
from loaders.imaging import buffers
from loaders.imaging.decoder import call_back
from loaders.imaging.header import HEADER
from loaders.imaging.rasters import stored
from loaders.imaging.render import is_sideways, nearest_source, over_stored
from loaders.imaging.resampling.axis import NEAREST, Axis, is_padded, is_scaled
from loaders.imaging.resampling.taps import Taps, make_taps
from loaders.native import (
    Callback,
    Struct,
    address_of,
    array_at,
    int_struct,
    kernel,
    load_f64,
    load_i64,
    reserve,
    store_f64,
    struct_reader,
)

RASTER = int_struct("bands dtype_number pixel_bytes draw finish affine is_planar")
"""A plan's rasters, its two callbacks, and how it writes them.

`affine` is 0, or the address of a float64 factor for each band and then an offset for each.
"""
raster_at = struct_reader(RASTER)
_header_at = struct_reader(HEADER)
_AXIS_BYTES = 8 * len(Axis._fields)
_FINISHED_PIXELS = 256
"""Pixels finished at a time: few enough that each band's pass finds them still in cache."""


class RasterRenderer:
    """Owns the RASTER of one plan. `affine` has a row of factors and a row of offsets."""

    def __init__(self, field: Raster, affine: np.ndarray | None, is_planar: bool) -> None:
        draw, finish = _callbacks(field.dtype)
        self._affine = None if affine is None else np.ascontiguousarray(affine, np.float64)
        self._struct = np.zeros(1, RASTER)
        self._struct[0] = (
            field.bands,
            stored.dtype_number(field.dtype),
            field.bands * np.dtype(field.dtype).itemsize,
            draw.address,
            finish.address if is_planar or affine is not None else 0,
            0 if self._affine is None else address_of(self._affine),
            is_planar,
        )
        self.address = address_of(self._struct)


@kernel
def render_raster(
    raster: Struct, rows: Axis, columns: Axis, filter: int, fill: int, target: int, decoder: Struct
) -> bool:
    """Draws the raster that the decoder's header describes, and tells whether memory sufficed."""
    axes = reserve(decoder.scratch, buffers.WORKING, 2 * _AXIS_BYTES)
    _store_axis(axes, rows)
    _store_axis(axes + _AXIS_BYTES, columns)
    return bool(call_back(raster.draw, (decoder.header, filter, fill, target, decoder.scratch)))


@kernel
def _store_axis(address: int, axis: Axis) -> None:
    store_f64(address, axis.start)
    store_f64(address + 8, axis.step)
    for n, count in enumerate((axis.size, axis.low, axis.high, axis.first, axis.end)):
        store_f64(address + 16 + 8 * n, count)


@kernel
def _load_axis(address: int) -> Axis:
    n = array_at(address, 7, np.float64)
    return Axis(n[0], n[1], int(n[2]), int(n[3]), int(n[4]), int(n[5]), int(n[6]))


@functools.cache
def _callbacks(name: str) -> tuple[Callback, Callback]:
    dtype = np.dtype(name).type
    value_bytes = np.dtype(name).itemsize
    is_whole = np.dtype(name).kind != "f"
    limits = (float(np.iinfo(name).min), float(np.iinfo(name).max)) if is_whole else (0.0, 0.0)

    def draw(header: int, filter: int, fill: int, target: int, scratch: int) -> int:
        _draw(_header_at(header, 0), filter, fill, target, scratch, dtype, value_bytes, limits)
        return 1

    def finish(raster: int, source: int, pixels: int, target: int, _: int) -> int:
        _finish(raster_at(raster, 0), source, pixels, target, dtype)
        return 1

    for function in (draw, finish):
        function.__qualname__ = f"{function.__name__}_{name}"
    return Callback(draw), Callback(finish)


@kernel
def _draw(
    header: Struct,
    filter: int,
    fill: int,
    target: int,
    scratch: int,
    dtype: Any,
    value_bytes: int,
    limits: tuple[float, float],
) -> None:
    """Draws through the axes that `render_raster` left. `limits` are equal for a float dtype."""
    axes = reserve(scratch, buffers.WORKING, 0)
    rows, columns = _load_axis(axes), _load_axis(axes + _AXIS_BYTES)
    bands = header.channels // value_bytes
    values = array_at(target, rows.size * columns.size * bands, dtype)
    if is_padded(rows) or is_padded(columns):
        for n in range(len(values)):
            values[n] = fill
        if rows.first == rows.end or columns.first == columns.end:
            return
    # The places in `values` of the first pixel, and from one stored row or column to the next.
    corner = (rows.first * columns.size + columns.first) * bands
    down, across = columns.size * bands, bands
    if is_sideways(header):
        down, across = across, down
    rows, columns = over_stored(header, rows, columns, filter)
    source = array_at(header.address, header.height * header.width * bands, dtype)
    places = (corner, down, across)
    if filter == NEAREST or not (is_scaled(rows) or is_scaled(columns)):
        _pick(source, header.width, bands, rows, columns, values, places)
        return
    row_taps = make_taps(rows, filter, 0, 1, scratch, buffers.LUMA_ROW_TAPS)
    column_taps = make_taps(columns, filter, 0, 1, scratch, buffers.LUMA_COLUMN_TAPS)
    span = column_taps.span * bands
    memory = reserve(scratch, buffers.STRIPS, 8 * (span + bands))
    blended = array_at(memory, span, np.float64)
    pixel = array_at(memory + 8 * span, bands, np.float64)
    low, high = limits
    for y in range(rows.size):
        start = (row_taps.low * header.width + column_taps.low) * bands
        _blend(source, start, header.width * bands, row_taps, y, blended)
        for x in range(columns.size):
            _blend(blended, 0, bands, column_taps, x, pixel)
            place = corner + y * down + x * across
            for band in range(bands):
                value = pixel[band]
                values[place + band] = min(max(np.rint(value), low), high) if low < high else value


@kernel
def _pick(
    source: Any,
    width: int,
    bands: int,
    rows: Axis,
    columns: Axis,
    target: Any,
    places: tuple[int, int, int],
) -> None:
    """Copies the nearest source pixel to each output."""
    corner, down, across = places
    is_in_order = columns.step == 1 and across == bands
    run = columns.size * bands if is_in_order else bands
    for y in range(rows.size):
        row = nearest_source(rows, y) * width
        for x in range(1 if is_in_order else columns.size):
            start = np.uint64((row + nearest_source(columns, x)) * bands)
            place = np.uint64(corner + y * down + x * across)
            for n in range(np.uint64(run)):  # Unsigned indices need no test for counting backwards.
                target[place + n] = source[start + n]


@kernel
def _blend(source: Any, start: int, stride: int, taps: Taps, output: int, totals: Any) -> None:
    """Fills `totals` with one output's weighted sum of runs of values that lie `stride` apart."""
    for n in range(len(totals)):
        totals[n] = 0
    start += load_i64(taps.firsts + 8 * output) * stride
    for k in range(taps.length):
        weight = load_f64(taps.exact_weights + 8 * (k * taps.size + output))
        if weight:  # So that a NaN reaches only the outputs that it is a part of.
            first = np.uint64(start + k * stride)
            for n in range(np.uint64(len(totals))):
                totals[n] += weight * source[first + n]


@kernel
def _finish(raster: Struct, source: int, pixels: int, target: int, dtype: Any) -> None:
    """Writes the values as normalised float32, or else as they are, a band after another."""
    bands = raster.bands
    values = array_at(source, pixels * bands, dtype)
    floats = array_at(target, pixels * bands, np.float32)
    copies = array_at(target, pixels * bands, dtype)
    band_stride, pixel_stride = (pixels, 1) if raster.is_planar else (1, bands)
    for start in range(0, pixels, _FINISHED_PIXELS):
        end = min(start + _FINISHED_PIXELS, pixels)
        for band in range(bands):
            if not raster.affine:
                for n in range(start, end):
                    copies[band * pixels + n] = values[n * bands + band]
                continue
            factor = load_f64(raster.affine + 8 * band)
            offset = load_f64(raster.affine + 8 * (bands + band))
            for n in range(start, end):
                value = values[np.uint64(n * bands + band)] * factor + offset
                floats[np.uint64(band * band_stride + n * pixel_stride)] = value
