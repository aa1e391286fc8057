"""Reading runs of neighbouring samples ahead, each in one piece, and keeping them until used up."""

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
from loaders.native import address_of
from loaders.records.base import Reader
from loaders.storage.checksum import checksum
from loaders.storage.extents import EXTENT, IN_MEMORY, NO_CHECKSUM, NOT_FOR_KERNELS, with_raw_header
from loaders.threads import ThreadPool

_CHUNK = 1 << 16
_LEAST_SHARE, _LEAST_REMOTE_SHARE = 1 / 2, 1 / 8
"""How much of a run must be wanted for all of it to be read. A request costs more than bytes."""


class _Loaded(NamedTuple):
    pieces: list[np.ndarray]
    """One per file that the run lies in."""
    bases: list[int]
    """For each sample, the address at which its file would start."""


@dataclass
class _Run:
    future: Future[_Loaded | None]
    size_bytes: int


class ReadAhead:
    """A Supply. Samples that are in no run that it holds are read one by one, as ever."""

    def __init__(
        self,
        reader: Reader,
        fields: list[str],
        wanted: np.ndarray,
        sizes: BlockSizes,
        threads: int,
        os_cache: bool,
    ) -> None:
        """`wanted` are the samples that will be asked for, in order."""
        self._reader, self._fields, self._sizes, self._os_cache = reader, fields, sizes, os_cache
        count = -(-len(reader) // sizes.samples)
        self._uses_left = np.zeros(count, np.int32)
        for start in range(0, len(wanted), _CHUNK):
            np.add.at(self._uses_left, wanted[start : start + _CHUNK] // sizes.samples, len(fields))
        self._is_wanted = np.zeros(len(reader), bool)
        """A stage in front also locates the samples that it has, which are no use of a run."""
        self._is_wanted[wanted] = True
        self._upcoming = _first_uses(wanted, sizes.samples, count)
        self._next: tuple[int, int] | None = None
        self._held: dict[int, _Run] = {}
        self._alive: weakref.WeakValueDictionary[int, _Run] = weakref.WeakValueDictionary()
        """With those that only a batch still holds."""
        self.held_bytes = 0
        self._least_share = _LEAST_REMOTE_SHARE if reader.is_remote else _LEAST_SHARE
        self._pool, self._process = ThreadPool(threads, "loaders-runs"), os.getpid()

    def close(self) -> None:
        if os.getpid() == self._process:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> list[_Run]:
        self._read_ahead()
        self._reader.locate(field, indices, extents)
        numbers, places = np.divmod(indices, self._sizes.samples)
        runs, shifts, descriptors = (
            [],
            np.zeros(len(indices), np.int64),
            extents["descriptor"].copy(),
        )
        for row, number in enumerate(numbers.tolist()):
            if run := self._held.get(number):
                runs.append(run)
                if not run.future.done():
                    descriptors[row] = NOT_FOR_KERNELS
                elif loaded := _result(run):
                    descriptors[row], shifts[row] = IN_MEMORY, loaded.bases[places[row]]
                else:
                    continue
                extents["path"][row] = 0
        extents["descriptor"], extents["offset"] = descriptors, extents["offset"] + shifts
        np.subtract.at(self._uses_left, numbers[self._is_wanted[indices]], 1)
        for number in numbers[self._uses_left[numbers] <= 0].tolist():
            if run := self._held.pop(number, None):
                self.held_bytes -= run.size_bytes
        return runs

    def read(self, field: str, index: int) -> Any:
        run = self._alive.get(index // self._sizes.samples)
        if loaded := run and _result(run):
            self._reader.locate(field, np.array([index]), extent := np.zeros(1, EXTENT))
            *_, offset, length, expected, raw_size = extent.item()
            data = ctypes.string_at(loaded.bases[index % self._sizes.samples] + offset, length)
            if expected in (NO_CHECKSUM, checksum(data)):
                return with_raw_header(data, raw_size)
        return self._reader.read(field, index)

    def _read_ahead(self) -> None:
        while True:
            if self._next is None:
                if (number := next(self._upcoming, None)) is None:
                    return
                self._next = number, int(self._reader.sample_bytes(self._samples(number)).sum())
            number, size_bytes = self._next
            used_share = self._uses_left[number] / len(self._samples(number)) / len(self._fields)
            if used_share >= self._least_share and size_bytes <= self._sizes.held_bytes:
                if self.held_bytes + size_bytes > self._sizes.held_bytes:
                    return
                job = self._reader, self._fields, self._samples(number), self._os_cache
                self._held[number] = self._alive[number] = _Run(
                    self._pool.submit(_load, *job), size_bytes
                )
                self.held_bytes += size_bytes
            self._next = None

    def _samples(self, number: int) -> np.ndarray:
        first = number * self._sizes.samples
        return np.arange(first, min(first + self._sizes.samples, len(self._reader)))


def _result(run: _Run) -> _Loaded | None:
    try:
        return run.future.result()
    except (LoaderError, CancelledError):  # Reading the sample alone will name what is wrong.
        return None


def _first_uses(wanted: np.ndarray, run_samples: int, count: int) -> Iterator[int]:
    is_seen = np.zeros(count, bool)
    for start in range(0, len(wanted), _CHUNK):
        numbers = wanted[start : start + _CHUNK] // run_samples
        fresh = dict.fromkeys(numbers[~is_seen[numbers]].tolist())
        is_seen[numbers] = True
        yield from fresh


def _load(reader: Reader, fields: list[str], indices: np.ndarray, os_cache: bool) -> _Loaded | None:
    """None if the samples do not lie together."""
    loaded, edges = _Loaded([], []), np.flatnonzero(np.diff(reader.file_numbers(indices))) + 1
    for part in np.split(indices, edges):
        if (file := reader.container(part)) is None:
            return None
        extents = np.zeros((len(fields), len(part)), EXTENT)
        for field, row in zip(fields, extents, strict=True):
            reader.locate(field, part, row)
        start = int(extents["offset"].min())
        length = int((extents["offset"] + extents["length"]).max()) - start
        if length > 2 * reader.sample_bytes(part).sum() + 4096 * len(part):
            return None
        loaded.pieces.append(np.frombuffer(file.read(start, length), np.uint8))
        loaded.bases.extend([address_of(loaded.pieces[-1]) - start] * len(part))
        if not os_cache:
            file.drop_from_cache(start, length)
    return loaded
