"""A source whose images are in other people's files, and whose other values are in memory."""

import contextlib
import copy
import os
from abc import abstractmethod
from typing import Self

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, StorageError
from loaders.native import int_struct
from loaders.records.base import Reader, Stored
from loaders.storage.checksum import checksum, digest
from loaders.storage.extents import NO_CHECKSUM, NOT_FOR_KERNELS, WHOLE_FILE
from loaders.storage.files import URL, OpenFile
from loaders.storage.locations import Location, is_same, location, open_file, read_whole
from loaders.storage.remote import RemoteFile
from loaders.storage.strings import Strings
from loaders.threads import ThreadPool

FILE_RANGE = int_struct("file offset length checksum")
"""Where an image lies. `file` counts in a catalogue's `paths`."""
_STAT_THREADS, _MOST_STAMPED = 16, 256


class Catalogue(Stored):
    def __init__(self, path: Location, paths: Strings, places: np.ndarray, names: Strings) -> None:
        self.path, self.paths, self.places, self.names = path, paths, places, names
        self.fields = {"image": fields.Image()}
        self.values: dict[str, np.ndarray] = {}
        self.problems: dict[int, str] = {}
        """Why some samples are already known to be bad."""

    def __len__(self) -> int:
        return len(self.places)

    @property
    def blobs(self) -> list[str]:
        return ["image"]

    def add(self, name: str, field: fields.Field, values: np.ndarray) -> None:
        self.fields, self.values = self.fields | {name: field}, self.values | {name: values}

    def take(self, indices: np.ndarray) -> Self:
        """These samples alone, which are quick to pickle however large the whole is."""
        part = copy.copy(self)
        part.places, part.names = self.places[indices], self.names.take(indices)
        used, part.places["file"] = np.unique(part.places["file"], return_inverse=True)
        part.paths = self.paths.take(used)
        part.values = {name: values[indices] for name, values in self.values.items()}
        part.problems = {n: self.problems[indices[n]] for n in self._bad_among(indices)}
        return part

    def _bad_among(self, indices: np.ndarray) -> list[int]:
        return (
            [n for n, i in enumerate(indices.tolist()) if i in self.problems]
            if self.problems
            else []
        )

    def name(self, index: int) -> str:
        return self.names[index]

    def uses(self, file: Location) -> bool:
        alike = (path for path in self.paths.tolist() if path.endswith(file.name))
        return super().uses(file) or any(is_same(file, location(path)) for path in alike)

    def labels(self) -> np.ndarray:
        return self.values["label"]

    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        for index in indices[self._bad_among(indices)[:1]].tolist():
            raise self.error(index, self.problems[index])
        return np.asarray(self.values[field][indices])

    def read(self, field: str, index: int) -> bytes:
        if index in self.problems:
            raise self.error(index, self.problems[index])
        file, offset, length, expected = self.places[index].tolist()
        try:
            return self._read(self.paths[file], offset, length, expected)
        except StorageError:
            raise
        except LoaderError as error:
            cause = error.__cause__
            reason = (
                f"it cannot be read: {cause.strerror}"
                if isinstance(cause, OSError) and cause.strerror
                else error
            )
            raise self.error(index, reason) from cause

    def fingerprint(self) -> str:
        """Of many files, only a spread is looked at."""
        spread = range(0, len(self.paths), max(len(self.paths) // _MOST_STAMPED, 1))
        with ThreadPool(_STAT_THREADS) as pool:
            stamps = list(pool.map(_stamp, (self.paths[n] for n in spread)))
        return digest(self.paths, self.places, stamps)

    @abstractmethod
    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes: ...


def _stamp(path: str) -> object:
    try:
        return open_file(path).stamp
    except StorageError:
        raise
    except LoaderError:
        return None


def checked(data: bytes, length: int, expected: int) -> bytes:
    if len(data) != length or expected not in (NO_CHECKSUM, checksum(data)):
        raise LoaderError("it is damaged: its bytes are not those that were first read there")
    return data


class FileReader(Catalogue, Reader):
    """Each image is a file, or a range of one."""

    _is_verbatim = True
    """False where only `_read` can make an image's bytes of what is stored."""

    @classmethod
    def of_files(cls, root: Location, paths: Strings, names: Strings) -> "FileReader":
        places = np.zeros(len(paths), FILE_RANGE)
        places["file"] = np.arange(len(paths))
        places["offset"], places["checksum"] = WHOLE_FILE, NO_CHECKSUM
        return cls(root, paths, places, names)

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        places = self.places[indices]
        for name in ("offset", "length", "checksum"):
            extents[name] = places[name]
        extents["descriptor"], extents["path"] = NOT_FOR_KERNELS, 0
        if self._is_verbatim and not self.is_remote:
            extents["path"] = self.paths.addresses(places["file"])
        extents["path"][self._bad_among(indices)] = 0

    @property
    def is_remote(self) -> bool:
        return bool(URL.match(self.paths[0]))

    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        if offset == WHOLE_FILE:
            return read_whole(path)
        return checked(open_file(path).read(offset, length), length, expected)

    def file_numbers(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(self.places["file"][indices])

    def container(self, indices: np.ndarray) -> OpenFile | RemoteFile | None:
        places = self.places[indices]
        is_ranges = self._is_verbatim and (places["offset"] != WHOLE_FILE).all()
        if not is_ranges or np.ptp(places["file"]) or self._bad_among(indices):
            return None
        return open_file(self.paths[places["file"][0]])

    def files(self, indices: np.ndarray) -> list[Location]:
        return [location(self.paths[n]) for n in np.unique(self.places["file"][indices]).tolist()]

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        places = self.places[indices]
        sizes, whole = (
            places["length"],
            np.flatnonzero((places["offset"] == WHOLE_FILE) & (not self.is_remote)),
        )

        def measure(part: np.ndarray) -> None:
            for n in part.tolist():
                with contextlib.suppress(OSError):
                    sizes[n] = os.stat(self.paths[places["file"][n]]).st_size

        with ThreadPool(_STAT_THREADS) as pool:  # On a share, each one is a round trip.
            list(pool.map(measure, np.array_split(whole, _STAT_THREADS)))
        return np.array(sizes)
