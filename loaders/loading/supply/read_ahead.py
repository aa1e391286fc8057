"""Reading blocks of neighbouring samples ahead, each in one piece, and keeping them until used.

All of this runs under the GIL, so it works on arrays of samples and on groups of blocks.
"""

import contextlib
import ctypes
import os
import weakref
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from typing import Any

import numpy as np

from loaders.loading.order.quasi_random import BlockSizes
from loaders.loading.supply.base import Supply
from loaders.loading.supply.blocks import Blocks, prepare_kernel
from loaders.native import address_of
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

# The states of a block.
_ABSENT, _COMING, _READY = range(3)


class _Block:
    """The memory of a block, once the `future` of its group is done."""

    __slots__ = ("__weakref__", "base", "future", "memory")
    future: Future[list[int | None]]
    memory: np.ndarray | None
    base: int | None
    """The address at which its file would start if all of that were in memory."""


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
        self._held = np.full(count, None)
        """By number, the _Blocks that later batches will use."""
        self._states = np.zeros(count, np.int8)
        self._bases = np.zeros(count, np.int64)
        self._sizes_bytes = np.zeros(count, np.int64)
        self.held_bytes = 0
        self._coming: dict[Future[list[int | None]], np.ndarray] = {}
        """The numbers of the blocks in each group that was being read when last looked at."""
        self._alive: weakref.WeakValueDictionary[int, _Block] = weakref.WeakValueDictionary()
        """The held blocks, and also those that only a batch under way still uses."""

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
        if not reader.is_remote:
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

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> np.ndarray:
        self._fill_memory()
        self._note_arrivals()
        self._reader.locate(field, indices, extents)
        numbers = self._blocks.numbers_of(indices)
        blocks, states = self._held[numbers], self._states[numbers]
        is_ready = states == _READY
        extents["path"][states != _ABSENT] = 0
        extents["descriptor"][states == _COMING] = NOT_FOR_KERNELS  # A reader waits, in `read`.
        extents["descriptor"][is_ready] = IN_MEMORY
        extents["offset"] += self._bases[numbers] * is_ready
        self._release_used_up(numbers, indices)
        return np.asarray(blocks)

    def read(self, field: str, index: int) -> Any:
        if block := self._alive.get(int(self._blocks.numbers_of(np.array(index)))):
            with contextlib.suppress(CancelledError):
                block.future.result()
                if block.base is not None and (data := self._copy_out(block.base, field, index)):
                    return data
        return self._reader.read(field, index)

    def _copy_out(self, base: int, field: str, index: int) -> Any:
        """Gives a value's bytes from its block, unless they are damaged."""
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
            self._held[used_up] = None
            self._states[used_up] = _ABSENT
            self._sizes_bytes[used_up] = 0

    def _note_arrivals(self) -> None:
        for future in [future for future in self._coming if future.done()]:
            numbers = self._coming.pop(future)
            bases = [None] * len(numbers) if future.cancelled() else future.result()
            has_come = np.array([base is not None for base in bases])
            self._bases[numbers] = [base or 0 for base in bases]
            self._states[numbers] = _READY * (has_come & (self._states[numbers] == _COMING))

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
        blocks = [_Block() for _ in range(len(group))]
        future = self._pools[-1].submit(_fill, blocks, self._blocks, group, self._os_cache)
        numbers = self._coming[future] = group["number"]
        for number, block in zip(numbers.tolist(), blocks, strict=True):
            block.future = future
            self._alive[number] = block
        self._held[numbers] = blocks
        self._states[numbers] = _COMING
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


def _fill(
    blocks: list[_Block], source: Blocks, group: np.ndarray, os_cache: bool
) -> list[int | None]:
    """Reads a group into its blocks, and gives their bases."""
    offsets = group["extent"]["offset"].tolist()
    for block, memory, offset in zip(blocks, source.read(group, os_cache), offsets, strict=True):
        block.memory = memory
        block.base = None if memory is None else address_of(memory) - offset
    return [block.base for block in blocks]
