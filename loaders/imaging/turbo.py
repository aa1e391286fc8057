"""Finding the system's TurboJPEG library.

Only calls that libjpeg-turbo 2 and 3 share are used, so they are bound here. PyTurboJPEG's own
binding would refuse one version or the other; it is asked only where libraries are kept.
"""

import ctypes
import functools
import os
import platform
import sys
from pathlib import Path

import turbojpeg

from loaders.errors import LoaderError

VARIABLE = "LOADERS_TURBOJPEG"
_CALLS = ("tjInitDecompress", "tjDestroy", "tjDecompress2", "tjDecompressToYUVPlanes")


def find_library() -> ctypes.CDLL | None:
    """Finds the library that the environment variable names, or else the system's.

    Gives None if the system has none, or if the variable is "none".
    """
    return _find_library(os.environ.get(VARIABLE, ""))


def describe(library: ctypes.CDLL | None) -> str:
    """Names what decodes JPEGs, given the result of `find_library`."""
    if library is None:
        return "simplejpeg"
    return f"libjpeg-turbo {3 if hasattr(library, 'tj3Get') else 2}"


@functools.cache
def _find_library(chosen: str) -> ctypes.CDLL | None:
    """Loads the library at `chosen`, or if that is empty the first usable one of the system."""
    if chosen == "none":
        return None
    name = "libturbojpeg.0.dylib" if sys.platform == "darwin" else "libturbojpeg.so.0"
    usual = turbojpeg.DEFAULT_LIB_PATHS.get(platform.system(), [])
    for path in [chosen] if chosen else [str(Path(sys.prefix, "lib", name)), name, *usual]:
        try:
            library = ctypes.CDLL(path)
            for call in _CALLS:
                getattr(library, call)
        except (OSError, AttributeError) as error:
            if chosen:
                raise LoaderError(f"{VARIABLE} names no usable TurboJPEG: {error}") from error
        else:
            library.tjInitDecompress.restype = ctypes.c_void_p
            library.tjDestroy.argtypes = [ctypes.c_void_p]
            return library
    return None
