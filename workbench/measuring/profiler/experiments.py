"""Small experiments that show what a remedy would gain, for the advice after a profile."""

import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from loaders import Loader, write
from loaders.introspection import Reading, describe, time_reads, trial_loader
from loaders.sources import RecordReader, Subset
from workbench.measuring.data.selection import evenly_spaced
from workbench.measuring.profiler.narrowing import MAX_SAMPLES, MIN_BATCHES, NarrowedLoader
from workbench.measuring.profiler.recorder import Recorder, exhaust
from workbench.measuring.system import page_cache
from workbench.results.profile import CacheState, StorageProbe

_PROBED_SAMPLES = 1024
_PROBE_S = 0.5
_MAX_PROBED_READERS = 256
_TRIED_SAMPLES = 96
_TRY_S = 0.25
_REPEATS = 3
_BATCH_SIZE_PER_WORKER = 8
_DATALOADER_BATCH_SIZE = 4
_IN_THIS_THREAD: dict[str, Any] = {
    "num_workers": 0,
    "batch_size": 16,
    "drop_last": False,
    "device": "cpu",
    "decode": "cpu",
}


class Conversion(NamedTuple):
    """What one image costs to load when it is stored in one way."""

    work_cpu_s: float
    read_cpu_s: float
    stored_bytes: float

    @property
    def cpu_s(self) -> float:
        return self.work_cpu_s + self.read_cpu_s


def read_rate(narrowed: NarrowedLoader, concurrency: int, size_share: float = 1.0) -> Reading:
    """Times reading alone. With `size_share`, it reads only that share of each sample."""
    assert narrowed.reader
    indices = np.arange(len(narrowed.reader))
    if narrowed.settings is None or narrowed.settings.order != "sequential":
        indices = np.random.default_rng(0).permutation(indices)
    indices = indices[:_PROBED_SAMPLES]
    narrowed.prepare_cache(indices)
    return time_reads(
        narrowed.reader, indices, concurrency, seconds=_PROBE_S, size_share=size_share
    )


def probe_storage(narrowed: NarrowedLoader, readers: int) -> StorageProbe:
    """Times reading alone with one reader, with the loader's `readers`, and with more."""
    more = min(max(4 * readers, 8), _MAX_PROBED_READERS)
    many_more = min(max(8 * readers, 32), _MAX_PROBED_READERS)
    levels = sorted({1, readers, more, many_more})
    readings = {level: read_rate(narrowed, level) for level in levels}
    images = sum(reading.images for reading in readings.values())
    total_bytes = sum(reading.bytes_per_image * reading.images for reading in readings.values())
    return StorageProbe(
        read_bytes=total_bytes / images,
        latency_s=readings[1].latency_s,
        images_per_s={level: reading.images_per_s for level, reading in readings.items()},
    )


def speed_up_with(narrowed: NarrowedLoader, workers: int) -> float:
    """How many times as fast our Loader is with this many workers, on warm samples.

    The two counts take turns, so that a drift in the machine's speed favours neither.
    """
    assert narrowed.reader
    assert narrowed.settings
    settings = narrowed.settings
    few = evenly_spaced(len(narrowed.reader), _TRIED_SAMPLES)
    page_cache.prepare(narrowed.reader, few, "warm")
    looped = Subset(narrowed.reader, np.resize(few, MAX_SAMPLES))
    batch_size = min(settings.batch_size, _BATCH_SIZE_PER_WORKER * workers)

    def rate_with(count: int | None) -> float:
        changes: dict[str, Any] = {"num_workers": count, "batch_size": batch_size}
        return _batches_per_s(trial_loader(looped, settings, narrowed.indexes, **changes))

    ratios = [rate_with(workers) / rate_with(settings.num_workers) for _ in range(_REPEATS)]
    return float(np.median(ratios))


def _batches_per_s(loader: Loader) -> float:
    """Times a few batches after the first."""
    stream = iter(loader)
    next(stream)
    start_s = time.perf_counter()
    for batches, _ in enumerate(stream, 1):
        elapsed_s = time.perf_counter() - start_s
        if elapsed_s > _TRY_S and batches >= MIN_BATCHES:
            break
    return batches / elapsed_s


def quasi_random_loader(narrowed: NarrowedLoader) -> Loader:
    """Makes our Loader in the quasi-random order, over the first samples of the whole dataset."""
    assert narrowed.whole
    assert narrowed.settings
    first = Subset(narrowed.whole, np.arange(min(len(narrowed.whole), MAX_SAMPLES)))
    return trial_loader(first, narrowed.settings, order="quasi_random")


def dataloader_rate(narrowed: NarrowedLoader, workers: int) -> float:
    """The DataLoader's img/s with this many workers. Batches are small, to need few reads."""
    assert narrowed.batches_of_indices
    count = _DATALOADER_BATCH_SIZE * MIN_BATCHES * workers
    used = np.concatenate(narrowed.batches_of_indices)[:count]
    parts = np.array_split(used, max(len(used) // _DATALOADER_BATCH_SIZE, 2))
    narrowed.prepare_cache(np.arange(len(used)))
    batches = [part.tolist() for part in parts]
    recorder = Recorder(narrowed.loader, batch_sampler=batches, num_workers=workers)
    exhaust(recorder)
    return recorder.result("none", CacheState()).images_per_s


def conversion_costs(
    narrowed: NarrowedLoader, write_settings: dict[str, Any]
) -> tuple[Conversion, Conversion]:
    """Our Loader's costs on a few samples as they are, and written with these settings."""
    assert narrowed.reader
    assert narrowed.settings
    original = Subset(narrowed.reader, evenly_spaced(len(narrowed.reader), _TRIED_SAMPLES))
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = write_settings | {"on_error": narrowed.settings.on_error}
        written = write(original, Path(folder, "trial"), progress=False, **options)
        converted = RecordReader(written.path)
        before = trial_loader(original, narrowed.settings, narrowed.indexes, **_IN_THIS_THREAD)
        after = trial_loader(converted, narrowed.settings, **_IN_THIS_THREAD)
        for _ in range(_REPEATS):
            exhaust(before)
            exhaust(after)
    images = _REPEATS * len(original)
    return _cost_per_image(before, images), _cost_per_image(after, images)


def _cost_per_image(loader: Loader, images: int) -> Conversion:
    """Sums the timeline of a loader that has given this many images."""
    jobs = np.concatenate([timing.jobs for timing in describe(loader).timeline])
    return Conversion(
        work_cpu_s=max(jobs["work_cpu_ns"].sum(), 1) / 1e9 / images,
        read_cpu_s=max(jobs["read_cpu_ns"].sum(), 1) / 1e9 / images,
        stored_bytes=jobs["read_bytes"].sum() / images,
    )
