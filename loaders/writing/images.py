"""One source image to its stored form, as the write settings say."""

import os
from pathlib import Path
from typing import Any

from PIL import Image

from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.imaging.encode import encode_compressed, encode_raw
from loaders.settings import WriteSettings

_GOLDEN_RATIO_64 = 0x9E3779B97F4A7C15


def store_image(
    value: Any, channels: int, position: int, settings: WriteSettings
) -> tuple[bytes, tuple[int, int]]:
    """The bytes to store, and their upright height and width."""
    data = file_bytes(value)
    image = in_memory(value) if data is None else formats.open_image(data)
    if settings.write_mode == "original":
        if data is None:
            raise OriginalBytesError(
                "write_mode='original' keeps the bytes of image files, but the source gives "
                "decoded images. Give a folder, paths or bytes; 'raw' keeps pixels exactly."
            )
        size = formats.upright_size(image)
        image.draft(None, (1, 1))  # All of the data is still checked, at an eighth of the size.
        formats.to_channels(image, channels)
        return data, size

    image = _capped(image, channels, settings, is_ours=data is not None)
    if _is_compressed(image.height * image.width * channels, position, settings):
        stored = encode_compressed(image, settings.jpeg_quality)
    else:
        stored = encode_raw(image)
    return stored, (image.height, image.width)


class OriginalBytesError(LoaderError):
    """A fault of the settings, so it is never skipped as if it were one sample's."""


def capped_size(height: int, width: int, settings: WriteSettings) -> tuple[int, int]:
    scale = min(
        1.0,
        (settings.max_resolution or max(height, width)) / max(height, width),
        (settings.max_short_side or min(height, width)) / min(height, width),
    )
    return max(round(height * scale), 1), max(round(width * scale), 1)


def file_bytes(value: Any) -> bytes | None:
    if isinstance(value, str | os.PathLike):
        try:
            return Path(value).read_bytes()
        except (OSError, ValueError) as error:
            raise LoaderError(f"it cannot be read: {error}") from error
    return bytes(value) if isinstance(value, bytes | bytearray | memoryview) else None


def in_memory(value: Any) -> Image.Image:
    if not isinstance(value, Image.Image):
        if not hasattr(value, "__array__"):
            raise LoaderError(f"a {type(value).__name__} is not an image")
        return formats.from_array(value)
    formats.check_pixel_count(value.height, value.width)
    return value


def _capped(
    image: Image.Image, channels: int, settings: WriteSettings, is_ours: bool
) -> Image.Image:
    """Upright and within the caps. An image that the user opened is taken as it stands."""
    orientation = formats.orientation(image) if is_ours else 1
    height, width = capped_size(image.height, image.width, settings)
    # Decoding at a half, a quarter or an eighth is much faster, and still leaves detail to spare.
    drafted = image.draft(None, (2 * width, 2 * height)) if is_ours else None
    image = formats.to_channels(image, channels)
    if image.size != (width, height):
        box = drafted[1] if drafted else None
        if channels == 4:  # Band by band: Pillow would weight the colours by the fourth channel.
            bands = [
                band.resize((width, height), Image.Resampling.BICUBIC, box)
                for band in image.split()
            ]
            image = Image.merge("RGBA", bands)
        else:
            image = image.resize((width, height), Image.Resampling.BICUBIC, box)
    return formats.upright(image, orientation)


def _is_compressed(raw_bytes: int, position: int, settings: WriteSettings) -> bool:
    if settings.write_mode == "smart":
        return raw_bytes > settings.smart_threshold
    if settings.write_mode == "proportion":
        # Multiples of the golden ratio spread evenly, so every run of samples gets its share.
        return (position + 1) * _GOLDEN_RATIO_64 % 2**64 < settings.compress_probability * 2**64
    return settings.write_mode == "jpg"
