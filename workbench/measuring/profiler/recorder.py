"""Watching any loader from the trainer's side."""

from collections import deque
from collections.abc import Generator, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from loaders import Loader, LoaderError
from loaders.cores import usable_cores
from loaders.introspection import describe, transform_costs_s, unwrap_front_end
from loaders.timeline import JOB_TIMING, BatchTiming, now_ns
from workbench.measuring.dataloaders.copying import dataloader_in, with_inner_loader
from workbench.measuring.dataloaders.stages import StageSplit
from workbench.measuring.dataloaders.timed import Report, TimedLoader
from workbench.measuring.profiler import clocks, stalls
from workbench.measuring.profiler.stalls import Observed
from workbench.measuring.system.machine import storage_of, this_machine, timestamp
from workbench.results.profile import CacheState, Part, ProfileResult, Subject, Wait
from workbench.results.units import count_text

_KEPT_BATCHES = 2000
_NO_JOBS = np.zeros(0, JOB_TIMING)


class _Seen(NamedTuple):
    """One batch on record. Its marks become times only when a result is asked for."""

    samples: int
    marks: tuple[Any, Any, Any]
    """When it was asked for, when it came, and when the step on it ended."""
    timing: BatchTiming | None
    """Our Loader's account of it."""
    reports: list[Report]
    """A DataLoader's account. A wrapper that batches again may take several batches, or none."""


def check_loader(setting: str, value: Any) -> None:
    """Raises unless the value could be an iterable of batches."""
    if not hasattr(value, "__iter__") or isinstance(value, str | bytes | Mapping):
        raise LoaderError(f"{setting} must be an iterable of batches, not {value!r:.80}.")


def exhaust(loader: Iterable[Any]) -> None:
    """Takes all the batches of one epoch, and keeps none."""
    for _ in loader:
        pass


class Recorder:
    """Passes a loader's batches through unchanged, an epoch per `iter()`, and notes the times.

    `changes` replace settings of a DataLoader.
    """

    def __init__(self, loader: Any, **changes: Any) -> None:
        check_loader("loader", loader)
        self.subject = Subject(kind="iterable", description=type(loader).__name__)
        self.batches_per_turn = 1
        """A DataLoader's workers deliver in turn, a batch each, and the first turn is start-up."""
        self.first_batch_s: float | None = None
        self._loader = loader
        self._timed: TimedLoader | None = None
        self._prefetched_batches = 0
        self._gpu: int | None = None
        self._seen: deque[_Seen] = deque(maxlen=_KEPT_BATCHES)
        self._count = 0
        self._last_epoch_batches: int | None = None
        self._epoch_batches: int | None = None
        """The length of an epoch, once another has begun after it."""

        unwrapped = unwrap_front_end(loader)
        if isinstance(unwrapped, Loader):
            self._prefetched_batches = unwrapped.batches_ahead
            self._gpu = describe(unwrapped).gpu
            self.subject = subject_of(unwrapped)
        elif (inner := dataloader_in(loader)) is not None:
            self._timed = TimedLoader(inner, **changes)
            copy = self._timed.timed_copy
            self.batches_per_turn = max(copy.num_workers, 1)
            self._prefetched_batches = copy.num_workers * (copy.prefetch_factor or 0)
            self.subject = _subject_of_dataloader(inner, copy.num_workers)

    def __iter__(self) -> Generator[Any, None, None]:
        requested = clocks.mark(self._gpu)
        start_ns = now_ns()
        count_before = self._count
        loader = self._loader
        if self._timed is not None:
            loader = with_inner_loader(loader, self._timed)
        for batch in loader:
            delivered = clocks.mark(self._gpu)
            timing = None
            reports = [] if self._timed is None else self._timed.take_reports()
            self._epoch_batches = self._last_epoch_batches
            if self.first_batch_s is None:
                self.first_batch_s = (now_ns() - start_ns) / 1e9
            if self.subject.kind == "loaders":
                timing = describe(unwrap_front_end(self._loader)).timeline[-1]
                samples = timing.samples
            elif loader is self._timed and reports[0].samples:
                samples = reports[0].samples
            else:
                samples = count_samples(batch)
            try:
                yield batch
            finally:  # The trainer may leave its loop with this batch.
                resumed = clocks.mark(self._gpu)
                self._count += 1
                self._seen.append(_Seen(samples, (requested, delivered, resumed), timing, reports))
            requested = resumed
        self._last_epoch_batches = self._count - count_before

    def observed(self) -> list[Observed]:
        """The batches on record, with their marks turned into times."""
        seen = list(self._seen)
        times_ns = iter(clocks.in_ns([mark for batch in seen for mark in batch.marks], self._gpu))
        split = self._stage_split(seen)
        observed = []
        for samples, _, timing, reports in seen:
            batch = Observed(
                samples=samples,
                requested_ns=next(times_ns),
                delivered_ns=next(times_ns),
                resumed_ns=next(times_ns),
                jobs=timing.jobs if timing else _NO_JOBS,
            )
            if timing:
                batch.queued_ns = timing.submitted_ns
                batch.handed_over_ns = timing.delivered_ns
                if events := timing.device_events:
                    batch.device_s = clocks.seconds_between(*events) if events[0] else 0
            if reports:
                batch.jobs, batch.more_work_ns = split.as_jobs(reports)
                batch.starts_workers = reports[0].starts_workers
                if not self.subject.num_workers:  # No batch passes between processes.
                    del batch.more_work_ns["handover"]
            observed.append(batch)
        return observed

    def _stage_split(self, seen: list[_Seen]) -> StageSplit:
        return StageSplit(_reports_in(seen), (self.subject.num_workers or 0) > usable_cores())

    def __len__(self) -> int:
        """The number of batches so far. Only the latest are on record."""
        return self._count

    def attribute(self, observed: list[Observed]) -> list[Wait]:
        """Splits the wait for each of these batches by cause."""
        lanes = min(self.subject.num_workers or 1, usable_cores())
        return stalls.attribute(observed, lanes, self._prefetched_batches)

    def result(self, trainer: Any, cache: CacheState) -> ProfileResult:
        """Makes the profile of the batches on record, without those of the start-up."""
        observed = self.observed()
        if len(observed) < 2:
            raise LoaderError(
                "A profile needs 2 batches or more, because the first is timed on its own. "
                f"There were {len(observed)}."
            )
        skipped = self.batches_per_turn if len(observed) >= 2 * self.batches_per_turn else 1
        costs = stalls.costs(observed[skipped:])
        if costs and self.subject.kind == "loaders":
            costs.steps_s = transform_costs_s(unwrap_front_end(self._loader))
        elif costs:
            seen = list(self._seen)
            images = sum(batch.samples for batch in seen[skipped:])
            costs.parts = self._stage_split(seen).parts(_reports_in(seen[skipped:]), images)
            costs.steps_s = _steps_s(costs.parts)
        return ProfileResult(
            created=timestamp(),
            machine=this_machine(),
            subject=self.subject,
            trainer=trainer,
            cache=cache,
            first_batch_s=self.first_batch_s or 0,
            waits=self.attribute(observed)[skipped:],
            epoch_batches=self._epoch_batches,
            spans=stalls.spans(observed),
            costs=costs,
        )


