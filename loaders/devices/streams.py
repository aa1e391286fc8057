"""The few things that the loader asks of a device. Every wait that it needs is a method here."""

import contextlib
import functools
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from loaders.errors import LoaderError

Event = Any
"""A CUDA event, or None on a device that needs none."""
_NARROWER_DTYPES = {torch.float64: torch.float32, torch.complex128: torch.complex64}


class Device:
    """A device on which every copy blocks, so that nothing needs waiting for.

    This is Apple's MPS, where copies that do not block are known to corrupt data.
    """

    stream_handle = 0
    """The side stream, as CUDA's own libraries take it."""

    def __init__(self, where: torch.device) -> None:
        self.where = where

    @contextlib.contextmanager
    def side_stream(self) -> Iterator[None]:
        """Makes the loaders' own stream current in the `with` block, for one thread at a time."""
        yield

    def host_memory(self, size_bytes: int) -> torch.Tensor:
        """Allocates a uint8 tensor on the host, of the kind that uploads fastest."""
        return torch.empty(size_bytes, dtype=torch.uint8, device="cpu")

    def upload(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copies a tensor to the device.

        Doubles become floats. MPS has no doubles, and every Float field holds them.
        """
        dtype = _NARROWER_DTYPES.get(tensor.dtype, tensor.dtype)
        return tensor.to(dtype).to(self.where, copy=True)

    def mark(self) -> Event:
        """Records an event after all the work that the side stream has been given."""

    def wait_on_host(self, event: Event) -> None:
        """Blocks this thread until the event has happened."""

    def drain(self) -> None:
        """Blocks this thread until the side stream has done all of its work."""

    def hand_over(self, ready: Event, tensors: Iterable[torch.Tensor]) -> None:
        """Makes tensors from the side stream safe on the stream that is current now."""


class CudaDevice(Device):
    """A CUDA or ROCm device. Its work goes to a stream of its own, beside the trainer's."""

    def __init__(self, where: torch.device, cuda: Any = torch.cuda) -> None:
        super().__init__(where)
        self._cuda = cuda
        # High priority draws from another pool than the private stream of torchvision's decoder.
        self._stream = cuda.Stream(where, priority=-1)
        self.stream_handle = self._stream.cuda_stream
        self._pins_memory = where.type == "cuda"
        # No thread may queue work between another's drain and its decode.
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def side_stream(self) -> Iterator[None]:
        with self._lock, self._cuda.device(self.where), self._cuda.stream(self._stream):
            yield

    def host_memory(self, size_bytes: int) -> torch.Tensor:
        with self._cuda.device(self.where):  # Pinning would otherwise start a context on GPU 0.
            return torch.empty(
                size_bytes, dtype=torch.uint8, device="cpu", pin_memory=self._pins_memory
            )

    def upload(self, tensor: torch.Tensor) -> torch.Tensor:
        """Queues a copy of the tensor to the device.

        torch does not reuse the memory of a pinned copy that is made here until the upload has
        ended.
        """
        pinned = tensor.pin_memory() if self._pins_memory and tensor.numel() else tensor
        if type(tensor) is not torch.Tensor:  # Such as torchvision's boxes, whose class `to` keeps.
            return pinned.to(self.where, non_blocking=True)
        return torch.empty_like(tensor, device=self.where).copy_(pinned, non_blocking=True)

    def mark(self) -> Event:
        event = self._cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event

    def wait_on_host(self, event: Event) -> None:
        event.synchronize()

    def drain(self) -> None:
        self._stream.synchronize()

    def hand_over(self, ready: Event, tensors: Iterable[torch.Tensor]) -> None:
        current = self._cuda.current_stream(self.where)
        current.wait_event(ready)
        for tensor in tensors:
            tensor.record_stream(current)


def check_device(name: str, decodes: bool) -> None:
    """Raises a LoaderError if the device is absent, or if it `decodes` and has no nvJPEG.

    This does not start CUDA, so the process can still fork.
    """
    where = torch.device(name)
    if where.type == "cuda":
        count = torch.cuda.device_count()
        if (where.index or 0) >= count:
            if torch.version.cuda or torch.version.hip:
                why = f"torch finds {count} GPUs"
            else:
                why = "this build of torch has no GPU support"
            raise LoaderError(f"There is no device {name!r}: {why}.")
    if where.type == "mps" and not torch.backends.mps.is_available():
        raise LoaderError(f"There is no device {name!r}: it needs a Mac with Metal.")
    if decodes and (where.type != "cuda" or torch.version.hip):
        raise LoaderError(
            f"decode='gpu' needs an NVIDIA GPU, which device={name!r} is not. Use decode='cpu'."
        )


def chosen_gpu() -> int:
    """The index of this thread's current GPU, without starting CUDA. It is 0 until one is set."""
    is_started = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    return torch.cuda.current_device() if is_started else 0


@functools.cache
def open_device(name: str) -> Device:
    """Opens the device of this name. For a GPU, that starts CUDA.

    All loaders share it, since torch keeps the memory that a stream has used for that stream.
    """
    where = torch.device(name)
    if where.type != "cuda":
        return Device(where)
    if not torch.cuda.is_available():
        raise LoaderError(f"The device {name!r} exists, but torch cannot start CUDA on it.")
    return CudaDevice(where)
