"""Decoding the part of a stored image that a crop needs, by the fastest route that can.

A baseline JPEG goes to our own decoder. Other JPEGs are decoded whole, by TurboJPEG or else by
simplejpeg. Pillow takes all other formats, and any JPEG that the others refuse. The same callback
reads the files of rasters.
"""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import simplejpeg

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import buffers, formats, sharing
from loaders.imaging.buffers import Pixels, Window
from loaders.imaging.header import FOREIGN, HEADER, JPEG, RAW, describe_raw
from loaders.imaging.jpeg.baseline import BaselineDecoder, answer, is_baseline, request_at
from loaders.imaging.jpeg.entry_index import IndexCache
from loaders.imaging.rasters import reading
from loaders.imaging.resampling.axis import BILINEAR, NEAREST, Axis, is_scaled
from loaders.imaging.sharing import Crop
from loaders.interrupts import Finalizer, called_from_c
from loaders.native import (
    SLACK_BYTES,
    THREAD_CPU_CLOCK,
    WALL_CLOCK,
    Scratch,
    Struct,
    address_of,
    c_caller,
    clock_ns,
    function_address,
    int_struct,
    kernel,
    memory_at,
    new_struct,
    reserve,
    store_i64,
    store_u32,
    struct_reader,
)

DECODER = int_struct(
    "scratch header request handle to_planes to_pixels simplejpeg pillow draw "
    "sharing shared_scratch decode_ns python_calls gil_wait_ns"
)

_header_at = struct_reader(HEADER)
_call_to_planes = c_caller("iqqqqiqii")
_call_to_pixels = c_caller("iqqqqiiiii")
call_back = c_caller("iqqqqq")
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 5)
_TURBO_RGB = 0
_TURBO_GREY = 6
_STRICT_FLAGS = 8192 | 32768  # Stop at a warning, and limit the scans of a progressive JPEG.
UPSAMPLING_MARGIN = 4
"""Pixels decoded around a crop, so that its chroma is upsampled as in the whole image."""
_MIN_SHRUNK_SIDE = 64
"""TurboJPEG tells the scale from the size that is asked for, which is ambiguous for small ones."""
_FIELDS: weakref.WeakValueDictionary[int, fields.Field] = weakref.WeakValueDictionary()


def handle_of(field: fields.Field) -> int:
    """A number by which kernels name a field to Python. It is valid while the field lives."""
    _FIELDS[id(field)] = field
    return id(field)


