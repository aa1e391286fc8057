"""Telling whether a study's data has changed since it was surveyed.

No file's time counts, so a copy of the data is the same data.
"""

import warnings

import numpy as np

from loaders import LoaderError
from loaders.errors import StorageError
from loaders.imaging import as_pil_image, file_bytes
from loaders.sources import Catalogue, IndexedSource, Reader, Source, Stored, exists
from loaders.storage import URL, digest
from workbench.measuring.data.selection import evenly_spaced
from workbench.measuring.data.splits import open_training
from workbench.measuring.data.survey import class_counts, image_value
from workbench.results.study import Survey

_MOST_SIZED, _MOST_READ = 20_000, 16
_NAMES, _LABELS, _SIZES = "names", "labels", "sizes"
_FILES, _PIXELS = "files", "pixels"
_LISTING = "listing"
_WORDS = {
    _NAMES: "its samples have other names",
    _LABELS: "its labels differ",
    _LISTING: "its samples or its classes have other names",
}
_OTHER_IMAGES = "some of its images differ"


def digests_of(source: Source, survey: Survey) -> dict[str, str]:
    """A digest of each part of the data that is quick to look at in this kind of source."""
    found = {}
    if isinstance(source, Catalogue):
        found[_NAMES] = digest(source.names)
    if isinstance(source, Stored) and "label" in source.fields.keys() - source.blobs:
        labels = source.labels()
        found[_LABELS] = digest(
            source.classes, labels.tolist() if labels.dtype == object else labels
        )
    if isinstance(source, IndexedSource):  # torchvision's folder datasets know their files' names.
        indices = evenly_spaced(len(source), _MOST_SIZED).tolist()
        if (names := list(map(source.name, indices))) != list(map(str, indices)):
            found[_LISTING] = digest(source.classes, names)
    if isinstance(source, Reader):
        found[_SIZES] = digest(source.sample_bytes(evenly_spaced(len(source), _MOST_SIZED)))
    if isinstance(source, Reader | IndexedSource):
        for index in survey.good_indices[:_MOST_READ]:
            kind, content = _image_content(source, index)
            found[kind] = digest(found.get(kind), content)
    return found


def _image_content(source: Source, index: int) -> tuple[str, object]:
    """Files and decoded images are kept apart, since data may be given again in either form."""
    try:
        value = image_value(source, index)
        data = file_bytes(value)
        return (_PIXELS, np.asarray(as_pil_image(value))) if data is None else (_FILES, data)
    except StorageError:
        raise
    except LoaderError:
        return _FILES, None


def change_in(source: Source, survey: Survey) -> str | None:
    """How the source differs from the one that was surveyed, as the end of a sentence."""
    if len(source) != survey.samples:
        return f"it had {survey.samples:,} samples, and now has {len(source):,}"
    if survey.digests:
        now = digests_of(source, survey)
        changed = [part for part, then in survey.digests.items() if now.get(part, then) != then]
        return _WORDS.get(changed[0], _OTHER_IMAGES) if changed else None
    # A study of the first release has no digests.
    counts = list(class_counts(source).values())
    if counts and survey.class_counts and counts != list(survey.class_counts.values()):
        return _WORDS[_LABELS]
    if isinstance(source, Reader) and survey.source_bytes:
        sizes = source.sample_bytes(np.array(survey.indices)).tolist()
        return _OTHER_IMAGES if sizes != survey.source_bytes else None
    return None


def change_at_origin(survey: Survey) -> str | None:
    """The same, for whatever lies at the surveyed path now. None if that is not on this machine."""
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
