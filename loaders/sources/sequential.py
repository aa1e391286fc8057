"""Sources that are quick to read only in order, such as compressed archives."""

import bz2
import contextlib
import copy
import functools
import gzip
import lzma
import os
import threading
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, Self

import numpy as np

from loaders.errors import warn
from loaders.records.base import Fetch, SampleError
from loaders.sources.catalogue import Catalogue, checked_bytes
from loaders.storage.files import URL, error_type
from loaders.storage.locations import open_binary, open_file

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
STREAM_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
_MAGIC_BYTES = 8
_MAX_QUIET_PASSES = 4
_BLOCK_SAMPLES_IN_ORDER = 16
_BLOCK_SAMPLES_OUT_OF_ORDER = 1024
"""How many samples are read together. Out of order, each block costs a pass over the files."""


_Blobs = dict[tuple[str, int], bytes]
"""By the name of the field and the index of the sample."""


def decompressor_for(start: bytes) -> Callable[..., Any] | None:
    """Returns the function that opens a file with these first bytes, if it is compressed."""
    for magic, decompressor in _DECOMPRESSORS.items():
        if start.startswith(magic):
            return decompressor
    return None


def _read_magic(path: str) -> bytes:
    file = open_file(path)
    return file.read(0, min(file.size_bytes, _MAGIC_BYTES))


def is_compressed(path: str) -> bool:
    """Says whether a file is compressed with gzip, bzip2 or xz."""
    return decompressor_for(_read_magic(path)) is not None


def open_stream(path: str) -> IO[bytes]:
    """Opens a file for reading, and decompresses it if it is compressed."""
    decompressor = decompressor_for(_read_magic(path))
    if decompressor is None:
        return open_binary(path)
    stream: IO[bytes] = decompressor(open_binary(path) if URL.match(path) else path, "rb")
    return stream


class Sequential(Catalogue):
    """A catalogue whose files are slow to seek in. It keeps one open, where the last read ended.

    A subclass says how to open a file and how to read a sample from it.
    """

    _lock = threading.Lock()
    _held: _Blobs = {}  # noqa: RUF012  # It is replaced, and never changed in place.
    """What `hold` keeps in memory."""
    _cursor: tuple[tuple[int, str], Any] | None = None
    """The process id and the path of the open file, and then the file."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cursor": None}

    def take(self, indices: np.ndarray) -> Self:
        part = super().take(indices)
        part._held, part._cursor = {}, None  # noqa: SLF001
        return part

    def read(self, field: str, index: int) -> bytes:
        return self._held.get((field, index)) or super().read(field, index)

    def hold(self, indices: Sequence[int]) -> None:
        self._held = self._held | self._read_in_order(indices)

    def stream(self, indices: Sequence[int] | None) -> Iterator[tuple[int, Fetch]]:
        indices = range(len(self)) if indices is None else indices
        readers: list[Any] = [self, *self.companions.values()]
        is_ordered = all(reader.in_storage_order(indices) == list(indices) for reader in readers)
        block_samples = _BLOCK_SAMPLES_IN_ORDER if is_ordered else _BLOCK_SAMPLES_OUT_OF_ORDER
        if not is_ordered and len(indices) > _MAX_QUIET_PASSES * block_samples:
            warn(
                f"{self.path} is read in another order than it is stored in, which takes up to "
                f"{len(indices) // block_samples:,} passes over it. If it is a compressed archive, "
                "it is much quicker to unpack it first."
            )
        for start in range(0, len(indices), block_samples):
            block = indices[start : start + block_samples]
            holder = self._holding(self._read_in_order(block))
            for index in block:
                yield index, functools.partial(holder.sample, index)

    def _holding(self, blobs: _Blobs) -> Self:
        """Makes a copy that has these in memory. What it lacks it reads again, for the error."""
        holder = copy.copy(self)
        holder._held = blobs  # noqa: SLF001
        return holder

    def _read_in_order(self, indices: Sequence[int]) -> _Blobs:
        """Reads these samples' blobs, each field in one pass, and leaves out the bad ones."""
        blobs: _Blobs = {}
        holder = self._holding(blobs)  # A companion may ask for its image.
        distinct = list(set(indices))
        for field in self.blobs:
            reader = self if field == "image" else holder
            for index in self.companions.get(field, self).in_storage_order(distinct):
                with contextlib.suppress(SampleError):  # It is raised again when it is used.
                    blobs[field, index] = reader.read(field, index)
        return blobs

    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        with self._lock:
            try:
                # A forked child would share the file's position with its parent.
                owner = (os.getpid(), path)
                if self._cursor is None or self._cursor[0] != owner:
                    self._cursor = (owner, self._open(path))
                return self._read_at(self._cursor[1], offset, length, expected)
            except (*STREAM_ERRORS, ValueError) as error:
                self._cursor = None
                raise error_type(error)(f"{path} cannot be read there: {error}") from error

    @abstractmethod
    def _open(self, path: str) -> Any:
        """Opens a file, as whatever `_read_at` needs."""

    @abstractmethod
    def _read_at(self, file: Any, offset: int, length: int, expected: int) -> bytes:
        """Reads one image from a file that `_open` gave. `expected` is its checksum."""


class Compressed(Sequential):
    """Reads ranges of compressed files. Offsets count in the decompressed bytes."""

    def _open(self, path: str) -> Any:
        return open_stream(path)

    def _read_at(self, file: Any, offset: int, length: int, expected: int) -> bytes:
        file.seek(offset)
        return checked_bytes(file.read(length), length, expected)


# Another thread may hold the lock at a fork, and would never release it in the child.
os.register_at_fork(after_in_child=lambda: setattr(Sequential, "_lock", threading.Lock()))
