"""Running a loader against a trainer, warm or cold."""

import contextlib
import inspect
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from loaders import Loader, LoaderError
from loaders.introspection import Reading
from workbench.measuring.data.selection import evenly_spaced
from workbench.measuring.dataloaders import files
from workbench.measuring.dataloaders.copying import dataloader_in
from workbench.measuring.profiler import experiments
from workbench.measuring.profiler.experiments import Conversion
from workbench.measuring.profiler.narrowing import MIN_BATCHES, NarrowedLoader
from workbench.measuring.profiler.recorder import Recorder, subject_of
from workbench.measuring.system import page_cache
from workbench.measuring.system.load import OthersCpu
from workbench.measuring.system.machine import storage_of
from workbench.results.base import CACHE_SHARE_OF_MEMORY
from workbench.results.profile import CacheState, ProfileResult, Subject

TrainingStep = Callable[[Any], object]
_QUASI_RANDOM_S = 2.0
_SIZED_SAMPLES = 64


def as_step(step: Callable[..., object] | None, step_ms: float | None) -> TrainingStep:
    """Makes the training step a function of one batch. The user's may take the batch's parts."""
    if step is None:
        return lambda _: time.sleep(step_ms / 1e3) if step_ms else None
    if not callable(step):
        raise LoaderError(
            f"step must be a function of a batch, not {step!r}. To give a time, use step_ms."
        )
    try:
        inspect.signature(step).bind(None)
    except TypeError:
        return lambda batch: step(*batch)
    except ValueError:  # A built-in without a signature.
        pass
    return step


class ProfileRunner(NarrowedLoader):
    """Profiles a narrowed loader, and tries remedies on it. Make one with `around`."""

    def run(
        self, step: TrainingStep, is_done: Callable[[Recorder, float], bool]
    ) -> tuple[Recorder, bool]:
        """Runs epochs until `is_done(recorder, seconds after the first batch)`.

        Gives the recorder, and whether the cache's state was verified. py_spy.py finds the
        trainer's thread by this method's name.
        """
        recorder = self.recorder()
        verified = True
        elapsed_s = 0.0
        for epoch in itertools.count():
            if epoch == 0 or self.cache_state == "cold":
                verified &= self.prepare_cache()
            batches = 0
            last_s = time.perf_counter()
            with contextlib.closing(iter(recorder)) as stream:
                for batches, batch in enumerate(stream, 1):
                    step(batch)
                    if epoch > 0 or batches > 1:
                        elapsed_s += time.perf_counter() - last_s
                    last_s = time.perf_counter()
                    if is_done(recorder, elapsed_s):
                        return recorder, verified
            if not batches:  # A generator has one epoch.
                break
        return recorder, verified

    def profile(
        self, original: Any, step: TrainingStep, trainer: str, seconds: float
    ) -> ProfileResult:
        """Measures for `seconds` or a little more. `original` is the user's own loader."""

        def is_done(recorder: Recorder, elapsed_s: float) -> bool:
            turns, extra_batches = divmod(len(recorder), recorder.batches_per_turn)
            return elapsed_s >= seconds and turns >= MIN_BATCHES and not extra_batches

        others = OthersCpu()
        recorder, verified = self.run(step, is_done)
        others_cpu_share = others.share()
        if isinstance(original, Loader):
            recorder.subject = subject_of(original)
        elif self.reader or self.shards:
            path = self.reader.path if self.reader else Path(self.shards[0])
            recorder.subject.place = storage_of(path)
            recorder.subject.listing_s = files.listing_s(dataloader_in(original).dataset)
        result = recorder.result(trainer, self._describe_cache(recorder.subject, verified))
        if self.cache_state != "cold":  # A file system's own daemon would count as another program.
            result.others_cpu_share = others_cpu_share
        if result.costs and self.reader and not result.costs.read_bytes:
            sized = evenly_spaced(len(self.reader), _SIZED_SAMPLES)
            result.costs.read_bytes = float(self.reader.sample_bytes(sized).mean())
        if result.costs and self.cache_state == "warm":
            cache_bytes = CACHE_SHARE_OF_MEMORY * result.machine.memory_bytes
            result.cache.fits_in_memory = result.costs.read_bytes * self.total_samples < cache_bytes
        if self.reader and self.cache_state:
            readers = result.subject.read_concurrency or result.subject.num_workers or 1
            result.storage = experiments.probe_storage(self, readers)
        return result

    def _describe_cache(self, subject: Subject, verified: bool) -> CacheState:
        if self.cache_state is None:
            return CacheState()
        if (self.reader or self.shards) and subject.place:
            return page_cache.describe(self.cache_state, verified, subject.place)
        note = f"This loader's files are not known, so they were not made {self.cache_state}."
        return CacheState(notes=[note])

    # The remedies that the advice may try.

    def read_rate(self, concurrency: int, size_share: float = 1.0) -> Reading:
        return experiments.read_rate(self, concurrency, size_share)

    def speed_up_with(self, workers: int) -> float:
        return experiments.speed_up_with(self, workers)

    def try_dataloader_workers(self, workers: int) -> float:
        return experiments.dataloader_rate(self, workers)

    def try_conversion(self, **write_settings: Any) -> tuple[Conversion, Conversion]:
        return experiments.conversion_costs(self, write_settings)

    def try_quasi_random(self) -> float:
        """Measures our Loader's img/s in the quasi-random order, with no trainer."""

        def is_done(recorder: Recorder, elapsed_s: float) -> bool:
            return elapsed_s > _QUASI_RANDOM_S and len(recorder) > MIN_BATCHES

        runner = ProfileRunner(experiments.quasi_random_loader(self), cache_state=None)
        recorder, _ = runner.run(lambda _: None, is_done)
        return recorder.result("none", CacheState()).images_per_s
