"""What the readers of a single file share."""

import os
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.records.base import Reader
from loaders.records.description import damaged
from loaders.storage.checksum import digest
from loaders.storage.files import OpenFile
from loaders.storage.locations import Location, open_file
from loaders.storage.remote import RemoteFile

_HEADER_BYTES = 64


class OneFileReader(Reader):
    def __init__(self, path: Location) -> None:
        self.path, self._file = path, open_file(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def _damaged(self, how: str) -> LoaderError:
        return damaged(self.path, how)

    def expect(self, is_sequential: bool) -> None:
        # Reading ahead of a random read wastes bandwidth.
        if hasattr(os, "posix_fadvise") and not self.is_remote:
            advice = os.POSIX_FADV_NORMAL if is_sequential else os.POSIX_FADV_RANDOM
            os.posix_fadvise(self._file.descriptor, 0, 0, advice)

    def container(self, indices: np.ndarray) -> OpenFile | RemoteFile:
        return self._file

    def fingerprint(self) -> str:
        return digest(self._file.stamp, self._file.read(0, _HEADER_BYTES))

    def files(self, indices: np.ndarray) -> list[Location]:
        return [self.path]