class Decoder:
    """One thread's decoding state, and its way back to Python for what kernels cannot do."""

    def __init__(
        self,
        library: ctypes.CDLL | None,
        hash_function: int,
        index_cache: IndexCache | None,
        failures: list[BaseException],
    ) -> None:
        """`failures` gets what a callback raises that is not the image's fault, such as Ctrl-C."""
        self.header = new_struct(HEADER)
        self._scratch = Scratch(buffers.BUFFER_COUNT)
        self._shared_scratch = Scratch(buffers.BUFFER_COUNT)  # Where other decodes do not reach.
        self._sharing = np.zeros(sharing.SHARING_BYTES // 8, np.int64)
        self._baseline = BaselineDecoder(hash_function, index_cache)
        self._simplejpeg = _callback(_decode_with_simplejpeg, failures)
        self._pillow = _callback(_Pillow(self.header).decode, failures)
        self.state = new_struct(
            DECODER,
            scratch=self._scratch.address,
            shared_scratch=self._shared_scratch.address,
            sharing=address_of(self._sharing),
            header=address_of(self.header.base),
            request=self._baseline.address,
            simplejpeg=function_address(self._simplejpeg),
            pillow=function_address(self._pillow),
        )
        if library is not None:
            handle = library.tjInitDecompress()
            Finalizer(self, library.tjDestroy, handle)
            self.state["handle"] = handle
            self.state["to_planes"] = function_address(library.tjDecompressToYUVPlanes)
            self.state["to_pixels"] = function_address(library.tjDecompress2)


def _callback(decode: Callable[..., None], failures: list[BaseException]) -> Any:
    """Wraps `decode` as a C function that kernels can call. It gives 0, or -1 on failure."""

    @called_from_c
    def status(address: int, length: int, wanted: int, target: int, size_bytes: int) -> int:
        try:
            decode(memory_at(address, length), wanted, memory_at(target or address, size_bytes))
        except (ValueError, LoaderError):
            return -1  # The caller's thread decodes it again, to say why.
        except BaseException as error:
            failures.append(error)
            return -1
        return 0

    return _CALLBACK(status)


def _decode_with_simplejpeg(jpeg: memoryview, channels: int, target: memoryview) -> None:
    """Decodes a whole JPEG into `target`, where the system has no TurboJPEG library."""
    pixels = simplejpeg.decode_jpeg(jpeg, "RGB" if channels == 3 else "GRAY", buffer=target)
    if pixels.nbytes != len(target):
        raise ValueError("not the size that its header was read to give")


class _Pillow:
    """Decodes a whole image, and describes it in `header` as raw pixels."""

    def __init__(self, header: Struct) -> None:
        self._header = header

    def decode(self, data: memoryview, field_handle: int, _: memoryview) -> None:
        field = _FIELDS[field_handle]
        if isinstance(field, fields.Raster):
            # It needs no slack, since no vector is read past a raster's end.
            self._pixels = np.require(reading.pixels_of(data, field), requirements=("C", "A"))
            height, width, bands = self._pixels.shape
            shape, orientation = (height, width, bands * self._pixels.itemsize), 1
        else:
            assert isinstance(field, fields.Image)
            image = formats.open_image(bytes(data))
            pixels = formats.to_channels(image, field.channels, field.background)
            self._pixels = np.frombuffer(pixels.tobytes() + bytes(SLACK_BYTES), np.uint8)
            shape = pixels.height, pixels.width, len(pixels.getbands())
            orientation = formats.orientation(image)
        describe_raw(self._header, address_of(self._pixels), *shape)
        self._header.orientation = orientation


@kernel
def in_python(decoder: Struct, callback: int, arguments: tuple[int, ...]) -> bool:
    """Calls a Python callback from a kernel, and tells whether it succeeded.

    The time that the thread spends off the CPU meanwhile is counted as waiting for the GIL.
    """
    idle_ns = clock_ns(WALL_CLOCK) - clock_ns(THREAD_CPU_CLOCK)
    status = call_back(callback, arguments)
    decoder.gil_wait_ns += clock_ns(WALL_CLOCK) - clock_ns(THREAD_CPU_CLOCK) - idle_ns
    decoder.python_calls += 1
    return bool(status == 0)


@kernel
def needs_pillow(header: Struct, channels: int) -> bool:
    """Whether the image's format, or its conversion to `channels`, is beyond the kernels."""
    is_grey_for_rgb = header.channels == 1 and channels == 3
    return bool(header.format == FOREIGN or not (header.channels == channels or is_grey_for_rgb))


@kernel
def decode_with_pillow(address: int, length: int, field_handle: int, decoder: Struct) -> bool:
    """Decodes a whole image in Python, and tells whether that worked.

    The decoder's header then describes raw pixels.
    """
    if sharing.recall_raw(decoder.sharing, _header_at(decoder.header, 0)):
        return True
    start_ns = clock_ns(WALL_CLOCK)
    worked = in_python(decoder, decoder.pillow, (address, length, field_handle, 0, 0))
    if worked:
        sharing.keep_raw(decoder.sharing, _header_at(decoder.header, 0))
    decoder.decode_ns += clock_ns(WALL_CLOCK) - start_ns
    return worked


@kernel
def _harmless_shrink(
    header: Struct, rows: Axis, columns: Axis, filter: int, decoder: Struct
) -> int:
    """The factor by which the JPEG can be decoded smaller: 1, 2, 4 or 8.

    Each plane stays at least twice the output's size.
    """
    shrink = 1
    has_planes = header.format == JPEG and header.is_planar and decoder.handle
    can_shrink = has_planes or is_baseline(header)
    if can_shrink and filter == BILINEAR and columns.high - columns.low >= _MIN_SHRUNK_SIDE:
        step = 8 * min(abs(rows.step) / header.mcu_height, abs(columns.step) / header.mcu_width)
        while shrink < 8 and step >= 4 * shrink:
            shrink *= 2
    return shrink


@kernel
def crop_for(header: Struct, rows: Axis, columns: Axis, filter: int, decoder: Struct) -> Crop:
    """The rectangle that the axes need, and the fastest way to decode that."""
    # Planes are faster. RGB is exact where nothing is resized, and cheap where the crop is small.
    is_resized = (is_scaled(rows) or is_scaled(columns)) and filter != NEAREST
    is_small = max(abs(rows.step), abs(columns.step)) < 0.5
    as_planes = header.is_planar != 0 and is_resized and not is_small
    is_subsampled = header.mcu_height * header.mcu_width > 64
    margin = UPSAMPLING_MARGIN if is_subsampled and not as_planes else 0
    top, bottom = rows.low - margin, rows.high + margin
    left, right = columns.low - margin, columns.high + margin
    shrink = _harmless_shrink(header, rows, columns, filter, decoder)
    return Crop(top, bottom, left, right, shrink, int(as_planes))


@kernel
def decode_window(header: Struct, crop: Crop, decoder: Struct) -> tuple[Window, int]:
    """Decodes a crop, and perhaps more. It also gives the factor by which that was shrunk."""
    if header.format == RAW:
        pixels = Pixels(header.address, header.width * header.channels, header.channels)
        return Window(pixels, 0, 0, 0, 0, 0, 1, 1), 1
    while True:  # A second time if the shared decode fails, perhaps outside this crop.
        is_shared, wanted = sharing.shared_crop(decoder.sharing, header, crop)
        window = sharing.kept_window(decoder.sharing)
        if is_shared and window.pixels.address:
            return window, wanted.shrink
        start_ns = clock_ns(WALL_CLOCK)
        scratch = decoder.shared_scratch if is_shared else decoder.scratch
        if is_baseline(header):
            window = _decode_baseline(header, wanted, scratch, decoder)
        elif wanted.as_planes and decoder.handle:
            window = _decode_planes(header, wanted.shrink, scratch, decoder)
        else:
            window = _decode_pixels(header, scratch, decoder)
        decoder.decode_ns += clock_ns(WALL_CLOCK) - start_ns
        if not is_shared:
            return window, wanted.shrink
        sharing.keep_window(decoder.sharing, window)


@kernel
def _decode_baseline(header: Struct, crop: Crop, scratch: int, decoder: Struct) -> Window:
    """Decodes the blocks under a crop, to planes or to interleaved pixels."""
    request = request_at(decoder.request, 0)
    request.top, request.bottom, request.left, request.right, shrink, as_planes = crop
    request.shrink = shrink
    request.pixel_bytes = 0 if as_planes else header.channels
    worked = answer(decoder.request, decoder.header, scratch)
    return Window(
        Pixels(request.pixels if worked else 0, request.stride, max(request.pixel_bytes, 1)),
        request.top // shrink,
        request.left // shrink,
        request.blue,
        request.red,
        request.stride,
        header.mcu_height // 8 if as_planes else 1,
        header.mcu_width // 8 if as_planes else 1,
    )


@kernel
def _decode_planes(header: Struct, shrink: int, scratch: int, decoder: Struct) -> Window:
    """Decodes a whole JPEG to Y, Cb and Cr planes, with TurboJPEG."""
    height, width = -(-header.height // shrink), -(-header.width // shrink)
    # Each plane has room for any subsampling, in case the library reads the header otherwise.
    stride = (width + 31) & -32
    plane_bytes = stride * ((height + 31) & -32)
    table = reserve(scratch, buffers.DECODED, 64 + 3 * plane_bytes)
    luma, strides = table + 64, table + 24
    for n in range(3):
        store_i64(table + 8 * n, luma + n * plane_bytes)
        store_u32(strides + 4 * n, stride)
    source = (decoder.handle, header.address, header.length)
    target = (table, width, strides, height, _STRICT_FLAGS)
    worked = _call_to_planes(decoder.to_planes, source + target) == 0
    return Window(
        Pixels(luma if worked else 0, stride, 1),
        0,
        0,
        luma + plane_bytes,
        luma + 2 * plane_bytes,
        stride,
        header.mcu_height // 8,
        header.mcu_width // 8,
    )


@kernel
def _decode_pixels(header: Struct, scratch: int, decoder: Struct) -> Window:
    """Decodes a whole JPEG to interleaved RGB or grey pixels, with TurboJPEG or simplejpeg."""
    channels = header.channels
    stride = header.width * channels
    pixels = reserve(scratch, buffers.DECODED, header.height * stride)
    if decoder.handle:
        layout = _TURBO_RGB if channels == 3 else _TURBO_GREY
        source = (decoder.handle, header.address, header.length)
        target = (pixels, header.width, stride, header.height, layout, _STRICT_FLAGS)
        worked = _call_to_pixels(decoder.to_pixels, source + target) == 0
    else:
        arguments = (header.address, header.length, channels, pixels, header.height * stride)
        worked = in_python(decoder, decoder.simplejpeg, arguments)
    return Window(Pixels(pixels if worked else 0, stride, channels), 0, 0, 0, 0, 0, 1, 1)
