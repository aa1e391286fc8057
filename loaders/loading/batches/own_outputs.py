"""Results whose size only the worker knows, and for which it reserves the memory."""

from types import SimpleNamespace

import numpy as np

from loaders.native import Scratch, address_of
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
        """One result's bytes, as (height, width, element_bytes). The array keeps them alive.

        A sample that failed has none.
        """
        address, height, width = self._rows[["address", "height", "width"]][row].item()
        interface = {
            "data": (address or self._buffers.address, False),
            "shape": (height, width, element_bytes),
            "typestr": "|u1",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=self._buffers))
