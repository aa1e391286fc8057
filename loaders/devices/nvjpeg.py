"""Batched JPEG decoding on the GPU, through torchvision or its successor, torchcodec."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch

from loaders.errors import LoaderError

Decode = Callable[[list[torch.Tensor], int, torch.device], list[torch.Tensor]]
"""Takes (JPEGs, channels, device), and gives uint8 (channels, height, width) tensors."""
_MODES = {1: "GRAY", 3: "RGB"}
_EXIF, _COMMENT, _SCAN = 0xE1, 0xFE, 0xDA


@functools.cache
def find_decoder() -> Decode:
    if io := _module_with_decoder("torchvision.io"):
        return lambda jpegs, channels, where: io.decode_jpeg(
            jpegs, mode=io.ImageReadMode[_MODES[channels]], device=where
        )
    if codec := _module_with_decoder("torchcodec.decoders"):
        return lambda jpegs, channels, where: codec.decode_jpeg(
            list(map(_without_exif, jpegs)), mode=_MODES[channels], device=where
        )
    raise LoaderError("decode='gpu' needs torchvision's JPEG decoder, or torchcodec 0.16 or later.")


def _without_exif(jpeg: torch.Tensor) -> torch.Tensor:
    """In place. torchcodec applies any orientation, even where the field is not to be upright."""
    data, place = jpeg.numpy().data, 2
    while place + 4 <= len(data) and (marker := data[place + 1]) != _SCAN:
        if marker == _EXIF:
            data[place + 1] = _COMMENT
        is_padding = marker == 0xFF
        place += 1 if is_padding else 2 + (data[place + 2] << 8 | data[place + 3])
    return jpeg


def _module_with_decoder(name: str) -> Any:
    try:
        module = importlib.import_module(name)
    except (ImportError, RuntimeError):  # The second is a build that does not match torch.
        return None
    return module if hasattr(module, "decode_jpeg") else None
