"""Memory for batches, which is used again only once the caller has let go of it."""

import weakref
from collections import deque

import numpy as np
import torch

from loaders.devices.ring import PinnedRing
from loaders.devices.streams import Device
from loaders.interrupts import Finalizer

_KEPT = 6


class BatchMemory:
    """Fresh pages cost a fault and a wipe each, which is a good part of a raw image's time."""

    def __init__(self) -> None:
        self._returned: deque[np.ndarray] = deque(maxlen=_KEPT)

    def empty(self, size_bytes: int) -> torch.Tensor:
        try:
            block = self._returned.pop()
        except IndexError:  # Looking first would race with another iterator's thread.
            block = None
        if block is None or not size_bytes <= len(block) - 64 <= 2 * size_bytes:
            block = np.empty(size_bytes + 64, np.uint8)
        # The tensor's storage holds this view for as long as any tensor or array shares it.
        view = block[-block.ctypes.data % 64 :][:size_bytes]
        Finalizer(view, _give_back, weakref.ref(self), block)
        return torch.from_numpy(view)


def _give_back(memory: "weakref.ref[BatchMemory]", block: np.ndarray) -> None:
    if (alive := memory()) is not None:
        alive._returned.append(block)


class Memories(dict[tuple[str, int, bool], BatchMemory | PinnedRing]):
    """By field, view, and whether the device copies from it."""

    device: Device | None = None

    def __missing__(self, key: tuple[str, int, bool]) -> BatchMemory | PinnedRing:
        return self.setdefault(
            key, PinnedRing(self.device) if self.device and key[2] else BatchMemory()
        )
