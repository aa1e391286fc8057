"""The index: arrays that are stored in blocks, and read and checked only where they are used."""

import mmap
from collections.abc import Callable
from typing import IO

import numpy as np

from loaders.errors import LoaderError
from loaders.records.layout import BLOCK_BYTES, CHECKSUM
from loaders.storage.checksum import checksum
from loaders.storage.locations import File

_STORED_BLOCK_BYTES = BLOCK_BYTES + CHECKSUM.size
_MOST_BLOCKS_PER_READ = 64


def write_column(content: IO[bytes], file: IO[bytes], see: Callable[[bytes], None]) -> None:
    while block := content.read(BLOCK_BYTES):
        see(block)
        file.write(block + CHECKSUM.pack(checksum(block)))


def stored_bytes(content_bytes: int) -> int:
    return content_bytes + -(-content_bytes // BLOCK_BYTES) * CHECKSUM.size


def untouched(length: int, dtype: str) -> np.ndarray:
    """Zeros whose pages cost nothing until they are written. NumPy's would come 2 MB at a time."""
    memory = mmap.mmap(-1, max(length * np.dtype(dtype).itemsize, 8), mmap.MAP_PRIVATE)
    return np.frombuffer(memory, dtype, length)


class Column:
    def __init__(self, file: File, offset: int, length: int, dtype: str) -> None:
        self._file, self._offset, self.length = file, offset, length
        self._content_bytes = length * np.dtype(dtype).itemsize
        self._per_block = BLOCK_BYTES // np.dtype(dtype).itemsize
        self._is_loaded = np.zeros(-(-length // self._per_block), bool)
        self._values = untouched(length, dtype)

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        blocks = indices // self._per_block
        if not self._is_loaded[blocks].all():
            self._load(np.unique(blocks[~self._is_loaded[blocks]]))
        values: np.ndarray = self._values[indices]
        return values

    def whole(self) -> np.ndarray:
        if not self._is_loaded.all():
            self._load(np.flatnonzero(~self._is_loaded))
        return self._values

    def _load(self, blocks: np.ndarray) -> None:
        for run in np.split(blocks, np.flatnonzero(np.diff(blocks) > 1) + 1):
            for first in run[::_MOST_BLOCKS_PER_READ].tolist():
                self._load_run(first, min(first + _MOST_BLOCKS_PER_READ, int(run[-1]) + 1))

    def _load_run(self, first: int, end: int) -> None:
        start = first * _STORED_BLOCK_BYTES
        stop = min(end * _STORED_BLOCK_BYTES, stored_bytes(self._content_bytes))
        data = memoryview(self._file.read(self._offset + start, stop - start))
        for block in range(first, end):
            stored = data[(block - first) * _STORED_BLOCK_BYTES :][:_STORED_BLOCK_BYTES]
            content = stored[: -CHECKSUM.size]
            if CHECKSUM.pack(checksum(content)) != stored[-CHECKSUM.size :]:
                raise LoaderError(f"{self._file.path} is damaged: its index fails its checksum.")
            self._values.view("u1").data[block * BLOCK_BYTES :][: len(content)] = content
            self._is_loaded[block] = True
