"""One source image to its stored form, as the write settings say."""

import os
from pathlib import Path
from typing import Any

from PIL import Image

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.imaging.checking import check_decodes
from loaders.imaging.encode import encode_compressed, encode_raw
from loaders.imaging.lossless import with_markers
from loaders.settings import WriteSettings

_GOLDEN_RATIO_64 = 0x9E3779B97F4A7C15


def store_image(
    value: Any, field: fields.Image, position: int, settings: WriteSettings
) -> tuple[bytes, tuple[int, int]]:
    """The bytes to store, and the height and width that they decode to."""
    data = file_bytes(value)
    image = in_memory(value) if data is None else formats.open_image(data)
    if settings.write_mode == "original":
        if data is None:
            raise OriginalBytesError(
                "write_mode='original' keeps the bytes of image files, but the source gives "
                "decoded images. Give a folder, paths or bytes; 'raw' keeps pixels exactly."
            )
        size = formats.decoded_size(image, field.upright)
        stored = with_markers(data, image) if settings.restart_markers else data
        check_decodes(data, image)
        return stored, size

    height, width = capped_size(image.height, image.width, settings)
    is_compressed = _is_compressed(height * width * field.channels, position, settings)
    if data is None:  # An image that the user opened is taken as it stands.
        image = _resized(formats.to_channels(image, field.channels), (width, height), None)
    else:
        image = _decoded(image, field, (width, height), is_compressed)
    stored = encode_compressed(image, settings.jpeg_quality) if is_compressed else encode_raw(image)
    return stored, (image.height, image.width)


def check_image(value: Any) -> None:
    """Raises what storing it would, in a fraction of the time."""
    if (data := file_bytes(value)) is None:
        in_memory(value)
    else:
        check_decodes(data, formats.open_image(data))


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


def _decoded(
    image: Image.Image, field: fields.Image, size: tuple[int, int], for_jpeg: bool
) -> Image.Image:
    orientation = formats.orientation(image) if field.upright else 1
    # From one JPEG to another, colours need not go through RGB.
    stays_ycbcr = for_jpeg and field.channels == 3 and _is_ycbcr(image)
    # Decoding at a half, a quarter or an eighth is much faster, and still leaves detail to spare.
    drafted = image.draft("YCbCr" if stays_ycbcr else None, (2 * size[0], 2 * size[1]))
    if stays_ycbcr:
        with formats.reporting_bad_images():
            image.load()
    else:
        image = formats.to_channels(image, field.channels)
    return formats.upright(_resized(image, size, drafted[1] if drafted else None), orientation)


def _is_ycbcr(image: Any) -> bool:
    is_colour_jpeg = image.format == "JPEG" and image.mode == "RGB"
    return bool(
        is_colour_jpeg
        and image.info.get("adobe_transform", 1) == 1
        and image.layer[0][0] != ord("R")
    )


def _resized(image: Image.Image, size: tuple[int, int], box: Any) -> Image.Image:
    if image.size == size:
        return image
    if image.mode == "RGBA":  # Band by band: Pillow would weight the colours by the fourth channel.
        return Image.merge("RGBA", [_resized(band, size, box) for band in image.split()])
    return image.resize(size, Image.Resampling.BICUBIC, box)


def _is_compressed(raw_bytes: int, position: int, settings: WriteSettings) -> bool:
    if settings.write_mode == "smart":
        return raw_bytes > settings.smart_threshold
    if settings.write_mode == "proportion":
        # Multiples of the golden ratio spread evenly, so every run of samples gets its share.
        return (position + 1) * _GOLDEN_RATIO_64 % 2**64 < settings.compress_probability * 2**64
    return settings.write_mode == "jpg"
