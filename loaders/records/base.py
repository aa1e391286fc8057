"""What the writer and the Loader need from a dataset, whatever its form."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.records.layout import blob_fields
from loaders.records.values import decode_value
from loaders.storage.files import OpenFile
from loaders.storage.locations import Location, is_same
from loaders.storage.remote import RemoteFile, Url

Fetch = Callable[[], Sequence[Any]]


class Origin(NamedTuple):
    """The arguments of Dataset that open a source again, as plain data."""

    path: str
    options: dict[str, Any]


class Source(ABC):
    """Samples that can be fetched by index. To work on many in threads, use `stream`."""

    fields: dict[str, fields.Field]
    classes: list[str] | None = None
    path: Location | None = None
    origin: Origin | None = None
    splits: Sequence[str] = ()
    """All of those that lie beside this one."""
    ignored: Mapping[str, int] = {}
    """By kind, how many files or members were passed over."""
    is_counted = True
    """False for an iterable whose length is not known yet."""
    is_iterable = False
    """Whether any sample but the next costs a pass from the start."""

    @abstractmethod
    def __len__(self) -> int: ...

    def __bool__(self) -> bool:
        return True

    @abstractmethod
    def sample(self, index: int) -> Sequence[Any]:
        """A value per field. An image may still be encoded, as bytes."""

    @abstractmethod
    def name(self, index: int) -> str:
        """What the sample was called in the data that it first came from."""

    def positions(self, indices: np.ndarray) -> np.ndarray:
        """Where the samples were in the data that they first came from."""
        return indices.astype(np.int64)

    def stream(self, indices: Sequence[int] | None) -> Iterator[tuple[int, Fetch]]:
        """Each sample's index, and a function that any thread may call for its values."""
        for index in range(len(self)) if indices is None else indices:
            yield index, functools.partial(self.sample, index)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `count` distinct indices at random, whose samples are then quick to fetch."""
        indices = rng.choice(len(self), min(count, len(self)), replace=False)
        self.hold(indices.tolist())
        return indices

    def hold(self, indices: Sequence[int]) -> None:  # noqa: B027
        """Keeps these samples in memory, if this source can only be read from its start."""

    def uses(self, file: Location) -> bool:
        """Whether this file or folder holds the source, or a part of it."""
        return bool(self.path and is_same(file, self.path))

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


class Stored(Source):
    """A source in storage. Some fields are bytes that are read, and the rest are looked up."""

    path: Location
    write_settings: dict[str, Any] | None = None

    @property
    def blobs(self) -> list[str]:
        """The fields that are read."""
        return blob_fields(self.fields)

    @abstractmethod
    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        """The values of a field that is not a blob."""

    @abstractmethod
    def read(self, field: str, index: int) -> bytes:
        """A blob, checked, or an error that says why it cannot be had."""

    def labels(self) -> np.ndarray:
        """Every sample's. Those of samples that are known to be bad mean nothing."""
        if "label" in self.blobs:
            return np.array([self.value("label", index) for index in range(len(self))])
        return self.column("label", np.arange(len(self)))

    def sample(self, index: int) -> Sequence[Any]:
        return [
            self.read(name, index) if isinstance(field, fields.Image) else self.value(name, index)
            for name, field in self.fields.items()
        ]

    def value(self, name: str, index: int) -> Any:
        """Decoded."""
        if name == fields.NAME:
            return self.name(index)
        if name == fields.INDEX:
            return index
        if name == fields.POSITION:
            return self.positions(np.array([index])).item()
        if name in self.blobs:
            return self.decode(name, index, self.read(name, index))
        values = self.column(name, np.array([index]))
        return values.item() if values.ndim == 1 else values[0]

    def decode(self, name: str, index: int, data: bytes) -> Any:
        try:
            return decode_value(self.fields[name], data)
        except LoaderError as error:
            raise self.error(index, error) from error

    def image_size(self, field: str, index: int) -> tuple[int, int]:
        """Height and width, as decoded."""
        data, is_upright = self.read(field, index), getattr(self.fields[field], "upright", True)
        try:
            return formats.decoded_size(formats.open_image(data), is_upright)
        except LoaderError as error:
            raise self.error(index, error) from error


class Reader(Stored):
    """A source that is quick to read in any order, so the Loader can run on it."""

    listing_s: float | None = None

    @abstractmethod
    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        """Fills in an EXTENT per index, which is valid while this lives.

        Where kernels cannot read an extent, the Loader calls `read`.
        """

    @abstractmethod
    def files(self, indices: np.ndarray) -> list[Location]:
        """The files that hold these samples."""

    @abstractmethod
    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        """What each of these samples takes in storage."""

    @property
    def is_remote(self) -> bool:
        """Whether the samples are in object storage."""
        return isinstance(self.path, Url)

    def file_numbers(self, indices: np.ndarray) -> np.ndarray:
        """Equal for samples that are in one file."""
        return np.zeros(len(indices), np.int64)

    def container(self, indices: np.ndarray) -> OpenFile | RemoteFile | None:
        """The one file of which these samples' extents are ranges, if there is one."""
        return None

    @abstractmethod
    def fingerprint(self) -> str:
        """It changes when the stored bytes may have."""

    def expect(self, is_sequential: bool) -> None:
        """A hint on the order of the reads to come."""

    def common_image_size(self, field: str) -> tuple[int, int] | None:
        """The size of all of the field's images, if they are known to have one."""
        return None
