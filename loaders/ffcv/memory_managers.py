"""FFCV's access to a .beton file's blobs by their pointers, which custom decoders use."""

import contextlib
import functools
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

from loaders.errors import LoaderError, UnsupportedError
from loaders.ffcv.pipeline import jitable
from loaders.ffcv.reader import Reader
from loaders.storage.files import OpenFile, reporting_os_errors

StorageState = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The file's bytes, the sorted pointers of its blobs, and their sizes."""


@jitable
def memory_read(pointer: int, storage: StorageState) -> np.ndarray:
    """Gives the blob at a pointer, as read-only bytes. Compiled code can call it too."""
    data, pointers, sizes = storage
    start = np.int64(pointer)
    found = np.searchsorted(pointers, start)
    if found == len(pointers) or pointers[found] != start:
        raise LoaderError("memory_read got a pointer that malloc did not give.")
    if sizes[found] and not (start > 0 and 0 < sizes[found] <= len(data) - start):
        raise LoaderError("The file is damaged: a blob lies outside it.")
    return data[start : start + sizes[found]]


class OSCacheManager(contextlib.nullcontext[None]):
    """Maps a file into memory. It is also the context of each epoch, which needs no schedule."""

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self.reader = reader

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reader,)

    @functools.cached_property
    def state(self) -> StorageState:
        """What `memory_read` takes after the pointer."""
        table = self.reader.alloc_table
        file = self.reader.source.container(np.arange(0))
        if not isinstance(file, OpenFile):
            raise LoaderError(f"A custom decoder needs a local file, not {self.reader.file_name}.")
        with reporting_os_errors("map", file.path):
            mapped = mmap.mmap(file.descriptor, 0, access=mmap.ACCESS_READ)
        pointers, sizes = (table[column].astype(np.int64) for column in ("ptr", "size"))
        order = np.lexsort((-sizes, pointers))  # FFCV gives an empty blob the next one's pointer.
        return np.frombuffer(mapped, np.uint8), pointers[order], sizes[order]

    def schedule_epoch(self, schedule: Any) -> "OSCacheManager":
        return self

    def compile_reader(self) -> Callable[..., np.ndarray]:
        return memory_read


def __getattr__(name: str) -> Any:
    raise UnsupportedError(f"FFCV's memory_managers.{name} is not supported.")
