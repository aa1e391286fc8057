"""What the readers of a single file share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.records.base import Fetch, Reader
from loaders.records.description import damaged
from loaders.storage.checksum import digest
from loaders.storage.files import OpenFile
from loaders.storage.locations import Location, open_file
from loaders.storage.remote import RemoteFile

_HEADER_BYTES = 64


class OneFileReader(Reader):
    def __init__(self, path: Location) -> None:
        self.path, self._file = path, open_file(path, reads_ahead=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def _damaged(self, how: str) -> LoaderError:
        return damaged(self.path, how)

    def expect(self, is_sequential: bool) -> None:
        if isinstance(self._file, OpenFile):  # Reading ahead of a random read wastes bandwidth.
            self._file.set_read_ahead(is_sequential)

    def stream(self, indices: Sequence[int] | None) -> Iterator[tuple[int, Fetch]]:
        if indices is None or (np.diff(indices) == 1).all():
            self.expect(is_sequential=True)
        return super().stream(indices)

    def container(self, indices: np.ndarray) -> OpenFile | RemoteFile:
        return self._file

    def fingerprint(self) -> str:
        return digest(self._file.stamp, self._file.read(0, _HEADER_BYTES))

    def files(self, indices: np.ndarray) -> list[Location]:
        return [self.path]
