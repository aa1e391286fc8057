"""Timing our Loader, and storage alone. These run in the trial process.

A trial is made of passes. A pass is a short epoch that starts with nothing prefetched, and is timed
from its first read to its last batch. The sample is so ordered that any stretch of it spans all
file sizes.
"""

import math
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from loaders.config import with_overrides
from loaders.cores import usable_cores
from loaders.introspection import MemoryPools, Reading, time_reads, trial_loader
from loaders.settings import LoadSettings
from loaders.sources import Reader, RecordReader, Subset
from workbench.measuring.data.later_epochs import index_as_an_epoch_would
from workbench.measuring.profiler.recorder import Recorder, exhaust
from workbench.measuring.profiler.stalls import Observed
from workbench.measuring.system import page_cache
from workbench.results.base import COMMON_CAUSES, Cache
from workbench.results.study import Timing

_MIN_IMAGES_PER_WORKER = 16
"""With fewer, workers that end a pass early would stand idle for a good part of it."""
_MIN_READS_PER_READER = 8
_PILOT_PASSES = {"warm": 2, "cold": 1}
"""The untimed passes that find a pass's length. From memory, the first is so short that it can
give a fifth of the rate, and passes of that length would come out a tenth too slow."""
_MAX_INDEXING_S = 1.0
_MIN_STORAGE_READERS = 32

touched_memory: dict[tuple[Any, int], MemoryPools] = {}
"""Memory for batches that has been written to, by device and batch size. Fresh pages are slow."""


