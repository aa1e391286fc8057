"""What the readers of a single file share."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.records.base import Reader
from loaders.storage.checksum import digest
from loaders.storage.files import OpenFile

_HEADER_BYTES = 64


class OneFileReader(Reader):
    def __init__(self, path: Path) -> None:
        self.path, self._file = path, OpenFile(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def _damaged(self, how: str) -> LoaderError:
        return LoaderError(f"{self.path} is damaged: {how}.")

    def expect(self, is_sequential: bool) -> None:
        if hasattr(os, "posix_fadvise"):  # Reading ahead of a random read wastes bandwidth.
            advice = os.POSIX_FADV_NORMAL if is_sequential else os.POSIX_FADV_RANDOM
            os.posix_fadvise(self._file.descriptor, 0, 0, advice)

    def container(self, indices: np.ndarray) -> OpenFile:
        return self._file

    def fingerprint(self) -> str:
        return digest(self._file.stamp, self._file.read(0, _HEADER_BYTES))

    def files(self, indices: np.ndarray) -> list[Path]:
        return [self.path]
