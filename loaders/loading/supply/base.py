"""The plainest supply, and the interface of the others."""

from typing import Any

import numpy as np

from loaders.records.base import Reader


class Supply:
    """Gives one epoch the bytes of its samples, straight from the data.

    Subclasses put memory or a local disk in front of the data.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> object:
        """Fills in an EXTENT per index. It is called once for each field of each batch.

        The extents are valid for as long as the caller keeps the result.
        """
        self._reader.locate(field, indices, extents)
        return None

    def read(self, field: str, index: int) -> Any:
        """Gives a value that kernels could not read from its extent, while that is valid.

        Any thread may call it.
        """
        return self._reader.read(field, index)

    def rest(self) -> None:
        """Lets its threads end once they are done. Later reads start new ones."""

    def close(self) -> None:
        """Stops any reading in the background. It may be called more than once."""
