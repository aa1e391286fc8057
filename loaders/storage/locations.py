"""Operations that work alike on a local path and on a URL.

Code that takes a `Location` calls these, so that it need not ask which of the two it has.
"""

import contextlib
import os
import re
import shutil
from pathlib import Path
from typing import IO, BinaryIO, Protocol

from loaders.errors import LoaderError
from loaders.storage.files import (
    URL,
    OpenFile,
    as_path,
    atomic_write,
    read_file,
    reporting_os_errors,
)
from loaders.storage.remote import RemoteFile, Url
from loaders.storage.requests import S3_SCHEMES
from loaders.storage.uploads import upload, uploading

Location = Path | Url
StoredFile = OpenFile | RemoteFile
_HOLDS_SECRET = re.compile(r"[^/]*//[^/]*:[^@]*@|https?://[^/]*@|.*\?.*=", re.DOTALL)
_COPY_BUFFER_BYTES = 1 << 24


class File(Protocol):
    """Bytes that can be read at any offset."""

    @property
    def path(self) -> Location: ...
    @property
    def size_bytes(self) -> int: ...
    def read(self, offset: int, length: int) -> bytes: ...


def as_location(what: str, value: object) -> Location:
    """Checks that a user's argument, called `what` in errors, is a path or a URL.

    A URL that may hold a secret is refused, because URLs appear in messages and saved studies.
    """
    if not (isinstance(value, str) and "://" in value):
        return as_path(what, value)
    if not URL.match(value):
        raise LoaderError(
            f"{what} must be a path, or a URL that starts with a scheme such as s3://"
        )
    if value.startswith("file://"):
        return as_path(what, value.removeprefix("file://"))
    if not isinstance(value, Url) and _HOLDS_SECRET.match(value):
        raise LoaderError(
            f"{what} is a URL with a password or a query, which could leak. Give credentials "
            "through the environment or fsspec's configuration."
        )
    scheme, _, rest = value.partition("://")
    if not rest.strip("/") or (scheme in S3_SCHEMES and rest.startswith("/")):
        raise LoaderError(f"{what} is a URL with no bucket or host after {scheme}://")
    return Url(value.rstrip("/"))


def location(known: str | Path) -> Location:
    """Turns text that this package made into a Location, without the checks of `as_location`."""
    return Url(known) if isinstance(known, str) and URL.match(known) else Path(known)


def is_remote(path: Location) -> bool:
    return isinstance(path, Url)


def is_folder(path: Location) -> bool:
    return path.is_dir() if isinstance(path, Url) else os.path.isdir(path)


def is_file(path: Location) -> bool:
    return path.is_file() if isinstance(path, Url) else os.path.isfile(path)


def is_same(one: Location, other: Location) -> bool:
    """Returns whether they are the same URL, or lead to the same existing file or folder."""
    if is_remote(one) or is_remote(other):
        return one == other
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)


def is_inside(path: Location, folder: Location) -> bool:
    """Returns whether `path` is in `folder`, at any depth and after following links."""
    if is_remote(path) or is_remote(folder):
        return str(path).startswith(f"{folder}/")
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def names_in(folder: Location) -> set[str]:
    """Lists a folder. One that does not exist counts as empty."""
    if not is_folder(folder):
        return set()
    with reporting_os_errors("list", folder):
        return set(folder.entries() if isinstance(folder, Url) else os.listdir(folder))


def open_file(known: str | Path, reads_ahead: bool = True) -> StoredFile:
    """Opens a file for reading at offsets."""
    path = location(known)
    return RemoteFile(path) if isinstance(path, Url) else OpenFile(path, reads_ahead)


def open_binary(known: str | Path) -> IO[bytes]:
    """Opens a file as a buffered stream that can seek, as `open(path, "rb")` does."""
    path = location(known)
    return RemoteFile(path).open_stream() if isinstance(path, Url) else path.open("rb")


def read_whole(known: str | Path) -> bytes:
    """Reads all of a file."""
    return RemoteFile(Url(known)).read_all() if URL.match(str(known)) else read_file(known)


def atomic_replacement(
    target: Location, keeps_failed_upload: bool = False
) -> contextlib.AbstractContextManager[BinaryIO]:
    """Returns a context with a file to write, which replaces `target` only once it is complete."""
    if isinstance(target, Url):
        return uploading(target, keeps_failed_upload)
    return atomic_write(target)


def spool_folder(target: Location) -> str | None:
    """Returns the folder for temporary files while `target` is written. None means TMPDIR."""
    return None if is_remote(target) else str(target.parent)


def link_or_copy(source: Location, target: Location) -> None:
    """Hard-links a file if it can, and otherwise copies it. It must never be changed in place."""
    if isinstance(source, Path):
        if isinstance(target, Url):
            upload(str(source), target)
            return
        with contextlib.suppress(OSError):
            target.parent.mkdir(parents=True, exist_ok=True)
            os.link(os.path.realpath(source), target)
            return
    with (
        atomic_replacement(target) as copy,
        reporting_os_errors("copy", source),
        open_binary(source) as file,
    ):
        shutil.copyfileobj(file, copy, _COPY_BUFFER_BYTES)
