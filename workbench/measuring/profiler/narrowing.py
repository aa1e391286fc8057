"""Narrowing a loader to as many samples as can be made warm or cold in a few seconds."""

import contextlib
import itertools
import math
import os
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from loaders import Loader, LoaderError
from loaders.config import with_overrides
from loaders.introspection import (
    KeptIndexes,
    attach_front_end,
    describe,
    first_batches,
    first_samples,
    time_reads,
    trial_loader,
)
from loaders.settings import LoadSettings
from loaders.sources import Reader, Subset
from workbench.measuring.data.later_epochs import index_as_an_epoch_would
from workbench.measuring.data.selection import evenly_spaced
from workbench.measuring.dataloaders import files
from workbench.measuring.dataloaders.copying import dataloader_in, is_indexed
from workbench.measuring.dataloaders.examining import find_transform
from workbench.measuring.dataloaders.transform import keeping_random_state
from workbench.measuring.profiler.recorder import Recorder
from workbench.measuring.system import page_cache
from workbench.measuring.system.machine import usable_memory_bytes
from workbench.results.base import Cache

MIN_BATCHES = 8
MAX_SAMPLES = 50_000
_MAX_COLD_FILES = 8192
_MAX_WARM_UP_S = 15.0
_MAX_INDEXING_S = 3.0
_MAX_WARM_SHARE_OF_MEMORY = 0.25
_WARM_UP_READERS = 32
_SIZED_SAMPLES = 64
_ASSUMED_BATCH_SIZE = 64
"""For a DataLoader that was given a batch sampler, and so does not know its batch size."""


@dataclass
class NarrowedLoader:
    """A loader to measure, and what is known of the samples that it will read."""

    loader: Any
    cache_state: Cache | None
    """The state to put its files in, or None to leave the page cache alone."""
    reader: Reader | None = None
    """The samples in use, if their files are known."""
    batches_of_indices: list[list[int]] | None = None
    """The batches to take, if it is a torch DataLoader."""
    settings: LoadSettings | None = None
    """The settings with which a `loaders.Loader` would do this job, if it can."""
    total_samples: int = 0
    """The length of the dataset before it was narrowed."""
    whole: Reader | None = None
    """The dataset before it was narrowed, if the loader is a `loaders.Loader`."""
    indexes: KeptIndexes | None = None
    """The entry indexes that such a Loader would have in its later epochs."""
    shards: list[str] = field(default_factory=list)
    """The files of a DataLoader's dataset, if each holds many samples."""

    @classmethod
    def around(cls, loader: Any, cache_state: Cache | None) -> Self:
        """Narrows the user's loader without changing it. One of unknown files is taken whole."""
        if not isinstance(loader, Loader):
            with keeping_random_state():
                return cls._around_dataloader(loader, cache_state) or cls(loader, cache_state)
        facts = describe(loader)
        if facts.reader.blobs:
            return cls._around_our_loader(loader, cache_state)
        # A copy, so that the user's loader keeps its epoch.
        batches = first_batches(loader, MAX_SAMPLES)
        return cls(trial_loader(facts.reader, facts.settings, batch_sampler=batches), cache_state)

    @classmethod
    def _around_our_loader(cls, loader: Loader, cache_state: Cache | None) -> Self:
        """Makes a copy of the loader over the first samples of its first epoch."""
        facts = describe(loader)
        whole = facts.reader
        if cache_state and whole.is_remote:
            cache_state = "cold"
        batches = first_batches(loader, MAX_SAMPLES)
        firsts = np.concatenate(batches) if batches else first_samples(loader, MAX_SAMPLES)
        distinct = np.array(list(dict.fromkeys(firsts.tolist())))  # A repeat would not be cold.
        batch_size = max(map(len, batches)) if batches else facts.settings.batch_size
        count = _affordable_count(Subset(whole, distinct), cache_state, batch_size)
        reader = Subset(whole, distinct[:count])
        indexes = None
        if cache_state:  # Otherwise reading the files now would change what is measured.
            indexes, indexed = index_as_an_epoch_would(reader, facts.settings, _MAX_INDEXING_S)
            if cache_state == "warm":
                reader = Subset(whole, distinct[: max(indexed, MIN_BATCHES * batch_size)])

        order = facts.settings.order
        if order != "quasi_random":
            order = "random" if facts.is_shuffled else "sequential"
        has_full_batches = len(reader) >= batch_size and not facts.settings.buckets
        drop_last = facts.settings.drop_last and has_full_batches
        settings = with_overrides(facts.settings, {"order": order, "drop_last": drop_last})
        if batches:
            renumbered = _renumbered(batches, distinct[: len(reader)])
            copy = trial_loader(reader, facts.settings, indexes, batch_sampler=renumbered)
            # The experiments make up their own batches, whose samples may not fit together.
            settings = with_overrides(settings, {"batch_size": batch_size, "collate_fn": list})
        else:
            copy = trial_loader(reader, settings, indexes)
        if facts.front_end:
            attach_front_end(copy, facts.front_end)
        return cls(
            loader=copy,
            cache_state=cache_state,
            reader=reader,
            settings=settings,
            total_samples=len(whole),
            whole=whole,
            indexes=indexes,
        )

    @classmethod
    def _around_dataloader(cls, loader: Any, cache_state: Cache | None) -> Self | None:
        """Takes the first batches of a DataLoader, or gives None if its files are not known."""
        inner = dataloader_in(loader)
        if inner is None:
            return None
        dataset = inner.dataset
        shards = files.shards_of(dataset)
        if shards and all(map(os.path.isfile, shards)):
            return cls(loader, cache_state, shards=shards)
        batches = _first_batches(inner) if is_indexed(inner) and hasattr(dataset, "__len__") else []
        used = [index for batch in batches for index in batch]
        if not used or not isinstance(used[0], int | np.integer):
            return None
        items = files.items_of(dataset, used) if files.opens_one_file(dataset, used[0]) else None
        if items is None:
            return None
        reader = files.reader_of([item.path for item in items])
        batch_size = len(batches[0])
        count = _affordable_count(reader, cache_state, batch_size)
        settings = None
        with contextlib.suppress(LoaderError):
            transforms = find_transform(dataset).for_loader()
            settings = LoadSettings(batch_size, transforms, order="random")
        return cls(
            loader=loader,
            cache_state=cache_state,
            reader=reader.take(np.arange(count)),
            batches_of_indices=batches[: math.ceil(count / batch_size)],
            settings=settings,
            total_samples=len(dataset),
        )

    def recorder(self) -> Recorder:
        """Makes a Recorder of the loader, which takes only the chosen batches."""
        if self.batches_of_indices:
            return Recorder(self.loader, batch_sampler=self.batches_of_indices)
        return Recorder(self.loader)

    def prepare_cache(self, indices: np.ndarray | None = None) -> bool:
        """Makes these samples, or all, warm or cold. Tells whether the kernel confirms it."""
        if self.shards and self.cache_state:
            return page_cache.prepare_whole_files(self.shards, self.cache_state, _MAX_WARM_UP_S)
        if self.reader is None or self.cache_state is None:
            return False
        if indices is None:
            indices = np.arange(len(self.reader))
        return page_cache.prepare(self.reader, indices, self.cache_state)


