"""The reading threads' way back to Python, for values that kernels cannot read."""

import ctypes
import threading
from collections.abc import Callable

import numpy as np

from loaders.errors import LoaderError
from loaders.interrupts import called_from_c
from loaders.native import address_of, function_address
from loaders.storage.extents import IN_MEMORY, NO_CHECKSUM

Read = Callable[[int], bytes | np.ndarray]
"""Gives the checked bytes of a batch's nth value, or raises a LoaderError."""
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64, ctypes.c_int64)


class Fallback:
    """A C function of (slot, address of a VALUE), which points that value at its bytes."""

    def __init__(self, failures: list[BaseException]) -> None:
        batches: dict[int, tuple[np.ndarray, Read]] = {}
        self.batches, results = batches, threading.local()  # Keeps each thread's last bytes alive.

        @called_from_c
        def call(slot: int, address: int) -> int:
            try:
                values, read = batches[slot]
                number = (address - address_of(values)) // values.itemsize
                data = results.data = np.frombuffer(read(number), np.uint8)
                value = values[number]
                value["descriptor"], value["path"], value["checksum"] = IN_MEMORY, 0, NO_CHECKSUM
                value["offset"], value["length"], value["raw_size"] = address_of(data), len(data), 0
            except BaseException as error:
                if not isinstance(error, LoaderError):  # Such as Ctrl-C.
                    failures.append(error)
                return -1
            return 0

        self._callback = _CALLBACK(call)
        self.address = function_address(self._callback)
