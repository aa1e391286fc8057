"""A cache of listings that took long to make.

It is in the user's cache folder, because the folder of the data may be read-only.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

import xxhash

from loaders.errors import LoaderError
from loaders.storage.files import atomic_write

VARIABLE = "LOADERS_CACHE"
"""The environment variable that names another folder for the cache. "none" switches it off."""
_VERSION = 2


def recall(key: object) -> Any:
    """Returns the value that was kept under this key, or None if it is missing or damaged."""
    with contextlib.suppress(OSError):
        if path := _path(key):
            digest, _, text = path.read_bytes().partition(b"\n")
            if digest == xxhash.xxh3_64_hexdigest(text).encode():
                return json.loads(text)
    return None


def keep(key: object, value: object) -> None:
    """Saves a value as JSON. Does nothing if it cannot be written, as in a read-only home."""
    if path := _path(key):
        text = json.dumps(value, separators=(",", ":")).encode()
        with contextlib.suppress(LoaderError), atomic_write(path) as file:
            file.writelines([xxhash.xxh3_64_hexdigest(text).encode(), b"\n", text])


def _path(key: object) -> Path | None:
    """Returns the file for a key, or None if the cache is switched off."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "loader-workbench")
    folder = os.environ.get(VARIABLE) or default
    if folder == "none":
        return None
    name = xxhash.xxh3_128_hexdigest(json.dumps([_VERSION, key]).encode())
    return Path(os.path.expanduser(folder), f"{name}.listing")
