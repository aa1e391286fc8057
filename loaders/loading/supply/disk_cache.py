"""Keeping a copy of each sample on a local disk, once it has been read from slow storage.

The copies are appended to one file, and an index says where each lies. Processes share both with
no lock: an entry is written after its bytes and holds their checksum, so whatever a race or a
crash leaves half done is only read from the source again.
"""

import mmap
import os
import shutil
import threading
from pathlib import Path
from typing import Any

import numpy as np

from loaders.errors import warn
from loaders.fields import AnyImage
from loaders.interrupts import Finalizer
from loaders.loading.supply.base import Supply
from loaders.native import int_struct
from loaders.records.base import Reader
from loaders.storage.checksum import MASK, checksum
from loaders.storage.extents import NOT_FOR_KERNELS
from loaders.storage.files import reporting_os_errors

_ENTRY = int_struct("end length checksum")
"""Where a value's copy lies in the data file. `end` is 0 for a value that has no copy."""
_MAX_DISK_SHARE = 0.9
_MAX_NAME_CHARACTERS = 50


class DiskCache:
    """The copies of one dataset's values, in a subfolder of the Loader's `stage_to`."""

    def __init__(self, reader: Reader, folder: Path, limit_bytes: float | None) -> None:
        self._fields = reader.blobs
        self._image_fields = [n for n in self._fields if isinstance(reader.fields[n], AnyImage)]
        self._folder = folder / f"{reader.path.name[:_MAX_NAME_CHARACTERS]}-{reader.fingerprint()}"
        with reporting_os_errors("stage data in", folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._data = self._open("data", os.O_APPEND)
            self._index = self._open("index", 0)
            self._entries = self._map_index(len(reader))
            # What is there counts as room, or each epoch would take most of what the last left.
            room_bytes = _MAX_DISK_SHARE * (self._size_bytes() + shutil.disk_usage(folder).free)
        self._limit_bytes = min(room_bytes, limit_bytes or room_bytes)
        self._write_error: OSError | None = None
        self._lock = threading.Lock()

    def _open(self, name: str, flags: int) -> int:
        descriptor = os.open(self._folder / name, os.O_RDWR | os.O_CREAT | flags, 0o666)
        Finalizer(self, os.close, descriptor)
        return descriptor

    def _map_index(self, samples: int) -> np.ndarray:
        """Gives the entries by sample and field. They show what other processes write, too."""
        count = samples * len(self._fields)
        size_bytes = max(count, 1) * _ENTRY.itemsize
        if os.fstat(self._index).st_size < size_bytes:
            os.ftruncate(self._index, size_bytes)
        if hasattr(os, "posix_fallocate"):  # On a full tmpfs, touching a hole is a crash.
            os.posix_fallocate(self._index, 0, size_bytes)
        mapped = mmap.mmap(self._index, size_bytes, prot=mmap.PROT_READ)
        return np.frombuffer(mapped, _ENTRY, count).reshape(samples, -1)

    def _size_bytes(self) -> int:
        return os.fstat(self._data).st_size

    def missing(self, fields: list[str], indices: np.ndarray) -> np.ndarray:
        """Gives the indices of the samples that lack a copy of any of these fields."""
        columns = [self._fields.index(field) for field in fields]
        is_missing = (self._entries["end"][:, columns] == 0).any(axis=1)
        return np.asarray(indices[is_missing[indices]])

    def redirect(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        """Points the source's extents at their copies.

        While there is room, those without a copy are left to Python, so that they reach `store`.
        """
        if self._write_error and self._limit_bytes:
            self._limit_bytes = 0
            warn(f"No more is staged in {self._folder}: {self._write_error.strerror}.")
        entries = self._entries[indices, self._fields.index(field)]
        size_bytes = self._size_bytes()
        has_copy = (
            (entries["end"] > 0)
            & (entries["length"] >= 0)
            & (entries["length"] <= entries["end"])
            & (entries["end"] <= size_bytes)
        )
        if field not in self._image_fields:  # Room is made for the length that the source gives.
            has_copy &= entries["length"] == extents["length"]
        if size_bytes < self._limit_bytes:
            extents["descriptor"] = NOT_FOR_KERNELS
            extents["path"] = 0
        copies = entries[has_copy]
        extents["descriptor"][has_copy] = self._data
        extents["path"][has_copy] = 0
        extents["raw_size"][has_copy] = 0
        extents["index_length"][has_copy] = 0
        extents["offset"][has_copy] = copies["end"] - copies["length"]
        extents["length"][has_copy] = copies["length"]
        extents["checksum"][has_copy] = copies["checksum"] & MASK

    def store(self, field: str, index: int, data: Any) -> None:
        """Keeps a copy of a value, if there is room. A failure only ends the copying."""
        try:
            with self._lock:  # Threads share the file's position, though processes do not.
                if self._write_error or self._size_bytes() + len(data) > self._limit_bytes:
                    return
                is_whole = os.write(self._data, data) == len(data)
                end = os.lseek(self._data, 0, os.SEEK_CUR)
            if is_whole:
                entry = np.array((end, len(data), checksum(data)), _ENTRY)
                number = index * len(self._fields) + self._fields.index(field)
                os.pwrite(self._index, entry.tobytes(), number * _ENTRY.itemsize)
        except OSError as error:
            self._write_error = error


class CachedSupply(Supply):
    """Takes values from a disk cache, and fills the cache from another supply."""

    def __init__(self, reader: Reader, cache: DiskCache, source: Supply) -> None:
        super().__init__(reader)
        self._cache = cache
        self._source = source

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> object:
        owner = self._source.locate(field, indices, extents)
        self._cache.redirect(field, indices, extents)
        return owner

    def read(self, field: str, index: int) -> Any:
        data = self._source.read(field, index)
        self._cache.store(field, index, data)
        return data

    def rest(self) -> None:
        self._source.rest()

    def close(self) -> None:
        self._source.close()
