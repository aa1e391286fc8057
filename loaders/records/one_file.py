"""What the readers of a single file share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.records.base import Fetch, Reader
from loaders.records.description import damage_error
from loaders.storage.checksum import digest
from loaders.storage.locations import Location, StoredFile, open_file

_FINGERPRINT_BYTES = 64
"""How much of the file's start goes into its fingerprint. This covers either format's header."""


class OneFileReader(Reader):
    """A reader that keeps its one file open. It pickles as its path, and opens the file again."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self._file = open_file(path, reads_ahead=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def _damage_error(self, how: str) -> LoaderError:
        return damage_error(self.path, how)

    def expect(self, is_sequential: bool) -> None:
        self._file.set_read_ahead(is_sequential)  # Ahead of a random read, it wastes bandwidth.

    def stream(self, indices: Sequence[int] | None) -> Iterator[tuple[int, Fetch]]:
        if indices is None or (np.diff(indices) == 1).all():
            self.expect(is_sequential=True)
        return super().stream(indices)

    def container(self, indices: np.ndarray) -> StoredFile:
        return self._file

    def fingerprint(self) -> str:
        return digest(self._file.stamp, self._file.read(0, _FINGERPRINT_BYTES))

    def files(self, indices: np.ndarray) -> list[Location]:
        return [self.path]
