"""Decoding a rectangle of a baseline JPEG. It is compiled apart, and called by its address."""

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Pixels
from loaders.imaging.header import HEADER, JPEG, is_complete
from loaders.imaging.jpeg import entry_index
from loaders.imaging.jpeg import workspace as ws
from loaders.imaging.jpeg.lanes import decode_crop
from loaders.imaging.jpeg.skimming import skim
from loaders.imaging.jpeg.tables import read_tables
from loaders.imaging.jpeg.unstuffing import unstuff
from loaders.imaging.jpeg.upsampling import planes_to_rgb
from loaders.native import (
    Callback,
    Struct,
    address_of,
    c_caller,
    int_struct,
    kernel,
    load_i64,
    load_u32,
    new_struct,
    reserve,
    store_u32,
    struct_reader,
)

REQUEST = int_struct(
    "decode workspace hash_function cache first_index "
    "index index_bytes index_slot "
    "top bottom left right shrink pixel_bytes "
    "pixels stride blue red"
)
"""The struct through which the decoder is asked for a rectangle, and answers.

`decode` is the address of the decoder's code. `cache` and `first_index` are an IndexCache's.
`index` may be the address of an entry index that was stored for the image, and `index_slot` that
of the image's slot in the cache. Each can be 0. An empty rectangle asks only for a new index,
which is then left in `index` and `index_bytes`.

The rectangle is in pixels of the whole image. With a `pixel_bytes` of 3 or 4, a colour image
becomes RGB or RGBX. Otherwise the answer is planes. `pixels` is the address of the first pixel or
luma sample, and `top` and `left` are moved to where that is in the image, before it was shrunk.
"""
request_at = struct_reader(REQUEST)
_header_at = struct_reader(HEADER)
_call_decode = c_caller("iqqqqq")

_MAX_JPEG_BYTES = 1 << 29
"""An entry point counts bits in a uint32."""
_MIN_WIDTH = 5
"""libjpeg upsamples the chroma of narrower images in another way."""
_PLANE_GAP_BYTES = 16


class BaselineDecoder:
    """One thread's REQUEST, and the workspace that it points to."""

    def __init__(self, hash_function: int, cache: entry_index.IndexCache | None = None) -> None:
        self._memory = np.zeros(ws.WORKSPACE_BYTES + 64, np.uint8)
        self._cache = cache
        self.request = new_struct(
            REQUEST,
            decode=_decode_rectangle.address,
            workspace=address_of(self._memory) + 63 & -64,
            hash_function=hash_function,
        )
        if cache:
            self.request["cache"] = cache.address
            self.request["first_index"] = cache.first_index
        self.address = address_of(self.request.base)


@kernel
def is_baseline(header: Struct) -> bool:
    """Whether the image is of a kind that this decoder takes."""
    is_usual = header.format == JPEG and header.is_one_scan and header.length < _MAX_JPEG_BYTES
    is_usual_colour = header.is_planar and header.width >= _MIN_WIDTH
    return bool(is_usual and (header.channels == 1 or is_usual_colour))


@kernel
def answer(request_address: int, header_address: int, scratch: int) -> bool:
    """Answers a REQUEST for the image of a HEADER, and tells whether the JPEG was valid."""
    decode = request_at(request_address, 0).decode
    return bool(_call_decode(decode, (request_address, header_address, scratch, 0, 0)))


