"""Listings that took long to make, kept in the user's cache folder. The data may be read-only."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

import xxhash

from loaders.errors import LoaderError
from loaders.storage.files import atomic_write

VARIABLE = "LOADERS_CACHE"
_VERSION = 2


def recall(key: object) -> Any:
    """What was kept under this key, or None. A damaged file is as good as none."""
    with contextlib.suppress(OSError):
        if path := _path(key):
            digest, _, text = path.read_bytes().partition(b"\n")
            if digest == xxhash.xxh3_64_hexdigest(text).encode():
                return json.loads(text)
    return None


def keep(key: object, value: Any) -> None:
    if path := _path(key):
        text = json.dumps(value, separators=(",", ":")).encode()
        with contextlib.suppress(LoaderError), atomic_write(path) as file:  # A read-only home.
            file.writelines([xxhash.xxh3_64_hexdigest(text).encode(), b"\n", text])


def _path(key: object) -> Path | None:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "loader-workbench")
    folder = os.environ.get(VARIABLE) or usual
    name = xxhash.xxh3_128_hexdigest(json.dumps([_VERSION, key]).encode())
    return None if folder == "none" else Path(os.path.expanduser(folder), f"{name}.listing")
