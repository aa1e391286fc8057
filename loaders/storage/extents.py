"""Extents, which say where a stored value is, and the kernels that read them without the GIL."""

import mmap
import os
import struct
from typing import Any

import numpy as np
from numba import types

from loaders.native import Struct, c_caller, copy_bytes, int_struct, kernel, store_i64
from loaders.storage.checksum import MASK

EXTENT = int_struct("descriptor path offset length checksum raw_size index_offset index_length")
"""A range of an open file or, if `path` is the address of a C string, of the file of that name.

If the range is RGB pixels without a header, `raw_size` is their width << 32 | their height.
If it is a JPEG whose entry index is stored in the same file, the last two give that range.
"""
NO_CHECKSUM = -1
"""A checksum: the value is not checked."""
WHOLE_FILE = -1
"""An offset: the value is all of the file, which must have the length that was found for it."""
NOT_FOR_KERNELS = -1
"""A descriptor: only Python can read the value, unless the extent has a `path`."""
IN_MEMORY = -2
"""A descriptor: the value is in memory, and `offset` is its address."""

_RAW_HEADER = struct.Struct("<4sQI")
"""The header of a raw image: magic, `raw_size` (which reads as height, then width) and channels.

imaging/formats.py defines it too, since the two packages may not import each other. A test holds
them equal.
"""
RAW_PREFIX_BYTES = _RAW_HEADER.size
_RAW_MAGIC = b"\x89RAW"
_RAW_CHANNELS = 3
_RAW_SIZE_OFFSET = len(_RAW_MAGIC)
_BLANK_RAW_START, _BLANK_RAW_END = struct.unpack(
    "<qq", _RAW_HEADER.pack(_RAW_MAGIC, 0, _RAW_CHANNELS)
)
"""The two 8-byte words of a header whose size is still to be filled in."""

_open = types.ExternalFunction("open", types.int32(types.int64, types.int32))
_close = types.ExternalFunction("close", types.int32(types.int32))
_lseek = types.ExternalFunction("lseek", types.int64(types.int32, types.int64, types.int32))
_pread = types.ExternalFunction("pread", types.int64(types.int32, *[types.int64] * 3))
_call_hash = c_caller("qqq")
_call_fadvise = c_caller("iiqqi")
_PAGE_BYTES = mmap.PAGESIZE
_DONT_NEED = getattr(os, "POSIX_FADV_DONTNEED", 0)
_MAX_VALUE_BYTES = 1 << 40
_READ_ONLY = np.int32(os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC)  # A FIFO would hang.
_FROM_END = np.int32(os.SEEK_END)
_TRIES = 3  # A signal can interrupt a read from a network share.


def with_raw_header(data: Any, raw_size: int) -> Any:
    """Makes a raw image of bare RGB pixels. If `raw_size` is 0, returns the buffer as it is."""
    if not raw_size:
        return data
    return _RAW_HEADER.pack(_RAW_MAGIC, raw_size, _RAW_CHANNELS) + bytes(data)


@kernel
def write_raw_header(target: int, raw_size: int) -> None:
    """Writes the header that `with_raw_header` adds, at the address `target`."""
    store_i64(target, _BLANK_RAW_START)
    store_i64(target + 8, _BLANK_RAW_END)
    store_i64(target + _RAW_SIZE_OFFSET, raw_size)


@kernel
def open_extent(extent: Struct) -> bool:
    """Opens the file of an extent that has a path, and fills in a whole file's length.

    Returns whether a kernel can read the extent.
    """
    if extent.path:
        extent.descriptor = _open(extent.path, _READ_ONLY)
        if extent.offset == WHOLE_FILE:
            extent.offset = 0
            extent.length = _lseek(np.int32(extent.descriptor), 0, _FROM_END)
    return bool(extent.descriptor != NOT_FOR_KERNELS and 0 <= extent.length < _MAX_VALUE_BYTES)


@kernel
def close_extent(extent: Struct) -> None:
    """Closes the file, if `open_extent` opened it."""
    if extent.path and extent.descriptor >= 0:
        _close(np.int32(extent.descriptor))


@kernel
def drop_from_cache(extent: Struct, fadvise: int) -> None:
    """Drops an extent from the page cache, given the address of posix_fadvise.

    Only whole pages can be dropped, so this includes those that it shares with its neighbours.
    """
    for offset, size in (extent.offset, extent.length), (extent.index_offset, extent.index_length):
        if extent.descriptor >= 0 and size:
            start = offset & -_PAGE_BYTES
            length = offset - start + size + _PAGE_BYTES - 1
            _call_fadvise(fadvise, (extent.descriptor, start, length, _DONT_NEED))


@kernel
def read_entry_index(extent: Struct, target: int) -> None:
    """Reads an extent's entry index to `target`, and sets its length to what came.

    An index proves itself when it is used, so nothing is checked here.
    """
    count = _pread(np.int32(extent.descriptor), target, extent.index_length, extent.index_offset)
    extent.index_length = max(count, 0)


@kernel
def read_extent(extent: Struct, target: int, hash_function: int) -> bool:
    """Reads an extent to the address `target`. Returns whether it came whole and is undamaged."""
    done = 0
    failures = 0
    if extent.descriptor == IN_MEMORY:
        done = extent.length
        copy_bytes(target, extent.offset, done)
    while done < extent.length:
        remaining = extent.length - done
        count = _pread(np.int32(extent.descriptor), target + done, remaining, extent.offset + done)
        done += max(count, 0)
        failures += count <= 0
        if failures == _TRIES:
            return False
    if extent.checksum == NO_CHECKSUM:
        return True
    return bool(_call_hash(hash_function, (target, extent.length)) & MASK == extent.checksum)
