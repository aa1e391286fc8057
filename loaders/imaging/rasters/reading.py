"""Reading a file's or an array's exact values, as a (height, width, bands) array."""

from typing import Any

import numpy as np
from PIL import Image

from loaders.errors import LoaderError
from loaders.fields import MAX_BANDS, Raster, raster_dtype_for
from loaders.imaging import formats, losses, tiff
from loaders.imaging.rasters import stored

_ALWAYS_PLAUSIBLE_BYTES = 1 << 28
_MAX_COMPRESSION = 10_000
_PREVIEW_PERCENTILES = (1, 99)
_PREVIEW_SAMPLED_SIDE = 256


def pixels_of(value: Any, field: Raster) -> np.ndarray:
    """The values of a file, a PIL image, an array or a tensor, which the field must hold exactly.

    The result may be a read-only view.
    """
    data = formats.file_bytes(value)
    if data is not None:
        pixels = _read(data, field.upright, field.bands)
    elif isinstance(value, Image.Image):
        pixels = _from_pillow(formats.as_pil_image(value))
    else:
        pixels = _from_array(value, field.bands)
    if pixels.shape[2] != field.bands:
        raise LoaderError(f"it has {pixels.shape[2]:,} band(s), and the field is {field}")
    if pixels.dtype == field.dtype:
        return pixels
    if pixels.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            cast = pixels.astype(field.dtype)
            comes_back = np.array_equal(cast.astype(pixels.dtype), pixels, equal_nan=True)
        if comes_back and np.array_equal(cast, pixels, equal_nan=True):
            return cast
    raise LoaderError(f"its {pixels.dtype.name} values do not fit exactly in {field}")


def field_of(data: bytes) -> Raster:
    """The field that holds a file's values."""
    pixels = _read(data, is_upright=False, bands=None)
    dtype = raster_dtype_for(pixels.dtype)
    if dtype is None:
        raise losses.unfit_pixels_error(pixels.dtype, pixels.shape[2])
    return Raster(dtype, pixels.shape[2])


def size_of(value: Any, field: Raster) -> tuple[int, int]:
    """The height and width that `pixels_of` gives. A file's are read from its header."""
    data = formats.file_bytes(value)
    if data is None or data.startswith(stored.MAGIC):
        height, width, _ = pixels_of(value, field).shape
        return height, width
    if not data.startswith(tiff.MAGICS):
        return formats.decoded_size(formats.open_image(data), field.upright)
    with formats.reporting_bad_images(), tiff.opened(data, field.bands) as file:
        height, width, _, _, orientation = _checked(file.contents, data)
    return (width, height) if formats.is_sideways(orientation) else (height, width)


def format_of(data: bytes) -> str:
    """The name of a raster file's format."""
    if data.startswith(tiff.MAGICS):
        return "TIFF"
    return "raw" if data.startswith(stored.MAGIC) else formats.open_image(data).format or "raw"


def preview(pixels: np.ndarray) -> Image.Image:
    """A picture to look at: the first three bands, or else the first, stretched over 8 bits."""
    shown = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    stride = max(min(shown.shape[:2]) // _PREVIEW_SAMPLED_SIDE, 1)
    sample = shown[::stride, ::stride]
    finite = sample[np.isfinite(sample)].astype(float)
    low, high = np.percentile(finite, _PREVIEW_PERCENTILES) if finite.size else (0, 0)
    with np.errstate(all="ignore"):
        levels = np.nan_to_num((shown - low) * (255 / (high - low or 1)))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def _read(data: bytes, is_upright: bool, bands: int | None) -> np.ndarray:
    if data.startswith(stored.MAGIC):
        return stored.view(data)
    if data.startswith(tiff.MAGICS):
        with formats.reporting_bad_images(), tiff.opened(data, bands) as file:
            orientation = _checked(file.contents, data).orientation
            return turned(file.read(), orientation)  # A TIFF is always upright.
    image = formats.open_image(data)
    with formats.reporting_bad_images():
        pixels = _beyond_pillow(data, image)
    pixels = _from_pillow(image) if pixels is None else pixels
    return turned(pixels, formats.orientation(image) if is_upright else 1)


def _checked(contents: tiff.Contents, data: bytes) -> tiff.Contents:
    """Refuses a header that would cost far more memory than its file can fill."""
    height, width, bands, dtype, _ = contents
    formats.check_pixel_count(height, width)
    if bands > MAX_BANDS:
        raise LoaderError(f"it has {bands:,} bands, and a Raster has at most {MAX_BANDS:,}")
    most_bytes = max(_MAX_COMPRESSION * len(data), _ALWAYS_PLAUSIBLE_BYTES)
    if height * width * bands * dtype.itemsize > most_bytes:
        raise LoaderError(
            f"it is damaged: {len(data):,} bytes cannot hold {width} x {height} pixels"
        )
    return contents


def _beyond_pillow(data: bytes, image: Any) -> np.ndarray | None:
    """Decodes a file that Pillow might cut to 8 bits or rescale. Any other gives None."""
    is_rescaled = image.format == "PPM" and image.tile[0].codec_name != "raw"
    if is_rescaled or image.info.get("bit_depth", 8) > 8:
        raise LoaderError(f"this kind of {image.format} cannot be read exactly. Convert it to TIFF")
    is_deep_png = image.format == "PNG" and image.info.get(formats.HAS_16_BIT_COLOUR)
    if not (is_deep_png or image.format in ("JPEG2000", "AVIF")):
        return None
    import imagecodecs  # Ordinary pictures do without it.

    if is_deep_png:  # Its decoder makes a band of a transparent colour.
        return np.asarray(imagecodecs.png_decode(data)[..., : len(image.getbands())])
    if image.format == "AVIF":
        return np.atleast_3d(imagecodecs.avif_decode(data, index=0))
    return np.atleast_3d(imagecodecs.jpeg2k_decode(data))


def _from_pillow(image: Image.Image) -> np.ndarray:
    with formats.reporting_bad_images():
        if image.mode in ("P", "PA"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        pixels = formats.to_array(image)
    is_widened = image.format == "PPM" and image.mode == "I"
    return pixels.astype(np.uint16) if is_widened else pixels


def _from_array(value: Any, bands: int) -> np.ndarray:
    """Brings the bands last. If the shape fits both ways, only a tensor has them first."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise LoaderError(f"it is not an array: {error}") from error
    if array.ndim not in (2, 3):
        raise LoaderError(f"a {type(value).__name__} of shape {array.shape} is not a raster")
    is_tensor = hasattr(value, "permute")
    if array.ndim == 3 and array.shape[0] == bands and (array.shape[2] != bands or is_tensor):
        array = array.transpose(1, 2, 0)
    formats.check_pixel_count(*array.shape[:2])
    return np.atleast_3d(array)


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of an array, turned and mirrored as an EXIF orientation asks."""
    rows = -1 if orientation in (3, 4, 6, 7) else 1
    columns = -1 if orientation in (2, 3, 7, 8) else 1
    mirrored = pixels[::rows, ::columns]
    return mirrored.swapaxes(0, 1) if formats.is_sideways(orientation) else mirrored
