"""Writing to object storage, by way of a local temporary file."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any, BinaryIO, cast

from loaders.errors import LoaderError, StorageError
from loaders.storage.files import WRITE_BUFFER_BYTES, reporting_os_errors
from loaders.storage.remote import Url
from loaders.storage.requests import request

_MOVE_PIECE_BYTES = 1 << 22


def upload(local: str, url: Url, rewind: Callable[[], object] = lambda: None) -> None:
    """Sends the local file to `url`. `rewind` is called before each try."""

    def put(system: Any, path: str) -> None:
        rewind()
        system.put_file(local, path)

    request("write", url, put, has_parts=True)


@contextlib.contextmanager
def uploading(url: Url, keeps_failed: bool = False) -> Iterator[BinaryIO]:
    """Yields a local file to write, and uploads it once it is complete.

    The file has no name, so a killed process cannot leave it behind. With `keeps_failed`, a
    complete file that could not be sent is saved in TMPDIR, and the error says where. The exception
    is a file that was bound for a hidden folder: see `_is_disposable`.
    """
    if url.is_dir():  # This also finds a wrong address, bucket or credential before the work.
        raise LoaderError(f"Cannot write {url}: it is a folder.")
    with (
        reporting_os_errors(f"write {url} by way of", tempfile.gettempdir()),
        tempfile.TemporaryFile(buffering=WRITE_BUFFER_BYTES) as file,
    ):
        yield cast(BinaryIO, file)
        file.flush()
        try:
            # On macOS, opening /dev/fd/N shares the position of N, so each try must rewind it.
            upload(f"/dev/fd/{file.fileno()}", url, rewind=lambda: file.seek(0))
        except (LoaderError, KeyboardInterrupt) as error:
            if not keeps_failed or _is_disposable(url):
                raise
            kept = _move_to_named_file(file, url.name)
            advice = f"The finished file is kept as {kept}. Copy it to {url}."
            if isinstance(error, KeyboardInterrupt):
                print(advice, file=sys.stderr)
                raise
            raise StorageError(f"{error} {advice}") from None


def _is_disposable(url: Url) -> bool:
    """Returns whether the object is directly in a hidden folder, one whose name starts with a dot.

    A sweep writes its trial files with the public `loaders.write`, which has no argument to say
    that a file is disposable. So the sweep gives its scratch folder a hidden name, and its failed
    uploads do not fill TMPDIR. docs/scale.md states this rule.
    """
    return url.parent.name.startswith(".")


def _move_to_named_file(file: IO[bytes], name: str) -> str:
    """Moves an unnamed file into a new temporary folder, and returns its path there.

    It moves and truncates from the end, so the disk needs no room for a second copy.
    """
    path = os.path.join(tempfile.mkdtemp(prefix="loaders-not-uploaded-"), name)
    size_bytes = file.seek(0, os.SEEK_END)
    with open(path, "wb") as kept:
        for start in reversed(range(0, size_bytes, _MOVE_PIECE_BYTES)):
            file.seek(start)
            piece = file.read()
            file.truncate(start)
            kept.seek(start)
            kept.write(piece)
    return path
