import contextlib

import pytest
import torch

from loaders.devices import decoders, nvjpeg, resampling, streams, transfer
from tests.devices.stand_in import StandInCuda, StandInNvjpeg, undeferred

NEEDS_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


@pytest.fixture
def stand_in(monkeypatch):
    """Makes device="cuda" mean CPU tensors on streams that delay all work."""
    cuda = StandInCuda()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    cuda.nvjpeg = StandInNvjpeg(cuda)
    device = streams.CudaDevice(torch.device("cpu"), cuda)
    monkeypatch.setattr(streams, "open_device", lambda _: device)
    monkeypatch.setattr(nvjpeg, "load_library", lambda: cuda.nvjpeg)
    on_the_cpu = undeferred(decoders.LibraryDecoder.__call__)
    monkeypatch.setattr(decoders.LibraryDecoder, "__call__", on_the_cpu)
    monkeypatch.setattr(transfer, "best_resampler", lambda _: resampling.with_torch)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda *call: cuda.record_stream(*call))
    return cuda


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=NEEDS_GPU)])
def train(request):
    """Gives copies of an epoch's batches, made by a trainer that lags on a stream of its own."""
    is_real = request.param == "cuda"
    cuda = torch.cuda if is_real else request.getfixturevalue("stand_in")

    def run(loader, delayed="trainer"):
        stream, copies, batches = cuda.Stream(), [], iter(loader)
        for _ in range(len(loader)):
            if is_real:
                side = loader._destination.uploader.device.side_stream()
                with side if delayed == "loader" else cuda.stream(stream):
                    torch.cuda._sleep(20_000_000)
            with cuda.stream(stream) if is_real else _current(cuda, stream):
                batch = next(batches)
            with cuda.stream(stream):
                copies.append([value.clone() if is_real else cuda.use(value) for value in batch])
            del batch
        stream.synchronize()
        return [torch.cat(column).cpu() for column in zip(*copies, strict=True)]

    return run


@contextlib.contextmanager
def _current(cuda, stream):
    """Current, without deferring the loader's own work on the host."""
    cuda._local.stream = stream
    yield
    del cuda._local.stream
