"""What would be lost in bringing an image to 8-bit RGB, as errors and notices.

A notice names no file, so that Python shows it once however many images it is true of.
"""

import numpy as np
from PIL import Image

from loaders.errors import LoaderError, warn
from loaders.fields import Raster, raster_dtype_for

_DARK_LEVEL = 64
"""No value of 14 bits or fewer reaches this level, once 16 bits are scaled to 8."""
_SAMPLED_SIDE = 128
_SAME_COLOUR_LEVELS = 16
_HIDDEN_SHARE = 0.5
_KINDS = {"f": "floats", "i": "signed numbers", "c": "complex numbers"}
_EXACT = "loaders.Dataset(path, exact=True)"


class UnfitPixelsError(LoaderError):
    """An image's pixels are sound, and only a Raster can hold them."""


def unfit_pixels_error(dtype: np.dtype, bands: int) -> LoaderError:
    """Makes the error for pixels that are no 8-bit picture, with the calls that read them."""
    kind = f"{8 * dtype.itemsize}-bit {_KINDS.get(dtype.kind, 'values')}"
    what = f"its pixels are {kind} in {bands:,} band{'s' * (bands > 1)}"
    if raster_dtype_for(dtype) is None:
        return LoaderError(f"{what}, which no kind of image holds")
    return UnfitPixelsError(
        f"{what}, which need a Raster. {_EXACT} reads them as they are, and so does the field "
        f"loaders.fields.{Raster(raster_dtype_for(dtype), bands)}"
    )


def point_out_unused_bands() -> None:
    warn(
        "Some TIFFs have more bands or pages than the one picture that is taken from each. "
        f"{_EXACT} gives them all, as a Raster."
    )


def point_out_darkness(scaled: Image.Image) -> None:
    """Warns if a 16-bit image, now `scaled` to 8 bits, used only the low part of its range."""
    colours = [band for band in scaled.getbands() if band != "A"]
    if max(np.max(scaled.getchannel(band).getextrema()) for band in colours) < _DARK_LEVEL:
        warn(
            "Some 16-bit images use 14 bits or fewer, as sensors often do, so they are almost "
            f"black once 16 bits are scaled to 8. {_EXACT} keeps their values, and so does the "
            "field loaders.fields.Raster."
        )


def point_out_hidden_drawing(image: Image.Image) -> None:
    """Warns if most of what an RGBA image shows has the colour that lies under its transparency."""
    size = min(image.width, _SAMPLED_SIDE), min(image.height, _SAMPLED_SIDE)
    pixels = np.asarray(image.resize(size, Image.Resampling.NEAREST)).reshape(-1, 4)
    colours, alpha = pixels[:, :3], pixels[:, 3]
    if alpha.min() > 0:
        return
    ground = np.median(colours[alpha == 0], axis=0)
    is_like_ground = np.abs(colours - ground).max(axis=1) < _SAME_COLOUR_LEVELS
    if alpha[is_like_ground].sum() > _HIDDEN_SHARE * alpha.sum():
        warn(
            "Some images are drawings on a transparent ground of their own colour, so they vanish "
            "when alpha is dropped. Choose a colour to lay them on, with "
            "loaders.Dataset(path, background='white') or loaders.fields.Image(background='white')."
        )
