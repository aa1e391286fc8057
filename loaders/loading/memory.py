"""Memory for batches, which is used again only once the caller has let go of it."""

import weakref
from collections import deque

import numpy as np
import torch

_KEPT = 6


class BatchMemory:
    """Fresh pages cost a fault and a wipe each, which is a good part of a raw image's time."""

    def __init__(self) -> None:
        self._returned: deque[np.ndarray] = deque(maxlen=_KEPT)

    def empty(self, size_bytes: int) -> torch.Tensor:
        block = self._returned.pop() if self._returned else None
        if block is None or not size_bytes <= len(block) - 64 <= 2 * size_bytes:
            block = np.empty(size_bytes + 64, np.uint8)
        # The tensor's storage holds this view for as long as any tensor or array shares it.
        view = block[-block.ctypes.data % 64 :][:size_bytes]
        weakref.finalize(view, _give_back, weakref.ref(self), block).atexit = False
        return torch.from_numpy(view)


def _give_back(memory: "weakref.ref[BatchMemory]", block: np.ndarray) -> None:
    if (alive := memory()) is not None:
        alive._returned.append(block)
