"""TIFFs: reading any as it is stored, with tifffile, and telling which are ordinary pictures."""

import contextlib
import io
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, TiffImagePlugin

from loaders.errors import LoaderError
from loaders.imaging import losses

_BIG_ENDIAN_BIGTIFF = b"MM\0+"
MAGICS = (b"II*\0", b"MM\0*", b"II+\0", _BIG_ENDIAN_BIGTIFF)
_COLOURS = {0: 1, 1: 1, 2: 3, 3: 1, 5: 4, 6: 3, 8: 3}
"""How many samples make a colour, by photometric interpretation."""
_ALPHAS = {1, 2}
_SEPARATE_PLANES = 2
_SAMPLE_KINDS = {2: "i", 3: "f"}
_ARRAY_DESCRIPTIONS = ('{"shape"', "ImageJ=", "<?xml", "<OME")
"""How the programs that save one array as many pages start their description of it."""
_MAX_GUESSED_BANDS = 32
_SINGLE_FILE = {"is_ome": False, "is_mmstack": False, "is_ndtiff": False}
"""These flavours name other files, which tifffile would open."""


class Contents(NamedTuple):
    """The size and the type of a TIFF's pixels, as they are stored."""

    height: int
    width: int
    bands: int
    dtype: np.dtype
    orientation: int


class Tiff:
    """An open TIFF, in which all samples of all pages of the first one's size are bands."""

    def __init__(self, file: Any, bands: int | None) -> None:
        """The `bands` that are expected, if any, settle how an array of unnamed axes lies."""
        first = file.series[0]
        self._series = [s for s in file.series if (s.shape, s.dtype) == (first.shape, first.dtype)]
        axes = "YXS" if _has_bands_last(first.axes, first.shape, bands) else first.axes
        self._sides = axes.index("Y"), axes.index("X")
        height, width = (first.shape[axis] for axis in self._sides)
        count = len(self._series) * math.prod(first.shape) // (height * width)
        orientation = int(first.keyframe.tags.valueof("Orientation", 1))
        self.contents = Contents(height, width, count, np.dtype(first.dtype), orientation)

    def read(self) -> np.ndarray:
        """Decodes it to (height, width, bands)."""
        parts = []
        for series in self._series:
            pixels = np.moveaxis(series.asarray(maxworkers=1), self._sides, (0, 1))
            parts.append(pixels.reshape(*self.contents[:2], -1))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)


def _has_bands_last(axes: str, shape: tuple[int, ...], bands: int | None) -> bool:
    """Whether tifffile saved (height, width, bands), which it does with a page for each row."""
    if axes != "QYX":
        return False
    if bands is not None and (shape[0] == bands) != (shape[2] == bands):
        return shape[2] == bands
    return shape[2] <= _MAX_GUESSED_BANDS and shape[2] < min(shape[:2])


@contextlib.contextmanager
def opened(data: bytes, bands: int | None = None) -> Iterator[Tiff]:
    """Opens a TIFF with tifffile, whose errors are of many types."""
    import tifffile  # Ordinary pictures do without it.

    with tifffile.TiffFile(io.BytesIO(data), **_SINGLE_FILE) as file:  # type: ignore[arg-type]
        yield Tiff(file, bands)


def open_picture(data: bytes) -> Image.Image:
    """Opens a TIFF with Pillow, unless that would refuse its pixels or misread them."""
    if data.startswith(_BIG_ENDIAN_BIGTIFF):
        raise _unfit_error(data)
    tags = _first_tags(data)
    samples = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
    photometric = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION)
    extras = tags.get(TiffImagePlugin.EXTRASAMPLES)
    has_alpha = extras is None or not _ALPHAS.isdisjoint(extras)
    colours = _COLOURS.get(photometric, samples)
    unused = samples - colours - has_alpha
    may_be_unused = 1 if colours > 1 else 0  # Such as the near infrared of an aerial photo.
    if unused > may_be_unused or (samples > 1 and _has_wide_raw_planes(tags)):
        raise _unfit_error(data)
    try:
        image = TiffImagePlugin.TiffImageFile(io.BytesIO(data))
    except SyntaxError as error:
        if "pixel mode" in str(error):
            raise _unfit_error(data) from error
        raise
    has_more_pages = image.is_animated and _contents(data).bands > samples
    description = str(tags.get(TiffImagePlugin.IMAGEDESCRIPTION))
    if has_more_pages and samples == 1 and description.startswith(_ARRAY_DESCRIPTIONS):
        raise _unfit_error(data)
    if has_more_pages or unused > 0:
        losses.point_out_unused_bands()
    return image


def stored_dtype(image: Image.Image) -> np.dtype | None:
    """The type of an open TIFF's samples. Pillow's mode may be wider, or lack their sign."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return None
    bits = image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))[0]
    kind = _SAMPLE_KINDS.get(image.tag_v2.get(TiffImagePlugin.SAMPLEFORMAT, (1,))[0], "u")
    return np.dtype(f"{kind}{math.ceil(bits / 8)}")


def _first_tags(data: bytes) -> Any:
    """Reads the first page's tags alone. Opening a file of many bands would have Pillow log it."""
    tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if data[2:3] == b"+" else 8])
    file = io.BytesIO(data)
    file.seek(tags.next)
    tags.load(file)
    return tags


def _has_wide_raw_planes(tags: Any) -> bool:
    """Whether it has uncompressed planes of over 8 bits, which Pillow takes for planes of bytes."""
    return bool(
        tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == _SEPARATE_PLANES
        and tags.get(TiffImagePlugin.COMPRESSION, 1) == 1
        and max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8
    )


def _contents(data: bytes) -> Contents:
    with opened(data) as tiff:
        return tiff.contents


def _unfit_error(data: bytes) -> LoaderError:
    contents = _contents(data)
    return losses.unfit_pixels_error(contents.dtype, contents.bands)
