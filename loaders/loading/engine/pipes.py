"""Queues of small numbers that Python and kernels can both wait on.

They are pipes. A kernel blocks on one without the GIL, Python blocks on one and still sees
Ctrl-C, and every put orders the memory writes before it.
"""

import contextlib
import os
import struct
from collections.abc import Sequence

import numpy as np
from numba import types

from loaders.interrupts import Finalizer
from loaders.native import kernel, load_u16, store_u16
from loaders.storage.files import reporting_os_errors

STOP = 0xFFFF
_TOKEN = struct.Struct("=H")
_ATOMIC_TOKENS = 256  # POSIX never splits a write of 512 bytes.

_read = types.ExternalFunction("read", types.int64(types.int32, types.int64, types.int64))
_write = types.ExternalFunction("write", types.int64(types.int32, types.int64, types.int64))


class Queue:
    """A queue of 16-bit tokens. Kernels `put` into its `inlet`, and `take` from its `outlet`."""

    def __init__(self) -> None:
        with reporting_os_errors("open", "a pipe for the loader's threads"):
            self.outlet, self.inlet = os.pipe()
        for descriptor in (self.outlet, self.inlet):
            Finalizer(self, os.close, descriptor)

    def put(self, tokens: Sequence[int]) -> None:
        for start in range(0, len(tokens), _ATOMIC_TOKENS):
            part = tokens[start : start + _ATOMIC_TOKENS]
            os.write(self.inlet, struct.pack(f"={len(part)}H", *part))

    def put_if_room(self, tokens: Sequence[int]) -> None:
        """Puts the queue's last tokens, unless it is full, when no thread can be waiting on it."""
        os.set_blocking(self.inlet, False)
        with contextlib.suppress(BlockingIOError):
            self.put(tokens)

    def take(self) -> int:
        return int(_TOKEN.unpack(os.read(self.outlet, _TOKEN.size))[0])


@kernel
def take(outlet: int, token_memory: int) -> int:
    """Waits for a token. `token_memory` is the address of two bytes of the calling thread's own."""
    while True:
        count = _read(np.int32(outlet), token_memory, 2)
        if count >= 0:  # Otherwise a signal interrupted it.
            return int(load_u16(token_memory)) if count else STOP


@kernel
def put(inlet: int, token: int, token_memory: int) -> None:
    """Puts a token, and tries again if a signal interrupts that."""
    store_u16(token_memory, token)
    while _write(np.int32(inlet), token_memory, 2) < 0:
        pass
