"""Encoding one sample to the bytes that are stored for each of its fields."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from loaders.errors import LoaderError, StorageError
from loaders.fields import Annotation, AnyImage, Mask
from loaders.records.annotations import exif_turn, lined_up_mask, source_size, store_annotation
from loaders.records.base import Fetch, SampleError, Source
from loaders.records.beton_layout import Custom
from loaders.records.values import encode_value
from loaders.settings import WriteSettings
from loaders.writing.images import (
    WriteModeError,
    check_image,
    entry_index,
    is_left_turned,
    store_image,
)

Item = tuple[int, Fetch]
"""What `Source.stream` yields: a sample's index, and the function that fetches its values."""
Items = Iterable[Item]


class Encoded(NamedTuple):
    """A sample that is ready to be written.

    The names of shards are hashed from the repr of some of these. Renaming this class or a field
    would rename the shards, and a write that an earlier release began would start again.
    """

    values: dict[str, bytes]
    name: str
    position: int
    image_sizes: dict[str, tuple[int, int]]
    not_upright: set[str]
    """The image fields whose EXIF orientation was not applied."""


class BadSample(NamedTuple):
    """A sample that could not be fetched or encoded."""

    source_index: int
    name: str
    error: SampleError


@dataclass
class Encoder:
    """Fetches and encodes a source's samples. Any thread may call `encode`."""

    source: Source
    settings: Mapping[str, WriteSettings]
    """The settings for each image field."""
    check: Callable[[Mapping[str, bytes]], None]
    """Raises a LoaderError if the file's format cannot hold a sample's encoded values."""
    only_checks: bool = False
    """Whether the write has already failed, and is only looking for more bad samples."""

    def encode(self, item: Item) -> Encoded | BadSample:
        """Encodes a sample. A fault of the settings or of the storage is raised, not returned."""
        index, fetch = item
        source = self.source
        position = source.positions(np.array([index])).item()
        encoded = Encoded(
            values={}, name=source.name(index), position=position, image_sizes={}, not_upright=set()
        )
        try:
            sample = fetch()
        except SampleError as error:
            return BadSample(index, encoded.name, error)
        values = dict(zip(source.fields, sample, strict=True))
        # Annotations come last, since they need the size at which their image is stored.
        for name in sorted(values, key=lambda name: isinstance(source.fields[name], Annotation)):
            try:
                encoded.values[name] = self._encode_field(name, values, encoded)
            except (WriteModeError, StorageError):
                raise
            except LoaderError as error:
                reason = error if name == "image" else f"in field {name!r}, {error}"
                return BadSample(index, encoded.name, source.error(index, reason))
        try:
            self.check({} if self.only_checks else encoded.values)
        except LoaderError as error:
            return BadSample(index, encoded.name, source.error(index, error))
        return encoded

    def encode_and_index(self, item: Item) -> tuple[Encoded | BadSample, dict[str, bytes]]:
        """Encodes a sample, and makes the entry indexes of the images that stay as they came."""
        result = self.encode(item)
        if isinstance(result, BadSample):
            return result, {}
        originals = (n for n in result.image_sizes if self.settings[n].write_mode == "original")
        return result, {name: entry_index(result.values[name]) for name in originals}

    def _encode_field(self, name: str, values: dict[str, Any], encoded: Encoded) -> bytes:
        """Returns one field's bytes. For an image, it also notes its size and turn in `encoded`."""
        field = self.source.fields[name]
        value = values[name]
        if isinstance(field, Custom):  # Only the BetonWriter knows the offsets that it needs.
            return cast(bytes, value)
        if isinstance(field, Annotation):
            image_field = self.source.fields[field.of]
            assert isinstance(image_field, AnyImage)
            size = source_size(values[field.of], image_field)
            if isinstance(field, Mask):
                value = lined_up_mask(value, field, size, exif_turn(values[field.of], image_field))
            return store_annotation(value, field, size, encoded.image_sizes.get(field.of, size))
        if not isinstance(field, AnyImage):
            return encode_value(field, value)
        if self.only_checks:
            check_image(value, field)
            return b""
        stored, size = store_image(value, field, encoded.position, self.settings[name])
        encoded.image_sizes[name] = size
        if is_left_turned(value):
            encoded.not_upright.add(name)
        return stored
