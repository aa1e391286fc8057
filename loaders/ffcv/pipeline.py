"""FFCV's interface for operations, and the base of those that this package provides."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numba
import numpy as np
from numba.extending import register_jitable

from loaders import transforms as T

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class State:
    """The description of the data before or after an operation. `shape` is one sample's."""

    jit_mode: bool
    device: Any
    shape: Any
    dtype: Any


@dataclass(frozen=True)
class AllocationQuery:
    """An operation's request for a buffer of this shape per sample.

    The buffer is a tensor if the dtype is torch's, and otherwise a NumPy array.
    """

    shape: tuple[int, ...]
    dtype: Any
    device: Any = None


Allocation = AllocationQuery | tuple[AllocationQuery, ...] | None


class Operation:
    """The base of all that can stand in a pipeline. It works on whole batches.

    From a .beton file, the Loader gives it three attributes before it calls the methods below.
    """

    field: Any
    """The Field that its pipeline starts from."""
    metadata: np.ndarray
    """Every sample's cell of that field."""
    memory_read: Callable[..., np.ndarray]
    """A function of (pointer, storage state) that gives the bytes at a pointer from `malloc`."""

    def accept_field(self, field: Any) -> None:
        vars(self).update(field=field)  # A subclass may be a frozen dataclass.

    def accept_globals(self, metadata: np.ndarray, memory_read: Callable[..., np.ndarray]) -> None:
        vars(self).update(metadata=metadata, memory_read=memory_read)

    def generate_code(self) -> Callable[..., Any]:
        """Gives the function that does the work.

        It takes (batch, buffer), and also the samples' indices if it has `with_indices` set.
        A decoder's takes (indices, buffer, metadata, storage state).
        """
        raise NotImplementedError

    def declare_state_and_memory(self, previous_state: State) -> tuple[State, Allocation]:
        """Gives the state after this operation, and the buffers that its function needs."""
        raise NotImplementedError


class Context(NamedTuple):
    """What an operation knows of the batch: its samples' indices, and a seed of its own."""

    indices: np.ndarray
    seed: int


class BuiltIn(Operation):
    """The base of FFCV's own operations, as this package implements them.

    A subclass either translates to native transforms, or applies itself to whole batches.
    """

    required_batch_type: ClassVar[type | None] = None
    """np.ndarray if it must come before ToTensor, and torch.Tensor if it must come after."""

    def to_native_transforms(self) -> list[T.Transform]:
        """The transforms that do this operation's work, if there are any."""
        return []

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        """Does the work of an operation that has no native transforms."""
        raise NotImplementedError


@dataclass
class PipelineSpec:
    """A pipeline that makes another output from the field `source`."""

    source: Any
    decoder: Operation | None = None
    transforms: list[Any] | None = None


def jitable(function: Function) -> Function:
    """Lets an operation call a function, whether the operation is compiled or not."""
    register_jitable(function)
    return function


class Compiler:
    """FFCV's switch for compiling custom operations with numba.

    Compiled functions run on one thread, beside the loader's workers, whatever `num_threads` is.
    """

    is_enabled = True
    num_threads = 1

    @classmethod
    def set_enabled(cls, is_enabled: bool) -> None:
        cls.is_enabled = is_enabled

    @classmethod
    def set_num_threads(cls, n: int) -> None:
        cls.num_threads = n if n > 0 else os.cpu_count() or 1

    @classmethod
    def get_iterator(cls) -> Any:
        return range

    @classmethod
    def compile(cls, code: Callable[..., Any], signature: Any = None) -> Any:
        if not cls.is_enabled:
            return code
        return numba.njit(signature, fastmath=True, nogil=True, error_model="numpy")(code)
