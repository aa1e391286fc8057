"""Reading blocks of neighbouring samples ahead, each in one piece, and keeping them until used.

All of this runs under the GIL, so it works on arrays of samples and on groups of blocks.
"""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from loaders.loading.order.quasi_random import BlockSizes
from loaders.loading.supply.base import Supply
from loaders.loading.supply.block_memory import BlockMemory
from loaders.loading.supply.blocks import Blocks, prepare_kernel
from loaders.records.base import Reader
from loaders.storage.checksum import checksum
from loaders.storage.extents import EXTENT, IN_MEMORY, NO_CHECKSUM, NOT_FOR_KERNELS, with_raw_header
from loaders.threads import ThreadPool

_MIN_WANTED_SHARE = 1 / 2
"""How much of a block must be wanted for all of it to be read."""
_MIN_WANTED_SHARE_REMOTE = 1 / 8
"""The same for object storage, where a request costs more than its bytes."""
_LOCATED_AT_ONCE = (8, 256)
"""The fewest and the most blocks that are looked up together."""
_GROUPS_PER_THREAD = 8
"""Memory holds this many groups for each thread. A quarter of it is for reading ahead."""
_MAX_SPENT_BATCHES = 4
"""A thread frees spent blocks before it reads. If none has for so long, one is sent to do it."""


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
        self._max_held_bytes = sizes.held_bytes
        self._os_cache = os_cache
        share = _MIN_WANTED_SHARE_REMOTE if reader.is_remote else _MIN_WANTED_SHARE
        self._min_uses_per_sample = share * len(fields)
        self._blocks = Blocks(reader, fields, sizes.samples)
        self._uses_left = self._blocks.count_uses(wanted) * len(fields)
        # A disk cache also calls `locate` for samples that it has. Those are not uses of a block.
        self._is_wanted = np.zeros(len(reader), bool)
        self._is_wanted[wanted] = True

        count = len(self._blocks)
        self._memory = BlockMemory(count)
        self._is_held = np.zeros(count, bool)
        """Whether a block is in memory or on its way, and later batches will use it."""
        self._reads = np.full(count, None)
        """The Future of each block's group."""
        self._offsets = np.zeros(count, np.int64)
        self._sizes_bytes = np.zeros(count, np.int64)
        self.held_bytes = 0

        at_once = int(np.clip(sizes.open_blocks, *_LOCATED_AT_ONCE))
        # A request to object storage is mostly waiting, so each block gets a thread at once.
        group_bytes = 0 if reader.is_remote else sizes.held_bytes // (_GROUPS_PER_THREAD * threads)
        located = self._blocks.in_order_of_first_use(wanted, at_once)
        self._upcoming = _in_groups(located, group_bytes, sizes.held_bytes)
        self._waiting_for_room: tuple[np.ndarray, int] | None = None
        self._threads = threads
        self._pools = [self._new_pool()]
        """Only the last takes new work."""
        self._process_id = os.getpid()
        prepare_kernel()

    def _new_pool(self) -> ThreadPool:
        return ThreadPool(self._threads, "loaders-read-ahead")

    def rest(self) -> None:
        self._pools[-1].shutdown(wait=False)
        self._pools.append(self._new_pool())

    def close(self) -> None:
        if os.getpid() == self._process_id:
            for pool in self._pools:
                pool.shutdown(wait=False, cancel_futures=True)

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> object:
        self._memory.collect(self._is_held)
        if len(self._memory.spent) >= _MAX_SPENT_BATCHES:
            self._pools[-1].submit(self._memory.free_spent)
        self._fill_memory()
        self._reader.locate(field, indices, extents)
        numbers = self._blocks.numbers_of(indices)
        loan = self._memory.lend(numbers)
        addresses, is_held = self._memory.addresses[numbers], self._is_held[numbers]
        is_ready = is_held & (addresses != 0)
        extents["path"][is_held] = 0
        extents["descriptor"][is_held] = NOT_FOR_KERNELS  # A reader waits for it, in `read`.
        extents["descriptor"][is_ready] = IN_MEMORY
        extents["offset"] += (addresses - self._offsets[numbers]) * is_ready
        self._release_used_up(numbers, indices)
        return loan

    def read(self, field: str, index: int) -> Any:
        number = self._blocks.numbers_of(np.array(index))
        if reading := self._reads[number]:
            with contextlib.suppress(CancelledError):
                reading.result()
        address = int(self._memory.addresses[number])
        base = address - int(self._offsets[number])
        return (address and self._copy_out(base, field, index)) or self._reader.read(field, index)

    def _copy_out(self, base: int, field: str, index: int) -> Any:
        """Gives a value's bytes, unless they are damaged. Its file would begin at `base`."""
        extent = np.zeros(1, EXTENT)
        self._reader.locate(field, np.array([index]), extent)
        wanted = extent[["offset", "length", "checksum", "raw_size"]]
        offset, length, expected_checksum, raw_size = wanted.item()
        data = ctypes.string_at(base + offset, length)
        is_sound = expected_checksum in (NO_CHECKSUM, checksum(data))
        return with_raw_header(data, raw_size) if is_sound else None

    def _release_used_up(self, numbers: np.ndarray, indices: np.ndarray) -> None:
        np.subtract.at(self._uses_left, numbers[self._is_wanted[indices]], 1)
        used_up = numbers[self._uses_left[numbers] <= 0]
        if len(used_up):
            self.held_bytes -= int(self._sizes_bytes[list(set(used_up.tolist()))].sum())
            self._is_held[used_up] = False
            self._sizes_bytes[used_up] = 0

    def _fill_memory(self) -> None:
        """Starts reading the groups of blocks that are needed next, as far as they fit."""
        while upcoming := self._waiting_for_room or next(self._upcoming, None):
            group, size_bytes = upcoming
            has_room = self.held_bytes + size_bytes <= self._max_held_bytes
            self._waiting_for_room = None if has_room else upcoming
            if not has_room:
                return
            uses = self._uses_left[group["number"]]
            if len(group := group[uses >= self._min_uses_per_sample * group["samples"]]):
                self._start_reading(group)

    def _start_reading(self, group: np.ndarray) -> None:
        numbers = group["number"]
        self._offsets[numbers] = group["extent"]["offset"]
        self._reads[numbers] = self._pools[-1].submit(
            _read_group, self._blocks, group, self._memory, self._os_cache
        )
        self._is_held[numbers] = True
        self._sizes_bytes[numbers] = group["size_bytes"]
        self.held_bytes += int(group["size_bytes"].sum())


def _in_groups(
    located: Iterator[np.ndarray], group_bytes: int, max_block_bytes: int
) -> Iterator[tuple[np.ndarray, int]]:
    """Yields the BLOCKs that can be held in groups of about `group_bytes`, with their bytes."""
    for blocks in located:
        blocks = blocks[blocks["size_bytes"] <= max_block_bytes]
        start = size_bytes = 0
        for end, block_bytes in enumerate(blocks["size_bytes"].tolist()):
            if end > start and size_bytes + block_bytes > group_bytes:
                yield blocks[start:end], size_bytes
                start, size_bytes = end, 0
            size_bytes += block_bytes
        yield blocks[start:], size_bytes


def _read_group(blocks: Blocks, group: np.ndarray, memory: BlockMemory, os_cache: bool) -> None:
    memory.free_spent()
    memory.addresses[group["number"]] = blocks.read(group, os_cache)
