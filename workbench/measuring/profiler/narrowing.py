"""Narrowing a loader to as many samples as can be made warm or cold in a few seconds."""

import contextlib
import itertools
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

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
from workbench.measuring.profiler import dataloader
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

    @classmethod
    def around(cls, loader: Any, cache_state: Cache | None) -> Self:
        """Narrows the user's loader without changing it. One of unknown files is taken whole."""
        if not isinstance(loader, Loader):
            return cls._around_image_folder(loader, cache_state) or cls(loader, cache_state)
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
    def _around_image_folder(cls, loader: Any, cache_state: Cache | None) -> Self | None:
        """Takes the first batches of a DataLoader over an image folder, or gives None."""
        found = dataloader.image_folder_of(loader)
        if found is None:
            return None
        folder, indices = found
        batches = _first_batches(loader)
        if not batches:
            return None
        used = indices[np.concatenate(batches)]
        batch_size = len(batches[0])
        count = _affordable_count(dataloader.files_of(folder, used), cache_state, batch_size)
        settings = None
        with contextlib.suppress(LoaderError):
            settings = LoadSettings(batch_size, folder.transform, order="random")
        return cls(
            loader=loader,
            cache_state=cache_state,
            reader=dataloader.files_of(folder, used[:count]),
            batches_of_indices=batches[: math.ceil(count / batch_size)],
            settings=settings,
            total_samples=len(indices),
        )

    def prepare_cache(self, indices: np.ndarray | None = None) -> bool:
        """Makes these samples, or all, warm or cold. Tells whether the kernel confirms it."""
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
    with torch.random.fork_rng(devices=[]):  # A random sampler draws from torch's generator.
        return list(itertools.islice(loader.batch_sampler, count))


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
