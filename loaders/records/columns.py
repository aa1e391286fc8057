"""The columns of a record file's index: arrays that are read and checked only where used."""

import mmap
from collections.abc import Callable
from typing import IO

import numpy as np

from loaders.errors import LoaderError
from loaders.records.layout import CHECKSUM, CHUNK_BYTES
from loaders.storage.checksum import checksum
from loaders.storage.locations import File

_STORED_CHUNK_BYTES = CHUNK_BYTES + CHECKSUM.size
_MAX_CHUNKS_PER_READ = 64
_MIN_MAPPING_BYTES = 8  # mmap refuses a length of 0.


def write_column(content: IO[bytes], file: IO[bytes], on_chunk: Callable[[bytes], None]) -> None:
    """Copies `content` to `file` in chunks, each followed by its checksum."""
    while chunk := content.read(CHUNK_BYTES):
        on_chunk(chunk)
        file.write(chunk + CHECKSUM.pack(checksum(chunk)))


def stored_bytes(content_bytes: int) -> int:
    """Returns the size of a column with its checksums."""
    return content_bytes + _chunk_count(content_bytes) * CHECKSUM.size


def _chunk_count(content_bytes: int) -> int:
    return (content_bytes + CHUNK_BYTES - 1) // CHUNK_BYTES


def lazy_zeros(length: int, dtype: str) -> np.ndarray:
    """Returns zeros that take memory a page at a time, as they are written.

    np.zeros would take it 2 MB at a time.
    """
    size_bytes = max(length * np.dtype(dtype).itemsize, _MIN_MAPPING_BYTES)
    return np.frombuffer(mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE), dtype, length)


class Column:
    """An array in a file. Each chunk is read and checked when it is first indexed, and kept."""

    def __init__(self, file: File, offset: int, length: int, dtype: str) -> None:
        self.length = length
        self._file = file
        self._offset = offset
        self._content_bytes = length * np.dtype(dtype).itemsize
        self._values_per_chunk = CHUNK_BYTES // np.dtype(dtype).itemsize
        self._is_loaded = np.zeros(_chunk_count(self._content_bytes), bool)
        self._values = lazy_zeros(length, dtype)

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        chunks = indices // self._values_per_chunk
        if not self._is_loaded[chunks].all():
            self._load(np.unique(chunks[~self._is_loaded[chunks]]))
        values: np.ndarray = self._values[indices]
        return values

    def whole(self) -> np.ndarray:
        """Loads what is missing, and returns all values."""
        if not self._is_loaded.all():
            self._load(np.flatnonzero(~self._is_loaded))
        return self._values

    def _load(self, chunks: np.ndarray) -> None:
        """Loads chunks, given in ascending order. Neighbours share a read."""
        gaps = np.flatnonzero(np.diff(chunks) > 1) + 1
        for neighbours in np.split(chunks, gaps):
            for first in neighbours[::_MAX_CHUNKS_PER_READ].tolist():
                end = min(first + _MAX_CHUNKS_PER_READ, int(neighbours[-1]) + 1)
                self._load_range(first, end)

    def _load_range(self, first: int, end: int) -> None:
        """Loads and checks the chunks from `first` up to `end`, in one read."""
        start = first * _STORED_CHUNK_BYTES
        stop = min(end * _STORED_CHUNK_BYTES, stored_bytes(self._content_bytes))
        data = memoryview(self._file.read(self._offset + start, stop - start))
        for chunk in range(first, end):
            stored = data[(chunk - first) * _STORED_CHUNK_BYTES :][:_STORED_CHUNK_BYTES]
            content = stored[: -CHECKSUM.size]
            if CHECKSUM.pack(checksum(content)) != stored[-CHECKSUM.size :]:
                raise LoaderError(f"{self._file.path} is damaged: its index fails its checksum.")
            self._values.view("u1").data[chunk * CHUNK_BYTES :][: len(content)] = content
            self._is_loaded[chunk] = True
