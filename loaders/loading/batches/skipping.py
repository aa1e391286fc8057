"""Leaving bad samples out: of one batch, of an epoch, and in the Loader's record of them."""

import math
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from loaders.errors import LoaderError, StorageError, warn
from loaders.records.base import Reader, SampleError


def can_be_skipped(error: BaseException) -> bool:
    """Whether the error is one sample's fault, and not the storage's or the machine's."""
    is_outage = isinstance(error.__cause__, StorageError | MemoryError)
    return isinstance(error, SampleError) and not is_outage


def without_traceback(error: BaseException) -> SampleError:
    """Copies a sample's error, whose frames would keep its batch's memory until a collection."""
    traceback.clear_frames(error.__traceback__)  # They may refer to the error in turn.
    return SampleError(*error.args)


class BadRows:
    """The rows of a batch that are left out. Unless it `skips`, the first error is raised."""

    def __init__(self, rows: int, skips: bool) -> None:
        self.errors: dict[int, SampleError] = {}
        self._all = np.arange(rows)
        self._skips = skips

    def add(self, row: int, error: BaseException) -> None:
        if not (self._skips and can_be_skipped(error)):
            raise error
        self.errors[row] = without_traceback(error)

    def others(self) -> np.ndarray:
        """The rows that are good so far."""
        return np.delete(self._all, list(self.errors)) if self.errors else self._all

    def try_each(self, function: Callable[[int], Any]) -> dict[int, Any]:
        """Gives a function's result for each good row. The rows that it fails for are now bad."""
        results = {}
        for row in self.others().tolist():
            try:
                results[row] = function(row)
            except SampleError as error:
                self.add(row, error)
        return results


class SkipLog:
    """The name of each sample that a Loader has left out, and the reason."""

    def __init__(self) -> None:
        self.by_index: dict[int, tuple[str, str]] = {}

    def add(self, reader: Reader, index: int, error: SampleError) -> None:
        is_first = not self.by_index
        self.by_index[index] = (reader.name(index), error.reason)
        if is_first:
            warn(f"{error} It is left out. loader.skipped names it, and any that follow.")


class SkipLimit:
    """Ends an epoch of `samples` on this rank once more than `max_share` of them have been bad."""

    def __init__(self, samples: int, max_share: float) -> None:
        self._samples = samples
        self._max_share = max_share
        self._count = 0

    def count(self, errors: Mapping[Any, SampleError]) -> None:
        self._count += len(errors)
        # Rounded, since 0.1 times 30 is a little over 3 in floats.
        if self._count > math.ceil(round(self._max_share * self._samples, 6)):
            raise LoaderError(
                f"{self._count:,} of this epoch's {self._samples:,} samples have been bad, which "
                f"is more than max_skipped_share={self._max_share} allows. loader.skipped names "
                f"them. {next(iter(errors.values()))}"
            )
