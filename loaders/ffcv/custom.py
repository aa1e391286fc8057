"""Running a user's own operations and decoders."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from loaders.ffcv.memory_managers import OSCacheManager, memory_read
from loaders.ffcv.pipeline import (
    Allocation,
    AllocationQuery,
    BuiltIn,
    Compiler,
    Context,
    Operation,
    State,
)


@dataclass
class BetonField:
    """A field of a .beton file, as the operations of its pipeline get to see it."""

    name: str
    memory: OSCacheManager

    @property
    def handler(self) -> Any:
        return self.memory.reader.handlers[self.name]

    @property
    def metadata(self) -> np.ndarray:
        reader = self.memory.reader
        return reader.metadata[f"f{reader.field_names.index(self.name)}"]

    def introduce_to(self, operation: Operation) -> None:
        """Gives an operation its `field`, `metadata` and `memory_read`."""
        operation.accept_field(self.handler)
        operation.accept_globals(self.metadata, memory_read)


class CustomOperation(BuiltIn):
    """Runs a user's Operation. Each batch gets new buffers, so that it is the caller's to keep."""

    _source: BetonField | None = None

    def __init__(self, operation: Operation, source: BetonField | None) -> None:
        self.operation = operation
        if not _has_own_attributes(operation):
            self._source = source
        self.start_epoch(recompile=True)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_declared": None, "_code": None}  # A closure cannot be pickled.

    def start_epoch(self, recompile: bool) -> None:
        """Forgets what the operation declared, since the shapes may change between epochs."""
        self._declared: tuple[State, Allocation] | None = None
        if recompile:
            self._code: Any = None

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        is_array = isinstance(batch, np.ndarray)
        device = torch.device("cpu") if is_array else batch.device
        code, allocation = self._prepare(State(is_array, device, (*batch.shape[1:],), batch.dtype))
        indices = [context.indices] if self._takes_indices else []
        return code(batch, _allocate(allocation, len(batch)), *indices)

    def _prepare(self, state_before: State) -> tuple[Callable[..., Any], Allocation]:
        """Gives the operation's function and what it needs, and asks for those that are due."""
        if self._declared is None:
            if self._source:
                self._source.introduce_to(self.operation)
            self._declared = self.operation.declare_state_and_memory(state_before)
        state, allocation = self._declared
        if self._code is None:
            code = self.operation.generate_code()
            self._takes_indices = getattr(code, "with_indices", False)
            self._code = Compiler.compile(code) if state.jit_mode else code
        return self._code, allocation


class CustomDecoder(CustomOperation):
    """Runs a decoder whose work the native Loader cannot do. Its batch is the samples' indices."""

    _source: BetonField

    def __init__(self, operation: Operation, source: BetonField) -> None:
        super().__init__(operation, source)
        self._source = source

    def prepare(self) -> tuple[Callable[..., Any], Allocation]:
        """Gives the decoder's function and what it needs, which depend on no batch."""
        return self._prepare(State(True, torch.device("cpu"), None, np.dtype(np.uint8)))

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        code, allocation = self.prepare()
        buffers = _allocate(allocation, len(batch))
        return code(batch, buffers, self._source.metadata, self._source.memory.state)


def _has_own_attributes(operation: Operation) -> bool:
    """Whether it uses the name `field`, `metadata` or `memory_read` for something of its own."""
    if getattr(operation, "memory_read", None) is memory_read:
        return False
    names = ("field", "metadata", "memory_read")
    return any(getattr(operation, name, None) is not None for name in names)


def _allocate(allocation: Allocation, count: int) -> Any:
    """Makes the buffer, or the tuple of buffers, that an operation wants for `count` samples."""
    if allocation is None:
        return None
    if not isinstance(allocation, AllocationQuery):
        return tuple(_allocate(query, count) for query in allocation)
    shape = (count, *allocation.shape)
    if isinstance(allocation.dtype, torch.dtype):
        return torch.empty(shape, dtype=allocation.dtype, device=allocation.device or "cpu")
    return np.zeros(shape, allocation.dtype)  # A decoder may fill only the start of a row.
