"""Putting a dataset's own files into the page cache or out of it, and checking that it worked."""

import contextlib
import ctypes
import mmap
import os

import numpy as np

from loaders.introspection import time_reads
from loaders.sources import Reader
from loaders.storage import EXTENT, WHOLE_FILE, Location
from loaders.threads import ThreadPool
from workbench.measuring.data.selection import evenly_spaced
from workbench.results.base import Cache, Storage
from workbench.results.profile import CacheState

_LIBC = ctypes.CDLL(None)
_THREADS, _CHECKED_SAMPLES, _TOLERANCE = 32, 32, 0.05
_IN_MEMORY = ("tmpfs", "ramfs")
_REMOTE = (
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


def describe(cache: Cache, verified: bool, place: Storage) -> CacheState:
    notes = []
    if place.is_remote:
        notes.append("Object storage is never cached on this host, so every run is a cold one.")
    elif cache == "cold" and not verified:
        if place.file_system in _IN_MEMORY:
            reason = f"{place.file_system} keeps its files in memory"
        elif not hasattr(os, "posix_fadvise"):
            reason = "this system cannot drop one file from its cache"
        else:
            reason = "the files still show as cached (mapped by a process, or not yours)"
        notes.append(f"Cold is not verified, because {reason}. The figures may be warm ones.")
    elif cache == "cold" and place.file_system.startswith(_REMOTE):
        notes.append(f"Cold on this host. The {place.file_system} server may still be caching.")
    elif not verified:
        notes.append("Warm is not verified: the files did not all stay in the page cache.")
    return CacheState(asked=cache, verified=verified, notes=notes)


def _evict(path: Location) -> None:
    with contextlib.suppress(OSError, AttributeError), open(path, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if _resident_pages(file.fileno(), 0, mmap.PAGESIZE).any():  # Dirty pages are kept.
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def resident_share(reader: Reader, indices: np.ndarray) -> float | None:
    """The share of a spread of these samples that is in the page cache, if that can be told."""
    chosen = indices[evenly_spaced(len(indices), _CHECKED_SAMPLES)]
    extents = np.zeros(len(chosen), EXTENT)
    reader.locate(reader.blobs[0], chosen, extents)

    def pages(n: int) -> np.ndarray:
        offset, length = extents[["offset", "length"]][n].item()
        with open(reader.files(chosen[n : n + 1])[0], "rb", buffering=0) as file:
            return _resident_pages(
                file.fileno(), *((0, 1 << 62) if offset == WHOLE_FILE else (offset, length))
            )

    try:
        with ThreadPool(_THREADS) as pool:
            resident = np.concatenate(list(pool.map(pages, range(len(chosen)))))
    except (OSError, IndexError):  # The second is a dataset that is in memory.
        return None
    return float(resident.mean()) if len(resident) else None


def _resident_pages(descriptor: int, offset: int, length: int) -> np.ndarray:
    start = offset - offset % mmap.ALLOCATIONGRANULARITY
    length = min(offset + length, os.fstat(descriptor).st_size) - start
    flags = np.zeros(max(-(-length // mmap.PAGESIZE), 0), np.uint8)
    if length > 0:
        with mmap.mmap(descriptor, length, prot=mmap.PROT_READ, offset=start) as mapped:
            address = np.frombuffer(mapped, np.uint8).ctypes.data
            arguments = ctypes.c_void_p(address), ctypes.c_size_t(length), flags.ctypes
            if _LIBC.mincore(*arguments):
                raise OSError("mincore failed")
    return flags & 1
