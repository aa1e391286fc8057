"""Timed runs of one configuration. These functions run in the trial process.

They take the first samples. The sample is so ordered that any stretch of it spans all file sizes.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from loaders import Loader
from loaders.cores import usable_cores
from loaders.introspection import describe, time_reads, trial_loader
from loaders.settings import LoadSettings
from loaders.sources import Reader, Source, Subset
from workbench.measuring.data.later_epochs import index_as_an_epoch_would
from workbench.measuring.profiler.recorder import Recorder, count_samples, exhaust
from workbench.measuring.system import page_cache
from workbench.measuring.trials.baseline import PillowDataset
from workbench.results.base import CAUSES, Cache
from workbench.results.profile import Wait
from workbench.results.study import Timing

QUEUES_PER_WINDOW = 5
"""A trial times at least this many full prefetch queues, so that prefetching cannot inflate it."""
_MAX_WINDOWS = 2.5
"""A trial of our Loader is sized to last no longer than this many windows."""
_PILOT_IMAGES = 16
_MIN_LOOPED_SAMPLES = 50_000
_MIN_STORAGE_READERS = 32
_TORCH_PREFETCH = 2
_TORCH_PILOT_IMAGES = 4
_TORCH_WINDOWS = 2
_USERS_LOADER_WINDOWS = 4


def time_loader(
    reader: Reader, settings: LoadSettings, state: Cache, window_s: float, rate_hint: float | None
) -> Timing:
    """Times our Loader for at least `window_s`. `rate_hint` is a guess at its img/s.

    The batch shrinks if five prefetch queues would take too long, or too many samples.
    """
    example = trial_loader(reader, settings)
    if reader.is_remote:
        state = "cold"
    # A process's first batch also loads the kernels, which no timed window may include.
    exhaust(trial_loader(Subset(reader, np.arange(1)), settings, batch_size=1))
    if rate_hint is None:
        rate_hint = _pilot_rate(reader, settings, state)

    batches = QUEUES_PER_WINDOW * settings.batches_ahead + 1
    # A smaller batch would leave readers or workers without work.
    samples_for_readers = math.ceil(example.read_concurrency / settings.batches_ahead)
    min_batch_size = max(samples_for_readers, example.num_workers)
    images = max(int(rate_hint * window_s * _MAX_WINDOWS), batches * min_batch_size)
    if state == "cold":
        images = min(images, len(reader))
    batch_size = min(settings.batch_size, max(images // batches, 1))

    if state == "cold":
        chosen = Subset(reader, np.arange(images))
        indexes, _ = index_as_an_epoch_would(chosen, settings, _MAX_WINDOWS * window_s)
        return _time_cold(trial_loader(chosen, settings, indexes, batch_size=batch_size), window_s)
    indexes, indexed = index_as_an_epoch_would(reader, settings, _MAX_WINDOWS * window_s)
    everything = np.arange(indexed)
    verified = page_cache.prepare(reader, everything, "warm")
    looped = Subset(reader, np.resize(everything, max(10 * images, _MIN_LOOPED_SAMPLES)))
    loader = trial_loader(looped, settings, indexes, batch_size=batch_size)
    return _time_warm(loader, batches, window_s, verified)


def _pilot_rate(reader: Reader, settings: LoadSettings, state: Cache) -> float:
    """Guesses our Loader's img/s from one small batch."""
    pilot = np.arange(min(len(reader), _PILOT_IMAGES))
    page_cache.prepare(reader, pilot, state)
    start_s = time.perf_counter()
    exhaust(trial_loader(Subset(reader, pilot), settings, batch_size=len(pilot)))
    return len(pilot) / (time.perf_counter() - start_s)


def _time_warm(loader: Loader, batches: int, window_s: float, verified: bool) -> Timing:
    """Times at least this many batches, after those of the start-up."""
    # The first batches are slower, because they get memory that was never touched.
    skipped = describe(loader).settings.batches_ahead + 2
    recorder = Recorder(loader)
    start_cpu_s = time.process_time()
    start_s = 0.0
    with contextlib.closing(iter(recorder)) as stream:
        for number, _ in enumerate(stream, 1):
            if number == skipped:
                start_cpu_s = time.process_time()
                start_s = time.perf_counter()
            if number >= skipped + batches and time.perf_counter() - start_s >= window_s:
                break
        cpu_s = time.process_time() - start_cpu_s
    return _timing(
        recorder.waits()[skipped:], describe(loader).settings.batch_size, cpu_s, verified
    )


