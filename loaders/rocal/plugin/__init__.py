"""Iterators over a pipeline."""

import threading
from collections.abc import Iterator
from typing import Any, Self

from loaders.errors import LoaderError
from loaders.loading.adapters.front_end import WrapsLoader
from loaders.loading.loader import Loader
from loaders.rocal.pipeline import Pipeline


class Batches(WrapsLoader, Iterator[Any]):
    """After an epoch's end or `reset()`, it goes on with the next epoch."""

    def __init__(self, native: Loader) -> None:
        self._native, self.batch_size = native, native.batch_size
        self._epoch: Iterator[Any] | None = None
        self._lock = threading.Lock()  # Or two threads could each start an epoch.

    @property
    def native_loader(self) -> Loader:
        return self._native

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._lock:
            self._epoch = iter(self._native) if self._epoch is None else self._epoch
            try:
                return next(self._epoch)
            except BaseException:
                self.reset()
                raise

    def reset(self) -> None:
        self._epoch = None


def only_pipeline(pipelines: Any, fill_last_batch: bool, last_batch_padded: bool) -> Pipeline:
    if not fill_last_batch or last_batch_padded:
        raise LoaderError(
            "An iterator takes no fill_last_batch or last_batch_padded. Give the decoder a "
            "last_batch_policy."
        )
    found = (
        pipelines[0] if isinstance(pipelines, list | tuple) and len(pipelines) == 1 else pipelines
    )
    if not isinstance(found, Pipeline):
        raise LoaderError(f"An iterator takes one Pipeline, not {pipelines!r:.60}.")
    return found


def check_size(size: int, loader: Loader) -> None:
    if size > 0 and -(-size // loader.batch_size) != len(loader):
        raise LoaderError(
            f"size={size} is not supported: an epoch is the shard's {len(loader.sampler):,} "
            "samples."
        )
