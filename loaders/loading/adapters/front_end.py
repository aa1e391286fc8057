"""What a front end, which speaks another library's API, adds to a Loader."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

BatchFunction = Callable[[tuple[Any, ...]], tuple[Any, ...]]


class FrontEnd(NamedTuple):
    """The functions that give a Loader's batches another library's form."""

    present: BatchFunction
    """Runs last, in the thread that takes the batch."""
    prepare: BatchFunction | None = None
    """Runs before `present`, and may run ahead in another thread."""
    host_fields: frozenset[str] = frozenset()
    """The fields that are not sent to the loader's device. They come as NumPy arrays."""


class WrapsLoader(ABC):
    """The base of another library's loader class, whose work is done by a Loader."""

    @property
    @abstractmethod
    def native_loader(self) -> Any:
        """The Loader that makes the next epoch's batches."""
