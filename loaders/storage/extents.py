"""Where a stored value lies, and reading it without the GIL."""

import mmap
import os
import struct
from typing import Any

import numpy as np
from numba import types

from loaders.native import Struct, c_caller, copy_bytes, int_struct, kernel, store_i64, store_u32
from loaders.storage.checksum import MASK

EXTENT = int_struct("descriptor path offset length checksum raw_size")
"""A range of an open file or, if `path` is the address of a C string, of the file of that name.

If the range is RGB pixels without a header, `raw_size` is their width << 32 | their height.
"""
RAW_PREFIX_BYTES, _RAW_MAGIC = 16, 0x57415289
NO_CHECKSUM = -1
WHOLE_FILE = -1
"""An offset: the value is all of the file, which must have the length that was found for it."""
NOT_FOR_KERNELS, IN_MEMORY = -1, -2
"""Descriptors: only Python can read the value; or `offset` is its address."""

_open = types.ExternalFunction("open", types.int32(types.int64, types.int32))
_close = types.ExternalFunction("close", types.int32(types.int32))
_lseek = types.ExternalFunction("lseek", types.int64(types.int32, types.int64, types.int32))
_pread = types.ExternalFunction("pread", types.int64(types.int32, *[types.int64] * 3))
_call_hash, _call_fadvise = c_caller("qqq"), c_caller("iiqqi")
_PAGE_BYTES, _DONT_NEED = mmap.PAGESIZE, getattr(os, "POSIX_FADV_DONTNEED", 0)
_READ_ONLY = np.int32(os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC)  # A FIFO would hang.
_FROM_END = np.int32(os.SEEK_END)
_TRIES = 3  # A signal can interrupt a read from a network share.


def with_raw_header(data: Any, raw_size: int) -> Any:
    return struct.pack("<IQI", _RAW_MAGIC, raw_size, 3) + bytes(data) if raw_size else data


@kernel
def write_raw_header(target: int, raw_size: int) -> None:
    store_u32(target, _RAW_MAGIC)
    store_i64(target + 4, raw_size)
    store_u32(target + 12, 3)


@kernel
def open_extent(extent: Struct) -> bool:
    """Opens the file of an extent that has a path, and fills in a whole file's length."""
    if extent.path:
        extent.descriptor = _open(extent.path, _READ_ONLY)
        if extent.offset == WHOLE_FILE:
            extent.offset, extent.length = 0, _lseek(np.int32(extent.descriptor), 0, _FROM_END)
    return bool(extent.descriptor != NOT_FOR_KERNELS and 0 <= extent.length < 1 << 40)


@kernel
def close_extent(extent: Struct) -> None:
    if extent.path and extent.descriptor >= 0:
        _close(np.int32(extent.descriptor))


@kernel
def drop_from_cache(extent: Struct, fadvise: int) -> None:
    """With the pages that it shares with its neighbours, since only whole ones are dropped."""
    if extent.descriptor >= 0:
        start = extent.offset & -_PAGE_BYTES
        length = extent.offset - start + extent.length + _PAGE_BYTES - 1
        _call_fadvise(fadvise, (extent.descriptor, start, length, _DONT_NEED))


@kernel
def read_extent(extent: Struct, target: int, hash_function: int) -> bool:
    """Whether all of the bytes came, and match their checksum."""
    done, failures = 0, 0
    if extent.descriptor == IN_MEMORY:
        done = extent.length
        copy_bytes(target, extent.offset, done)
    while done < extent.length:
        count = _pread(
            np.int32(extent.descriptor), target + done, extent.length - done, extent.offset + done
        )
        done += max(count, 0)
        failures += count <= 0
        if failures == _TRIES:
            return False
    if extent.checksum == NO_CHECKSUM:
        return True
    return bool(_call_hash(hash_function, (target, extent.length)) & MASK == extent.checksum)
