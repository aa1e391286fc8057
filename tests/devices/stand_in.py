"""A stand-in for torch.cuda, on CPU tensors, that does no work until something waits for it.

An operation on one of its streams gives a tensor full of poison, and is carried out only when a
wait makes it due. So a wait that is missing shows as wrong values, every time.
"""

import contextlib
import ctypes
import io
import threading
import weakref
from time import monotonic

import numpy as np
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes


def poison(tensor):
    with _disable_current_modes():
        tensor.untyped_storage().fill_(0x5A)


def undeferred(function):
    def call(*arguments):
        with _disable_current_modes():
            return function(*arguments)

    return call


class Stream:
    cuda_stream = 0x7F00_0000_1234

    def __init__(self, *_, **__):
        self.work, self.done, self._lock = [], 0, threading.RLock()

    def run_until(self, count):
        with self._lock, _disable_current_modes():
            while self.done < count:
                self.done += 1
                (action, _), self.work[self.done - 1] = self.work[self.done - 1], None
                action()

    def synchronize(self):
        self.run_until(len(self.work))

    def wait_event(self, event):
        self.work.append((event.synchronize, []))


class _Deferring(TorchDispatchMode):
    def __init__(self, stream):
        super().__init__()
        self._stream = stream

    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        options, name = options or {}, operation.__name__
        if operation.is_view or name.startswith(("empty", "set_", "lift", "_unsafe_view")):
            return operation(*arguments, **options)
        # As on a GPU, queued work keeps no tensor alive, though its memory is still there.
        held = torch.utils._pytree.tree_map_only(torch.Tensor, _same_memory, arguments)
        inputs = [a for a in torch.utils._pytree.tree_leaves(held) if isinstance(a, torch.Tensor)]
        if name.startswith("copy_"):
            result, action = arguments[0], lambda: operation(*held, **options)
            result.fill_(90)
        else:
            result = operation(*arguments, **options)
            poison(target := _same_memory(result))

            def action():
                target.copy_(operation(*held, **options))

        self._stream.work.append((action, inputs))
        return result


def _same_memory(tensor):
    empty = torch.empty(0, dtype=tensor.dtype)
    return empty.set_(
        tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )


class StandInCuda:
    def __init__(self):
        self._local, self.default_stream, self.side_streams = threading.local(), Stream(), []
        self._recorded = set()

    def is_initialized(self):
        return True

    def Stream(self, *_, **__):  # noqa: N802
        self.side_streams.append(Stream())
        return self.side_streams[-1]

    def Event(self, **_):  # noqa: N802
        return _Event(self)

    def device(self, _):
        return contextlib.nullcontext()

    def current_stream(self, _=None):
        return getattr(self._local, "stream", self.default_stream)

    @contextlib.contextmanager
    def stream(self, stream):
        before, self._local.stream = self.current_stream(), stream
        try:
            with _Deferring(stream):
                yield
        finally:
            self._local.stream = before

    def record_stream(self, tensor, stream):
        self._recorded.add((tensor.data_ptr(), id(stream)))

    def use(self, tensor):
        """A trainer's kernel: copies the tensor in the current stream, at some later time.

        Once the tensor is dropped, the allocator hands its memory to the next batch at once,
        unless it has been told that this stream uses it.
        """
        key = tensor.data_ptr(), id(self.current_stream())
        if key not in self._recorded:
            with _disable_current_modes():
                memory = _same_memory(tensor)
            spoil = (lambda: poison(memory), [])
            weakref.finalize(
                tensor, self.current_stream().work.insert, len(self.current_stream().work), spoil
            )
        self._recorded.discard(key)
        return tensor.clone()


class _Planes(ctypes.Structure):
    _fields_ = (("channel", ctypes.c_void_p * 4), ("pitch", ctypes.c_size_t * 4))


class StandInNvjpeg:
    """libnvjpeg's functions, as nvjpeg.h declares them, with Pillow for the engines.

    Like nvJPEG, it does not wait for the stream, and spoils what queued work needs.
    """

    def __init__(self, cuda):
        self._cuda = cuda
        self.create_status = self.decode_status = 0
        self.sizes, self.queued = [], []

    def nvjpegCreateEx(self, backend, device_allocator, pinned_allocator, flags, handle):  # noqa: N802
        assert backend == 3
        return self.create_status

    def nvjpegJpegStateCreate(self, handle, state):  # noqa: N802
        return 0

    def nvjpegDecodeBatchedInitialize(self, handle, state, count, threads, output):  # noqa: N802
        self._count, self._mode = count, {2: "L", 3: "RGB"}[output]
        return 0

    def nvjpegDecodeBatched(self, handle, state, data, lengths, destinations, stream):  # noqa: N802
        assert stream.value == Stream.cuda_stream
        stream = self._cuda.current_stream()
        with stream._lock:
            self.queued.append(len(stream.work) - stream.done)
            for _, inputs in stream.work[stream.done :]:
                for tensor in inputs:
                    poison(tensor)
        tables = (ctypes.c_void_p, data), (ctypes.c_size_t, lengths), (_Planes, destinations)
        columns = [(kind * self._count).from_address(table.value) for kind, table in tables]
        for address, length, planes in zip(*columns, strict=True):
            try:
                image = Image.open(io.BytesIO(ctypes.string_at(address, length)))
                image = image.convert(self._mode)
            except OSError:
                return 3
            self.sizes.append(image.size)
            for n, band in enumerate(image.split()):
                assert planes.pitch[n] == image.width
                ctypes.memmove(
                    planes.channel[n], np.asarray(band).tobytes(), band.width * band.height
                )
        return self.decode_status


class _Event:
    def __init__(self, cuda):
        self._cuda = cuda

    def record(self, stream=None):
        self._stream = stream or self._cuda.current_stream()
        self._stream.work.append((lambda: setattr(self, "time_s", monotonic()), []))
        self._count = len(self._stream.work)

    def synchronize(self):
        self._stream.run_until(self._count)

    def elapsed_time(self, later):
        return 1e3 * (later.time_s - self.time_s)
