"""Results whose size only the worker knows, and for which it reserves the memory."""

import numpy as np

from loaders.native import Scratch, address_of, memory_at
from loaders.transforms.kernels.results import OWN_OUTPUT, OWN_SIZE


class OwnOutputs:
    """Points some VALUEs at memory that their workers size, and reads the results from there."""

    def __init__(self, values: np.ndarray) -> None:
        self._buffers = Scratch(len(values))
        self._rows = np.zeros(len(values), OWN_OUTPUT)
        self._rows["scratch"] = self._buffers.address
        self._rows["buffer"] = np.arange(len(values))
        values["output"] = address_of(self._rows) + self._rows["buffer"] * OWN_OUTPUT.itemsize
        values["height"] = OWN_SIZE

    def view_of(self, row: int, element_bytes: int) -> np.ndarray:
        """One result's bytes, as (height, width, element_bytes). They last as long as this object.

        A sample that failed has none.
        """
        address, height, width = self._rows[["address", "height", "width"]][row].item()
        stored = np.asarray(
            memory_at(address or self._buffers.address, height * width * element_bytes)
        )
        return stored.reshape(height, width, element_bytes)
