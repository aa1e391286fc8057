"""The few things that the loader asks of a device. Every wait that it needs is a method here."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from loaders.errors import LoaderError

Event = Any
_NARROWED = {torch.float64: torch.float32, torch.complex128: torch.complex64}


class Device:
    """One on which every copy blocks, so that nothing needs waiting for.

    This is Apple's MPS, where copies that do not block are known to corrupt data.
    """

    def __init__(self, where: torch.device) -> None:
        self.where = where

    @contextlib.contextmanager
    def side_stream(self) -> Iterator[None]:
        yield

    def host_memory(self, size_bytes: int) -> torch.Tensor:
        return torch.empty(size_bytes, dtype=torch.uint8, device="cpu")

    def upload(self, tensor: torch.Tensor) -> torch.Tensor:
        """MPS has no doubles, which every Float field is."""
        return tensor.to(_NARROWED.get(tensor.dtype, tensor.dtype)).to(self.where, copy=True)

    def mark(self) -> Event:
        """An event after all that the side stream has been given."""

    def wait_on_host(self, event: Event) -> None:
        pass

    def drain(self) -> None:
        pass

    def hand_over(self, ready: Event, tensors: Iterable[torch.Tensor]) -> None:
        pass


class CudaDevice(Device):
    """CUDA or ROCm. Its work goes to a stream of its own, beside the trainer's."""

    def __init__(self, where: torch.device, cuda: Any = torch.cuda) -> None:
        super().__init__(where)
        # High priority draws from another pool than the private stream of torchvision's decoder.
        self._cuda, self._stream = cuda, cuda.Stream(where, priority=-1)
        self._pins = where.type == "cuda"

    @contextlib.contextmanager
    def side_stream(self) -> Iterator[None]:
        with self._cuda.device(self.where), self._cuda.stream(self._stream):
            yield

    def host_memory(self, size_bytes: int) -> torch.Tensor:
        with self._cuda.device(self.where):  # Pinning would otherwise start a context on GPU 0.
            return torch.empty(size_bytes, dtype=torch.uint8, device="cpu", pin_memory=self._pins)

    def upload(self, tensor: torch.Tensor) -> torch.Tensor:
        """torch keeps a pinned copy made here from being used again before the upload ends."""
        pinned = tensor.pin_memory() if self._pins and tensor.numel() else tensor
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
        """Makes tensors from the side stream safe on the stream that is current now."""
        current = self._cuda.current_stream(self.where)
        current.wait_event(ready)
        for tensor in tensors:
            tensor.record_stream(current)


def check_device(name: str, decodes: bool) -> None:
    """Raises if the device is absent. It does not start CUDA, so the process can still fork."""
    where = torch.device(name)
    if where.type == "cuda" and (where.index or 0) >= (count := torch.cuda.device_count()):
        is_cpu_build = not (torch.version.cuda or torch.version.hip)
        why = (
            "this build of torch has no GPU support"
            if is_cpu_build
            else f"torch finds {count} GPUs"
        )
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


def open_device(name: str) -> Device:
    where = torch.device(name)
    if where.type != "cuda":
        return Device(where)
    if not torch.cuda.is_available():
        raise LoaderError(f"The device {name!r} is there, but torch cannot start CUDA on it.")
    return CudaDevice(where)
