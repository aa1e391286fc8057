"""Objects in object storage, with the methods that local paths and files have."""

import functools
import io
import posixpath
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import IO, Any, Self

from loaders.errors import LoaderError
from loaders.storage.extents import NOT_FOR_KERNELS
from loaders.storage.requests import MissingError, bucket_of, request
from loaders.storage.signed import fetch

_STREAM_BUFFER_BYTES = 1 << 22
_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "created")
"""The keys under which fsspec's file systems report something that changes with an object."""
_Entry = dict[str, Any]
"""What fsspec says about an object or a folder: its "name", "type", "size" and more."""


class Url(str):
    """The URL of an object, or of a prefix that stands for a folder.

    A key is plain text that only "/" divides. `a//b`, `a/../b`, `a::b` and `a?b` each name an
    object of their own, which path and URL libraries would normalise or parse into another. So
    only a URL's last part is handed to one.
    """

    __slots__ = ()

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(self)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "Url":
        """The folder that holds this. A bucket is its own parent."""
        return self if self == self.bucket else Url(self.removesuffix(f"/{self.name}"))

    @property
    def bucket(self) -> str:
        """The scheme and the bucket or host, such as `s3://photos`."""
        return bucket_of(self)

    def with_name(self, name: str) -> "Url":
        return self.parent / name

    def absolute(self) -> Self:
        return self

    def info(self) -> _Entry:
        """Asks the storage what is here. Raises MissingError if there is nothing."""
        return request("open", self, lambda system, path: dict(system.info(path)))

    def _kind(self) -> str | None:
        try:
            return str(self.info()["type"])
        except MissingError:
            return None

    def exists(self) -> bool:
        return self._kind() is not None

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def is_file(self) -> bool:
        return self._kind() == "file"

    def read_bytes(self) -> bytes:
        def read_whole(system: Any, path: str) -> Any:
            return system.cat_file(path)

        return fetch(self, None, lambda: request("read", self, read_whole))

    def unlink(self) -> None:
        request("delete", self, lambda system, path: system.rm_file(path))

    def entries(self) -> dict[str, bool]:
        """Returns the names in this folder, and whether each is a folder."""

        def list_folder(system: Any, path: str) -> dict[str, _Entry]:
            return _by_relative_name(path, system.ls(path, detail=True))

        listed = request("list", self, list_folder, has_parts=True)
        return {name: entry["type"] == "directory" for name, entry in listed.items()}

    def sizes_below(self) -> dict[str, int]:
        """Returns the size of each file at any depth, by its path from this folder."""

        def list_tree(system: Any, path: str) -> dict[str, _Entry]:
            return _by_relative_name(path, system.find(path, detail=True).values())

        listed = request("list", self, list_tree, has_parts=True)
        return {
            name: entry["size"] or 0
            for name, entry in listed.items()
            if entry["type"] == "file" and not entry["name"].endswith("/")
        }

    def matches(self) -> list[str]:
        """Takes this URL as a glob pattern, and returns the URLs that match it."""

        def glob(system: Any, path: str) -> list[str]:
            # fsspec answers with its own paths. Put back what it took off the front of the URL.
            if self.endswith(path):
                prefix = self.removesuffix(path)
            else:  # It also put a slash before the path, as for memory://.
                prefix = self.removesuffix(path[1:])[:-1]
            return [prefix + found for found in system.glob(path)]

        return request("list", self, glob, has_parts=True)


def _by_relative_name(folder: str, entries: Iterable[_Entry]) -> dict[str, _Entry]:
    """Keys a listing by the paths from `folder`.

    It leaves out the folder itself, which is listed if some tool made an empty object for it.
    """
    named = {entry["name"].removeprefix(folder).strip("/"): entry for entry in entries}
    return {name: entry for name, entry in named.items() if name}


class RemoteFile:
    """An object, with the methods of OpenFile. Opening makes no request, and a read makes one."""

    descriptor = NOT_FOR_KERNELS

    def __init__(self, path: Url) -> None:
        self.path = path

    @functools.cached_property
    def stamp(self) -> tuple[int, str]:
        """The object's size and version. The first use makes a request."""
        info = self.path.info()
        if info["type"] != "file" or info["size"] is None:
            raise LoaderError(f"Cannot open {self.path}: it is not a file of a known size.")
        return int(info["size"]), str([info[key] for key in _VERSION_KEYS if key in info])

    @property
    def size_bytes(self) -> int:
        return self.stamp[0]

    def set_read_ahead(self, is_wanted: bool) -> None:
        """Does nothing, since the operating system does not read an object ahead."""

    def drop_from_cache(self, offset: int, length: int) -> None:
        """Does nothing, since an object is never in the page cache."""

    def read(self, offset: int, length: int) -> bytes:
        """Returns exactly `length` bytes, or raises a LoaderError."""
        if not length:
            return b""

        def read_range(system: Any, path: str) -> Any:
            return system.cat_file(path, start=offset, end=offset + length)

        span = range(offset, offset + length)
        data = fetch(self.path, span, lambda: request("read", self.path, read_range))
        if len(data) < length:
            raise LoaderError(f"{self.path} is cut short.")
        if len(data) > length:
            raise LoaderError(f"{self.path} is on a server that ignores ranges.")
        return data

    def read_all(self) -> bytes:
        return self.path.read_bytes()

    def open_stream(self) -> IO[bytes]:
        """Opens the object as a buffered stream that can seek."""
        return io.BufferedReader(self.open_unbuffered(), _STREAM_BUFFER_BYTES)

    def open_unbuffered(self) -> Any:
        """Opens the object as a stream whose every read is a request for just those bytes."""
        size_bytes = self.size_bytes  # First, since a request says what to install for the import.
        from loaders.storage.range_stream import RangeStream

        return RangeStream(str(self.path), size_bytes, self.read)
