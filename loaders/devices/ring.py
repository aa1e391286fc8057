"""The host memory that workers fill and the device copies from."""

import threading
from collections import deque

import torch

from loaders.devices.streams import Device, Event

_MIN_RESTING_BUFFERS = 2
"""A returned buffer waits behind this many others, so that its copy has nearly always ended."""


class PinnedRing:
    """A pool of pinned buffers, which grows to the batches in flight and then reuses them."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._returned: deque[tuple[torch.Tensor, Event]] = deque()
        self._lock = threading.Lock()  # A loader's iterators share the ring.

    def empty(self, size_bytes: int) -> torch.Tensor:
        """Gives a uint8 tensor of this size that no copy is still reading."""
        with self._lock:
            while len(self._returned) > _MIN_RESTING_BUFFERS:
                buffer, copied = self._returned.popleft()
                self._device.wait_on_host(copied)
                if len(buffer) >= size_bytes:
                    return buffer[:size_bytes]
        return self._device.host_memory(size_bytes)

    def give_back(self, tensor: torch.Tensor, copied: Event) -> None:
        """Returns the buffer behind `tensor`, to be filled again once `copied` has happened."""
        buffer = torch.empty(0, dtype=torch.uint8, device="cpu").set_(tensor.untyped_storage())
        self._returned.append((buffer, copied))