def subject_of(loader: Loader) -> Subject:
    """Describes our Loader for a profile."""
    reader = describe(loader).reader
    return Subject(
        kind="loaders",
        description=repr(loader)[1:-1],
        num_workers=loader.num_workers,
        read_concurrency=loader.read_concurrency if loader.num_workers else None,
        place=storage_of(reader.path),
        listing_s=reader.listing_s,
    )


def _subject_of_dataloader(loader: Any, workers: int) -> Subject:
    batches = f"batches of {loader.batch_size}, " if loader.batch_size else ""
    dataset = type(loader.dataset).__name__
    return Subject(
        kind="dataloader",
        description=f"DataLoader of {dataset}: {batches}{count_text(workers, 'worker')}",
        num_workers=workers,
    )


def _reports_in(seen: list[_Seen]) -> list[Report]:
    return [report for batch in seen for report in batch.reports]


def _steps_s(parts: list[Part]) -> dict[str, float]:
    """Adds up the time of each named transform."""
    steps_s: dict[str, float] = {}
    for part in parts:
        if part.stage == "transform" and part.step:
            steps_s[part.step] = steps_s.get(part.step, 0) + part.seconds
    return steps_s


def count_samples(batch: Any) -> int:
    """The length of the first array in a batch. A batch without one counts as one sample."""
    if getattr(batch, "shape", None):
        return max(int(batch.shape[0]), 1)
    if not isinstance(batch, Mapping | tuple | list):
        return 1
    parts = batch.values() if isinstance(batch, Mapping) else batch
    for part in parts:
        # Detection's batches keep their images apart, in a list of three-dimensional arrays.
        if isinstance(part, tuple | list) and part and getattr(part[0], "ndim", 0) == 3:
            return len(part)
        count = count_samples(part)
        if count > 1:
            return count
    return 1
