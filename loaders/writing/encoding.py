"""One sample to its stored values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError, StorageError
from loaders.fields import Annotation, Image
from loaders.records.base import Fetch, SampleError, Source
from loaders.records.values import encode_value
from loaders.settings import WriteSettings
from loaders.writing.annotations import source_size, store_follower
from loaders.writing.images import OriginalBytesError, check_image, is_left_turned, store_image


class Encoded(NamedTuple):
    values: dict[str, bytes]
    name: str
    position: int
    image_sizes: dict[str, tuple[int, int]]
    not_upright: set[str]
    """The image fields whose EXIF orientation was not applied."""


class Bad(NamedTuple):
    number: int
    """The sample's index."""
    name: str
    error: SampleError


@dataclass
class Encoder:
    source: Source
    settings: Mapping[str, WriteSettings]
    """By image field."""
    check: Callable[[Mapping[str, bytes]], None]
    """Whether the file's format can hold the values."""
    only_checks: bool = False
    """Set once the write has failed, and is only looking for more bad samples."""

    def encode(self, item: tuple[int, Fetch]) -> Encoded | Bad:
        (index, fetch), source = item, self.source
        position = source.positions(np.array([index])).item()
        encoded = Encoded({}, source.name(index), position, image_sizes={}, not_upright=set())
        try:
            sample = fetch()
        except SampleError as error:
            return Bad(index, encoded.name, error)
        values = dict(zip(source.fields, sample, strict=True))
        for name in sorted(values, key=lambda name: isinstance(source.fields[name], Annotation)):
            try:
                encoded.values[name] = self._store(name, values, encoded)
            except (OriginalBytesError, StorageError):
                raise
            except LoaderError as error:
                reason = error if name == "image" else f"in field {name!r}, {error}"
                return Bad(index, encoded.name, source.error(index, reason))
        try:
            self.check({} if self.only_checks else encoded.values)
        except LoaderError as error:
            return Bad(index, encoded.name, source.error(index, error))
        return encoded

    def _store(self, name: str, values: dict[str, Any], encoded: Encoded) -> bytes:
        types: Any = self.source.fields
        field, value = types[name], values[name]
        if isinstance(field, Annotation):
            size = source_size(values[field.of], types[field.of])
            return store_follower(value, field, size, encoded.image_sizes.get(field.of, size))
        if not isinstance(field, Image):
            return encode_value(field, value)
        if self.only_checks:
            check_image(value)
            return b""
        stored, encoded.image_sizes[name] = store_image(
            value, field, encoded.position, self.settings[name]
        )
        if is_left_turned(value):
            encoded.not_upright.add(name)
        return stored
