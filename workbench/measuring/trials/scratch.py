"""The folder for trial files, which goes when its owner does, even by kill -9."""

import contextlib
import math
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator

from loaders.errors import LoaderError
from loaders.storage import Location, Url, reporting_os_errors, request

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
        existing = next(folder for folder in (parent, *parent.parents) if folder.exists())
        return shutil.disk_usage(existing).free


@contextlib.contextmanager
def scratch_folder(parent: Location) -> Iterator[Location]:
    """Makes a folder in `parent`, and removes it afterwards. After a kill, a janitor does so."""
    folder = parent.absolute() / f".workbench-scratch-{secrets.token_hex(8)}"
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
