"""The interfaces through which the writer and the Loader see a dataset, whatever its form.

Each extends the one before:

    Source   gives samples, and so can be converted
    Stored   is in storage, and gives one field of a sample at a time
    Reader   is quick to read in any order, and so the Loader can run on it
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, StorageError
from loaders.imaging import formats
from loaders.imaging.rasters import reading
from loaders.records.layout import blob_fields
from loaders.records.values import decode_value
from loaders.storage.locations import Location, StoredFile, is_remote, is_same

Fetch = Callable[[], Sequence[Any]]
"""A function that returns one sample's values."""


class Origin(NamedTuple):
    """The arguments of Dataset that open a source again, as plain data."""

    path: str
    options: dict[str, Any]


class Layout(NamedTuple):
    """What was understood of a dataset, in words for its user."""

    name: str = ""
    """Such as "COCO's layout"."""
    labels: str = ""
    """Where the labels came from, such as "the names of the folders"."""
    unused: Mapping[str, int] = {}
    """How many of its files gave nothing, by their ending."""
    offer: str = ""
    """A sentence on what more could be read, and by which call."""


class Source(ABC):
    """Samples that can be fetched by index. To work on many in threads, use `stream`."""

    fields: dict[str, fields.Field]
    classes: list[str] | None = None
    path: Location | None = None
    origin: Origin | None = None
    splits: Sequence[str] = ()
    """The names of all splits of the dataset that this is a split of."""
    ignored: Mapping[str, int] = {}
    """How many files or archive members of each kind were not taken as samples."""
    layout = Layout()
    is_counted = True
    """Whether the length is known. An iterable's is not, until it has been counted."""
    is_iterable = False
    """Whether fetching any sample but the next one takes a pass from the start."""

    @abstractmethod
    def __len__(self) -> int: ...

    def __bool__(self) -> bool:
        return True  # Python would otherwise call __len__, which may take a pass over the data.

    @abstractmethod
    def sample(self, index: int) -> Sequence[Any]:
        """Returns a value per field. An image may still be encoded, as bytes."""

    @abstractmethod
    def name(self, index: int) -> str:
        """Returns what the sample was called in the data that it first came from."""

    def positions(self, indices: np.ndarray) -> np.ndarray:
        """Returns the indices that the samples had in the data that they first came from."""
        return indices.astype(np.int64)

    def stream(self, indices: Sequence[int] | None) -> Iterator[tuple[int, Fetch]]:
        """Yields each sample's index, and a function that any thread may call for its values.

        `indices=None` means all samples.
        """
        for index in range(len(self)) if indices is None else indices:
            yield index, functools.partial(self.sample, index)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws up to `count` distinct indices, and makes their samples quick to fetch."""
        indices = rng.choice(len(self), min(count, len(self)), replace=False)
        self.hold(indices.tolist())
        return indices

    def hold(self, indices: Sequence[int]) -> None:  # noqa: B027
        """Keeps these samples in memory, if this source can only be read from its start."""

    def uses(self, file: Location) -> bool:
        """Returns whether this file or folder holds the source, or a part of it."""
        return bool(self.path and is_same(file, self.path))

    def error(self, index: int, reason: object) -> "SampleError":
        """Makes the error that names a bad sample and says what is wrong with it."""
        where = f" of {self.path}" if self.path else ""
        return SampleError(f"Sample {index} ({self.name(index)}){where}", str(reason))


class SampleError(LoaderError):
    """One sample is bad, and the others may be fine."""

    def __init__(self, sample: str, reason: str) -> None:
        self.reason = reason.removesuffix(".")
        super().__init__(sample, self.reason)

    def __str__(self) -> str:
        sample, reason = self.args
        return f"{sample}: {reason}."


class Stored(Source):
    """A source in storage.

    Each field is either a blob, whose bytes are read for each sample, or a column in an index.
    """

    path: Location
    write_settings: dict[str, Any] | None = None

    @property
    def blobs(self) -> list[str]:
        """The names of the fields that are blobs."""
        return blob_fields(self.fields)

    @abstractmethod
    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        """Returns these samples' values of a field that is not a blob."""

    @abstractmethod
    def read(self, field: str, index: int) -> bytes:
        """Reads a blob and checks it. Raises a LoaderError that says why if it cannot."""

    def labels(self) -> np.ndarray:
        """Returns every sample's label. That of a sample known to be bad is meaningless."""
        if "label" in self.blobs:
            return np.array([self.value("label", index) for index in range(len(self))])
        return self.column("label", np.arange(len(self)))

    def sample(self, index: int) -> Sequence[Any]:
        return [
            self.read(name, index)
            if isinstance(field, fields.AnyImage)
            else self.value(name, index)
            for name, field in self.fields.items()
        ]

    def value(self, name: str, index: int) -> Any:
        """Returns one decoded value. `name` is a field, or one of the fields of origin."""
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
        """Decodes a blob that `read` returned. An error names the sample."""
        try:
            return decode_value(self.fields[name], data)
        except StorageError:
            raise
        except LoaderError as error:
            raise self.error(index, error) from error

    def image_size(self, field: str, index: int) -> tuple[int, int]:
        """Returns the height and width that an image decodes to."""
        data = self.read(field, index)
        kind = self.fields[field]
        try:
            if isinstance(kind, fields.Raster):
                return reading.size_of(data, kind)
            return formats.decoded_size(formats.open_image(data), getattr(kind, "upright", True))
        except StorageError:
            raise
        except LoaderError as error:
            raise self.error(index, error) from error


class Reader(Stored):
    """A source that is quick to read in any order, so the Loader can run on it."""

    listing_s: float | None = None
    """How long opening took, which for a folder is the time to list it."""

    @abstractmethod
    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        """Fills in an EXTENT per index, which is valid while this reader lives.

        Where kernels cannot read an extent, the Loader calls `read`.
        """

    @abstractmethod
    def files(self, indices: np.ndarray) -> list[Location]:
        """Returns the files that hold these samples."""

    @abstractmethod
    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        """Returns how many bytes each of these samples takes in storage."""

    @property
    def is_remote(self) -> bool:
        """Whether the samples are in object storage."""
        return is_remote(self.path)

    @property
    def base(self) -> "Reader":
        """The reader that this one selects samples from, or else this one itself."""
        return self

    def base_indices(self, indices: np.ndarray) -> np.ndarray:
        """Returns the indices that these samples have in `base`."""
        return indices

    def file_numbers(self, indices: np.ndarray) -> np.ndarray:
        """Returns a number per sample, which is equal for samples in the same file."""
        return np.zeros(len(indices), np.int64)

    def container(self, indices: np.ndarray) -> StoredFile | None:
        """Returns the one file of which these samples' extents are ranges, if there is one."""
        return None

    @abstractmethod
    def fingerprint(self) -> str:
        """Returns a digest that changes whenever the stored bytes may have changed."""

    def expect(self, is_sequential: bool) -> None:
        """Takes a hint on the order of the reads to come."""

    def common_image_size(self, field: str) -> tuple[int, int] | None:
        """Returns the height and width of the field's images, if all are known to be equal."""
        return None
