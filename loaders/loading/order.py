"""Which samples make up each batch of an epoch."""

import numpy as np

from loaders.native import Entry, address_of, load_u32, store_u32
from loaders.transforms.draws import ORDER_STREAM, derive, epoch_key


class EpochOrder:
    def __init__(self, length: int, order: str, seed: int, epoch: int) -> None:
        self._length, self._shuffled = length, None
        if order == "random":
            self._shuffled = np.arange(length, dtype=np.uint32)
            _shuffle(address_of(self._shuffled), length, epoch_key(seed, epoch, ORDER_STREAM))

    def indices(self, start: int, stop: int) -> np.ndarray:
        if self._shuffled is None:
            return np.arange(start, min(stop, self._length))
        return self._shuffled[start:stop].astype(np.int64)


@Entry
def _shuffle(address: int, length: int, key: int) -> None:
    """Fisher and Yates's. NumPy does not promise the same permutation in its next version."""
    for i in range(length - 1, 0, -1):
        here, there = address + 4 * i, address + 4 * (derive(key, i) % (i + 1))
        moved = load_u32(here)
        store_u32(here, load_u32(there))
        store_u32(there, moved)