def _time_cold(loader: Loader, window_s: float) -> Timing:
    """Times whole epochs, each of which starts from an emptied cache and reads no byte twice.

    An epoch's first wait counts, since the later batches are being read meanwhile.
    """
    reader = describe(loader).reader
    waits: list[Wait] = []
    verified = True
    cpu_s = 0.0
    while sum(wait.wait_s for wait in waits) < window_s:
        verified &= page_cache.prepare(reader, np.arange(len(reader)), "cold")
        recorder = Recorder(loader)
        start_cpu_s = time.process_time()
        exhaust(recorder)
        cpu_s += time.process_time() - start_cpu_s
        waits += recorder.waits()
    return _timing(waits, describe(loader).settings.batch_size, cpu_s, verified)


def _timing(waits: list[Wait], batch_size: int, cpu_s: float, verified: bool) -> Timing:
    return Timing(
        images=sum(wait.samples for wait in waits),
        seconds=sum(wait.wait_s + wait.step_s for wait in waits),
        batch_size=batch_size,
        cpu_s=cpu_s,
        stall_s={cause: round(sum(wait.stall_s[cause] for wait in waits), 6) for cause in CAUSES},
        cache_verified=verified,
    )


def time_storage(reader: Reader, window_s: float) -> float:
    """Measures the img/s of cold reads alone, with enough at once to reach the storage's limit."""
    indices = np.random.default_rng(0).permutation(len(reader))
    page_cache.prepare(reader, indices, "cold")
    reader.expect(is_sequential=False)
    readers = max(_MIN_STORAGE_READERS, usable_cores())
    return time_reads(reader, indices, readers, window_s).images_per_s


def time_torchvision(
    source: Source,
    indices: np.ndarray,
    settings: LoadSettings,
    state: Cache,
    window_s: float,
    rate_hint: float | None,
) -> Timing:
    """Times a torch DataLoader that uses Pillow and torchvision's transforms on the source."""
    dataset = PillowDataset(source, settings.transforms)  # type: ignore[arg-type]
    workers = max(settings.num_workers or 0, 1)
    if rate_hint is None:
        start_s = time.perf_counter()
        pilot = [dataset[index] for index in indices[:_TORCH_PILOT_IMAGES].tolist()]
        rate_hint = workers * len(pilot) / (time.perf_counter() - start_s)
    # Workers deliver in turn, so only whole turns are timed, and the first is start-up.
    turns = QUEUES_PER_WINDOW * _TORCH_PREFETCH + 1
    images = max(int(rate_hint * window_s * _TORCH_WINDOWS), turns * workers)
    chosen = indices[:images]
    if state != "cold":  # A repeated sample would not be cold.
        chosen = np.resize(chosen, images)
    chosen = np.random.default_rng(0).permutation(chosen)
    batch_size = min(settings.batch_size, max(len(chosen) // (turns * workers), 1))
    verified = isinstance(source, Reader) and page_cache.prepare(source, chosen, state)
    loader = torch.utils.data.DataLoader(
        dataset,
        batch_size,
        sampler=chosen.tolist(),
        num_workers=workers,
        prefetch_factor=_TORCH_PREFETCH,
        multiprocessing_context="fork",
    )
    timing = _time_batches(iter(loader), turn=min(workers, len(loader) - 1), seconds=math.inf)
    return timing.model_copy(update={"batch_size": batch_size, "cache_verified": verified})


def time_users_loader(loader: Any, window_s: float) -> Timing:
    """Times the user's loader as it is, on all of its data, and leaves the cache alone."""

    def epochs() -> Iterator[Any]:
        while True:
            batches = iter(loader)
            yield next(batches)  # An empty loader raises here, where it would loop for ever.
            yield from batches

    workers = getattr(loader, "num_workers", 0) or 1
    prefetch_factor = getattr(loader, "prefetch_factor", 0) or 1
    return _time_batches(
        epochs(),
        turn=workers,
        seconds=_USERS_LOADER_WINDOWS * window_s,
        min_batches=QUEUES_PER_WINDOW * workers * prefetch_factor,
    )


def _time_batches(
    batches: Iterator[Any], turn: int, seconds: float, min_batches: int = 0
) -> Timing:
    """Skips one turn of `turn` batches, and times whole turns until time or the batches run out."""
    exhaust(itertools.islice(batches, turn))
    images = 0
    start_s = time.perf_counter()
    for number, batch in enumerate(batches, 1):
        images += count_samples(batch)
        elapsed_s = time.perf_counter() - start_s
        ends_turn = number % max(turn, 1) == 0
        if number >= min_batches and ends_turn and elapsed_s >= seconds:
            break
    return Timing(images=images, seconds=elapsed_s)
