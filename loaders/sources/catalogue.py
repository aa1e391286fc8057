"""A source whose images are in other people's files, and whose other values are in memory."""

import contextlib
import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, StorageError
from loaders.native import int_struct
from loaders.records.annotations import exif_turn, source_size
from loaders.records.base import Reader, SampleError, Stored
from loaders.storage.checksum import checksum, digest
from loaders.storage.extents import NO_CHECKSUM, NOT_FOR_KERNELS, WHOLE_FILE
from loaders.storage.files import URL, OpenFile
from loaders.storage.locations import Location, is_same, location, open_file, read_whole
from loaders.storage.remote import RemoteFile
from loaders.storage.strings import Strings
from loaders.threads import ThreadPool

FILE_RANGE = int_struct("file offset length checksum")
"""Where an image lies. `file` is an index into a catalogue's `paths`."""
_STAT_THREADS = 16
_FINGERPRINTED_FILES = 256


class Offer(NamedTuple):
    """Something more that could be read, such as captions, and the options that read it."""

    what: str
    keywords: dict[str, Any]
    is_notice: bool = True
    """Whether the user is warned. Otherwise only a description of the dataset mentions it."""
    is_sure: bool = False
    """Whether these are surely the labels, so that they are read if classes are expected."""


class ImageFacts(NamedTuple):
    """What a mask or boxes must fit."""

    size: tuple[int, int]
    """The height and the width, as it is decoded."""
    exif_turn: int


class Companion(ABC):
    """A blob that goes with each image of a catalogue. `companions.py` has the usual ones."""

    new_labels: np.ndarray | None = None
    """The label that each of the data's own classes becomes, if the user has given others."""

    @abstractmethod
    def read(self, index: int, image: Callable[[], ImageFacts]) -> bytes:
        """Gives a sample's value as a record file stores it, or raises a LoaderError."""

    @abstractmethod
    def take(self, indices: np.ndarray) -> Self:
        """Makes the companion of these samples alone."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Returns a digest that changes whenever the values may have changed."""

    def in_storage_order(self, indices: Sequence[int]) -> list[int]:
        return list(indices)

    def stored_bytes(self, indices: np.ndarray) -> np.ndarray | int:
        """The lengths of what `read` gives. The Loader needs those of boxes beforehand."""
        return 0


