"""What custom operations are written against."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np

from loaders import transforms as T


@dataclass
class State:
    """What an operation is given, or gives. `shape` is that of one sample."""

    jit_mode: bool
    device: Any
    shape: tuple[int, ...]
    dtype: Any


@dataclass(frozen=True)
class AllocationQuery:
    """A buffer per sample. A torch dtype makes it a tensor."""

    shape: tuple[int, ...]
    dtype: Any
    device: Any = None


Allocation = AllocationQuery | tuple[AllocationQuery, ...] | None


class Operation:
    """A step on whole batches."""

    def generate_code(self) -> Callable[..., Any]:
        """A function of (batch, buffer), and of the samples' indices if it has `with_indices`."""
        raise NotImplementedError

    def declare_state_and_memory(self, previous_state: State) -> tuple[State, Allocation]:
        raise NotImplementedError


class Context(NamedTuple):
    indices: np.ndarray
    seed: int


class BuiltIn(Operation):
    """One of FFCV's own. It is either native steps, or a function of the batch."""

    _takes: type | None = None
    """np.ndarray or torch.Tensor, if it must stand on that side of ToTensor."""

    def _steps(self) -> list[T.Transform] | None:
        return None

    def _run(self, batch: Any, context: Context) -> Any:
        raise NotImplementedError


@dataclass
class PipelineSpec:
    """Another output from the field `source`."""

    source: Any
    decoder: Operation | None = None
    transforms: list[Any] | None = None


class Compiler:
    """Compiled functions run on one thread, beside the loader's workers."""

    is_enabled, num_threads = True, 1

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
        return (
            numba.njit(signature, fastmath=True, nogil=True, error_model="numpy")(code)
            if cls.is_enabled
            else code
        )
