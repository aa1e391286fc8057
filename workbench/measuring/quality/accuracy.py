"""The accuracy check: the same linear probe on the originals, and on each way of storing them."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from loaders import LoaderError, fields, imaging
from loaders.cores import usable_cores
from loaders.errors import StorageError
from loaders.settings import WriteSettings
from loaders.sources import Fetch, Source, Stored
from loaders.threads import ordered_map
from loaders.writing import ProgressCallback, reporting_progress, store_image
from workbench.measuring.data.survey import upright_image_of
from workbench.measuring.quality import probe
from workbench.measuring.quality.features import Backbone
from workbench.measuring.quality.fidelity import draw_crop, fidelity_transforms
from workbench.results.accuracy import Accuracy
from workbench.results.base import Estimate
from workbench.results.study import StudyResult

_MAX_IMAGES = 2000
_MAX_CLASSES = 20
"""Of more, the largest are used, so that each has enough images within the time."""
_MIN_IMAGES_PER_CLASS = 5
_CHUNK_IMAGES = 8
_FEATURES_SHARE_OF_TIME = 0.85
_NO_CHANGE = Estimate(value=0, low=0, high=0)

_Views = list[tuple[Image.Image, Image.Image]]
"""An image's training crop and validation crop: of the original, and then of each stored copy."""


def check_accuracy(
    study: StudyResult,
    source: Source,
    writes: Sequence[dict[str, Any]],
    make_backbone: Callable[[], Backbone],
    *,
    seconds: float,
    progress: ProgressCallback,
) -> list[Accuracy]:
    """Checks each way of storing, on as many images as there is time for."""
    if study.survey.raster_dtype:
        raise LoaderError("A Raster is stored exactly, so no storage can cost accuracy.")
    labels_by_index = _choose_images(source, study.seed)
    backbone = make_backbone()
    end_s = time.monotonic() + _FEATURES_SHARE_OF_TIME * seconds
    cropper = _Cropper(study, source, writes)
    min_images = _MIN_IMAGES_PER_CLASS * len(set(labels_by_index.values()))
    indices = list(labels_by_index)
    source.hold(indices)
    labels: list[int] = []
    chunks = []
    is_identical = np.ones(len(writes), bool)
    with reporting_progress(progress, "Checking accuracy", len(indices)) as advance:
        for start in range(0, len(indices), _CHUNK_IMAGES):
            chunk = indices[start : start + _CHUNK_IMAGES]
            cropped = ordered_map(cropper, source.stream(chunk), usable_cores())
            readable = {index: views for index, views in zip(chunk, cropped, strict=True) if views}
            if readable:
                labels += [labels_by_index[index] for index in readable]
                features, is_same = _features_of(list(readable.values()), backbone)
                chunks.append(features)
                is_identical &= is_same
            for _ in chunk:
                advance()
            if time.monotonic() > end_s and len(labels) >= min_images:
                break
    if len(labels) < min_images // 2:
        raise LoaderError("Too few of the images can be read for an accuracy check.")

    # The axes are: the way of storing, the training or the validation crop, the image, the feature.
    (training, validation), *stored = np.concatenate(chunks, axis=2)
    classes = np.array(labels)
    (reference,) = probe.correct_shares(training, [validation], classes, study.seed)
    results = []
    for number, (own_training, own_validation) in enumerate(stored):
        changes = [_NO_CHANGE, _NO_CHANGE]
        if not is_identical[number]:
            scored = [own_validation, validation]
            shares = probe.correct_shares(own_training, scored, classes, study.seed)
            changes = [probe.paired_change(correct, reference) for correct in shares]
        results.append(
            Accuracy(
                write=writes[number],
                model=backbone.name,
                images=len(labels),
                classes=len(set(labels)),
                guessing_accuracy=max(Counter(labels).values()) / len(labels),
                original_accuracy=reference.mean(),
                change_on_stored=changes[0],
                change_on_originals=changes[1],
                is_identical=bool(is_identical[number]),
            )
        )
    return results


def _choose_images(source: Source, seed: int) -> dict[int, int]:
    """Gives the label of each image to use, by index. In their order, the classes take turns."""
    integers = [name for name, field in source.fields.items() if field == fields.Int()]
    name = "label" if "label" in source.fields else next(iter(integers), None)
    if name not in integers:
        raise LoaderError(
            "The accuracy check needs one class for each image, as a whole number. These samples "
            f"have {source.fields}."
        )
    rng = np.random.default_rng(seed)
    if isinstance(source, Stored) and name == "label":
        indices = rng.permutation(len(source))
        labels = source.labels()[indices]
    else:
        indices = source.draw(_MAX_IMAGES, rng)
        labels = np.array(
            [_label_of(source, name, fetch) for _, fetch in source.stream(indices.tolist())]
        )
    counts = Counter(labels[labels >= 0].tolist()).most_common(_MAX_CLASSES)
    used = [label for label, count in counts if count >= _MIN_IMAGES_PER_CLASS]
    if len(used) < 2:
        raise LoaderError(
            f"The accuracy check needs 2 classes or more with {_MIN_IMAGES_PER_CLASS} images each, "
            f"and the data has {len(used)}."
        )
    turns = [
        (turn, index, label)
        for label in used
        for turn, index in enumerate(indices[labels == label][:_MAX_IMAGES].tolist())
    ]
    return {index: label for _, index, label in sorted(turns)[:_MAX_IMAGES]}


def _label_of(source: Source, name: str, fetch: Fetch) -> int:
    """A sample's label, or -1 if it cannot be read."""
    try:
        return int(fetch()[list(source.fields).index(name)])
    except StorageError:
        raise
    except LoaderError:
        return -1


class _Cropper:
    """Cuts the same two crops from an image and from each stored copy of it."""

    def __init__(
        self, study: StudyResult, source: Source, writes: Sequence[dict[str, Any]]
    ) -> None:
        self._source = source
        self._transforms = fidelity_transforms(study)
        self._settings = [WriteSettings(**write) for write in writes]

    def __call__(self, item: tuple[int, Fetch]) -> _Views | None:
        index, fetch = item
        try:
            image = upright_image_of(self._source, fetch())
        except StorageError:
            raise
        except (LoaderError, OSError):
            return None
        training, validation = (
            draw_crop(t, image.height, image.width, index) for t in self._transforms
        )
        copies = [
            image if settings.write_mode == "original" else _stored_copy(image, index, settings)
            for settings in self._settings
        ]
        return [(training.of(copy), validation.of(copy)) for copy in (image, *copies)]


def _features_of(images: list[_Views], backbone: Backbone) -> tuple[np.ndarray, list[bool]]:
    """Gives the features by way of storing, crop and image, and which ways changed no pixel."""
    originals, *stored = zip(*images, strict=True)

    def features(pairs: Sequence[tuple[Image.Image, Image.Image]]) -> np.ndarray:
        return np.stack([backbone.features(list(crops)) for crops in zip(*pairs, strict=True)])

    of_originals = features(originals)
    is_same = [pairs == originals for pairs in stored]
    rest = [of_originals if same else features(p) for p, same in zip(stored, is_same, strict=True)]
    return np.stack([of_originals, *rest]), is_same


def _stored_copy(image: Image.Image, key: int, settings: WriteSettings) -> Image.Image:
    """Stores an image in memory with these settings, and gives it as it then decodes."""
    data, _ = store_image(image, fields.Image(len(image.getbands())), key, settings)
    return imaging.open_image(data).convert(image.mode)