def _renumbered(batches: list[np.ndarray], chosen: np.ndarray) -> list[list[int]]:
    """The first batches that hold only chosen samples, with each index as its place among them."""
    places = {index: place for place, index in enumerate(chosen.tolist())}
    lists = (batch.tolist() for batch in batches)
    within = itertools.takewhile(lambda batch: all(index in places for index in batch), lists)
    return [[places[index] for index in batch] for batch in within]


def _first_batches(loader: Any) -> list[list[int]]:
    """The indices in a DataLoader's first batches."""
    count = max(MAX_SAMPLES // (loader.batch_size or _ASSUMED_BATCH_SIZE), MIN_BATCHES)
    return [list(batch) for batch in itertools.islice(loader.batch_sampler, count)]


def _affordable_count(reader: Reader, cache_state: Cache | None, batch_size: int) -> int:
    """How many of the reader's first samples to use. To find a warm count, it warms them."""
    count = len(reader)
    indices = np.arange(count)
    if cache_state == "cold":
        has_many_files = len(reader.files(indices[:2])) > 1
        if has_many_files:
            count = _MAX_COLD_FILES
    elif cache_state == "warm":
        mean_bytes = reader.sample_bytes(evenly_spaced(count, _SIZED_SAMPLES)).mean()
        room_bytes = usable_memory_bytes() * _MAX_WARM_SHARE_OF_MEMORY
        fitting = max(int(room_bytes / max(mean_bytes, 1)), 1)
        count = time_reads(reader, indices[:fitting], _WARM_UP_READERS, _MAX_WARM_UP_S).images
    return min(max(count, MIN_BATCHES * batch_size), len(reader))
