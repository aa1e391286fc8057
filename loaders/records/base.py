"""What the writer and the Loader need from a dataset, whatever its form."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.records.values import decode_value


class Source(ABC):
    """Samples that can be fetched by index, from several threads at once."""

    fields: dict[str, fields.Field]
    classes: list[str] | None = None
    path: Path | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def sample(self, index: int) -> Sequence[Any]:
        """A value per field. An image may still be encoded, as bytes."""

    @abstractmethod
    def name(self, index: int) -> str:
        """What the sample was called in the data that it first came from."""

    def positions(self, indices: np.ndarray) -> np.ndarray:
        """Where the samples were in the data that they first came from."""
        return indices.astype(np.int64)

    def error(self, index: int, reason: object) -> "SampleError":
        where = f" of {self.path}" if self.path else ""
        return SampleError(f"Sample {index} ({self.name(index)}){where}", str(reason))


class SampleError(LoaderError):
    """One sample is bad, and the others may be fine."""

    def __init__(self, sample: str, reason: str) -> None:
        super().__init__(sample, reason.removesuffix("."))
        self.reason = reason.removesuffix(".")

    def __str__(self) -> str:
        return "{}: {}.".format(*self.args)


class Reader(Source):
    """A source whose values are bytes in files, which the Loader can read without Python."""

    path: Path
    write_settings: dict[str, Any] | None = None
    listing_s: float | None = None

    @abstractmethod
    def scalars(self, field: str, indices: np.ndarray) -> np.ndarray:
        """The values of an Int or Float field."""

    @abstractmethod
    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        """Fills in an EXTENT per index, for any other field. They are valid while this lives."""

    @abstractmethod
    def read(self, field: str, index: int) -> bytes:
        """The bytes that `locate` points to, or an error that says why they cannot be had."""

    @abstractmethod
    def files(self, indices: np.ndarray) -> list[Path]:
        """The files that hold these samples."""

    @abstractmethod
    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        """What each of these samples takes in storage."""

    def expect(self, is_sequential: bool) -> None:
        """A hint on the order of the reads to come."""

    def sample(self, index: int) -> Sequence[Any]:
        return [
            self.read(name, index) if isinstance(field, fields.Image) else self.value(name, index)
            for name, field in self.fields.items()
        ]

    def value(self, name: str, index: int) -> Any:
        """Decoded, and an image upright."""
        if name == fields.NAME:
            return self.name(index)
        if name == fields.INDEX:
            return index
        if name == fields.POSITION:
            return self.positions(np.array([index])).item()
        if self.fields[name].kind in fields.SCALAR_DTYPES:
            return self.scalars(name, np.array([index])).item()
        return self.decode(name, index, self.read(name, index))

    def decode(self, name: str, index: int, data: bytes) -> Any:
        try:
            return decode_value(self.fields[name], data)
        except LoaderError as error:
            raise self.error(index, error) from error

    def image_size(self, field: str, index: int) -> tuple[int, int]:
        """Height and width, upright."""
        data = self.read(field, index)
        try:
            return formats.upright_size(formats.open_image(data))
        except LoaderError as error:
            raise self.error(index, error) from error

    def common_image_size(self, field: str) -> tuple[int, int] | None:
        """The size of all of the field's images, if they are known to have one."""
        return None
