"""A seekable stream over range reads. It needs fsspec, so import it only once a URL is in use."""

import os
from collections.abc import Callable

from fsspec.spec import AbstractBufferedFile


class RangeStream(AbstractBufferedFile):  # type: ignore[misc]
    """fsspec's file class, unbuffered, with its bytes coming from `read_range(offset, length)`.

    A file system's own `open` would bypass our retries, signed URLs and scrubbing of secrets.
    """

    def __init__(self, name: str, size_bytes: int, read_range: Callable[[int, int], bytes]) -> None:
        super().__init__(fs=None, path=name, cache_type="none", size=size_bytes)
        self.name = name
        self._read_range = read_range

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._read_range(start, min(end, self.size) - start)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Seeks. Before the start it raises OSError, as a local file does and zipfile expects."""
        try:
            return int(super().seek(offset, whence))
        except ValueError as error:
            raise OSError(str(error)) from error
