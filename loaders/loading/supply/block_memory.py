"""The memory of the blocks that have been read ahead, which kernels allocate and free.

Mapping and unmapping a block takes tens of microseconds, and NumPy would hold the GIL for that. An
object for each block would cost as much again, so arrays count who uses which.
"""

import contextlib
from collections import deque

import numpy as np

from loaders.interrupts import Finalizer
from loaders.native import Entry, address_of, free, load_i64


class BlockMemory:
    """Owns the blocks' memory, which came from `malloc`. All that is left is freed with it.

    Any thread may set `addresses` or call `free_spent`. The rest is for one thread at a time.
    """

    def __init__(self, count: int) -> None:
        self.addresses = np.zeros(count, np.int64)
        """By block number, where it is in memory, or else 0."""
        self.spent: deque[np.ndarray] = deque()
        """Arrays of the addresses that nothing uses any more."""
        self._loans = np.zeros(count, np.int32)
        self._returned: deque[np.ndarray] = deque()
        _free_each.prepare(0, 0)
        Finalizer(self, _free_all, self.addresses, self.spent)

    def lend(self, numbers: np.ndarray) -> object:
        """Keeps these blocks in memory for as long as the caller keeps the result."""
        np.add.at(self._loans, numbers, np.int32(1))
        loan = _Loan(self)
        Finalizer(loan, self._returned.append, numbers)
        return loan

    def collect(self, is_needed: np.ndarray) -> None:
        """Marks as spent each block that has come back from its last loan and is not needed."""
        while self._returned:
            numbers = self._returned.popleft()
            np.subtract.at(self._loans, numbers, np.int32(1))
            unused = numbers[(self._loans[numbers] == 0) & ~is_needed[numbers]]
            if len(unused := unused[self.addresses[unused] != 0]):
                addresses = np.unique(self.addresses[unused])
                self.addresses[unused] = 0
                self.spent.append(addresses)

    def free_spent(self) -> None:
        _free_spent(self.spent)


class _Loan:
    def __init__(self, memory: BlockMemory) -> None:
        self._memory = memory


def _free_all(addresses: np.ndarray, spent: deque[np.ndarray]) -> None:
    spent.append(addresses)
    _free_spent(spent)


def _free_spent(spent: deque[np.ndarray]) -> None:
    with contextlib.suppress(IndexError):  # Another thread may take the last one.
        while spent:
            addresses = spent.popleft()
            _free_each(address_of(addresses), len(addresses))


@Entry
def _free_each(addresses: int, count: int) -> None:
    for n in range(count):
        free(load_i64(addresses + 8 * n))
