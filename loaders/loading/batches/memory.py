"""Memory for batches, which is used again only once the trainer has let go of it."""

import weakref
from collections import deque

import numpy as np
import torch

from loaders.devices.ring import PinnedRing
from loaders.devices.streams import Device
from loaders.interrupts import Finalizer

_MAX_KEPT_BUFFERS = 6
_ALIGNMENT_BYTES = 64


class HostMemory:
    """Recycles the buffers of batches that stay on the CPU.

    Fresh pages cost a fault and a wipe each, which is a good part of a raw image's time.
    """

    def __init__(self) -> None:
        self._returned: deque[np.ndarray] = deque(maxlen=_MAX_KEPT_BUFFERS)

    def empty(self, size_bytes: int) -> torch.Tensor:
        """Gives a flat uint8 tensor, whose buffer comes back here when nothing shares it."""
        try:
            buffer = self._returned.pop()
        except IndexError:  # Looking first would race with another iterator's thread.
            buffer = None
        if buffer is None or not size_bytes <= len(buffer) - _ALIGNMENT_BYTES <= 2 * size_bytes:
            buffer = np.empty(size_bytes + _ALIGNMENT_BYTES, np.uint8)
        start = -buffer.ctypes.data % _ALIGNMENT_BYTES
        # The tensor's storage holds this slice for as long as any tensor or array shares it.
        aligned = buffer[start : start + size_bytes]
        Finalizer(aligned, _give_back, weakref.ref(self._returned), buffer)
        return torch.from_numpy(aligned)


def _give_back(returned: "weakref.ref[deque[np.ndarray]]", buffer: np.ndarray) -> None:
    if (buffers := returned()) is not None:
        buffers.append(buffer)


MemoryPool = HostMemory | PinnedRing


class MemoryPools:
    """A Loader's pools, one for each view of each field, since their batches differ in size."""

    def __init__(self) -> None:
        self.device: Device | None = None
        self._pools: dict[tuple[str, int, bool], MemoryPool] = {}

    def pool(self, field: str, view: int, *, is_pinned: bool) -> MemoryPool:
        """The pool for this view. It is pinned memory if the device will copy from it."""
        key = (field, view, is_pinned)
        if pool := self._pools.get(key):
            return pool
        pool = PinnedRing(self.device) if self.device and is_pinned else HostMemory()
        return self._pools.setdefault(key, pool)

    def clear(self) -> None:
        self._pools.clear()