class Catalogue(Stored):
    """A list of where each sample's image lies, with the samples' other values.

    Most formats open as one. A subclass says how an image is read.

    Args:
        path: What the user gave, for messages.
        paths: The files that hold the images.
        places: A FILE_RANGE for each sample.
        names: Each sample's name.
    """

    companions: Mapping[str, Companion] = {}
    """By the name of their field."""
    offer: Offer | None = None
    wrapper: str | None = None
    """The name of a folder around the classes, if that might itself be the one class."""
    has_declared_classes = False
    """Whether the data lists its classes, so that they are the same in each of its splits."""

    def __init__(self, path: Location, paths: Strings, places: np.ndarray, names: Strings) -> None:
        self.path = path
        self.paths = paths
        self.places = places
        self.names = names
        self.fields = {"image": fields.Image()}
        self.values: dict[str, np.ndarray] = {}
        """The values of each field but the image, with a row for each sample."""
        self.problems: dict[int, str] = {}
        """Why some samples are already known to be bad, by index."""

    def __len__(self) -> int:
        return len(self.places)

    @property
    def blobs(self) -> list[str]:
        return ["image", *self.companions]

    def add(self, name: str, field: fields.Field, values: np.ndarray) -> None:
        """Adds a field. The dicts are replaced, since copies of the catalogue share them."""
        self.fields = self.fields | {name: field}
        self.values = self.values | {name: values}

    def add_companion(self, name: str, field: fields.Field, companion: Companion) -> None:
        self.fields = self.fields | {name: field}
        self.companions = {**self.companions, name: companion}

    def take(self, indices: np.ndarray) -> Self:
        """Makes a catalogue of these samples alone, which pickles quickly even if this is large."""
        part = copy.copy(self)
        part.places = self.places[indices]
        part.names = self.names.take(indices)
        used_files, part.places["file"] = np.unique(part.places["file"], return_inverse=True)
        part.paths = self.paths.take(used_files)
        part.values = {name: values[indices] for name, values in self.values.items()}
        part.companions = {name: own.take(indices) for name, own in self.companions.items()}
        part.problems = {n: self.problems[indices[n]] for n in self._bad_among(indices)}
        return part

    def _bad_among(self, indices: np.ndarray) -> list[int]:
        """Finds where in `indices` the samples are that are known to be bad."""
        if not self.problems:
            return []
        return [n for n, index in enumerate(indices.tolist()) if index in self.problems]

    def name(self, index: int) -> str:
        return self.names[index]

    def uses(self, file: Location) -> bool:
        alike = (path for path in self.paths.tolist() if path.endswith(file.name))
        return super().uses(file) or any(is_same(file, location(path)) for path in alike)

    def labels(self) -> np.ndarray:
        return self.values["label"]

    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        if bad := self._bad_among(indices):
            index = int(indices[bad[0]])
            raise self.error(index, self.problems[index])
        return np.asarray(self.values[field][indices])

    def read(self, field: str, index: int) -> bytes:
        if index in self.problems:
            raise self.error(index, self.problems[index])
        file, offset, length, expected = self.places[index].tolist()
        try:
            if field in self.companions:
                return self.companions[field].read(index, lambda: self._image_facts(index))
            return self._read(self.paths[file], offset, length, expected)
        except (StorageError, SampleError):
            raise
        except LoaderError as error:
            cause = error.__cause__
            if isinstance(cause, OSError) and cause.strerror:
                raise self.error(index, f"it cannot be read: {cause.strerror}") from cause
            raise self.error(index, error) from cause

    def in_storage_order(self, indices: Sequence[int]) -> list[int]:
        """Sorts samples by where their images lie."""
        numbers = np.array(indices, np.int64)
        places = self.places[numbers]
        return list(numbers[np.lexsort((places["offset"], places["file"]))].tolist())

    def read_all(self) -> dict[int, bytes]:
        """Reads every file that is not known to be bad, by index. It is for small files."""
        good = self.in_storage_order([n for n in range(len(self)) if n not in self.problems])
        if not (isinstance(self, Reader) and self.is_remote):  # Threads would only cost time.
            return {index: self.read("image", index) for index in good}
        with ThreadPool(_STAT_THREADS) as pool:
            return dict(zip(good, pool.map(lambda n: self.read("image", n), good), strict=True))

    def fingerprint(self) -> str:
        """Digests the listing and the files' stamps. Of many files, a spread is looked at."""
        stride = max(len(self.paths) // _FINGERPRINTED_FILES, 1)
        spread = range(0, len(self.paths), stride)
        with ThreadPool(_STAT_THREADS) as pool:
            stamps = list(pool.map(_stamp, (self.paths[n] for n in spread)))
        others = [digest(own.fingerprint(), own.new_labels) for own in self.companions.values()]
        return digest(self.paths, self.places, stamps, *others)

    def _image_facts(self, index: int) -> ImageFacts:
        data, field = self.read("image", index), self.fields["image"]
        assert isinstance(field, fields.AnyImage)
        return ImageFacts(source_size(data, field), exif_turn(data, field))

    @abstractmethod
    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        """Reads the image in one FILE_RANGE. `expected` is its checksum, or NO_CHECKSUM."""


def _stamp(path: str) -> object:
    """Returns a value that changes when the file does, or None for a file that is gone."""
    try:
        return open_file(path).stamp
    except StorageError:
        raise
    except LoaderError:
        return None


def checked_bytes(data: bytes, length: int, expected: int) -> bytes:
    """Returns the bytes, having checked their length and any `expected` checksum."""
    if len(data) != length or expected not in (NO_CHECKSUM, checksum(data)):
        raise LoaderError("it is damaged: its bytes are not those that were first read there")
    return data


class FileReader(Catalogue, Reader):
    """A catalogue that the Loader can run on: each image is a file, or a range of one."""

    _is_verbatim = True
    """False where only `_read` can make an image's bytes of what is stored."""

    @classmethod
    def of_files(cls, root: Location, paths: Strings, names: Strings) -> "FileReader":
        """Makes a reader in which each of the files is one image."""
        places = np.zeros(len(paths), FILE_RANGE)
        places["file"] = np.arange(len(paths))
        places["offset"] = WHOLE_FILE
        places["checksum"] = NO_CHECKSUM
        return cls(root, paths, places, names)

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        places = self.places[indices]
        for name in ("offset", "length", "checksum"):
            extents[name] = places[name]
        # An extent with neither a descriptor nor a path is left to `read`.
        extents["descriptor"] = NOT_FOR_KERNELS
        extents["path"] = 0
        if field in self.companions:
            extents["length"] = self.companions[field].stored_bytes(indices)
        elif self._is_verbatim and not self.is_remote:
            extents["path"] = self.paths.addresses(places["file"])
        extents["path"][self._bad_among(indices)] = 0

    @property
    def is_remote(self) -> bool:
        return bool(URL.match(self.paths[0]))

    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        if offset == WHOLE_FILE:
            return read_whole(path)
        return checked_bytes(open_file(path).read(offset, length), length, expected)

    def file_numbers(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(self.places["file"][indices])

    def container(self, indices: np.ndarray) -> OpenFile | RemoteFile | None:
        places = self.places[indices]
        is_verbatim = self._is_verbatim and not self.companions
        is_ranges = is_verbatim and (places["offset"] != WHOLE_FILE).all()
        if not is_ranges or np.ptp(places["file"]) > 0 or self._bad_among(indices):
            return None
        return open_file(self.paths[places["file"][0]])

    def files(self, indices: np.ndarray) -> list[Location]:
        numbers = np.unique(self.places["file"][indices])
        return [location(self.paths[number]) for number in numbers.tolist()]

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        places = self.places[indices]
        sizes = places["length"]
        if self.is_remote:  # Its listing gave the sizes.
            return np.array(sizes)
        whole_files = np.flatnonzero(places["offset"] == WHOLE_FILE)

        def measure(part: np.ndarray) -> None:
            for n in part.tolist():
                with contextlib.suppress(OSError):
                    sizes[n] = os.stat(self.paths[places["file"][n]]).st_size

        with ThreadPool(_STAT_THREADS) as pool:  # On a share, each one is a round trip.
            list(pool.map(measure, np.array_split(whole_files, _STAT_THREADS)))
        return np.array(sizes)
