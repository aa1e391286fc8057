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
from loaders.fields import Image
from loaders.interrupts import Finalizer
from loaders.loading.supply.base import Supply
from loaders.native import int_struct
from loaders.records.base import Reader
from loaders.storage.checksum import MASK, checksum
from loaders.storage.extents import NOT_FOR_KERNELS
from loaders.storage.files import reporting_os_errors

_ENTRY = int_struct("end length checksum")
"""`end` is 0 for a value that has no copy."""
_USED_SHARE = 0.9


class DiskCache:
    """A Supply, for one epoch."""

    def __init__(self, reader: Reader, folder: Path, limit_bytes: float | None) -> None:
        self.behind: Supply = reader
        self._fields, self._lock = reader.blobs, threading.Lock()
        self._images = [name for name in reader.blobs if isinstance(reader.fields[name], Image)]
        self._folder = folder / f"{reader.path.name[:50]}-{reader.fingerprint()}"
        size_bytes = max(len(reader) * len(self._fields), 1) * _ENTRY.itemsize
        with reporting_os_errors("stage data in", folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._data, self._index = self._open("data", os.O_APPEND), self._open("index", 0)
            if os.fstat(self._index).st_size < size_bytes:
                os.ftruncate(self._index, size_bytes)
            if hasattr(os, "posix_fallocate"):  # On a full tmpfs, touching a hole is a crash.
                os.posix_fallocate(self._index, 0, size_bytes)
            mapped = mmap.mmap(self._index, size_bytes, prot=mmap.PROT_READ)
            # With what is staged, or each epoch would take most of what the last one left.
            room = _USED_SHARE * (os.fstat(self._data).st_size + shutil.disk_usage(folder).free)
        self._entries = np.frombuffer(mapped, _ENTRY, len(reader) * len(self._fields)).reshape(
            len(reader), -1
        )
        self._limit_bytes = min(room, limit_bytes or room)
        self._failure: OSError | None = None

    def _open(self, name: str, flags: int) -> int:
        descriptor = os.open(self._folder / name, os.O_RDWR | os.O_CREAT | flags, 0o666)
        Finalizer(self, os.close, descriptor)
        return descriptor

    def lacking(self, fields: list[str], indices: np.ndarray) -> np.ndarray:
        lacks = (self._entries["end"][:, list(map(self._fields.index, fields))] == 0).any(axis=1)
        return np.asarray(indices[lacks[indices]])

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> Any:
        if self._failure and self._limit_bytes:
            self._limit_bytes = 0
            warn(f"No more is staged in {self._folder}: {self._failure.strerror}.")
        kept = self.behind.locate(field, indices, extents)
        entries, size_bytes = (
            self._entries[indices, self._fields.index(field)],
            os.fstat(self._data).st_size,
        )
        is_here = (
            (entries["end"] > 0)
            & (entries["length"] >= 0)
            & (entries["length"] <= entries["end"])
            & (entries["end"] <= size_bytes)
        )
        if field not in self._images:  # Room has been made for the length that the source gave.
            is_here &= entries["length"] == extents["length"]
        if size_bytes < self._limit_bytes:  # So that they come through `read`.
            extents["descriptor"], extents["path"] = NOT_FOR_KERNELS, 0
        entries = entries[is_here]
        for name, values in (
            ("descriptor", self._data),
            ("path", 0),
            ("raw_size", 0),
            ("offset", entries["end"] - entries["length"]),
            ("length", entries["length"]),
            ("checksum", entries["checksum"] & MASK),
        ):
            extents[name][is_here] = values
        return kept

    def read(self, field: str, index: int) -> Any:
        data = self.behind.read(field, index)
        try:
            with self._lock:  # Other processes have their own positions, but not other threads.
                if self._failure or os.fstat(self._data).st_size + len(data) > self._limit_bytes:
                    return data
                is_whole = os.write(self._data, data) == len(data)
                end = os.lseek(self._data, 0, os.SEEK_CUR)
            place = (index * len(self._fields) + self._fields.index(field)) * _ENTRY.itemsize
            if is_whole:
                os.pwrite(
                    self._index, np.array((end, len(data), checksum(data)), _ENTRY).tobytes(), place
                )
        except OSError as error:
            self._failure = error
        return data
