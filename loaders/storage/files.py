"""Local files: checking a path, reading at an offset, and replacing atomically."""

import contextlib
import errno
import fcntl
import glob
import mmap
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from loaders.errors import LoaderError, StorageError
from loaders.interrupts import Finalizer

PathLike = str | os.PathLike[str]
URL = re.compile(r"[a-z][a-z0-9+]+://")
_URL_AS_PATH = re.compile(r"(s3a?|gc?s|az|abfs|hf|https?|s?ftp):/")
_READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK  # Otherwise opening a FIFO would hang.
_OUTAGES = {
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.EIO,
    errno.EMFILE,
    errno.ENETUNREACH,
    errno.ENFILE,
    errno.ENOMEM,
    errno.ENOTCONN,
    errno.ESTALE,
    errno.ETIMEDOUT,
}
WRITE_BUFFER_BYTES = 1 << 20
_MAX_PREFIX_LENGTH = 50
"""How much of a file's name its partial file repeats. This fits any file system's limit."""


def as_path(what: str, value: object) -> Path:
    """Checks that a user's argument, called `what` in errors, is a local path, and expands `~`."""
    if "://" in str(value):  # It is not shown, since it may hold a password.
        raise LoaderError(f"{what} must be a local path, not a URL.")
    if not isinstance(value, str | os.PathLike) or "\0" in str(value) or value == "":
        raise LoaderError(f"{what} must be a path, not {value!r}.")
    if _URL_AS_PATH.match(str(value)):
        raise LoaderError(
            f"{what} is a URL that was made a Path, which drops a slash after the scheme. Give the "
            "URL as a str."
        )
    return Path(os.path.expanduser(value))


def error_type(error: Exception) -> type[LoaderError]:
    """Returns StorageError if the error is an outage, and LoaderError otherwise.

    An outage says nothing about the data, so no sample is skipped because of one.
    """
    return StorageError if getattr(error, "errno", None) in _OUTAGES else LoaderError


@contextlib.contextmanager
def reporting_os_errors(action: str, path: PathLike) -> Iterator[None]:
    """Turns an OSError into a LoaderError that reads "Cannot <action> <path>: <reason>"."""
    try:
        yield
    except OSError as error:
        raise error_type(error)(f"Cannot {action} {path}: {error.strerror or error}.") from error


def read_file(path: PathLike) -> bytes:
    """Reads all of a local file, at less cost than an OpenFile has."""
    with reporting_os_errors("open", path):
        descriptor = os.open(path, _READ_FLAGS)
    try:
        return _read_exactly(descriptor, path, 0, os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)


def _read_exactly(descriptor: int, path: PathLike, offset: int, length: int) -> bytes:
    parts = []
    with reporting_os_errors("read", path):
        while length:
            part = os.pread(descriptor, length, offset)
            if not part:
                raise LoaderError(f"{path} was cut short while it was open.")
            parts.append(part)
            offset += len(part)
            length -= len(part)
    return b"".join(parts)


class OpenFile:
    """A local file, open for reading at any offset from any thread.

    It keeps reading the same file, even if another one replaces it at its path.
    """

    def __init__(self, path: Path, reads_ahead: bool = True) -> None:
        self.path = path
        with reporting_os_errors("open", path):
            self.descriptor = self._open(path)
            status = os.fstat(self.descriptor)
        self.size_bytes = status.st_size
        self.stamp = (status.st_size, status.st_mtime_ns)
        """A value that changes when the file does."""
        self._by_read_ahead: dict[bool, int] = {}
        if not reads_ahead:
            self.set_read_ahead(False)

    def _open(self, path: PathLike) -> int:
        descriptor = os.open(path, _READ_FLAGS)
        Finalizer(self, os.close, descriptor)
        return descriptor

    def set_read_ahead(self, is_wanted: bool) -> None:
        """Tells the operating system whether to read ahead. This may change `descriptor`.

        Each setting gets its own descriptor, because Linux remembers that a descriptor has read
        ahead. A busy FUSE mount then takes small random reads for speculative ones, drops them,
        and fetches them a page at a time, at half the rate.

        Reading ahead also leaves a mark in the page cache, which starts it again on any
        descriptor. That is why even a record file's header is read with it switched off.
        """
        if not hasattr(os, "posix_fadvise"):
            return
        if self._by_read_ahead and is_wanted not in self._by_read_ahead:
            with contextlib.suppress(OSError):
                self.descriptor = self._open(f"/proc/self/fd/{self.descriptor}")
        self.descriptor = self._by_read_ahead.setdefault(is_wanted, self.descriptor)
        advice = os.POSIX_FADV_NORMAL if is_wanted else os.POSIX_FADV_RANDOM
        with contextlib.suppress(OSError):  # A pipe takes no advice.
            os.posix_fadvise(self.descriptor, 0, 0, advice)

    def drop_from_cache(self, offset: int, length: int) -> None:
        """Drops a range from the page cache, widened because only whole pages are dropped."""
        if hasattr(os, "posix_fadvise"):
            start = offset - offset % mmap.PAGESIZE
            widened_length = offset - start + length + mmap.PAGESIZE - 1
            os.posix_fadvise(self.descriptor, start, widened_length, os.POSIX_FADV_DONTNEED)

    def read(self, offset: int, length: int) -> bytes:
        """Returns exactly `length` bytes, or raises a LoaderError."""
        return _read_exactly(self.descriptor, self.path, offset, length)


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yields a file to write, which replaces `path` only once it is complete and on disk."""
    with reporting_os_errors("write", path):
        path = Path(os.path.realpath(path))
        if path.exists() and not path.is_file():
            raise LoaderError(f"Cannot write {path}: it is not a regular file.")
        with contextlib.suppress(FileExistsError):  # Opening then says that it is no folder.
            path.parent.mkdir(parents=True, exist_ok=True)
        prefix = f".{path.name[:_MAX_PREFIX_LENGTH]}."
        _remove_abandoned(path.parent, prefix)
        partial = path.with_name(f"{prefix}{secrets.token_hex(4)}.partial")
        try:
            with open(partial, "xb", buffering=WRITE_BUFFER_BYTES) as file:
                with contextlib.suppress(OSError):  # Some shares have no locks.
                    fcntl.flock(file, fcntl.LOCK_EX)
                yield file
                file.flush()
                os.fsync(file.fileno())
                with contextlib.suppress(OSError):  # A private file stays private.
                    shutil.copymode(path, partial)
                os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replaces a file atomically with text in UTF-8."""
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Deletes the partial files that killed writers left.

    A live writer takes a lock before its first byte, so a file with bytes and no lock is abandoned.
    """
    for partial in folder.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 8}.partial"):
        with contextlib.suppress(OSError), open(partial, "r+b") as file:
            if file.read(1):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                partial.unlink()
