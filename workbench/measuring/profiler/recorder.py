"""Watching any loader from the trainer's side."""

from collections import deque
from collections.abc import Generator, Mapping
from typing import Any, NamedTuple

import numpy as np

from loaders import Loader, LoaderError
from loaders.cores import usable_cores
from loaders.introspection import describe, transform_costs_s, unwrap_front_end
from loaders.timeline import JOB_TIMING, BatchTiming, now_ns
from workbench.measuring.profiler import clocks, dataloader, stalls
from workbench.measuring.profiler.stalls import Observed
from workbench.measuring.system.machine import storage_of, this_machine, timestamp
from workbench.results.profile import CacheState, ProfileResult, Subject, Wait
from workbench.results.units import count_text

_KEPT_BATCHES = 2000
_NO_JOBS = np.zeros(0, JOB_TIMING)


class _Seen(NamedTuple):
    samples: int
    marks: tuple[Any, Any, Any]
    """When it was asked for, when it came, and when the step on it ended."""
    jobs: np.ndarray
    timing: BatchTiming | None


def check_loader(setting: str, value: Any) -> None:
    if not hasattr(value, "__iter__") or isinstance(value, str | bytes | Mapping):
        raise LoaderError(f"{setting} must be an iterable of batches, not {value!r:.80}.")


class Recorder:
    """Each `iter()` passes one epoch of the loader through unchanged, and notes the times."""

    def __init__(
        self, loader: Any, batches_of_indices: Any = None, workers: int | None = None
    ) -> None:
        check_loader("loader", loader)
        self._source, self._depth = loader, 0
        self._seen: deque[_Seen] = deque(maxlen=_KEPT_BATCHES)
        self._count, self.turn = 0, 1
        """A DataLoader's workers deliver in turn, a batch each, and the first turn is start-up."""
        self.first_batch_s: float | None = None
        self._last_epoch_batches: int | None = None
        self._epoch_batches: int | None = None
        self.subject = Subject(kind="iterable", description=type(loader).__name__)
        if isinstance(unwrap_front_end(loader), Loader):
            self._depth = describe(unwrap_front_end(loader)).settings.batches_ahead
            self.subject = subject_of(unwrap_front_end(loader))
        elif found := dataloader.image_folder_of(loader):
            self._source = dataloader.timed_copy(loader, batches_of_indices, workers)
            loader_workers = self._source.num_workers
            self.turn = max(loader_workers, 1)
            self._depth = loader_workers * (self._source.prefetch_factor or 0)
            self.subject = Subject(
                kind="dataloader",
                description=f"DataLoader: batches of {loader.batch_size}, "
                f"{count_text(loader.num_workers, 'worker')}",
                num_workers=loader.num_workers,
                place=storage_of(dataloader.files_of(found[0], found[1][:1]).path),
            )

    def __iter__(self) -> Generator[Any, None, None]:
        requested, start_ns, count_before = clocks.mark(), now_ns(), self._count
        for batch in self._source:
            delivered, jobs, timing = clocks.mark(), _NO_JOBS, None
            self._epoch_batches = self._last_epoch_batches
            if self.first_batch_s is None:
                self.first_batch_s = (now_ns() - start_ns) / 1e9
            if self.subject.kind == "loaders":
                timing = describe(unwrap_front_end(self._source)).timeline[-1]
                samples, jobs = timing.samples, timing.jobs
            elif self.subject.kind == "dataloader":
                batch, jobs = batch
                samples = len(jobs)
            else:
                samples = count_samples(batch)
            try:
                yield batch
            finally:  # The trainer may leave its loop with this batch.
                resumed, self._count = clocks.mark(), self._count + 1
                self._seen.append(_Seen(samples, (requested, delivered, resumed), jobs, timing))
            requested = resumed
        self._last_epoch_batches = self._count - count_before

    def _observed(self) -> list[Observed]:
        seen, observed = list(self._seen), []
        times_ns = iter(clocks.in_ns([mark for batch in seen for mark in batch.marks]))
        for samples, _, jobs, timing in seen:
            batch = Observed(samples, next(times_ns), next(times_ns), next(times_ns), jobs)
            if timing:
                batch.queued_ns = timing.submitted_ns
                if events := timing.device_events:
                    batch.device_s = clocks.seconds_between(*events) if events[0] else 0
            observed.append(batch)
        return observed

    def __len__(self) -> int:
        """The batches so far, of which the latest are on record."""
        return self._count

    def waits(self) -> list[Wait]:
        return self._attribute(self._observed())

    def _attribute(self, observed: list[Observed]) -> list[Wait]:
        lanes = min(self.subject.num_workers or 1, usable_cores())
        return stalls.attribute(observed, lanes, self._depth)

    def result(self, trainer: Any, cache: CacheState) -> ProfileResult:
        observed = self._observed()
        if len(observed) < 2:
            raise LoaderError(
                "A profile needs 2 batches or more, as the first is timed apart. "
                f"There were {len(observed)}."
            )
        skipped = self.turn if len(observed) >= 2 * self.turn else 1
        costs = stalls.costs(observed[skipped:])
        if costs and self.subject.kind == "loaders":
            costs.steps_s = transform_costs_s(unwrap_front_end(self._source))
        return ProfileResult(
            created=timestamp(),
            machine=this_machine(),
            subject=self.subject,
            trainer=trainer,
            cache=cache,
            first_batch_s=self.first_batch_s or 0,
            waits=self._attribute(observed)[skipped:],
            epoch_batches=self._epoch_batches,
            spans=stalls.spans(observed),
            costs=costs,
        )


def subject_of(loader: Loader) -> Subject:
    return Subject(
        kind="loaders",
        description=repr(loader)[1:-1],
        num_workers=loader.num_workers,
        read_concurrency=loader.read_concurrency if loader.num_workers else None,
        place=storage_of(describe(loader).reader.path),
        listing_s=describe(loader).reader.listing_s,
    )


def count_samples(batch: Any) -> int:
    """The length of the first array in a batch. A batch without one counts as one sample."""
    if getattr(batch, "shape", None):
        return max(int(batch.shape[0]), 1)
    if not isinstance(batch, Mapping | tuple | list):
        return 1
    for part in batch.values() if isinstance(batch, Mapping) else batch:
        # Detection's batches keep their images apart, in a list of three-dimensional arrays.
        is_ragged = isinstance(part, tuple | list) and part and getattr(part[0], "ndim", 0) == 3
        if (count := len(part) if is_ragged else count_samples(part)) > 1 or is_ragged:
            return count
    return 1
