"""Batched JPEG decoding on the GPU, through torchvision or its successor, torchcodec."""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType

import torch

from loaders.errors import LoaderError

Decode = Callable[[list[torch.Tensor], int, torch.device], list[torch.Tensor]]
"""A function from (JPEGs, channels, device) to uint8 (channels, height, width) tensors."""
_MODES = {1: "GRAY", 3: "RGB"}

# JPEG markers.
_EXIF = 0xE1
_COMMENT = 0xFE
_SCAN = 0xDA
_PADDING = 0xFF


@functools.cache
def find_decoder() -> Decode:
    """Finds a batched JPEG decoder: torchvision's, or else torchcodec's."""
    if io := _module_with_decoder("torchvision.io"):
        return lambda jpegs, channels, where: io.decode_jpeg(
            jpegs, mode=io.ImageReadMode[_MODES[channels]], device=where
        )
    if codec := _module_with_decoder("torchcodec.decoders"):
        return lambda jpegs, channels, where: codec.decode_jpeg(
            list(map(_hide_exif, jpegs)), mode=_MODES[channels], device=where
        )
    raise LoaderError("decode='gpu' needs torchvision's JPEG decoder, or torchcodec 0.16 or later.")


def _hide_exif(jpeg: torch.Tensor) -> torch.Tensor:
    """Turns a JPEG's EXIF segments into comments, in place, and returns it.

    torchcodec applies any orientation that it finds, even where the field is not to be upright.
    """
    data = jpeg.numpy().data
    offset = 2  # After the marker that starts the image.
    while offset + 4 <= len(data):
        marker = data[offset + 1]
        if marker == _SCAN:
            break
        if marker == _EXIF:
            data[offset + 1] = _COMMENT
        if marker == _PADDING:
            offset += 1
        else:
            offset += 2 + int.from_bytes(data[offset + 2 : offset + 4], "big")
    return jpeg


def _module_with_decoder(name: str) -> ModuleType | None:
    """Imports the module, if that works and it has a `decode_jpeg`."""
    try:
        module = importlib.import_module(name)
    except (ImportError, RuntimeError):  # The second is a build that does not match torch.
        return None
    return module if hasattr(module, "decode_jpeg") else None
