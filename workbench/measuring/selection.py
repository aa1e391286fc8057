"""A loader over some of a dataset's samples."""

from typing import Any

import numpy as np

from loaders import Loader
from loaders.config import overridden
from loaders.records.base import Reader
from loaders.settings import LoadSettings


def spread(length: int, count: int) -> np.ndarray:
    """Up to `count` places at even distances in `length`."""
    count = min(count, length)
    return ((np.arange(count) + 0.5) * length / count).astype(np.int64)


def loader_with(reader: Reader, settings: LoadSettings, **changes: Any) -> Loader:
    return Loader(reader, **vars(overridden(settings, changes)), distributed=False)
