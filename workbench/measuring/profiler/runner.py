"""Running a loader against a trainer, warm or cold."""

import contextlib
import inspect
import itertools
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from loaders import Loader, LoaderError, write
from loaders.config import with_overrides
from loaders.introspection import (
    attach_front_end,
    describe,
    first_samples,
    time_reads,
    trial_loader,
)
from loaders.settings import LoadSettings
from loaders.sources import Reader, RecordReader, Subset
from workbench.measuring.data.selection import evenly_spaced
from workbench.measuring.profiler import dataloader
from workbench.measuring.profiler.recorder import Recorder, subject_of
from workbench.measuring.system import page_cache
from workbench.measuring.system.machine import usable_memory_bytes
from workbench.results.base import CACHE_SHARE_OF_MEMORY, Cache
from workbench.results.profile import CacheState, ProfileResult, StorageProbe

Step = Callable[[Any], object]
_MIN_BATCHES = 8
_MOST_SAMPLES, _MOST_COLD_FILES, _PROBED_SAMPLES, _CONVERTED_SAMPLES = 50_000, 8192, 1024, 96
_PROBE_S, _TRY_S, _WARM_UP_S = 0.5, 0.25, 15.0


def as_step(step: Callable[..., object] | None, step_ms: float | None) -> Step:
    """A function of one batch. A user's may take the batch, or its parts."""
    if step is None:
        return lambda _: time.sleep(step_ms / 1e3) if step_ms else None
    if not callable(step):
        raise LoaderError(f"step must be a function of a batch, not {step!r}. A time is step_ms.")
    try:
        inspect.signature(step).bind(None)
    except TypeError:
        return lambda batch: step(*batch)
    except ValueError:  # A built-in without a signature.
        pass
    return step


class Conversion(NamedTuple):
    """Per image, from a small trial."""

    work_cpu_s: float
    read_cpu_s: float
    stored_bytes: float

    @property
    def cpu_s(self) -> float:
        return self.work_cpu_s + self.read_cpu_s


