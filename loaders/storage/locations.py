"""A path or a URL, and what is done alike with either."""

import os
import re
import shutil
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, BinaryIO, Protocol

from loaders.errors import LoaderError
from loaders.storage import remote
from loaders.storage.files import URL, OpenFile, as_path, atomic_write, reporting_os_errors
from loaders.storage.remote import RemoteFile, Url
from loaders.storage.requests import S3_SCHEMES

Location = Path | Url
_HOLDS_SECRET = re.compile(r"[^/]*//[^/]*:[^@]*@|https?://[^/]*@|.*\?.*=", re.DOTALL)


class File(Protocol):
    """Bytes that are read at an offset."""

    @property
    def path(self) -> Location: ...
    @property
    def size_bytes(self) -> int: ...
    def read(self, offset: int, length: int) -> bytes: ...


def as_location(what: str, value: object) -> Location:
    """Of what a user gave. A URL is shown in messages and saved in studies, so has no secret."""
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
    """Of text that this package made."""
    return Url(known) if isinstance(known, str) and URL.match(known) else Path(known)


def is_folder(place: Location) -> bool:
    return place.is_dir() if isinstance(place, Url) else os.path.isdir(place)


def is_file(place: Location) -> bool:
    return place.is_file() if isinstance(place, Url) else os.path.isfile(place)


def is_same(one: Location, other: Location) -> bool:
    if isinstance(one, Url) or isinstance(other, Url):
        return one == other
    return os.path.exists(one) and os.path.exists(other) and one.samefile(other)


def is_inside(place: Location, folder: Location) -> bool:
    if isinstance(place, Url) or isinstance(folder, Url):
        return str(place).startswith(f"{folder}/")
    return Path(os.path.realpath(place)).is_relative_to(os.path.realpath(folder))


def names_in(folder: Location) -> set[str]:
    """A folder that does not exist has none."""
    if not is_folder(folder):
        return set()
    with reporting_os_errors("list", folder):
        return set(folder.entries() if isinstance(folder, Url) else os.listdir(folder))


def open_file(known: str | Path, reads_ahead: bool = True) -> OpenFile | RemoteFile:
    place = location(known)
    return RemoteFile(place) if isinstance(place, Url) else OpenFile(place, reads_ahead)


def open_binary(known: str | Path) -> IO[bytes]:
    place = location(known)
    return remote.open_object(place) if isinstance(place, Url) else place.open("rb")


def read_whole(known: str | Path) -> bytes:
    file = open_file(known)
    return file.path.read_bytes() if isinstance(file, RemoteFile) else file.read(0, file.size_bytes)


def atomic_replacement(
    target: Location, keeps_failed_upload: bool = False
) -> AbstractContextManager[BinaryIO]:
    """A file that takes the place of `target` only once it is whole."""
    if isinstance(target, Url):
        return remote.uploading(target, keeps_failed_upload)
    return atomic_write(target)


def link_or_copy(source: Location, target: Location) -> None:
    """For a file that is never changed in place."""
    if isinstance(source, Path) and isinstance(target, Url):
        return remote.upload(str(source), target)
    if isinstance(source, Path) and isinstance(target, Path):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            return os.link(os.path.realpath(source), target)
        except OSError:
            pass
    with (
        atomic_replacement(target) as copy,
        reporting_os_errors("copy", source),
        open_binary(source) as file,
    ):
        return shutil.copyfileobj(file, copy, 1 << 24)