@Callback
def _decode_rectangle(
    request_address: int, header_address: int, scratch: int, _: int, __: int
) -> int:
    """Does the work of `answer`. Gives 1, or 0 if the JPEG or the rectangle is not valid."""
    request = request_at(request_address, 0)
    header = _header_at(header_address, 0)
    frame = ws.frame_at(request.workspace, 0)
    is_outside = request.top >= header.height or request.left >= header.width
    if is_outside or not read_tables(header, request.workspace):
        return 0
    frame.first_row = max(request.top, 0) // header.mcu_height
    frame.first_column = max(request.left, 0) // header.mcu_width
    frame.end_row = min(-(-request.bottom // header.mcu_height), frame.mcu_rows)
    frame.end_column = min(-(-request.right // header.mcu_width), frame.mcus_per_row)
    if not _find_entries(request, header, frame, scratch):
        return 0
    if not frame.end_row:
        return 1

    _reserve_planes(frame, 8 // request.shrink, scratch)
    if not decode_crop(request.workspace, scratch):
        return 0
    request.top = frame.first_row * header.mcu_height
    request.left = frame.first_column * header.mcu_width
    request.pixels = frame.luma
    request.stride = frame.stride
    has_chroma = header.channels == 3
    request.blue = frame.blue if has_chroma else 0
    request.red = frame.red if has_chroma else 0
    if has_chroma and request.pixel_bytes:
        height = min(request.bottom, header.height) - request.top
        width = min(request.right, header.width) - request.left
        request.stride = width * request.pixel_bytes
        request.pixels = reserve(scratch, buffers.DECODED, height * request.stride)
        request.blue = request.red = 0
        target = Pixels(request.pixels, request.stride, request.pixel_bytes)
        planes_to_rgb(frame, height, width, target)
    return 1


@kernel
def _find_entries(request: Struct, header: Struct, frame: Struct, scratch: int) -> bool:
    """Unstuffs the data that the crop needs, and finds its entry points. Tells if that worked."""
    mcus = frame.mcu_rows * frame.mcus_per_row
    index = 0 if header.interval else _known_index(request, header, frame)
    if index:
        frame.tile_mcus = entry_index.tile_mcus_of(index)
    else:
        frame.tile_mcus = header.interval or entry_index.choose_tile_mcus(frame, header.length)
    tiles = -(-mcus // frame.tile_mcus)
    needed_mcus = (frame.end_row - 1) * frame.mcus_per_row + frame.end_column
    needed_tiles = -(-needed_mcus // frame.tile_mcus) if frame.end_row else tiles

    size_bytes = entry_index.index_bytes(frame, frame.tile_mcus)
    new_index = reserve(scratch, buffers.ENTRIES, size_bytes)
    new_entries = new_index + entry_index.INDEX_HEADER_BYTES
    frame.entries = index + entry_index.INDEX_HEADER_BYTES if index else new_entries
    frame.stream = reserve(scratch, buffers.UNSTUFFED, header.length + ws.STREAM_PADDING_BYTES)
    intervals = 1
    enough_bytes = header.length
    if header.interval:  # A file that seems cut short is read to its end, whatever the crop.
        intervals = needed_tiles if is_complete(header) else tiles
    elif index:
        enough_bytes = load_u32(frame.entries + needed_tiles * ws.ENTRY_BYTES) // 8 + 1
    frame.long_tile = -1
    request.index_bytes = 0
    if not unstuff(header, frame, new_entries, intervals, enough_bytes):
        return False
    if header.interval or index or tiles == 1:
        return True

    is_kept = request.index_slot != 0 and entry_index.has_room(request.cache, size_bytes)
    if not is_kept and _is_whole(frame):
        # One lane can take the end of the image in one piece, so that part needs no entry points.
        share_bits = frame.stream_bits * (ws.LANE_COUNT - 1) // ws.LANE_COUNT
        frame.long_tile = min(skim(request.workspace, tiles, share_bits), tiles - 1)
        store_u32(frame.entries + (frame.long_tile + 1) * ws.ENTRY_BYTES, frame.stream_bits)
        return True
    valid_tiles = skim(request.workspace, tiles if is_kept else needed_tiles, frame.stream_bits)
    if valid_tiles < tiles:  # Damage past the crop must not make its pixels depend on the cache.
        return bool(valid_tiles >= needed_tiles)
    if is_kept or not frame.end_row:
        entry_index.seal(new_index, frame, header, request.hash_function)
        request.index = new_index
        request.index_bytes = size_bytes
    if is_kept:
        entry_index.keep(new_index, request.cache, request.first_index, request.index_slot)
    return True


@kernel
def _is_whole(frame: Struct) -> bool:
    """Whether the crop needs every MCU."""
    crop_mcus = (frame.end_row - frame.first_row) * (frame.end_column - frame.first_column)
    return bool(crop_mcus == frame.mcu_rows * frame.mcus_per_row)


@kernel
def _known_index(request: Struct, header: Struct, frame: Struct) -> int:
    """The address of the stored or the cached index, if one fits the JPEG, or else 0."""
    cached = load_i64(request.index_slot) if request.index_slot else 0
    cached_bytes = entry_index.size_of(cached) if cached else 0
    for index, size_bytes in ((request.index, request.index_bytes), (cached, cached_bytes)):
        if entry_index.fits(index, size_bytes, frame, header, request.hash_function):
            return int(index)
    return 0


@kernel
def _reserve_planes(frame: Struct, block_side: int, scratch: int) -> None:
    """Sets memory aside for the crop's planes. They lie side by side, with the trash after them."""
    rows = (frame.end_row - frame.first_row) * frame.luma_rows * block_side
    chroma_width = (frame.end_column - frame.first_column) * block_side
    luma_bytes = chroma_width * frame.luma_columns + _PLANE_GAP_BYTES
    chroma_bytes = chroma_width + _PLANE_GAP_BYTES if frame.blocks_per_mcu > 1 else 0
    # An odd number of cache lines, so that a block's rows do not compete for one cache set.
    frame.stride = (luma_bytes + 2 * chroma_bytes + 16 + 63) & -64 | 64
    frame.block_side = block_side
    frame.luma = reserve(scratch, buffers.PLANES, rows * frame.stride)
    frame.blue = frame.luma + luma_bytes
    frame.red = frame.blue + chroma_bytes
    frame.trash = frame.red + chroma_bytes