class LoaderTimer:
    """Times passes of our Loader that last about `pass_s`.

    The batch shrinks if a full prefetch queue would take longer than `max_pass_s`, or more samples
    than can be cold. `rate_hint` is a guess at the img/s.
    """

    def __init__(
        self,
        reader: Reader,
        settings: LoadSettings,
        cache: Cache,
        *,
        pass_s: float,
        max_pass_s: float,
        rate_hint: float | None,
    ) -> None:
        self._cache: Cache = "cold" if reader.is_remote else cache
        if self._cache == "warm":
            _warm_as_if_just_written(reader)
        self._indexes, indexed = index_as_an_epoch_would(reader, settings, _MAX_INDEXING_S)
        self._reader = Subset(reader, np.arange(indexed))
        self._is_warm = self._cache == "warm" and page_cache.prepare(
            self._reader, np.arange(indexed), "warm"
        )
        self._next_sample = 0
        example = trial_loader(reader, settings)
        self._ahead = example.batches_ahead
        # Passes may have smaller batches, for which the default would be another.
        self._settings = with_overrides(settings, {"batches_ahead": self._ahead})
        self._min_images = _MIN_IMAGES_PER_WORKER * max(example.num_workers, 1)
        # A smaller batch would leave readers or workers without work.
        samples_for_readers = math.ceil(example.read_concurrency / self._ahead)
        self._min_batch_size = max(samples_for_readers, example.num_workers)
        if self._cache == "cold":
            reads = _MIN_READS_PER_READER * example.read_concurrency
            self._min_images = max(self._min_images, reads)

        self._size_passes(rate_hint or 0, pass_s, max_pass_s)
        for _ in range(0 if rate_hint else _PILOT_PASSES[self._cache]):
            self._size_passes(self.run_pass().images_per_s, pass_s, max_pass_s)

    def _size_passes(self, images_per_s: float, pass_s: float, max_pass_s: float) -> None:
        queue = self._ahead + 1
        most = max(images_per_s * max_pass_s, self._min_images)
        limit = len(self._reader) if self._cache == "cold" else math.inf
        batch_size = self._settings.batch_size
        while batch_size * queue > min(most, limit) and batch_size >= 2 * self._min_batch_size:
            batch_size //= 2
        self._batch_size = int(min(batch_size, limit))
        images = min(max(images_per_s * pass_s, self._min_images, queue * batch_size), limit)
        self._images = int(images // self._batch_size) * self._batch_size

    def run_pass(self) -> Timing:
        self._touch_memory()
        indices = (self._next_sample + np.arange(self._images)) % len(self._reader)
        self._next_sample += self._images
        recorder = Recorder(self._loader(indices))
        verified = self._is_warm or page_cache.prepare(self._reader, indices, self._cache)
        start_cpu_s = time.process_time()
        exhaust(recorder)
        cpu_s = time.process_time() - start_cpu_s
        if self._cache == "cold":  # So that the next warm trial finds no small pages.
            page_cache.prepare(self._reader, indices, "cold")
        batches = _without_start_and_stop(recorder.observed())
        waits = recorder.attribute(batches)
        seconds = sum(wait.wait_s + wait.step_s for wait in waits)
        if self._cache == "warm" and (steady := _steady_part(batches, self._ahead)):
            counted, seconds = steady
            waits = waits[counted]
        images = sum(wait.samples for wait in waits)
        return Timing(
            images=images,
            seconds=seconds,
            batch_size=self._batch_size,
            cpu_s=cpu_s * images / self._images,
            stall_s={c: sum(wait.stall_s[c] for wait in waits) for c in COMMON_CAUSES},
            cache_verified=verified,
        )

    def _touch_memory(self) -> None:
        """Runs an untimed pass, once for each batch size. It also loads the kernels."""
        key = (self._settings.device, self._batch_size)
        if key not in touched_memory:
            touched_memory[key] = MemoryPools()
            queue = self._batch_size * (self._ahead + 2)
            exhaust(self._loader(np.arange(queue) % min(len(self._reader), self._batch_size)))

    def _loader(self, indices: np.ndarray) -> Any:
        return trial_loader(
            Subset(self._reader, indices),
            self._settings,
            self._indexes,
            memory=touched_memory[self._settings.device, self._batch_size],
            batch_size=self._batch_size,
            seed=self._next_sample,
        )


def _warm_as_if_just_written(reader: Reader) -> None:
    """Reads a trial file back in order, if a cold trial has evicted some of it.

    The kernel then caches it in large pages, as after a conversion. Random reads leave small ones,
    from which raw images load a tenth slower.
    """
    everything = np.arange(len(reader))
    if isinstance(reader, RecordReader) and page_cache.resident_share(reader, everything) != 1:
        page_cache.prepare_whole_files([str(reader.path)], "cold", math.inf)
        page_cache.prepare_whole_files([str(reader.path)], "warm", math.inf)


def _without_start_and_stop(batches: list[Observed]) -> list[Observed]:
    """Cuts the starting and the stopping of the threads out of a pass. A long epoch hides them."""
    first, last = batches[0], batches[-1]
    first.requested_ns = max(first.requested_ns, int(first.jobs["read_start_ns"].min()))
    first.requested_ns = min(first.requested_ns, first.delivered_ns)
    if last.device_s is None and last.handed_over_ns:
        last.delivered_ns = last.resumed_ns = last.handed_over_ns
    return batches


def _steady_part(batches: list[Observed], batches_ahead: int) -> tuple[slice, float] | None:
    """Finds the middle batches of a warm pass and the seconds that they took, if it is long enough.

    New threads' buffers are fresh memory at first, and at the end no reads compete. The cuts are at
    the jobs' ends, since a trainer that shares the cores wakes up late.
    """
    queue = batches_ahead + 1
    if len(batches) < 2 * queue or batches[0].device_s is not None:
        return None
    first = max(len(batches) // 4, queue)
    ends_ns = np.maximum.accumulate([batch.jobs["work_end_ns"].max() for batch in batches])
    seconds = (ends_ns[-2] - ends_ns[first - 1]) / 1e9
    return (slice(first, -1), seconds) if seconds > 0 else None


def added_up(passes: Iterable[Timing]) -> Timing:
    """Makes a trial's timing of those of its passes."""
    first, *_ = passes = list(passes)
    return Timing(
        images=sum(timing.images for timing in passes),
        seconds=sum(timing.seconds for timing in passes),
        batch_size=first.batch_size,
        cpu_s=sum(timing.cpu_s for timing in passes),
        stall_s={c: round(sum(timing.stall_s[c] for timing in passes), 6) for c in first.stall_s},
        cache_verified=all(timing.cache_verified for timing in passes),
        startup_s=first.startup_s,
        pass_images_per_s=[round(timing.images_per_s, 2) for timing in passes],
    )


def time_storage(reader: Reader, window_s: float) -> tuple[Reading, Reading]:
    """Times cold reads alone: one at a time, and so many at once that the storage sets the pace."""
    indices = np.random.default_rng(0).permutation(len(reader))
    reader.expect(is_sequential=False)
    readings = []
    for readers in (1, max(_MIN_STORAGE_READERS, usable_cores())):
        page_cache.prepare(reader, indices, "cold")
        readings.append(time_reads(reader, indices, readers, window_s))
    page_cache.prepare(reader, indices, "cold")
    return readings[0], readings[1]
