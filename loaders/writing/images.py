"""One source image to its stored form, as the write settings say."""

from typing import Any

import numpy as np
import simplejpeg
from PIL import Image

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.imaging.checking import check_decodes
from loaders.imaging.encode import encode_compressed, encode_raw
from loaders.imaging.formats import as_pil_image, file_bytes
from loaders.imaging.lossless import with_markers
from loaders.imaging.resizing import empty_pixels, resize_image
from loaders.settings import WriteSettings
from loaders.transforms.spatial import FILTERS

_GOLDEN_RATIO_64 = 0x9E3779B97F4A7C15


def store_image(
    value: Any, field: fields.Image, position: int, settings: WriteSettings
) -> tuple[bytes, tuple[int, int]]:
    """The bytes to store, and the height and width that they decode to."""
    data = file_bytes(value)
    image = as_pil_image(value) if data is None else formats.open_image(data)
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

    height, width = settings.capped_size(image.height, image.width)
    is_compressed = _is_compressed(height * width * field.channels, position, settings)
    image = _capped(image, data, field, (height, width), settings.interpolation)
    stored = (
        encode_compressed(image, settings.jpeg_quality, settings.jpeg_optimize)
        if is_compressed
        else encode_raw(image)
    )
    return stored, (image.height, image.width)


def is_left_turned(value: Any) -> bool:
    """Whether it is a PIL image with an EXIF orientation, which storing does not apply.

    Pillow keeps the tag through a user's own rotations, and their masks and boxes match the pixels
    as they lie, so turning it here could be wrong.
    """
    return isinstance(value, Image.Image) and formats.orientation(value) > 1


def check_image(value: Any) -> None:
    """Raises what storing it would, in a fraction of the time."""
    if (data := file_bytes(value)) is None:
        as_pil_image(value)
    else:
        check_decodes(data, formats.open_image(data))


class OriginalBytesError(LoaderError):
    """A fault of the settings, so it is never skipped as if it were one sample's."""


def _capped(
    image: Image.Image,
    data: bytes | None,
    field: fields.Image,
    size: tuple[int, int],
    interpolation: str,
) -> Image.Image:
    """Upright and of this size.

    An image that the user opened, so has no `data`, is taken as it stands.
    """
    orientation = formats.orientation(image) if data and field.upright else 1
    # Decoding at a half, a quarter or an eighth is much faster, and still leaves detail to spare.
    drafted = image.draft(None, (2 * size[1], 2 * size[0])) if data else None
    is_resized = image.size != size[::-1]
    pixels = (
        _quickly_decoded(data, image, 3 if is_resized else 4)
        if data and field.channels == 3
        else None
    )
    if pixels is None:
        image = formats.to_channels(image, field.channels)
        if not is_resized:
            return formats.upright(image, orientation)
        pixels = empty_pixels(image.height, image.width, len(image.getbands()))
        pixels[...] = formats.to_array(image)
    if is_resized:
        pixels = resize_image(
            pixels,
            size,
            drafted[1][:1:-1] if drafted else pixels.shape[:2],
            FILTERS.index(interpolation),
        )
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    else:
        image = Image.frombuffer("RGBX", image.size, pixels, "raw", "RGBX", 0, 1)
    return formats.upright(image, orientation)


def _quickly_decoded(data: bytes, image: Image.Image, channels: int) -> np.ndarray | None:
    """A colour JPEG, to Pillow's pixels in one call. None leaves it to Pillow."""
    if image.format != "JPEG" or image.mode != "RGB":
        return None
    pixels, least = (
        empty_pixels(image.height, image.width, channels),
        {"min_height": image.height, "min_width": image.width},
    )
    try:
        decoded = simplejpeg.decode_jpeg(
            data, "RGBX"[:channels], buffer=pixels.reshape(-1), **least
        )
    except ValueError:
        return None
    return pixels if decoded.shape == pixels.shape else None


def _is_compressed(raw_bytes: int, position: int, settings: WriteSettings) -> bool:
    if settings.write_mode == "smart":
        return raw_bytes > settings.smart_threshold
    if settings.write_mode == "proportion":
        # Multiples of the golden ratio spread evenly, so every run of samples gets its share.
        return (position + 1) * _GOLDEN_RATIO_64 % 2**64 < settings.compress_probability * 2**64
    return settings.write_mode == "jpg"