@dataclass
class ProfileRunner:
    """A loader narrowed to samples whose files can be made warm or cold in a few seconds."""

    loader: Any
    cache_state: Cache | None
    reader: Reader | None = None
    """The samples in use, if their files are known."""
    batches_of_indices: Any = None
    settings: LoadSettings | None = None
    """Those with which our Loader would do this job."""
    total_samples: int = 0
    whole: Reader | None = None

    @classmethod
    def around(cls, loader: Any, state: Cache | None) -> "ProfileRunner":
        facts = describe(loader) if isinstance(loader, Loader) else None
        if facts and facts.reader.blobs:
            whole, settings = facts.reader, facts.settings
            state = "cold" if state and whole.is_remote else state
            chosen = first_samples(loader, _MOST_SAMPLES)  # A repeat would not be cold.
            reader: Reader = Subset(whole, chosen)
            reader = Subset(whole, chosen[: _affordable(reader, state, loader.batch_size)])
            order = settings.order
            if order != "quasi_random":
                order = "random" if facts.is_shuffled else "sequential"
            drop_last = settings.drop_last and len(reader) >= loader.batch_size
            settings = with_overrides(settings, {"order": order, "drop_last": drop_last})
            narrowed = trial_loader(reader, settings)
            if facts.front_end:
                attach_front_end(narrowed, facts.front_end)
            return cls(narrowed, state, reader, None, settings, len(whole), whole)
        if found := dataloader.image_folder_of(loader):
            folder, indices = found
            with torch.random.fork_rng(
                devices=[]
            ):  # A random sampler draws from torch's generator.
                most = max(_MOST_SAMPLES // (loader.batch_size or 64), _MIN_BATCHES)
                batches = list(itertools.islice(loader.batch_sampler, most))
            if batches:
                used, size = indices[np.concatenate(batches)], len(batches[0])
                count = _affordable(dataloader.files_of(folder, used), state, size)
                reader, translated = dataloader.files_of(folder, used[:count]), None
                with contextlib.suppress(LoaderError):
                    translated = LoadSettings(size, folder.transform, order="random")
                return cls(
                    loader, state, reader, batches[: -(-count // size)], translated, len(indices)
                )
        if facts:  # A copy, so that the user's keeps its epoch.
            loader = trial_loader(facts.reader, facts.settings)
        return cls(loader, state)

    def _prepare(self, indices: np.ndarray | None = None) -> bool:
        if self.reader is None or self.cache_state is None:
            return False
        chosen = np.arange(len(self.reader)) if indices is None else indices
        return page_cache.prepare(self.reader, chosen, self.cache_state)

    def run(self, step: Step, is_done: Callable[[Recorder, float], bool]) -> tuple[Recorder, bool]:
        """Runs epochs until `is_done(recorder, seconds after the first batch)`."""
        recorder, verified, elapsed_s = Recorder(self.loader, self.batches_of_indices), True, 0.0
        for epoch in itertools.count():
            if not epoch or self.cache_state == "cold":
                verified &= self._prepare()
            batches, last_s = 0, time.perf_counter()
            with contextlib.closing(iter(recorder)) as stream:
                for batches, batch in enumerate(stream, 1):
                    step(batch)
                    elapsed_s += (time.perf_counter() - last_s) * (epoch > 0 or batches > 1)
                    last_s = time.perf_counter()
                    if is_done(recorder, elapsed_s):
                        return recorder, verified
            if not batches:  # A generator has one epoch.
                break
        return recorder, verified

    def profile(self, original: Any, step: Step, trainer: str, seconds: float) -> ProfileResult:
        def is_done(recorder: Recorder, elapsed_s: float) -> bool:
            turns, rest = divmod(len(recorder), recorder.turn)
            return elapsed_s >= seconds and turns >= _MIN_BATCHES and not rest

        recorder, verified = self.run(step, is_done)
        state = CacheState()
        if isinstance(original, Loader):
            recorder.subject = subject_of(original)
        elif found := dataloader.image_folder_of(original):
            recorder.subject.listing_s = dataloader.listing_s(found[0])
        if self.cache_state and self.reader and recorder.subject.place:
            state = page_cache.describe(self.cache_state, verified, recorder.subject.place)
        elif self.cache_state:
            state.notes = [
                f"This loader's files are not known, so they were not made {self.cache_state}."
            ]
        result = recorder.result(trainer, state)
        if result.costs and self.cache_state == "warm":
            cache_bytes = CACHE_SHARE_OF_MEMORY * result.machine.memory_bytes
            result.cache.fits_in_memory = result.costs.read_bytes * self.total_samples < cache_bytes
        if self.reader and self.cache_state:
            readers = result.subject.read_concurrency or result.subject.num_workers or 1
            result.storage = self._probe(readers)
        return result

    def read_rate(self, concurrency: int, size_share: float = 1.0) -> Any:
        assert self.reader
        indices = np.arange(len(self.reader))
        if self.settings is None or self.settings.order != "sequential":
            indices = np.random.default_rng(0).permutation(indices)
        indices = indices[:_PROBED_SAMPLES]
        self._prepare(indices)
        return time_reads(self.reader, indices, concurrency, _PROBE_S, size_share)

    def _probe(self, readers: int) -> StorageProbe:
        levels = sorted({1, readers, min(max(4 * readers, 8), 256), min(max(8 * readers, 32), 256)})
        readings = {level: self.read_rate(level) for level in levels}
        size = sum(r.bytes_per_image * r.images for r in readings.values())
        size /= sum(reading.images for reading in readings.values())
        return StorageProbe(
            read_bytes=size,
            latency_s=readings[1].latency_s,
            images_per_s={level: reading.images_per_s for level, reading in readings.items()},
        )

    def speed_up_with(self, workers: int) -> float:
        """That of our Loader on warm samples, from short runs in turn."""
        assert self.reader
        assert self.settings
        settings = self.settings
        few = evenly_spaced(len(self.reader), _CONVERTED_SAMPLES)
        page_cache.prepare(self.reader, few, "warm")
        looped, size = (
            Subset(self.reader, np.resize(few, _MOST_SAMPLES)),
            min(self.settings.batch_size, 8 * workers),
        )

        def rate(count: int | None) -> float:
            stream = iter(trial_loader(looped, settings, num_workers=count, batch_size=size))
            next(stream)
            start_s = time.perf_counter()
            for batches, _ in enumerate(stream, 1):
                if (
                    elapsed_s := time.perf_counter() - start_s
                ) > _TRY_S and batches >= _MIN_BATCHES:
                    break
            return batches / elapsed_s

        return float(np.median([rate(workers) / rate(self.settings.num_workers) for _ in range(3)]))

    def try_quasi_random(self) -> float:
        """Our Loader's img/s in that order, with no trainer."""
        assert self.whole
        assert self.settings
        first = Subset(self.whole, np.arange(min(len(self.whole), _MOST_SAMPLES)))
        bench = ProfileRunner(trial_loader(first, self.settings, order="quasi_random"), None)
        recorder, _ = bench.run(
            lambda _: None, lambda r, s: s > 8 * _TRY_S and len(r) > _MIN_BATCHES
        )
        return recorder.result("none", CacheState()).images_per_s

    def try_dataloader_workers(self, workers: int) -> float:
        """Its img/s with this many workers. Batches are small, so that it takes few reads."""
        used = np.concatenate(self.batches_of_indices)[: 4 * _MIN_BATCHES * workers]
        batches = [part.tolist() for part in np.array_split(used, max(len(used) // 4, 2))]
        self._prepare(np.arange(len(used)))
        with warnings.catch_warnings(action="ignore"):  # torch's, on more workers than cores.
            recorder = Recorder(self.loader, batches, workers)
            sum(1 for _ in recorder)
        return recorder.result("none", CacheState()).images_per_s

    def try_conversion(self, **settings: Any) -> tuple[Conversion, Conversion]:
        """Our Loader's costs on a few of the samples as they are, and written with `settings`."""
        assert self.reader
        assert self.settings
        before = Subset(self.reader, evenly_spaced(len(self.reader), _CONVERTED_SAMPLES))
        options: dict[str, Any] = {
            "num_workers": 0,
            "batch_size": 16,
            "drop_last": False,
            "device": "cpu",
            "decode": "cpu",
        }
        with tempfile.TemporaryDirectory() as folder:
            after = RecordReader(
                write(before, Path(folder, "trial"), progress=False, **settings).path
            )
            loaders = [trial_loader(reader, self.settings, **options) for reader in (before, after)]
            for _ in range(3):
                for loader in loaders:
                    sum(1 for _ in loader)
        jobs = [
            np.concatenate([timing.jobs for timing in describe(loader).timeline])
            for loader in loaders
        ]
        old, new = (
            Conversion(
                max(j["work_cpu_ns"].sum(), 1) / 1e9 / images,
                max(j["read_cpu_ns"].sum(), 1) / 1e9 / images,
                j["read_bytes"].sum() / images,
            )
            for j in jobs
            for images in [3 * len(before)]
        )
        return old, new


def _affordable(reader: Reader, state: Cache | None, batch_size: int) -> int:
    """How many of the reader's first samples to use."""
    indices, count = np.arange(len(reader)), len(reader)
    if state == "cold" and len(reader.files(indices[:2])) > 1:
        count = _MOST_COLD_FILES
    elif state == "warm":
        size = reader.sample_bytes(indices[evenly_spaced(count, 64)]).mean()
        fitting = int(usable_memory_bytes() / 4 / max(size, 1))
        count = time_reads(reader, indices[: max(fitting, 1)], 32, _WARM_UP_S).images
    return min(max(count, _MIN_BATCHES * batch_size), len(reader))
