"""Entry indexes, which let a crop of a JPEG without restart markers be decoded alone.

An index is a uint64 seal, its own size in bytes and the MCUs in a tile as uint32s, and then an
entry point for each tile and one for the end. The seal is the hash of the rest of the index, XOR
that of the whole JPEG. So an index that is damaged, or is another file's, is not used.
"""

import contextlib
import mmap

import numpy as np

from loaders.imaging.jpeg.workspace import BUFFER_BLOCKS, ENTRY_BYTES
from loaders.native import (
    Struct,
    address_of,
    c_caller,
    copy_bytes,
    count_down,
    kernel,
    load_i64,
    load_u32,
    publish,
    store_i64,
    store_u32,
)

INDEX_HEADER_BYTES = 16
_MAX_BYTES_PER_1000 = 28
"""With its offset in a record file, an index stays within 3% of its JPEG."""
_OFFSET_BYTES = 8
_MAX_TILES_PER_ROW = 32
"""With more, the index would grow while the MCUs that a crop decodes in vain hardly shrink."""
_LARGE_INDEX_BYTES = 1 << 20
"""More than that of a 100-megapixel photograph."""

_call_hash = c_caller("qqq")


class IndexCache:
    """The memory in which workers keep the indexes that they build, until it is full.

    Every epoch visits every image, so replacing one index by another would gain nothing. Pages
    take up memory only once they are used.
    """

    def __init__(self, images: int, budget_bytes: int) -> None:
        # The memory holds the bytes that are free, a slot for each image, and then the indexes.
        table_bytes = 8 + 8 * images
        self.room_bytes = min(budget_bytes - table_bytes, images * _LARGE_INDEX_BYTES)
        self._words = np.zeros(1, np.int64)
        self._has_slots = False
        if self.room_bytes > 0:
            with contextlib.suppress(OSError):  # A process that may not map so much loads without.
                memory = mmap.mmap(-1, table_bytes + self.room_bytes, mmap.MAP_PRIVATE)
                self._words = np.frombuffer(memory, np.int64, 1)
                self._has_slots = True
        self._words[0] = self.room_bytes
        self.address = address_of(self._words)
        self.first_index = self.address + table_bytes

    @property
    def used_bytes(self) -> int:
        """How many bytes of indexes have been kept."""
        return max(self.room_bytes - max(int(self._words[0]), 0), 0)

    def take_no_more(self) -> None:
        """Makes the cache behave as if it were full."""
        self._words[0] = 0

    def slots(self, first: int, step: int, counts: np.ndarray) -> np.ndarray:
        """For the images `first + step * counts`, the addresses of their slots.

        A slot is an int64 that is 0 or has the address of an index. The addresses are 0 if the
        cache has no room at all.
        """
        if not self._has_slots:
            return np.zeros_like(counts)
        addresses: np.ndarray = counts * (8 * step) + (self.address + 8 + 8 * first)
        return addresses


@kernel
def choose_tile_mcus(frame: Struct, jpeg_bytes: int) -> int:
    """Chooses the MCUs in a tile. It is all of them if the JPEG is too small for an index."""
    mcus = frame.mcu_rows * frame.mcus_per_row
    room_bytes = jpeg_bytes * _MAX_BYTES_PER_1000 // 1000 - INDEX_HEADER_BYTES - _OFFSET_BYTES
    tiles = max(room_bytes // ENTRY_BYTES - 1, 1)
    fewest = max(BUFFER_BLOCKS // frame.blocks_per_mcu, frame.mcus_per_row // _MAX_TILES_PER_ROW)
    segments = -(-max(-(-mcus // tiles), fewest) // frame.mcus_per_segment)
    return int(min(segments * frame.mcus_per_segment, mcus))


@kernel
def index_bytes(frame: Struct, tile_mcus: int) -> int:
    """The size of the frame's index, if its tiles have this many MCUs."""
    tiles = -(-frame.mcu_rows * frame.mcus_per_row // tile_mcus)
    return int(INDEX_HEADER_BYTES + (tiles + 1) * ENTRY_BYTES)


@kernel
def size_of(index: int) -> int:
    """The size in bytes that an index declares."""
    return int(load_u32(index + 8))


@kernel
def tile_mcus_of(index: int) -> int:
    return int(load_u32(index + 12))


@kernel
def _seal_of(index: int, header: Struct, hash_function: int) -> int:
    own = _call_hash(hash_function, (index + 8, size_of(index) - 8))
    return int(own ^ _call_hash(hash_function, (header.address, header.length)))


@kernel
def seal(index: int, frame: Struct, header: Struct, hash_function: int) -> None:
    """Writes the header of an index whose entries are all in place."""
    store_u32(index + 8, index_bytes(frame, frame.tile_mcus))
    store_u32(index + 12, frame.tile_mcus)
    store_i64(index, _seal_of(index, header, hash_function))


@kernel
def fits(index: int, size_bytes: int, frame: Struct, header: Struct, hash_function: int) -> bool:
    """Whether these bytes are an undamaged index of this very JPEG."""
    if size_bytes < INDEX_HEADER_BYTES or size_of(index) != size_bytes or not tile_mcus_of(index):
        return False
    is_right_size = size_bytes == index_bytes(frame, tile_mcus_of(index))
    return bool(is_right_size and load_i64(index) == _seal_of(index, header, hash_function))


@kernel
def has_room(cache: int, size_bytes: int) -> bool:
    return bool(load_i64(cache) >= size_bytes)


@kernel
def keep(index: int, cache: int, first_index: int, slot: int) -> None:
    """Copies an index into an IndexCache, if it has room, and points the image's slot to it."""
    free_bytes = count_down(cache, size_of(index))
    if free_bytes >= 0:
        copy_bytes(first_index + free_bytes, index, size_of(index))
        publish(slot, first_index + free_bytes)
