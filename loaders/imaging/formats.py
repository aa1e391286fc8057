"""Whole images in Python: opening any stored one, and bringing it to 8-bit grey, RGB or RGBA."""

import contextlib
import io
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, TiffImagePlugin

from loaders.errors import LoaderError, LoaderWarning, without_bytes
from loaders.imaging import heic, losses, mending, tiff

MAX_PIXELS = 500_000_000
"""The most pixels in an image: two and a half times those of a 200-megapixel camera."""

# So that a false header costs little memory, a file that claims many pixels must have enough bytes
# to hold them.
_ALWAYS_PLAUSIBLE_PIXELS = 1 << 24
JPEG_PIXELS_PER_BYTE = 512  # A JPEG takes at least a bit for 64 pixels.
_OTHER_PIXELS_PER_BYTE = 10_000

RAW_MAGIC = b"\x89RAW"
RAW_HEADER = struct.Struct("<4sIII")  # Magic, height, width, channels.
MODES = {1: "L", 3: "RGB", 4: "RGBA"}
"""Pillow's mode for each number of channels."""

HAS_16_BIT_COLOUR = "has_16_bit_colour"
"""A key of an open image's `info`. Pillow gives such colours' high bytes, with no sign of it."""
Colour = tuple[int, ...]

_LFS_POINTER = b"version https://git-lfs"
_ORIENTATION_TAG = 0x0112
_FIRST_SIDEWAYS_ORIENTATION = 5
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Not every format that Pillow knows: some of its plugins run other programs on the file.
_FORMATS = ("PNG", "WEBP", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")


@contextlib.contextmanager
def reporting_bad_images() -> Iterator[None]:
    """Raises what Pillow raises for a damaged file as a LoaderError.

    Its decoders raise errors of many types.
    """
    try:
        yield
    except (LoaderError, LoaderWarning, MemoryError):
        raise
    except Exception as error:
        raise LoaderError(f"it cannot be decoded: {without_bytes(str(error))}") from error


def open_image(data: bytes) -> Image.Image:
    """Opens an image file and checks its header. Pixels are decoded on first use, as stored."""
    if not data:
        raise LoaderError("the file is empty")
    if data.startswith(RAW_MAGIC) and len(data) > RAW_HEADER.size:
        return _open_raw(data)
    if data.startswith(_LFS_POINTER):
        raise LoaderError("it is a Git LFS pointer, and no image. `git lfs pull` fetches the files")
    with reporting_bad_images():
        image = _open_with_pillow(data)
    if image.format in ("PNG", "TIFF") and len(image.getbands()) > 1:
        image.info[HAS_16_BIT_COLOUR] = any(";16" in str(t.args) for t in vars(image)["tile"][:1])
    check_pixel_count(image.height, image.width)
    per_byte = JPEG_PIXELS_PER_BYTE if image.format == "JPEG" else _OTHER_PIXELS_PER_BYTE
    if image.height * image.width > max(per_byte * len(data), _ALWAYS_PLAUSIBLE_PIXELS):
        raise LoaderError(
            f"it is damaged: {len(data):,} bytes cannot hold {image.width} x {image.height} pixels"
        )
    return image


def _open_raw(data: bytes) -> Image.Image:
    """Makes an image of what `encode_raw` stored."""
    _, height, width, channels = RAW_HEADER.unpack_from(data)
    if channels not in MODES or height * width * channels != len(data) - RAW_HEADER.size:
        raise LoaderError("its raw pixels do not match their header")
    check_pixel_count(height, width)
    return Image.frombytes(MODES[channels], (width, height), data[RAW_HEADER.size :])


def file_bytes(value: object) -> bytes | None:
    """The content of a file that is given as a path or as bytes. Any other value gives None."""
    if isinstance(value, str | os.PathLike):
        try:
            return Path(value).read_bytes()
        except (OSError, ValueError) as error:
            raise LoaderError(f"it cannot be read: {error}") from error
    return bytes(value) if isinstance(value, bytes | bytearray | memoryview) else None


def as_pil_image(value: Any) -> Image.Image:
    """Converts an array or a tensor to a PIL image, or checks the size of one that is given."""
    if not isinstance(value, Image.Image):
        if not hasattr(value, "__array__"):
            raise LoaderError(f"a {type(value).__name__} is not an image")
        return from_array(value)
    check_pixel_count(value.height, value.width)
    return value


def is_channels_first(array: Any) -> bool:
    """Whether a 3-dimensional image is (channels, height, width), as torch keeps them.

    NumPy's custom is (height, width, channels). If the shape fits both, the array's type decides.
    """
    can_be_first = array.shape[0] in MODES
    can_be_last = array.shape[2] in MODES
    return can_be_first and (not can_be_last or hasattr(array, "permute"))


def from_array(value: Any) -> Image.Image:
    """Converts a uint8 array or tensor to a PIL image. Its channels may come first or last."""
    array = np.asarray(value)
    if array.ndim == 3 and is_channels_first(value):
        array = array.transpose(1, 2, 0)
    has_image_shape = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in MODES)
    if array.dtype != np.uint8 or not has_image_shape:
        raise LoaderError(
            f"an image array must be uint8 with 1, 3 or 4 channels, not {array.dtype} {array.shape}"
            ". The field loaders.fields.Raster holds others"
        )
    check_pixel_count(*array.shape[:2])
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _open_with_pillow(data: bytes) -> Image.Image:
    """Opens an image file with the plugin for its format.

    Image.open would apply Pillow's own, lower limit on pixels, which is the user's to set.
    """
    if data.startswith(b"\xff\xd8"):
        return mending.open_jpeg(data)
    if data.startswith(tuple(TiffImagePlugin.PREFIXES)):
        return tiff.open_picture(data)
    if heic.is_heic(data):
        return heic.open_heic(data)
    if data.startswith(mending.PNG_MAGIC):
        data = mending.without_png_metadata(data)
    Image.init()
    for factory, accepts in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
        if accepts and accepts(data[:16]) is True:
            return factory(io.BytesIO(data), "")
    raise LoaderError("it is not an image in a format that can be read")


