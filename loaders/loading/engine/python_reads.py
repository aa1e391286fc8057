"""Reading in Python, on a reader thread, what kernels cannot read.

That is the usual way for object storage, zip archives and Hugging Face datasets, and while a disk
cache fills. It is also how a failed read of a plain file gets its second try and its message.
"""

import ctypes
import threading
from collections.abc import Callable

import numpy as np

from loaders.errors import LoaderError
from loaders.interrupts import called_from_c
from loaders.native import address_of, function_address
from loaders.storage.extents import IN_MEMORY, NO_CHECKSUM

ReadFunction = Callable[[int], bytes | np.ndarray]
"""Gives the checked bytes of a batch's nth value, or raises a LoaderError."""
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64, ctypes.c_int64)


class PythonReads:
    """A C function of (slot, address of a VALUE) that reads the value and points it at its bytes.

    The function gives 0 if that worked. What it meets that is no LoaderError goes to `failures`.
    """

    def __init__(self, failures: list[BaseException]) -> None:
        batches: dict[int, tuple[np.ndarray, ReadFunction]] = {}
        self.batches = batches
        """By slot, the VALUEs of the batch in it and the function that reads them."""
        last_read = threading.local()  # Keeps each thread's bytes alive while its kernel copies.

        @called_from_c
        def call(slot: int, address: int) -> int:
            try:
                values, read = batches[slot]
                number = (address - address_of(values)) // values.itemsize
                data = last_read.data = np.frombuffer(read(number), np.uint8)
                value = values[number]
                value["descriptor"] = IN_MEMORY
                value["path"] = 0
                value["offset"] = address_of(data)
                value["length"] = len(data)
                value["checksum"] = NO_CHECKSUM
                value["raw_size"] = 0
            except BaseException as error:
                if not isinstance(error, LoaderError):  # Such as Ctrl-C.
                    failures.append(error)
                return -1
            return 0

        self._callback = _CALLBACK(call)
        self.address = function_address(self._callback)
