"""Reading blocks of neighbouring samples ahead, each in one piece, and keeping them until used."""

import ctypes
import os
import weakref
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError
from loaders.loading.order.quasi_random import BlockSizes
from loaders.loading.supply.base import Supply
from loaders.native import address_of
from loaders.records.base import Reader
from loaders.storage.checksum import checksum
from loaders.storage.extents import EXTENT, IN_MEMORY, NO_CHECKSUM, NOT_FOR_KERNELS, with_raw_header
from loaders.threads import ThreadPool

_CHUNK_SAMPLES = 1 << 16
"""The order is gone through in chunks, so that no temporary array grows with the data."""
_MIN_WANTED_SHARE = 1 / 2
"""How much of a block must be wanted for all of it to be read."""
_MIN_WANTED_SHARE_REMOTE = 1 / 8
"""The same for object storage, where a request costs more than its bytes."""
_MAX_GAP_BYTES = 4096
"""The padding per sample, beyond its own size again, up to which samples still lie together."""


class _Content(NamedTuple):
    """The bytes of a block."""

    pieces: list[np.ndarray]
    """A piece for each file that the block lies in."""
    bases: list[int]
    """For each sample, the address at which its file would start if all of it were in memory."""


@dataclass
class _Block:
    """A block that has been read, or is being read."""

    future: Future[_Content | None]
    size_bytes: int

    def content(self) -> _Content | None:
        """Waits for the bytes. It gives None if the samples must be read one by one."""
        try:
            return self.future.result()
        except (LoaderError, CancelledError):  # Reading a sample alone will name what is wrong.
            return None


