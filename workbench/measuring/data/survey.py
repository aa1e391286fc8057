"""Drawing the sample that stands for a source, and looking at it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from loaders import LoaderError, fields, imaging
from loaders.cores import usable_cores
from loaders.errors import StorageError
from loaders.imaging import as_pil_image, check_decodes, file_bytes
from loaders.sources import Fetch, Reader, SampleError, Source, Stored
from loaders.threads import ordered_map
from workbench.measuring.data.selection import evenly_spaced
from workbench.measuring.data.splits import open_training, validation_of
from workbench.measuring.quality.pictures import to_base64_webp
from workbench.measuring.system.machine import storage_of
from workbench.results.study import Estimate, Opening, Survey, Thumbnail

_MOST_SIZED, _THUMBNAILS, _THUMBNAIL_PX = 20_000, 12, 96
_Z_95 = 1.96


def image_field(source: Source) -> tuple[str, fields.Image]:
    """The name and the type of the one image in each sample."""
    found = [(n, f) for n, f in source.fields.items() if isinstance(f, fields.Image)]
    if len(found) != 1:
        hint = "" if found else " If the dataset's transform makes floats, give it without that."
        raise LoaderError(
            f"Tuning needs samples with one image, and these have {source.fields}.{hint}"
        )
    return found[0]


def image_value(source: Source, index: int) -> Any:
    return _image_in(source, source.sample(index))


def _image_in(source: Source, sample: Sequence[Any]) -> Any:
    return sample[list(source.fields).index(image_field(source)[0])]


def upright_image(source: Source, index: int) -> Image.Image:
    return upright_image_of(source, source.sample(index))


def upright_image_of(source: Source, sample: Sequence[Any]) -> Image.Image:
    value, field = _image_in(source, sample), image_field(source)[1]
    channels = field.channels
    data = file_bytes(value)
    image = as_pil_image(value) if data is None else imaging.open_image(data)
    turned = imaging.orientation(image) if data and field.upright else 1
    return imaging.upright(imaging.to_channels(image, channels), turned).convert(
        imaging.MODES[channels]
    )


def open_studied(data: Any, survey: Survey) -> Source:
    """The source that was surveyed. The sample's indices mean nothing in any other."""
    source = open_training(data)
    if len(source) != survey.samples:
        raise LoaderError(
            f"The study was of {survey.samples:,} samples, and the source now has {len(source):,}."
        )
    return source


class Population:
    """The source by file size, which stratifies a sample, or else in random order."""

    def __init__(self, source: Source, seed: int, most_drawn: int) -> None:
        self.source, self._rng = source, np.random.default_rng(seed)
        sized = _MOST_SIZED if isinstance(source, Reader) else 0
        self._indices = source.draw(max(sized, most_drawn), self._rng)
        self.notes: list[str] = []
        self._validation = validation_of(source, self.notes)
        self._sizes = None
        if isinstance(source, Reader):
            sizes = source.sample_bytes(self._indices)
            order = np.argsort(sizes, kind="stable")
            self._indices, self._sizes = self._indices[order], sizes[order]

    def draw(self, count: int) -> np.ndarray:
        """One index from each of `count` equal strata."""
        count = min(count, len(self._indices))
        edges = np.arange(count + 1) * len(self._indices) // count
        return np.asarray(self._indices[self._rng.integers(edges[:-1], edges[1:])])

    def survey(self, count: int) -> Survey:
        source, drawn = self.source, self.draw(count)
        indices = drawn.tolist()
        looked = ordered_map(self._look, source.stream(indices), usable_cores())
        looks = dict(zip(indices, looked, strict=True))
        good = {index: look for index, look in looks.items() if not isinstance(look, str)}
        if not good:
            raise source.error(indices[0], f"{looks[indices[0]]}. No sampled image can be read")
        shown = np.sort(list(good))[evenly_spaced(len(good), _THUMBNAILS)].tolist()
        return Survey(
            name=source.path.name if source.path else "the dataset",
            place=storage_of(source.path) if source.path else None,
            samples=len(source),
            is_loadable=isinstance(source, Reader),
            class_counts=class_counts(source),
            origin=source.origin and Opening(**source.origin._asdict()),
            validation=self._validation,
            ignored=dict(source.ignored),
            indices=indices,
            source_bytes=source.sample_bytes(drawn).tolist() if isinstance(source, Reader) else [],
            mean_source_bytes=self._mean_size(),
            sizes=[size for size, _ in good.values()],
            formats=Counter(kind for _, kind in good.values()),
            channels=image_field(source)[1].channels,
            problems={i: (source.name(i), why) for i, why in looks.items() if isinstance(why, str)},
            thumbnails=[Thumbnail(name=source.name(i), picture=self._thumbnail(i)) for i in shown],
        )

    def _look(self, item: tuple[int, Fetch]) -> Any:
        """Size and format, or the reason why the image cannot be read."""
        try:
            value = _image_in(self.source, item[1]())
            data = file_bytes(value)
            if data is None:
                return as_pil_image(value).size[::-1], "decoded"
            image = imaging.open_image(data)
            size = imaging.decoded_size(image, image_field(self.source)[1].upright)
            check_decodes(data, image)
        except StorageError:
            raise
        except LoaderError as error:
            return error.reason if isinstance(error, SampleError) else str(error)
        return size, image.format or "raw"

    def _thumbnail(self, index: int) -> str:
        image = upright_image(self.source, index)
        image.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
        return to_base64_webp(image, lossless=False)

    def _mean_size(self) -> Estimate | None:
        if self._sizes is None:
            return None
        mean, count = float(self._sizes.mean()), len(self._sizes)
        margin = _Z_95 * self._sizes.std() * np.sqrt((1 - count / len(self.source)) / count)
        return Estimate(value=mean, low=mean - margin, high=mean + margin)


def class_counts(source: Source) -> dict[str, int]:
    if not (
        isinstance(source, Stored) and source.classes and source.fields.get("label") == fields.Int()
    ):
        return {}
    counts = Counter(source.labels().tolist())
    return {str(name): counts[label] for label, name in enumerate(source.classes)}
