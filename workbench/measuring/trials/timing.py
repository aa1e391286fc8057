"""Timed runs of one configuration. These functions run in the trial process.

They take the first samples, since any run of the sample spans all file sizes.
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
from workbench.measuring.profiler.recorder import Recorder, count_samples
from workbench.measuring.system import page_cache
from workbench.measuring.trials.baseline import PillowDataset
from workbench.results.base import CAUSES, Cache
from workbench.results.profile import Wait
from workbench.results.study import Timing

QUEUES_PER_WINDOW = 5
_LONGEST_IN_WINDOWS = 2.5
_TORCH_PREFETCH, _PILOT_IMAGES = 2, 16


def time_loader(
    reader: Reader, settings: LoadSettings, state: Cache, window_s: float, rate_hint: float | None
) -> Timing:
    """The batch shrinks if five prefetch queues would take too long, or too many samples."""
    example, state = trial_loader(reader, settings), "cold" if reader.is_remote else state
    # A process's first batch also loads the kernels, which no timed window may include.
    list(trial_loader(Subset(reader, np.arange(1)), settings, batch_size=1))
    if rate_hint is None:
        pilot = np.arange(min(len(reader), _PILOT_IMAGES))
        page_cache.prepare(reader, pilot, state)
        start_s = time.perf_counter()
        list(trial_loader(Subset(reader, pilot), settings, batch_size=len(pilot)))
        rate_hint = len(pilot) / (time.perf_counter() - start_s)
    batches = QUEUES_PER_WINDOW * settings.batches_ahead + 1
    smallest = max(
        math.ceil(example.read_concurrency / settings.batches_ahead), example.num_workers
    )
    images = max(int(rate_hint * window_s * _LONGEST_IN_WINDOWS), batches * smallest)
    images = min(images, len(reader)) if state == "cold" else images
    batch_size = min(settings.batch_size, max(images // batches, 1))
    if state == "cold":
        chosen = Subset(reader, np.arange(images))
        return _time_cold(trial_loader(chosen, settings, batch_size=batch_size), window_s)
    verified = page_cache.prepare(reader, np.arange(len(reader)), "warm")
    looped = Subset(reader, np.resize(np.arange(len(reader)), max(10 * images, 50_000)))
    return _time_warm(
        trial_loader(looped, settings, batch_size=batch_size), batches, window_s, verified
    )


def _time_warm(loader: Loader, batches: int, window_s: float, verified: bool) -> Timing:
    skipped = (
        describe(loader).settings.batches_ahead + 2
    )  # Until then, batches get untouched memory.
    recorder, start_cpu_s, start_s = Recorder(loader), time.process_time(), 0.0
    with contextlib.closing(iter(recorder)) as stream:
        for number, _ in enumerate(stream, 1):
            if number == skipped:
                start_cpu_s, start_s = time.process_time(), time.perf_counter()
            if number >= skipped + batches and time.perf_counter() - start_s >= window_s:
                break
        cpu_s = time.process_time() - start_cpu_s
    return _timing(recorder.waits()[skipped:], loader.batch_size, cpu_s, verified)


def _time_cold(loader: Loader, window_s: float) -> Timing:
    """Each pass starts from an emptied cache, and reads no byte twice.

    Its first wait counts, since the later batches are being read meanwhile.
    """
    waits: list[Wait] = []
    verified, cpu_s = True, 0.0
    while sum(wait.wait_s for wait in waits) < window_s:
        verified &= page_cache.prepare(
            describe(loader).reader, np.arange(len(describe(loader).reader)), "cold"
        )
        recorder, start_cpu_s = Recorder(loader), time.process_time()
        sum(1 for _ in recorder)
        cpu_s += time.process_time() - start_cpu_s
        waits += recorder.waits()
    return _timing(waits, loader.batch_size, cpu_s, verified)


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
    """Images per second from cold reads alone, with enough at once to find the storage's limit."""
    indices = np.random.default_rng(0).permutation(len(reader))
    page_cache.prepare(reader, indices, "cold")
    reader.expect(is_sequential=False)
    return time_reads(reader, indices, max(32, usable_cores()), window_s).images_per_s


def time_torchvision(
    source: Source,
    indices: np.ndarray,
    settings: LoadSettings,
    state: Cache,
    window_s: float,
    rate_hint: float | None,
) -> Timing:
    """A torch DataLoader, Pillow and torchvision's transforms, on the source itself."""
    dataset = PillowDataset(source, settings.transforms)  # type: ignore[arg-type]
    workers = max(settings.num_workers or 0, 1)
    if rate_hint is None:
        start_s, pilot = time.perf_counter(), indices[:4].tolist()
        rate_hint = (
            workers * len([dataset[index] for index in pilot]) / (time.perf_counter() - start_s)
        )
    # Workers deliver in turn, so only whole turns are timed, and the first is start-up.
    turns = QUEUES_PER_WINDOW * _TORCH_PREFETCH + 1
    images = max(int(rate_hint * window_s * 2), turns * workers)
    chosen = indices[:images]
    chosen = np.random.default_rng(0).permutation(
        chosen if state == "cold" else np.resize(chosen, images)
    )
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
    timing = _time_batches(iter(loader), min(workers, len(loader) - 1), math.inf)
    return timing.model_copy(update={"batch_size": batch_size, "cache_verified": verified})


def time_users_loader(loader: Any, window_s: float) -> Timing:
    """As it is, on all of its data, in whatever state the cache is."""

    def epochs() -> Iterator[Any]:
        while True:
            batches = iter(loader)
            yield next(batches)
            yield from batches

    workers = getattr(loader, "num_workers", 0) or 1
    least = QUEUES_PER_WINDOW * workers * (getattr(loader, "prefetch_factor", 0) or 1)
    return _time_batches(epochs(), workers, 4 * window_s, least)


def _time_batches(batches: Iterator[Any], skipped: int, seconds: float, least: int = 0) -> Timing:
    list(itertools.islice(batches, skipped))
    images, start_s = 0, time.perf_counter()
    for number, batch in enumerate(batches, 1):
        images, elapsed_s = images + count_samples(batch), time.perf_counter() - start_s
        if number >= least and number % max(skipped, 1) == 0 and elapsed_s >= seconds:
            break
    return Timing(images=images, seconds=elapsed_s)
