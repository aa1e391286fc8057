"""Encoding one image as the write settings say."""

import threading
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import simplejpeg
from PIL import Image

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.imaging.checking import check_decodes
from loaders.imaging.encode import encode_compressed, encode_raw
from loaders.imaging.formats import as_pil_image, file_bytes
from loaders.imaging.jpeg.whole import WholeJpegs
from loaders.imaging.lossless import with_markers
from loaders.imaging.rasters import reading
from loaders.imaging.rasters import stored as stored_rasters
from loaders.imaging.resampling.resizing import empty_pixels, resize_image
from loaders.native import function_address
from loaders.settings import CAPS, WriteSettings
from loaders.storage.checksum import native_hash
from loaders.transforms.native import FILTER_NUMBERS

_GOLDEN_RATIO_64 = 0x9E3779B97F4A7C15
_THREAD = threading.local()


class WriteModeError(LoaderError):
    """The write mode cannot be applied. This is no sample's fault, so it is never skipped."""


def store_image(
    value: Any, field: fields.AnyImage, position: int, settings: WriteSettings
) -> tuple[bytes, tuple[int, int]]:
    """Returns the bytes to store for an image, and the height and width that they decode to.

    `position` is the sample's index in its source, which decides its form in "proportion" mode.
    """
    data = file_bytes(value)
    is_copied = settings.write_mode == "original"
    if isinstance(field, fields.Raster):
        pixels = reading.pixels_of(value if data is None else data, field)
        stored = _original(data) if is_copied else stored_rasters.encode(pixels)
        return stored, (pixels.shape[0], pixels.shape[1])

    image = as_pil_image(value) if data is None else formats.open_image(data)
    if is_copied:
        data = _original(data)
        size = formats.decoded_size(image, field.upright)
        stored = with_markers(data, image) if settings.restart_markers else data
        check_decodes(data, image, field)
        return stored, size

    height, width = settings.capped_size(image.height, image.width)
    is_compressed = _is_compressed(height * width * field.channels, position, settings)
    # An image that the user decoded is taken as it stands: see is_left_turned.
    orientation = formats.orientation(image) if data and field.upright else 1
    image = _decode_at_size(
        image,
        data,
        field=field,
        size=(height, width),
        interpolation=settings.interpolation,
    )
    image = formats.upright(image, orientation)
    if is_compressed:
        stored = encode_compressed(
            image, settings.jpeg_quality, settings.jpeg_optimize, settings.jpeg_subsampling
        )
    else:
        stored = encode_raw(image)
    return stored, (image.height, image.width)


def _original(data: bytes | None) -> bytes:
    if data is None:
        raise WriteModeError(
            "write_mode='original' keeps the bytes of image files, but the source gives "
            "decoded images. Give a folder, paths or bytes; 'raw' keeps pixels exactly."
        )
    return data


def settings_for(all_fields: Mapping[str, fields.Field], settings: WriteSettings) -> WriteSettings:
    """Refuses settings that would change a raster, and gives those that describe what is stored."""
    rasters = [name for name, field in all_fields.items() if isinstance(field, fields.Raster)]
    for cap in CAPS if rasters else ():
        if getattr(settings, cap):
            raise LoaderError(
                f"The field {rasters[0]!r} is a Raster, which is stored exactly, so it takes no "
                f"{cap}. Resize it in the Loader."
            )
    has_pictures = any(isinstance(field, fields.Image) for field in all_fields.values())
    if rasters and not has_pictures and settings.write_mode != "original":
        return WriteSettings(write_mode="raw")
    return settings


def entry_index(stored: bytes) -> bytes:
    """Makes the entry index of a stored image. It is empty if the image needs or can have none."""
    return _whole_jpegs().entry_index(stored)


def _whole_jpegs() -> WholeJpegs:
    """This thread's decoder. It lives as long as the thread, since it owns the pixels it gives."""
    if not hasattr(_THREAD, "jpegs"):
        _THREAD.jpegs = WholeJpegs(function_address(native_hash()))
    return cast(WholeJpegs, _THREAD.jpegs)


