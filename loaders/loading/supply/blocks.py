"""Blocks of neighbouring samples: which there are, where they lie, and reading them."""

import contextlib
from collections.abc import Iterator

import numpy as np

from loaders.errors import LoaderError, StorageError
from loaders.native import (
    LIBC,
    Entry,
    address_of,
    free,
    function_address,
    malloc,
    store_i64,
    struct_reader,
)
from loaders.records.base import Reader
from loaders.storage import extents as stored
from loaders.storage.extents import EXTENT, IN_MEMORY, NO_CHECKSUM, NOT_FOR_KERNELS

_CHUNK_SAMPLES = 1 << 16
"""The order is gone through in chunks, so that no temporary array grows with the data."""
_MAX_GAP_BYTES = 4096
"""The padding per sample, beyond its own size again, up to which samples still lie together."""
_extent_at = struct_reader(EXTENT)

BLOCK = np.dtype(
    [("number", "i8"), ("samples", "i8"), ("size_bytes", "i8"), ("extent", EXTENT)], align=True
)
"""A block that can be read in one piece. Its extent has the gaps too, which `size_bytes` lacks."""


class Blocks:
    """Cuts a reader's samples into blocks of `block_samples`, and again wherever a file ends."""

    def __init__(self, reader: Reader, fields: list[str], block_samples: int) -> None:
        self._reader = reader
        self._fields = fields
        self._block_samples = block_samples
        starts = np.arange(0, len(reader), block_samples)
        ends = np.minimum(starts + block_samples, len(reader))
        spans_files = reader.file_numbers(starts) != reader.file_numbers(ends - 1)
        inside, _ = _ranges(starts[spans_files] + 1, ends[spans_files])
        cuts = inside[reader.file_numbers(inside) != reader.file_numbers(inside - 1)]
        self._has_cuts = bool(len(cuts))
        self._edges = np.append(np.union1d(starts, cuts), len(reader))

    def __len__(self) -> int:
        return len(self._edges) - 1

    def numbers_of(self, indices: np.ndarray) -> np.ndarray:
        """The block of each sample."""
        if self._has_cuts:
            return self._edges.searchsorted(indices, "right") - 1
        return np.asarray(indices // self._block_samples)

    def count_uses(self, wanted: np.ndarray) -> np.ndarray:
        """How many of the wanted samples each block has."""
        uses = np.zeros(len(self), np.int64)
        for numbers in self._numbers_in_chunks(wanted):
            np.add.at(uses, numbers, 1)
        return uses

    def in_order_of_first_use(self, wanted: np.ndarray, at_once: int) -> Iterator[np.ndarray]:
        """Yields the BLOCKs of the wanted samples, up to `at_once` in each array."""
        is_seen = np.zeros(len(self), bool)
        for numbers in self._numbers_in_chunks(wanted):
            unseen, first_uses = np.unique(numbers[~is_seen[numbers]], return_index=True)
            is_seen[unseen] = True
            unseen = unseen[first_uses.argsort()]
            for start in range(0, len(unseen), at_once):
                yield from self._locate_sound(unseen[start : start + at_once])

    def _numbers_in_chunks(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(indices), _CHUNK_SAMPLES):
            yield self.numbers_of(indices[start : start + _CHUNK_SAMPLES])

    def _locate_sound(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        """Leaves out any block with a damaged sample, which is named when it is read alone."""
        try:
            yield self._locate(numbers)
        except StorageError:
            raise
        except LoaderError:
            for half in np.array_split(numbers, 2) if len(numbers) > 1 else ():
                yield from self._locate_sound(half)

    def _locate(self, numbers: np.ndarray) -> np.ndarray:
        """Gives a BLOCK for each of these whose samples lie together."""
        indices, firsts = _ranges(self._edges[numbers], self._edges[numbers + 1])
        extents = np.zeros((len(self._fields), len(indices)), EXTENT)
        for field, row in zip(self._fields, extents, strict=True):
            self._reader.locate(field, indices, row)
        blocks = np.zeros(len(numbers), BLOCK)
        blocks["number"] = numbers
        blocks["samples"] = np.diff(firsts, append=len(indices))
        blocks["size_bytes"] = np.add.reduceat(self._reader.sample_bytes(indices), firsts)
        whole = blocks["extent"]
        whole["offset"] = np.minimum.reduceat(extents["offset"].min(0), firsts)
        ends = np.maximum.reduceat((extents["offset"] + extents["length"]).max(0), firsts)
        whole["length"] = ends - whole["offset"]
        whole["checksum"] = NO_CHECKSUM
        most_bytes = 2 * blocks["size_bytes"] + _MAX_GAP_BYTES * blocks["samples"]
        is_together = (whole["offset"] >= 0) & (whole["length"] <= most_bytes)
        for name in ("descriptor", "path"):
            whole[name] = extents[name][0, firsts]
            is_alike = extents[name] == whole[name].repeat(blocks["samples"])
            is_together &= np.logical_and.reduceat(is_alike.all(0), firsts)
        return blocks.compress(is_together)

    def read(self, blocks: np.ndarray, os_cache: bool) -> np.ndarray:
        """Reads BLOCKs into memory from `malloc`, which the caller must free.

        It gives their addresses, with 0 for a block whose samples must be read one by one.
        """
        extents = blocks["extent"].copy()
        downloads = [self._download(block) for block in blocks] if self._reader.is_remote else []
        for extent, data in zip(extents, downloads, strict=False):
            extent["descriptor"] = NOT_FOR_KERNELS if data is None else IN_MEMORY
            extent["offset"] = 0 if data is None else address_of(data)
        addresses = np.zeros(len(blocks), np.int64)
        drops_pages = not os_cache and hasattr(LIBC, "posix_fadvise")
        fadvise = function_address(LIBC.posix_fadvise) if drops_pages else 0
        _read_extents(address_of(extents), address_of(addresses), len(addresses), fadvise)
        return addresses

    def _download(self, block: np.void) -> np.ndarray | None:
        number, extent = block["number"], block["extent"]
        with contextlib.suppress(LoaderError):  # Reading a sample alone will name what is wrong.
            if file := self._reader.container(np.arange(*self._edges[number : number + 2])):
                data = file.read(int(extent["offset"]), int(extent["length"]))
                return np.frombuffer(data, np.uint8)
        return None


def _ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lays the ranges from each start to its end after one another, and says where each begins."""
    counts = ends - starts
    firsts = counts.cumsum() - counts
    return np.arange(counts.sum()) + (starts - firsts).repeat(counts), firsts


def prepare_kernel() -> None:
    """Loads the kernel in the caller's thread, so that no reader has to."""
    _read_extents.prepare(0, 0, 0, 0)


@Entry
def _read_extents(extents: int, targets: int, count: int, fadvise: int) -> None:
    """Reads each EXTENT into new memory, and if that works puts the address in `targets`."""
    for n in range(count):
        extent = _extent_at(extents, n)
        target = malloc(extent.length)
        if target and stored.open_extent(extent) and stored.read_extent(extent, target, 0):
            store_i64(targets + 8 * n, target)
            if fadvise:
                stored.drop_from_cache(extent, fadvise)
        else:
            free(target)
        stored.close_extent(extent)
