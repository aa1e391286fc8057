"""A loader over some of a dataset's samples."""

from typing import Any

import numpy as np

from loaders import Loader
from loaders.config import overridden
from loaders.records.base import Reader
from loaders.settings import LoadSettings

_OPEN_RUNS = 24


def spread(length: int, count: int) -> np.ndarray:
    """Up to `count` places at even distances in `length`."""
    count = min(count, length)
    return ((np.arange(count) + 0.5) * length / count).astype(np.int64)


def loader_with(reader: Reader, settings: LoadSettings, **changes: Any) -> Loader:
    """Few quasi-random runs are open at once, so that reads soon reach their steady pace."""
    loader = Loader(reader, **vars(overridden(settings, changes)), distributed=False)
    if (sizes := loader._sampling.run_sizes) and sizes.open_runs > 2 * _OPEN_RUNS:
        held_bytes = sizes.held_bytes * 2 * _OPEN_RUNS // sizes.open_runs
        loader._sampling.run_sizes = sizes._replace(open_runs=_OPEN_RUNS, held_bytes=held_bytes)
    return loader