def check_pixel_count(height: int, width: int) -> None:
    """Raises a LoaderError if an image of this size is empty or too large."""
    if not 0 < height * width <= MAX_PIXELS:
        raise LoaderError(f"it is {width} x {height}; images have 1 to {MAX_PIXELS:,} pixels")


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8. Pillow has already applied a TIFF's."""
    if image.format == "PNG":  # Its EXIF may follow its pixels.
        with reporting_bad_images():
            image.load()
    if "exif" not in image.info:
        return 1
    exif = Image.Exif()
    with contextlib.suppress(Exception):  # Damaged metadata is no reason to lose the picture.
        exif.load(image.info["exif"])
        if exif.get(_ORIENTATION_TAG) in _TURNS:
            return int(exif[_ORIENTATION_TAG])
    return 1


def is_sideways(exif_orientation: int) -> bool:
    """Whether turning an image upright swaps its height and its width."""
    return _FIRST_SIDEWAYS_ORIENTATION <= exif_orientation <= max(_TURNS)


def upright(image: Image.Image, exif_orientation: int) -> Image.Image:
    """Turns and mirrors an image as its EXIF orientation asks."""
    return image.transpose(_TURNS[exif_orientation]) if exif_orientation > 1 else image


def decoded_size(image: Image.Image, is_upright: bool) -> tuple[int, int]:
    """The height and width that the image has once decoded, and turned if `is_upright`."""
    if is_upright and is_sideways(orientation(image)):
        return image.width, image.height
    return image.height, image.width


def natural_channels(image: Image.Image) -> int:
    """The number of channels that suits the image's mode: 1, 3 or 4."""
    if image.mode in ("RGBA", "RGBa"):
        return 4
    return 1 if Image.getmodebase(image.mode) == "L" else 3


def to_channels(image: Image.Image, channels: int, background: Colour | None = None) -> Image.Image:
    """Decodes to 8 bits. Grey stays grey where RGB is asked for, since that loses nothing.

    Unless the channels are 4, transparent pixels are laid on the `background`, or lose their alpha.
    """
    check_fits_8_bits(image)
    with reporting_bad_images():
        image.load()
        is_grey = natural_channels(image) == 1
        is_scaled = _has_16_bit_grey(image) or image.info.get(HAS_16_BIT_COLOUR)
        if image.mode.startswith("I"):
            image = _scale_to_8_bits(image)
        has_alpha = image.has_transparency_data
        if has_alpha and image.mode != "RGBA":
            image = image.convert("RGBA")
    if is_scaled:
        losses.point_out_darkness(image)
    if has_alpha and channels < 4 and background:
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image)
        is_grey &= len(set(background)) == 1
    elif has_alpha and channels < 4:
        losses.point_out_hidden_drawing(image)
    mode = "L" if channels == 3 and is_grey else MODES[channels]
    with reporting_bad_images():
        return image if image.mode == mode else image.convert(mode)


def check_fits_8_bits(image: Image.Image) -> None:
    """Refuses floats, and signed or 32-bit numbers outside 0 to 255, which have no usual scale."""
    with reporting_bad_images():
        dtype = tiff.stored_dtype(image)
        is_unscaled = image.mode == "I" and not _has_16_bit_grey(image)
        if image.mode == "F" or is_unscaled or dtype == np.int8:
            values = np.asarray(image)
            highest = 127 if dtype == np.int8 else 255  # Pillow takes int8 for uint8.
            if image.mode == "F" or values.min() < 0 or values.max() > highest:
                raise losses.unfit_pixels_error(values.dtype if dtype is None else dtype, 1)


def _has_16_bit_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I;") or (image.mode == "I" and image.format in ("PNG", "PPM"))


def _scale_to_8_bits(image: Image.Image) -> Image.Image:
    """Brings wide integer pixels to 8 bits. Pillow's own conversion would clip 16 bits to 8."""
    deep = np.asarray(image)
    scaled = Image.fromarray((deep >> 8 * _has_16_bit_grey(image)).astype(np.uint8))
    if "transparency" in image.info:
        scaled.putalpha(Image.fromarray(deep != image.info["transparency"]))
    return scaled


def to_array(image: Image.Image) -> np.ndarray:
    """Copies an image to a (height, width, channels) array."""
    return np.array(image).reshape(image.height, image.width, -1)


def decode(
    data: bytes, channels: int, is_upright: bool = True, background: Colour | None = None
) -> np.ndarray:
    """Decodes an image file to a (height, width, channels) array."""
    image = open_image(data)
    pixels = to_channels(image, channels, background)
    pixels = upright(pixels, orientation(image) if is_upright else 1)
    return to_array(pixels.convert(MODES[channels]))