def is_left_turned(value: Any) -> bool:
    """Returns whether this is a PIL image with an EXIF orientation, which storing does not apply.

    Pillow keeps the tag through a user's own rotations, and their masks and boxes match the pixels
    as they lie, so turning it here could be wrong.
    """
    return isinstance(value, Image.Image) and formats.orientation(value) > 1


def check_image(value: Any, field: fields.AnyImage) -> None:
    """Raises the error that storing the image would raise, in a fraction of the time."""
    if isinstance(field, fields.Raster):
        reading.pixels_of(value, field)
    elif (data := file_bytes(value)) is None:
        as_pil_image(value)
    else:
        check_decodes(data, formats.open_image(data), field)


def _is_compressed(raw_bytes: int, position: int, settings: WriteSettings) -> bool:
    """Returns whether the write mode stores this image compressed, rather than raw."""
    match settings.write_mode:
        case "jpg":
            return True
        case "raw":
            return False
        case "smart":
            return raw_bytes > settings.smart_threshold
        case "proportion":
            # Multiples of the golden ratio spread evenly, so every range of samples gets its share.
            draw = (position + 1) * _GOLDEN_RATIO_64 % 2**64
            return draw < settings.compress_probability * 2**64
    raise WriteModeError(f"The writer has no encoding for write_mode={settings.write_mode!r}.")


def _decode_at_size(
    image: Image.Image,
    data: bytes | None,
    *,
    field: fields.Image,
    size: tuple[int, int],
    interpolation: str,
) -> Image.Image:
    """Returns the image at this height and width, for this field.

    `data` is the file that `image` was opened from, or None if the user gave it decoded.
    """
    height, width = size
    full_size = image.size
    is_jpeg = data is not None and image.format == "JPEG"
    # Decoding at a half, a quarter or an eighth is much faster, and still leaves detail to spare.
    draft = image.draft(None, (2 * width, 2 * height)) if is_jpeg else None
    jpeg = data if field.channels == 3 and is_jpeg and image.mode == "RGB" else None
    is_shrunk = image.size != full_size

    if image.size == (width, height):
        pixels = _decode_jpeg(jpeg, image, "RGBX", is_shrunk) if jpeg else None
        if pixels is None:
            return formats.to_channels(image, field.channels, field.background)
        # Pillow holds RGB in four bytes per pixel, so it takes these without a copy.
        return Image.frombuffer("RGBX", image.size, pixels, "raw", "RGBX", 0, 1)

    pixels = _decode_jpeg(jpeg, image, "RGB", is_shrunk) if jpeg else None
    if pixels is None:
        image = formats.to_channels(image, field.channels, field.background)
        pixels = empty_pixels(image.height, image.width, len(image.getbands()))
        pixels[...] = formats.to_array(image)
    extent: tuple[float, float] = (pixels.shape[0], pixels.shape[1])
    if draft:  # A reduced decoding rounds its size up, so its last pixels are only partly image.
        _, (_, _, extent_width, extent_height) = draft
        extent = (extent_height, extent_width)
    pixels = resize_image(pixels, size, extent, FILTER_NUMBERS[interpolation])
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _decode_jpeg(
    data: bytes, image: Image.Image, colorspace: str, is_shrunk: bool
) -> np.ndarray | None:
    """Decodes a colour JPEG in one call, to the pixels that Pillow would give for `image`.

    Returns None if that fails, and the caller then uses Pillow.
    """
    pixels = None if is_shrunk else _whole_jpegs().decode(data, len(colorspace))
    if pixels is not None:
        return pixels
    pixels = empty_pixels(image.height, image.width, len(colorspace))
    try:
        decoded = simplejpeg.decode_jpeg(
            data,
            colorspace,
            buffer=pixels.reshape(-1),
            min_height=image.height,
            min_width=image.width,
        )
    except ValueError:
        return None
    return pixels if decoded.shape == pixels.shape else None
