"""The folder for trial files, which goes when its owner does, even by kill -9."""

import contextlib
import math
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from loaders.errors import LoaderError
from loaders.storage import Location, Url, location, reporting_os_errors, request
from workbench.measuring.system.machine import this_machine
from workbench.results.study import StudyResult

_PREFIX = ".workbench-scratch-"
_REMOVE_URL = "import fsspec, sys; s, path = fsspec.url_to_fs(sys.argv[1]); s.rm(path, True)"
_JANITOR = 'exec 3<&0; (read -r _ <&3 || "$@") &'
"""A shell script that runs its arguments as a command if its input closes without a line.

The first shell leaves at once, so that whoever kills the owner's children misses the second.
"""


def free_bytes(parent: Location) -> float:
    """The free space where this folder is, or would be once it is made."""
    if isinstance(parent, Url):
        return math.inf
    with reporting_os_errors("use the scratch folder", parent):
        return shutil.disk_usage(_nearest_existing(parent)).free


def check_can_write_in(parent: Location) -> None:
    """Raises the error that making a scratch folder would raise, and leaves nothing behind."""
    if not isinstance(parent, Url):
        with reporting_os_errors("write trial files in", parent):
            os.rmdir(tempfile.mkdtemp(prefix=_PREFIX, dir=_nearest_existing(parent)))


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.exists())


def scratch_of(study: StudyResult) -> Location:
    """The study's folder for trial files. If that is on another machine, the present folder."""
    folder = location(study.scratch.path)
    is_here = isinstance(folder, Url) or os.path.isdir(folder)
    return folder if is_here or study.machine.host == this_machine().host else Path.cwd()


@contextlib.contextmanager
def scratch_folder(parent: Location) -> Iterator[Location]:
    """Makes a folder in `parent`, and removes it afterwards. After a kill, a janitor does so."""
    folder = parent.absolute() / f"{_PREFIX}{secrets.token_hex(8)}"
    if isinstance(folder, Url):
        remove = [sys.executable, "-P", "-c", _REMOVE_URL, folder]
    else:
        with reporting_os_errors("make a scratch folder in", parent):
            folder.mkdir(0o700, parents=True)
        remove = ["rm", "-rf", "--", str(folder)]
    with subprocess.Popen(
        ["sh", "-c", _JANITOR, "sh", *remove],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    ) as janitor:
        janitor.wait()
        try:
            yield folder
        finally:
            with contextlib.suppress(LoaderError, OSError):  # The janitor then tries too.
                if isinstance(folder, Url):
                    request("delete", folder, lambda system, path: system.rm(path, True))
                else:
                    shutil.rmtree(folder)
                janitor.stdin.write(b"\n")  # type: ignore[union-attr]
