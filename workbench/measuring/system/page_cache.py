"""Putting a dataset's own files into the page cache or out of it, and checking that it worked."""

import contextlib
import ctypes
import math
import mmap
import os
import time
from pathlib import Path

import numpy as np

from loaders.introspection import time_reads
from loaders.sources import Reader
from loaders.storage import EXTENT, WHOLE_FILE, Location
from loaders.threads import ThreadPool
from workbench.measuring.data.selection import evenly_spaced
from workbench.results.base import Cache, Storage
from workbench.results.profile import CacheState

_LIBC = ctypes.CDLL(None)
_THREADS = 32
_CHUNK_BYTES = 1 << 22
_CHECKED_SAMPLES = 32
_TOLERANCE = 0.05
"""The share of pages that may be in the wrong state, with the state still counted as verified."""
_TO_THE_END = 1 << 62
_MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs")
_NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "fuse",
    "lustre",
    "ceph",
    "gpfs",
    "beegfs",
    "weka",
    "9p",
    "virtiofs",
)


def prepare(reader: Reader, indices: np.ndarray, cache: Cache) -> bool:
    """Makes these samples warm or cold, and tells whether the kernel confirms it."""
    if not reader.blobs:
        return False
    if reader.is_remote:
        return cache == "cold"
    if cache == "warm":
        if resident_share(reader, indices) != 1:
            time_reads(reader, np.unique(indices), _THREADS)
        return (resident_share(reader, indices) or 0) > 1 - _TOLERANCE
    with ThreadPool(_THREADS) as pool:
        list(pool.map(_evict, reader.files(indices)))
    share = resident_share(reader, indices)
    return share is not None and share < _TOLERANCE


def prepare_whole_files(paths: list[str], cache: Cache, seconds: float) -> bool:
    """Makes large files warm or cold, if that takes no longer than `seconds`, and checks it."""
    end_s = time.monotonic() + seconds
    shares = []
    for path in paths:
        if cache == "cold":
            _evict(Path(path))
        with open(path, "rb", buffering=0) as file:
            while cache == "warm" and time.monotonic() < end_s and file.read(_CHUNK_BYTES):
                pass
            pages = _resident_pages(file.fileno(), 0, _TO_THE_END)
        shares.append(pages.mean() if len(pages) else cache == "warm")
        if time.monotonic() > end_s and cache == "warm":
            return False
    share = float(np.mean(shares))
    return share > 1 - _TOLERANCE if cache == "warm" else share < _TOLERANCE


def describe(cache: Cache, verified: bool, storage: Storage) -> CacheState:
    """Gives the state that was asked for, with a note on any reason to doubt it."""
    notes = []
    if storage.is_remote:
        notes.append("Object storage is never cached on this host, so every run is a cold one.")
    elif cache == "cold" and not verified:
        if storage.file_system in _MEMORY_FILE_SYSTEMS:
            reason = f"{storage.file_system} keeps its files in memory"
        elif not hasattr(os, "posix_fadvise"):
            reason = "this system cannot drop one file from its cache"
        else:
            reason = (
                "the files still show as cached (a process may have mapped them, or they may be "
                "another user's)"
            )
        notes.append(f"Cold is not verified, because {reason}. The figures may be warm ones.")
    elif cache == "cold" and storage.file_system.startswith(_NETWORK_FILE_SYSTEMS):
        notes.append(f"Cold on this host. The {storage.file_system} server may still be caching.")
    elif not verified:
        notes.append("Warm is not verified: the files did not all stay in the page cache.")
    return CacheState(asked=cache, verified=verified, notes=notes)


def _evict(path: Location) -> None:
    """Drops one file from the page cache, where the system allows that."""
    with contextlib.suppress(OSError, AttributeError), open(path, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if _resident_pages(file.fileno(), 0, mmap.PAGESIZE).any():  # Dirty pages are kept.
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def resident_share(reader: Reader, indices: np.ndarray) -> float | None:
    """The share of these samples' pages that is cached, judged by a few, if that can be told."""
    chosen = indices[evenly_spaced(len(indices), _CHECKED_SAMPLES)]
    extents = np.zeros(len(chosen), EXTENT)
    reader.locate(reader.blobs[0], chosen, extents)

    def pages(n: int) -> np.ndarray:
        offset, length = extents[["offset", "length"]][n].item()
        if offset == WHOLE_FILE:
            offset = 0
            length = _TO_THE_END
        with open(reader.files(chosen[n : n + 1])[0], "rb", buffering=0) as file:
            return _resident_pages(file.fileno(), offset, length)

    try:
        with ThreadPool(_THREADS) as pool:
            resident = np.concatenate(list(pool.map(pages, range(len(chosen)))))
    except (OSError, IndexError):  # IndexError: a dataset in memory has no files.
        return None
    return float(resident.mean()) if len(resident) else None


def _resident_pages(descriptor: int, offset: int, length: int) -> np.ndarray:
    """Gives 1 for each page of a file's range that is cached, and 0 for each that is not."""
    start = offset - offset % mmap.ALLOCATIONGRANULARITY
    length = min(offset + length, os.fstat(descriptor).st_size) - start
    flags = np.zeros(max(math.ceil(length / mmap.PAGESIZE), 0), np.uint8)
    if length > 0:
        with mmap.mmap(descriptor, length, prot=mmap.PROT_READ, offset=start) as mapped:
            address = np.frombuffer(mapped, np.uint8).ctypes.data
            arguments = ctypes.c_void_p(address), ctypes.c_size_t(length), flags.ctypes
            if _LIBC.mincore(*arguments):
                raise OSError("mincore failed")
    return flags & 1
