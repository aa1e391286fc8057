"""The part of FFCV's C library that custom decoders call, from compiled code or from Python."""

import ctypes
from typing import Any

import numpy as np

from loaders.errors import LoaderError, UnsupportedError
from loaders.ffcv.pipeline import jitable

_memmove = ctypes.memmove


@jitable
def memcpy(source: np.ndarray, dest: np.ndarray) -> None:
    """Copies all bytes of one array to the start of another, whatever their dtypes."""
    if not (source.flags.c_contiguous and dest.flags.c_contiguous and source.nbytes <= dest.nbytes):
        raise LoaderError("memcpy needs contiguous arrays, of which the second is not the smaller.")
    _memmove(dest.ctypes.data, source.ctypes.data, source.nbytes)


def __getattr__(name: str) -> Any:
    raise UnsupportedError(f"FFCV's libffcv.{name} is not supported.")
