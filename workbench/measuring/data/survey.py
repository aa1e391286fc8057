"""Drawing the sample that stands for a source, and looking at it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from loaders import LoaderError, fields, imaging
from loaders.cores import usable_cores
from loaders.errors import StorageError
from loaders.imaging import as_pil_image, check_decodes, file_bytes, raster_reading
from loaders.sources import Fetch, Reader, SampleError, Source, Stored, understood
from loaders.threads import ordered_map
from workbench.measuring.data.selection import evenly_spaced
from workbench.measuring.data.splits import open_training, validation_of
from workbench.measuring.quality.pictures import to_base64_webp
from workbench.measuring.system.machine import storage_of
from workbench.results.base import Estimate
from workbench.results.study import Opening, Survey, Thumbnail

_MAX_SIZED = 20_000
_THUMBNAILS = 12
_THUMBNAIL_PX = 96
_Z_95 = 1.96


class _Readable(NamedTuple):
    """What was found out about an image that can be read."""

    size: tuple[int, int]
    """Height and width."""
    format: str


def image_field(source: Source) -> tuple[str, fields.AnyImage]:
    """The name and the type of the one image in each sample."""
    found = [
        (name, kind) for name, kind in source.fields.items() if isinstance(kind, fields.AnyImage)
    ]
    if len(found) != 1:
        hint = ""
        if not found:
            hint = " If the dataset's transform makes floats, give the dataset without it."
        raise LoaderError(
            f"Tuning needs samples with one image, and these have {source.fields}.{hint}"
        )
    return found[0]


def image_value(source: Source, index: int) -> Any:
    """One sample's image as the source gives it, which may be a file or decoded pixels."""
    return _image_in(source, source.sample(index))


def _image_in(source: Source, sample: Sequence[Any]) -> Any:
    name, _ = image_field(source)
    return sample[list(source.fields).index(name)]


def upright_image(source: Source, index: int) -> Image.Image:
    """Reads one sample's image, and decodes it as `upright_image_of` does."""
    return upright_image_of(source, source.sample(index))


def upright_image_of(source: Source, sample: Sequence[Any]) -> Image.Image:
    """Decodes a sample's image with Pillow, to the channels and the orientation of its field.

    A raster gives a preview.
    """
    value = _image_in(source, sample)
    _, field = image_field(source)
    if isinstance(field, fields.Raster):
        return raster_reading.preview(raster_reading.pixels_of(value, field))
    data = file_bytes(value)
    image = as_pil_image(value) if data is None else imaging.open_image(data)
    orientation = imaging.orientation(image) if data and field.upright else 1
    image = imaging.upright(
        imaging.to_channels(image, field.channels, field.background), orientation
    )
    return image.convert(imaging.MODES[field.channels])


def format_of(data: bytes | None, field: fields.AnyImage) -> str:
    """The format of an image's file. None stands for pixels that were given decoded."""
    if data is None:
        return "decoded"
    if isinstance(field, fields.Raster):
        return raster_reading.format_of(data)
    return imaging.open_image(data).format or "raw"


def open_studied(data: Any, survey: Survey) -> Source:
    """Opens the data that was surveyed. The sample's indices would mean nothing in other data."""
    source = open_training(data)
    if len(source) != survey.samples:
        raise LoaderError(
            f"The study was of {survey.samples:,} samples, and the source now has {len(source):,}."
        )
    return source


