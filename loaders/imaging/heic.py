"""HEIC, the format of phones' photos, which needs an extra."""

import importlib
import io
from typing import cast

from PIL import Image

from loaders.errors import MissingDecoderError

_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs"}
_MAX_BRANDS_END = 64


def is_heic(data: bytes) -> bool:
    """Whether a file lists one of HEIC's brands. AVIF has the same container, and other brands."""
    if data[4:8] != b"ftyp":
        return False
    end = min(int.from_bytes(data[:4]), _MAX_BRANDS_END)
    return any(data[start : start + 4] in _BRANDS for start in range(8, end, 4))


def open_heic(data: bytes) -> Image.Image:
    """Opens a HEIC file, upright. The plugin is not registered, which would change Pillow."""
    try:
        plugin = importlib.import_module("pillow_heif")
    except ImportError as error:
        raise MissingDecoderError(
            "The data has HEIC photos, and reading those needs pillow-heif, which the extra [heic] "
            "installs."
        ) from error
    try:
        return cast(Image.Image, plugin.HeifImageFile(io.BytesIO(data)))
    except SyntaxError as error:
        raise ValueError(f"its HEIC data is damaged ({str(error).strip()})") from error
