"""Choosing some of a dataset's samples."""

import numpy as np


def evenly_spaced(length: int, count: int) -> np.ndarray:
    """Chooses up to `count` indices below `length`, at even distances."""
    count = min(count, length)
    return ((np.arange(count) + 0.5) * length / count).astype(np.int64)
