"""The host memory that workers fill and the device copies from."""

import threading
from collections import deque

import torch

from loaders.devices.streams import Device, Event

_RESTING = 2
"""Blocks wait behind this many others, so that their copies have nearly always ended."""


class PinnedRing:
    """Grows to the batches in flight, and then goes round."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._returned: deque[tuple[torch.Tensor, Event]] = deque()
        self._lock = threading.Lock()  # A loader's iterators share the ring.

    def empty(self, size_bytes: int) -> torch.Tensor:
        with self._lock:
            while len(self._returned) > _RESTING:
                block, copied = self._returned.popleft()
                self._device.wait_on_host(copied)
                if len(block) >= size_bytes:
                    return block[:size_bytes]
        return self._device.host_memory(size_bytes)

    def give_back(self, tensor: torch.Tensor, copied: Event) -> None:
        """`tensor` is a view of a block, which may be filled again once `copied` has happened."""
        block = torch.empty(0, dtype=torch.uint8, device="cpu").set_(tensor.untyped_storage())
        self._returned.append((block, copied))
