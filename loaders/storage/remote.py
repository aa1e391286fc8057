"""Objects in object storage, with the methods that local paths and files have."""

import contextlib
import functools
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any, BinaryIO, Self, cast

from loaders.errors import LoaderError, StorageError
from loaders.storage.extents import NOT_FOR_KERNELS
from loaders.storage.files import reporting_os_errors
from loaders.storage.requests import Answer, MissingError, request
from loaders.storage.signed import fetch

_STREAM_BYTES = 1 << 22
_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "created")


class Url(str):
    """An object, or a prefix that stands for a folder."""

    __slots__ = ()

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self}/{name}")

    @property
    def name(self) -> str:
        return self.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "Url":
        return Url(self.rpartition("/")[0]) if self != self.bucket else self

    @property
    def bucket(self) -> str:
        return "/".join(self.split("/")[:3])

    def with_name(self, name: str) -> "Url":
        return self.parent / name

    def absolute(self) -> Self:
        return self

    def _kind(self) -> str | None:
        try:
            return str(request("open", self, lambda system, path: system.info(path))["type"])
        except MissingError:
            return None

    def exists(self) -> bool:
        return self._kind() is not None

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def is_file(self) -> bool:
        return self._kind() == "file"

    def read_bytes(self) -> bytes:
        return fetch(self) or request("read", self, lambda system, path: system.cat_file(path))

    def unlink(self) -> None:
        request("delete", self, lambda system, path: system.rm_file(path))

    def entries(self) -> dict[str, bool]:
        """The names in this folder, and whether each is a folder."""
        listed = self._list(lambda system, path: _below(path, system.ls(path, True)))
        return {name: entry["type"] == "directory" for name, entry in listed.items()}

    def sizes_below(self) -> dict[str, int]:
        """Of all files at any depth, by their paths from here."""
        found = self._list(
            lambda system, path: _below(path, system.find(path, detail=True).values())
        )
        return {
            name: entry["size"] or 0
            for name, entry in found.items()
            if entry["type"] == "file" and not entry["name"].endswith("/")
        }

    def matches(self) -> list[str]:
        """Of this pattern."""

        def glob(system: Any, path: str) -> list[str]:
            start = (
                self.removesuffix(path) if self.endswith(path) else self.removesuffix(path[1:])[:-1]
            )
            return [start + found for found in system.glob(path)]

        return self._list(glob)

    def _list(self, call: Callable[[Any, str], Answer]) -> Answer:
        return request("list", self, call, has_parts=True)


def _below(folder: str, entries: Any) -> dict[str, Any]:
    """A folder may list itself, as the empty object that some tools make for it."""
    named = {entry["name"].removeprefix(folder).strip("/"): entry for entry in entries}
    return {name: entry for name, entry in named.items() if name}


class RemoteFile:
    """Each read is one range request. Opening makes none."""

    descriptor = NOT_FOR_KERNELS

    def __init__(self, path: Url) -> None:
        self.path = path

    @functools.cached_property
    def stamp(self) -> tuple[int, str]:
        info = request("open", self.path, lambda system, path: system.info(path))
        if info["type"] != "file" or info["size"] is None:
            raise LoaderError(f"Cannot open {self.path}: it is not a file of a known size.")
        return int(info["size"]), str([info[key] for key in _VERSION_KEYS if key in info])

    @property
    def size_bytes(self) -> int:
        return self.stamp[0]

    def drop_from_cache(self, offset: int, length: int) -> None:
        """Nothing of it is cached."""

    def read(self, offset: int, length: int) -> bytes:
        if not length:
            return b""
        data: bytes = fetch(self.path, offset, length) or request(
            "read",
            self.path,
            lambda system, path: system.cat_file(path, start=offset, end=offset + length),
        )
        if len(data) != length:
            fault = "is cut short" if len(data) < length else "is on a server that ignores ranges"
            raise LoaderError(f"{self.path} {fault}.")
        return data


class _Stream(io.RawIOBase):
    def __init__(self, url: Url) -> None:
        self.name, self._file, self._place = str(url), RemoteFile(url), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        place = offset + (0, self._place, self._file.size_bytes)[whence]
        if place < 0:
            raise OSError("a seek to before the start")
        self._place = place
        return place

    def readinto(self, buffer: Any) -> int:
        count = max(min(len(buffer), self._file.size_bytes - self._place), 0)
        buffer[:count] = self._file.read(self._place, count)
        self._place += count
        return count


def open_object(url: Url) -> IO[bytes]:
    return io.BufferedReader(_Stream(url), _STREAM_BYTES)


@contextlib.contextmanager
def uploading(url: Url, keeps_failed: bool = False) -> Iterator[BinaryIO]:
    """A local file with no name, which a kill cannot leave behind, and is sent once it is whole.

    With `keeps_failed`, a whole file that could not be sent is given a name, unless it was bound
    for a hidden folder, such as a sweep's scratch.
    """
    if url.is_dir():  # This also finds a wrong address, bucket or credential before the work.
        raise LoaderError(f"Cannot write {url}: it is a folder.")
    with (
        reporting_os_errors(f"write {url} by way of", tempfile.gettempdir()),
        tempfile.TemporaryFile(buffering=1 << 20) as file,
    ):
        yield cast(BinaryIO, file)
        file.flush()
        try:
            upload(f"/dev/fd/{file.fileno()}", url, rewind=file.seek)
        except (LoaderError, KeyboardInterrupt) as error:
            if not keeps_failed or url.parent.name.startswith("."):
                raise
            advice = f"The finished file is kept as {_keep(file, url.name)}. Copy it to {url}."
            if isinstance(error, KeyboardInterrupt):
                print(advice, file=sys.stderr)
                raise
            raise StorageError(f"{error} {advice}") from None


def _keep(file: IO[bytes], name: str) -> str:
    """Moves an unnamed file to a new path. It goes from the end, so it needs no room for a copy."""
    path = os.path.join(tempfile.mkdtemp(prefix="loaders-not-uploaded-"), name)
    with open(path, "wb") as kept:
        for start in reversed(range(0, file.seek(0, os.SEEK_END), _STREAM_BYTES)):
            file.seek(start)
            piece = file.read()
            file.truncate(start)
            kept.seek(start)
            kept.write(piece)
    return path


def upload(local: str, url: Url, rewind: Any = lambda _: None) -> None:
    """On macOS, opening /dev/fd/N shares the position of N, so each try rewinds it."""

    def put(system: Any, path: str) -> None:
        rewind(0)
        system.put_file(local, path)

    request("write", url, put, has_parts=True)
