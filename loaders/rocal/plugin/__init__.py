"""What rocAL's iterators for PyTorch, TensorFlow and NumPy share."""

import math
import threading
from collections.abc import Iterator
from typing import Any, Self

from loaders.errors import LoaderError
from loaders.loading.adapters.front_end import WrapsLoader
from loaders.loading.loader import Loader
from loaders.rocal.ignored import IgnoredConversion
from loaders.rocal.pipeline import Pipeline


class Batches(WrapsLoader, Iterator[Any]):
    """The base of the iterators. After an epoch's end or `reset()`, the next epoch starts."""

    def __init__(self, native: Loader) -> None:
        self._native = native
        self.batch_size = native.batch_size
        self._epoch: Iterator[Any] | None = None
        self._lock = threading.Lock()  # Or two threads could each start an epoch.

    @property
    def native_loader(self) -> Loader:
        return self._native

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._lock:
            if self._epoch is None:
                self._epoch = iter(self._native)
            try:
                return next(self._epoch)
            except BaseException:
                self.reset()
                raise

    def next(self) -> Any:
        return next(self)

    def reset(self) -> None:
        """Abandons the rest of this epoch."""
        self._epoch = None


def checked_pipeline(
    pipelines: Any,
    fill_last_batch: bool = True,
    last_batch_padded: bool = False,
    display: bool = False,
) -> Pipeline:
    """Checks an iterator's arguments, and gives its one Pipeline."""
    if display:
        raise LoaderError("display is not supported.")
    if not fill_last_batch or last_batch_padded:
        raise LoaderError(
            "An iterator's fill_last_batch and last_batch_padded are not supported. Give the "
            "decoder a last_batch_policy."
        )
    is_list_of_one = isinstance(pipelines, list | tuple) and len(pipelines) == 1
    found = pipelines[0] if is_list_of_one else pipelines
    if not isinstance(found, Pipeline):
        raise LoaderError(f"An iterator takes one Pipeline, not {pipelines!r:.60}.")
    return found


def point_out_ignored(pipeline: Pipeline, multiplier: Any, offset: Any, **others: Any) -> None:
    """Warns of an iterator's arguments that have no effect."""
    pipeline.point_out(
        IgnoredConversion("iterator", "multiplier and offset", multiplier, offset, **others)
    )


def check_size(size: Any, loader: Loader) -> None:
    """Raises a LoaderError if an iterator's `size` asks for another number of batches."""
    assert loader.batch_size
    if isinstance(size, str):  # rocAL ignores the size, and its examples put a device in its place.
        return
    if size > 0 and math.ceil(size / loader.batch_size) != len(loader):
        raise LoaderError(
            f"size={size} is not supported: an epoch is the shard's {len(loader.sampler):,} "
            "samples."
        )
