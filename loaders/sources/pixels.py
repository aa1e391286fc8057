"""Choosing the type of a source's images: the options exact and background, and what TIFFs hold."""

import dataclasses
import functools

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, StorageError
from loaders.imaging import formats, losses
from loaders.imaging.rasters import reading
from loaders.records.base import Reader, SampleError, Source, Stored
from loaders.sources.catalogue import Catalogue
from loaders.sources.options import SourceOptions

_TIFF_ENDINGS = (".tif", ".tiff")
_PROBED_FILES = 3
_MAX_BAD_FILES = 16


def changed_images(source: Source, options: SourceOptions, is_new: bool) -> dict[str, fields.Field]:
    """Gives the image fields that the options or the files call for, where those differ.

    `is_new` says that the source's files were listed just now, and nothing is known of them yet.
    """
    images = {n: f for n, f in source.fields.items() if isinstance(f, fields.AnyImage)}
    changed: dict[str, fields.AnyImage] = dict(images)
    may_guess = is_new and options.exact is None and options.background is None
    if options.exact or (may_guess and _starts_with_unfit_tiff(source)):
        changed["image"] = _raster_for(source)
    if options.background is not None:
        changed = {n: _laid_on(options.background, source, n, f) for n, f in changed.items()}
    if options.upright is not None:
        changed = {n: dataclasses.replace(f, upright=options.upright) for n, f in changed.items()}
    return {name: field for name, field in changed.items() if field != images[name]}


def _starts_with_unfit_tiff(source: Source) -> bool:
    """Whether the first image that is sound is a TIFF which no 8-bit picture can stand for."""
    if not isinstance(source, Catalogue) or not isinstance(
        source.fields.get("image"), fields.Image
    ):
        return False
    for index in range(min(len(source), _MAX_BAD_FILES)):
        if index in source.problems:
            continue
        names = source.name(index), source.paths[source.places["file"][index]]
        if not any(name.lower().endswith(_TIFF_ENDINGS) for name in names):
            return False
        try:
            formats.check_fits_8_bits(formats.open_image(source.read("image", index)))
        except losses.UnfitPixelsError:
            return True
        except StorageError:
            raise
        except LoaderError:  # It is named when it is used.
            continue
        return False
    return False


def _raster_for(source: Source) -> fields.Raster:
    """The Raster that holds a few of the source's files. Each file is checked when it is read."""
    field = source.fields.get("image")
    if isinstance(field, fields.Raster):
        return field
    if not (isinstance(source, Stored) and isinstance(field, fields.Image)):
        raise LoaderError(
            "exact is for stored data with a field 'image'. For other data, declare a "
            "loaders.fields.Raster in write's fields."
        )
    _check_has_originals(source, "exact")
    found = _probe(source)
    bands = {raster.bands for raster in found.values()}
    if len(bands) > 1:
        counts = ", ".join(f"{source.name(n)} has {raster.bands}" for n, raster in found.items())
        raise LoaderError(
            f"The images of {source.path} must all have the same number of bands to be read "
            f"exactly, and {counts}."
        )
    widest = functools.reduce(np.promote_types, (np.dtype(r.dtype) for r in found.values()))
    return fields.Raster(widest, bands.pop(), field.upright)


def _probe(source: Stored) -> dict[int, fields.Raster]:
    """The types of a spread of files, by index. Where seeking is slow, they are the first ones."""
    count = len(source)
    spread = np.linspace(0, count - 1, _PROBED_FILES, dtype=int).tolist()
    first = range(min(count, _MAX_BAD_FILES))
    indices = [*spread, *first] if count and isinstance(source, Reader) else first
    found: dict[int, fields.Raster] = {}
    errors = []
    for index in dict.fromkeys(indices):
        try:
            found[index] = reading.field_of(source.read("image", index))
        except StorageError:
            raise
        except LoaderError as error:
            errors.append(error if isinstance(error, SampleError) else source.error(index, error))
        if len(found) == _PROBED_FILES:
            break
    if not found:
        raise errors[0] if errors else LoaderError(f"{source.path} has no samples.")
    return found


def _laid_on(background: object, source: Source, name: str, field: fields.AnyImage) -> fields.Image:
    if not isinstance(field, fields.Image):
        raise LoaderError(f"background is for 8-bit pictures, and {name!r} is read exactly.")
    laid = fields.Image(min(field.channels, 3), field.upright, background=background)
    if isinstance(source, Stored) and field.channels < 4 and laid != field:
        _check_has_originals(source, "background")
    return laid


def _check_has_originals(source: Stored, option: str) -> None:
    mode = (source.write_settings or {}).get("write_mode", "original")
    if mode != "original":
        raise LoaderError(
            f"{source.path} was written with write_mode={mode!r}, which left 8-bit pictures that "
            f"{option} cannot change. Give {option} to the data that it was written from."
        )
