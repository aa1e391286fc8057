"""The checksum of record files: the low 32 bits of XXH3-64."""

import ctypes
import functools
import sys
from typing import Any

import xxhash

MASK = 0xFFFFFFFF


def checksum(data: Any) -> int:
    return xxhash.xxh3_64_intdigest(data) & MASK


def digest(*parts: Any) -> str:
    """Hashes the parts to 16 hex digits: arrays by their bytes, and other values by their repr."""
    hashed = xxhash.xxh3_64()
    for part in parts:
        hashed.update(part.tobytes() if hasattr(part, "tobytes") else ascii(part).encode())
    return hashed.hexdigest()


@functools.cache
def native_hash() -> Any:
    """Returns XXH3-64 as a C function of (address, length), which kernels call without the GIL."""
    extension = ctypes.CDLL(sys.modules[xxhash.xxh3_64_intdigest.__module__].__file__)
    for name in ("XXH3_64bits_dispatch", "XXH3_64bits"):
        if hasattr(extension, name):
            return getattr(extension, name)
    return _PYTHON_HASH  # This build of xxhash hides its symbols.


def _hash_in_python(address: int, length: int) -> int:
    return xxhash.xxh3_64_intdigest(ctypes.string_at(address, length))


_PYTHON_HASH = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_int64, ctypes.c_int64)(_hash_in_python)