class Population:
    """The samples of a source that a survey may be drawn from.

    They are sorted by file size, which stratifies a draw. Without sizes, their order is random.
    """

    def __init__(self, source: Source, seed: int, max_drawn: int) -> None:
        self.source = source
        self.notes: list[str] = []
        self._rng = np.random.default_rng(seed)
        sized = _MAX_SIZED if isinstance(source, Reader) else 0
        self._indices = source.draw(max(sized, max_drawn), self._rng)
        self._validation = validation_of(source, self.notes)
        self._sizes = None
        if isinstance(source, Reader):
            sizes = source.sample_bytes(self._indices)
            order = np.argsort(sizes, kind="stable")
            self._indices = self._indices[order]
            self._sizes = sizes[order]

    def all_sizes(self) -> np.ndarray | None:
        """Every sample's size in bytes, by index, if the source was small enough to size whole."""
        if self._sizes is None or len(self._indices) < len(self.source):
            return None
        return self._sizes[np.argsort(self._indices)]

    def draw(self, count: int) -> np.ndarray:
        """Draws one index from each of `count` equal strata."""
        count = min(count, len(self._indices))
        edges = np.arange(count + 1) * len(self._indices) // count
        return np.asarray(self._indices[self._rng.integers(edges[:-1], edges[1:])])

    def survey(self, count: int) -> Survey:
        """Draws `count` samples, and looks at each of them."""
        source = self.source
        drawn = self.draw(count)
        indices = drawn.tolist()
        looked = ordered_map(self._look, source.stream(indices), usable_cores())
        looks = dict(zip(indices, looked, strict=True))
        good = {index: look for index, look in looks.items() if isinstance(look, _Readable)}
        reasons = {index: look for index, look in looks.items() if isinstance(look, str)}
        if not good:
            raise source.error(indices[0], f"{reasons[indices[0]]}. No sampled image can be read")
        shown = np.sort(list(good))[evenly_spaced(len(good), _THUMBNAILS)].tolist()
        _, field = image_field(source)
        return Survey(
            name=source.path.name if source.path else "the dataset",
            place=storage_of(source.path) if source.path else None,
            samples=len(source),
            is_loadable=isinstance(source, Reader),
            class_counts=class_counts(source),
            origin=source.origin and Opening(**source.origin._asdict()),
            validation=self._validation,
            ignored=dict(source.ignored),
            understood=understood(source),
            indices=indices,
            source_bytes=source.sample_bytes(drawn).tolist() if isinstance(source, Reader) else [],
            mean_source_bytes=self._mean_size(),
            sizes=[look.size for look in good.values()],
            formats=Counter(look.format for look in good.values()),
            channels=field.channels,
            raster_dtype=field.dtype if isinstance(field, fields.Raster) else None,
            problems={index: (source.name(index), why) for index, why in reasons.items()},
            thumbnails=[thumbnail(source, index) for index in shown],
        )

    def _look(self, item: tuple[int, Fetch]) -> _Readable | str:
        """Gives an image's size and format, or the reason why it cannot be read."""
        _, fetch = item
        _, field = image_field(self.source)
        try:
            value = _image_in(self.source, fetch())
            data = file_bytes(value)
            if isinstance(field, fields.Raster):
                height, width, _ = raster_reading.pixels_of(data or value, field).shape
                return _Readable((height, width), format_of(data, field))
            if data is None:
                image = as_pil_image(value)
                return _Readable((image.height, image.width), "decoded")
            image = imaging.open_image(data)
            size = imaging.decoded_size(image, field.upright)
            check_decodes(data, image, field)
        except StorageError:
            raise
        except LoaderError as error:
            return error.reason if isinstance(error, SampleError) else str(error)
        return _Readable(size, image.format or "raw")

    def _mean_size(self) -> Estimate | None:
        """Estimates the mean file size of the whole source, in bytes."""
        if self._sizes is None:
            return None
        mean = float(self._sizes.mean())
        count = len(self._sizes)
        margin = _Z_95 * self._sizes.std() * np.sqrt((1 - count / len(self.source)) / count)
        return Estimate(value=mean, low=mean - margin, high=mean + margin)


def thumbnail(source: Source, index: int, side_px: int = _THUMBNAIL_PX) -> Thumbnail:
    image = upright_image(source, index)
    image.thumbnail((side_px, side_px))
    return Thumbnail(name=source.name(index), picture=to_base64_webp(image, lossless=False))


def class_counts(source: Source) -> dict[str, int]:
    """Counts the samples of each class, if the source has classes and an integer label."""
    if not isinstance(source, Stored):
        return {}
    if not source.classes or source.fields.get("label") != fields.Int():
        return {}
    counts = Counter(source.labels().tolist())
    return {str(name): counts[label] for label, name in enumerate(source.classes)}
