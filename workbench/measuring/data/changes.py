"""Telling whether a study's data has changed since it was surveyed.

No file's time counts, so a copy of the data is the same data.
"""

import warnings

import numpy as np

from loaders import LoaderError, fields
from loaders.errors import StorageError
from loaders.imaging import as_pil_image, file_bytes
from loaders.sources import Catalogue, IndexedSource, Reader, Source, Stored, exists
from loaders.storage import URL, digest
from workbench.measuring.data.selection import evenly_spaced
from workbench.measuring.data.splits import open_training
from workbench.measuring.data.survey import class_counts, image_field, image_value
from workbench.results.study import Survey

_MAX_SIZED = 20_000
_MAX_READ = 16

# The parts of the data that have a digest. These names are keys in a saved study.
_NAMES = "names"
_LABELS = "labels"
_LISTING = "listing"
_SIZES = "sizes"
_FILES = "files"
_PIXELS = "pixels"

_CHANGE_BY_PART = {
    _NAMES: "its samples have other names",
    _LABELS: "its labels differ",
    _LISTING: "its samples or its classes have other names",
}
_OTHER_IMAGES = "some of its images differ"


def digests_of(
    source: Source, survey: Survey, all_sizes: np.ndarray | None = None
) -> dict[str, str]:
    """Takes a digest of each part of the data that is quick to look at in this kind of source.

    `all_sizes` is from `Population.all_sizes`. It saves asking the storage for the sizes again.
    """
    digests = {}
    if isinstance(source, Catalogue):
        digests[_NAMES] = digest(source.names)
    if isinstance(source, Stored) and "label" in source.fields.keys() - source.blobs:
        labels = source.labels()
        values = labels.tolist() if labels.dtype == object else labels
        digests[_LABELS] = digest(source.classes, values)
    if isinstance(source, IndexedSource):  # torchvision's folder datasets know their files' names.
        indices = evenly_spaced(len(source), _MAX_SIZED).tolist()
        names = [source.name(index) for index in indices]
        if names != [str(index) for index in indices]:
            digests[_LISTING] = digest(source.classes, names)
    if isinstance(source, Reader):
        sized = evenly_spaced(len(source), _MAX_SIZED)
        sizes = source.sample_bytes(sized) if all_sizes is None else all_sizes[sized]
        digests[_SIZES] = digest(sizes)
    if isinstance(source, Reader | IndexedSource):
        for index in survey.good_indices[:_MAX_READ]:
            part, content = _image_content(source, index)
            digests[part] = digest(digests.get(part), content)
    return digests


def _image_content(source: Source, index: int) -> tuple[str, object]:
    """Gives the part that an image counts towards, and its file's bytes or its pixels.

    Files and decoded images are kept apart, since data may be given again in either form.
    """
    try:
        value = image_value(source, index)
        data = file_bytes(value)
        if data is None:
            is_raster = isinstance(image_field(source)[1], fields.Raster)
            return _PIXELS, np.asarray(value if is_raster else as_pil_image(value))
        return _FILES, data
    except StorageError:
        raise
    except LoaderError:
        return _FILES, None


def change_in(source: Source, survey: Survey) -> str | None:
    """Says how the source differs from the surveyed one, as the end of a sentence, if it does."""
    if len(source) != survey.samples:
        return f"it had {survey.samples:,} samples, and now has {len(source):,}"
    if survey.digests:
        now = digests_of(source, survey)
        changed = [part for part, then in survey.digests.items() if now.get(part, then) != then]
        return _CHANGE_BY_PART.get(changed[0], _OTHER_IMAGES) if changed else None
    # A study of the first release has no digests.
    counts = list(class_counts(source).values())
    if counts and survey.class_counts and counts != list(survey.class_counts.values()):
        return _CHANGE_BY_PART[_LABELS]
    if isinstance(source, Reader) and survey.source_bytes:
        sizes = source.sample_bytes(np.array(survey.indices)).tolist()
        return _OTHER_IMAGES if sizes != survey.source_bytes else None
    return None


def change_at_origin(survey: Survey) -> str | None:
    """Says how the data at the surveyed path has changed, if that path is on this machine."""
    origin = survey.origin
    if origin is None or URL.match(origin.path) or not exists(origin.path):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # The sweep gave the source's notices.
            return change_in(open_training(origin.open()), survey)
    except StorageError:
        return None
    except LoaderError:
        return "it can no longer be opened"
