"""Adding restart markers to a JPEG. Its coefficients stay as they are, and so do its pixels."""

import ctypes
import functools
from typing import Any

from PIL import Image

from loaders.errors import LoaderError
from loaders.imaging import turbo
from loaders.imaging.encode import encode_compressed, restart_interval

_FOR_TRANSFORMS = 2

# The numbers of TurboJPEG's parameters.
_STOP_ON_WARNING = 0
_OPTIMIZE = 11
_SCAN_LIMIT = 13
_RESTART_BLOCKS = 18

_TRANSFORM_BYTES = 40  # A tjtransform of zeros changes nothing.
_RESTART_INTERVAL_SEGMENT = b"\xff\xdd\x00\x04"


def can_add_markers() -> bool:
    """Whether this machine's libjpeg-turbo can add restart markers to a JPEG."""
    return _adds_markers(turbo.find_library())


def check_can_add_markers() -> None:
    """Raises a LoaderError unless restart markers can be added on this machine."""
    if not can_add_markers():
        raise LoaderError(
            "restart_markers needs libjpeg-turbo 3.1 or later, and this machine has "
            f"{turbo.describe(turbo.find_library())}. "
            f"conda-forge has it, and {turbo.VARIABLE} can name the library."
        )


@functools.cache
def _adds_markers(library: Any) -> bool:
    """Tries the library on a small JPEG, and tells whether the result has restart markers."""
    if not hasattr(library, "tj3Transform"):
        return False
    library.tj3Init.restype = ctypes.c_void_p
    marked = _rewrite_jpeg(library, encode_compressed(Image.new("L", (64, 8)), 50), 1)
    return _RESTART_INTERVAL_SEGMENT + b"\0\1" in (marked or b"")


def with_markers(data: bytes, image: Any) -> bytes:
    """Gives the image file with restart markers added. `image` is `data`, opened.

    Any file but a grey or colour JPEG, and one that libjpeg warns of, is given back as it is.
    """
    if image.format != "JPEG" or image.layers not in (1, 3):
        return data
    mcu_width = 8 * max(layer[1] for layer in image.layer) if image.layers == 3 else 8
    interval = restart_interval(image.width, mcu_width)
    return _rewrite_jpeg(turbo.find_library(), data, interval) or data


def _rewrite_jpeg(library: Any, data: bytes, interval: int) -> bytes | None:
    """Codes the same coefficients with a marker every `interval` MCUs. Gives None on failure."""
    handle = ctypes.c_void_p(library.tj3Init(_FOR_TRANSFORMS))
    result, length = ctypes.c_void_p(), ctypes.c_size_t()
    try:
        settings = {_STOP_ON_WARNING: 1, _OPTIMIZE: 1, _SCAN_LIMIT: 500, _RESTART_BLOCKS: interval}
        for setting, value in settings.items():
            library.tj3Set(handle, setting, value)
        source, target = (data, ctypes.c_size_t(len(data))), map(ctypes.byref, (result, length))
        transform = ctypes.create_string_buffer(_TRANSFORM_BYTES)
        failed = library.tj3Transform(handle, *source, 1, *target, transform)
        return None if failed else ctypes.string_at(result, length.value)
    finally:
        library.tj3Free(result)
        library.tj3Destroy(handle)
