"""Sources that are quick to read only in order, such as compressed archives."""

import bz2
import contextlib
import functools
import gzip
import itertools
import lzma
import os
import threading
import zlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import IO, Any

from loaders.records.base import Fetch, SampleError
from loaders.sources.catalogue import Catalogue, checked
from loaders.storage.files import URL, error_type
from loaders.storage.locations import open_binary, open_file

_COMPRESSIONS: dict[bytes, Any] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
STREAM_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
_IN_ORDER, _OUT_OF_ORDER = 16, 1024
"""How many samples are read together. Out of order, each group costs a pass over the files."""


def decompressor(path: str) -> Any:
    """The function that opens this file, if it is compressed."""
    file = open_file(path)
    start = file.read(0, min(file.size_bytes, 8))
    return next(
        (opener for magic, opener in _COMPRESSIONS.items() if start.startswith(magic)), None
    )


def open_stream(path: str) -> IO[bytes]:
    if (opener := decompressor(path)) is None:
        return open_binary(path)
    stream: IO[bytes] = opener(open_binary(path) if URL.match(path) else path, "rb")
    return stream


class Sequential(Catalogue):
    """It keeps one file open, at the place of the last read."""

    _lock = threading.Lock()
    _held: dict[int, bytes] = {}  # noqa: RUF012
    _cursor: tuple[tuple[int, str], Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cursor": None}

    def read(self, field: str, index: int) -> bytes:
        return self._held.get(index) or super().read(field, index)

    def hold(self, indices: Sequence[int]) -> None:
        self._held = self._held | self._read_in_order(indices)

    def stream(self, indices: Sequence[int] | None) -> Iterator[tuple[int, Fetch]]:
        indices = range(len(self)) if indices is None else indices
        is_ordered = all(a <= b for a, b in itertools.pairwise(indices))
        count = _IN_ORDER if is_ordered else _OUT_OF_ORDER
        for start in range(0, len(indices), count):
            images = self._read_in_order(indices[start : start + count])
            for index in indices[start : start + count]:
                yield index, functools.partial(self._sample_with, index, images.get(index))

    def _sample_with(self, index: int, image: bytes | None) -> Sequence[Any]:
        return [
            image or self.read("image", index),
            *(self.value(name, index) for name in self.values),
        ]

    def _read_in_order(self, indices: Sequence[int]) -> dict[int, bytes]:
        images = {}
        for index in sorted(set(indices)):
            with contextlib.suppress(SampleError):  # It is raised again when the sample is used.
                images[index] = self.read("image", index)
        return images

    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        with self._lock:
            try:
                # A forked child would share the file's position with its parent.
                if self._cursor is None or self._cursor[0] != (os.getpid(), path):
                    self._cursor = (os.getpid(), path), self._open(path)
                return self._read_at(self._cursor[1], offset, length, expected)
            except (*STREAM_ERRORS, ValueError) as error:
                self._cursor = None
                raise error_type(error)(f"{path} cannot be read there: {error}") from error

    @abstractmethod
    def _open(self, path: str) -> Any: ...

    @abstractmethod
    def _read_at(self, file: Any, offset: int, length: int, expected: int) -> bytes: ...


class Compressed(Sequential):
    """Offsets count in the decompressed files."""

    def _open(self, path: str) -> Any:
        return open_stream(path)

    def _read_at(self, file: Any, offset: int, length: int, expected: int) -> bytes:
        file.seek(offset)
        return checked(file.read(length), length, expected)


os.register_at_fork(after_in_child=lambda: setattr(Sequential, "_lock", threading.Lock()))
