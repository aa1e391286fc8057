"""The entry indexes that a Loader keeps from one epoch to the next."""

import numpy as np

from loaders.imaging.jpeg.entry_index import IndexCache
from loaders.records.base import Reader


class KeptIndexes(IndexCache):
    """An IndexCache with a slot for each blob of a dataset. Its subsets can share it."""

    def __init__(self, base: Reader, budget_bytes: int) -> None:
        self._blobs = base.blobs
        super().__init__(len(base) * len(self._blobs), budget_bytes)

    def slots_of(self, field: str, samples: np.ndarray) -> np.ndarray:
        """The addresses of one field's slots, for these samples of the dataset."""
        return self.slots(self._blobs.index(field), len(self._blobs), samples)