class ReadAhead(Supply):
    """Prefetches blocks of adjacent samples. Samples outside a held block are read individually.

    `wanted` are the samples that will be asked for, in order.
    """

    def __init__(
        self,
        reader: Reader,
        *,
        fields: list[str],
        wanted: np.ndarray,
        sizes: BlockSizes,
        threads: int,
        os_cache: bool,
    ) -> None:
        super().__init__(reader)
        self._fields = fields
        self._sizes = sizes
        self._os_cache = os_cache
        self._min_wanted_share = _MIN_WANTED_SHARE_REMOTE if reader.is_remote else _MIN_WANTED_SHARE

        block_count = -(-len(reader) // sizes.samples)
        self._uses_left = np.zeros(block_count, np.int32)
        for numbers in _block_numbers(wanted, sizes.samples):
            np.add.at(self._uses_left, numbers, len(fields))
        # A disk cache also calls `locate` for samples that it has. Those are not uses of a block.
        self._is_wanted = np.zeros(len(reader), bool)
        self._is_wanted[wanted] = True

        self._upcoming = _in_order_of_first_use(wanted, sizes.samples, block_count)
        self._waiting_for_room: tuple[int, int] | None = None
        """The number and the bytes of the next block, which did not fit in memory."""
        self._held: dict[int, _Block] = {}
        """By number, the blocks that later batches will use."""
        self._alive: weakref.WeakValueDictionary[int, _Block] = weakref.WeakValueDictionary()
        """The held blocks, and also those that only a batch under way still uses."""
        self.held_bytes = 0
        self._threads = threads
        self._pools = [self._new_pool()]
        """Only the last takes new work."""
        self._process_id = os.getpid()

    def _new_pool(self) -> ThreadPool:
        return ThreadPool(self._threads, "loaders-read-ahead")

    def rest(self) -> None:
        self._pools[-1].shutdown(wait=False)
        self._pools.append(self._new_pool())

    def close(self) -> None:
        if os.getpid() == self._process_id:
            for pool in self._pools:
                pool.shutdown(wait=False, cancel_futures=True)

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> list[_Block]:
        self._fill_memory()
        self._reader.locate(field, indices, extents)
        numbers, offsets_in_block = np.divmod(indices, self._sizes.samples)
        blocks = []
        bases = np.zeros(len(indices), np.int64)
        descriptors = extents["descriptor"].copy()
        for row, number in enumerate(numbers.tolist()):
            block = self._held.get(number)
            if block is None:
                continue
            blocks.append(block)
            if not block.future.done():  # A reader thread will wait for it, in `read`.
                descriptors[row] = NOT_FOR_KERNELS
                extents["path"][row] = 0
            elif content := block.content():
                descriptors[row] = IN_MEMORY
                extents["path"][row] = 0
                bases[row] = content.bases[offsets_in_block[row]]
        extents["descriptor"] = descriptors
        extents["offset"] += bases
        self._release_used_up(numbers, indices)
        return blocks

    def read(self, field: str, index: int) -> Any:
        number, offset_in_block = divmod(index, self._sizes.samples)
        block = self._alive.get(number)
        content = block.content() if block else None
        if content:
            extent = np.zeros(1, EXTENT)
            self._reader.locate(field, np.array([index]), extent)
            wanted = extent[["offset", "length", "checksum", "raw_size"]]
            offset, length, expected_checksum, raw_size = wanted.item()
            data = ctypes.string_at(content.bases[offset_in_block] + offset, length)
            if expected_checksum in (NO_CHECKSUM, checksum(data)):
                return with_raw_header(data, raw_size)
        return self._reader.read(field, index)

    def _release_used_up(self, numbers: np.ndarray, indices: np.ndarray) -> None:
        np.subtract.at(self._uses_left, numbers[self._is_wanted[indices]], 1)
        for number in numbers[self._uses_left[numbers] <= 0].tolist():
            if block := self._held.pop(number, None):
                self.held_bytes -= block.size_bytes

    def _fill_memory(self) -> None:
        """Starts reading the blocks that are needed next, as far as they fit."""
        while upcoming := self._waiting_for_room or self._next_block():
            self._waiting_for_room = None
            number, size_bytes = upcoming
            indices = self._indices_of(number)
            wanted_share = self._uses_left[number] / len(indices) / len(self._fields)
            if wanted_share < self._min_wanted_share or size_bytes > self._sizes.held_bytes:
                continue
            if self.held_bytes + size_bytes > self._sizes.held_bytes:
                self._waiting_for_room = upcoming
                return
            future = self._pools[-1].submit(
                _read_block, self._reader, self._fields, indices, os_cache=self._os_cache
            )
            self._held[number] = self._alive[number] = _Block(future, size_bytes)
            self.held_bytes += size_bytes

    def _next_block(self) -> tuple[int, int] | None:
        """The number and the bytes of the next block that the epoch will use."""
        number = next(self._upcoming, None)
        if number is None:
            return None
        return number, int(self._reader.sample_bytes(self._indices_of(number)).sum())

    def _indices_of(self, number: int) -> np.ndarray:
        first = number * self._sizes.samples
        return np.arange(first, min(first + self._sizes.samples, len(self._reader)))


def _block_numbers(indices: np.ndarray, block_samples: int) -> Iterator[np.ndarray]:
    """Gives the block of each sample, a chunk at a time."""
    for start in range(0, len(indices), _CHUNK_SAMPLES):
        yield indices[start : start + _CHUNK_SAMPLES] // block_samples


def _in_order_of_first_use(wanted: np.ndarray, block_samples: int, count: int) -> Iterator[int]:
    is_seen = np.zeros(count, bool)
    for numbers in _block_numbers(wanted, block_samples):
        unseen = dict.fromkeys(numbers[~is_seen[numbers]].tolist())
        is_seen[numbers] = True
        yield from unseen


def _read_block(
    reader: Reader, fields: list[str], indices: np.ndarray, *, os_cache: bool
) -> _Content | None:
    """Reads the samples with one read per file. It gives None if they do not lie together."""
    content = _Content(pieces=[], bases=[])
    file_changes = np.flatnonzero(np.diff(reader.file_numbers(indices))) + 1
    for in_one_file in np.split(indices, file_changes):
        file = reader.container(in_one_file)
        if file is None:
            return None
        extents = np.zeros((len(fields), len(in_one_file)), EXTENT)
        for field, row in zip(fields, extents, strict=True):
            reader.locate(field, in_one_file, row)
        start = int(extents["offset"].min())
        length = int((extents["offset"] + extents["length"]).max()) - start
        if length > 2 * reader.sample_bytes(in_one_file).sum() + _MAX_GAP_BYTES * len(in_one_file):
            return None
        piece = np.frombuffer(file.read(start, length), np.uint8)
        content.pieces.append(piece)
        content.bases.extend([address_of(piece) - start] * len(in_one_file))
        if not os_cache:
            file.drop_from_cache(start, length)
    return content
