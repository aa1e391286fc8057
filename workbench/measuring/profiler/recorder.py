"""Watching any loader from the trainer's side."""

from collections import deque
from collections.abc import Generator, Iterable, Mapping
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
    """One batch on record. Its marks become times only when a result is asked for."""

    samples: int
    marks: tuple[Any, Any, Any]
    """When it was asked for, when it came, and when the step on it ended."""
    jobs: np.ndarray
    timing: BatchTiming | None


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

    `batches_of_indices` and `workers` replace those of a DataLoader over an image folder.
    """

    def __init__(
        self,
        loader: Any,
        batches_of_indices: list[list[int]] | None = None,
        workers: int | None = None,
    ) -> None:
        check_loader("loader", loader)
        self.subject = Subject(kind="iterable", description=type(loader).__name__)
        self.batches_per_turn = 1
        """A DataLoader's workers deliver in turn, a batch each, and the first turn is start-up."""
        self.first_batch_s: float | None = None
        self._loader = loader
        self._prefetched_batches = 0
        self._seen: deque[_Seen] = deque(maxlen=_KEPT_BATCHES)
        self._count = 0
        self._last_epoch_batches: int | None = None
        self._epoch_batches: int | None = None
        """The length of an epoch, once another has begun after it."""

        unwrapped = unwrap_front_end(loader)
        if isinstance(unwrapped, Loader):
            self._prefetched_batches = describe(unwrapped).settings.batches_ahead
            self.subject = subject_of(unwrapped)
        elif found := dataloader.image_folder_of(loader):
            copy = dataloader.timed_copy(loader, batches_of_indices, workers)
            self._loader = copy
            self.batches_per_turn = max(copy.num_workers, 1)
            self._prefetched_batches = copy.num_workers * (copy.prefetch_factor or 0)
            self.subject = _subject_of_dataloader(loader, found)

    def __iter__(self) -> Generator[Any, None, None]:
        requested = clocks.mark()
        start_ns = now_ns()
        count_before = self._count
        for batch in self._loader:
            delivered = clocks.mark()
            jobs = _NO_JOBS
            timing = None
            self._epoch_batches = self._last_epoch_batches
            if self.first_batch_s is None:
                self.first_batch_s = (now_ns() - start_ns) / 1e9
            if self.subject.kind == "loaders":
                timing = describe(unwrap_front_end(self._loader)).timeline[-1]
                samples = timing.samples
                jobs = timing.jobs
            elif self.subject.kind == "dataloader":
                batch, jobs = batch
                samples = len(jobs)
            else:
                samples = count_samples(batch)
            try:
                yield batch
            finally:  # The trainer may leave its loop with this batch.
                resumed = clocks.mark()
                self._count += 1
                self._seen.append(_Seen(samples, (requested, delivered, resumed), jobs, timing))
            requested = resumed
        self._last_epoch_batches = self._count - count_before

    def _observed(self) -> list[Observed]:
        """The batches on record, with their marks turned into times."""
        seen = list(self._seen)
        times_ns = iter(clocks.in_ns([mark for batch in seen for mark in batch.marks]))
        observed = []
        for samples, _, jobs, timing in seen:
            batch = Observed(
                samples=samples,
                requested_ns=next(times_ns),
                delivered_ns=next(times_ns),
                resumed_ns=next(times_ns),
                jobs=jobs,
            )
            if timing:
                batch.queued_ns = timing.submitted_ns
                if events := timing.device_events:
                    batch.device_s = clocks.seconds_between(*events) if events[0] else 0
            observed.append(batch)
        return observed

    def __len__(self) -> int:
        """The number of batches so far. Only the latest are on record."""
        return self._count

    def waits(self) -> list[Wait]:
        """The wait for each batch on record, by cause."""
        return self._attribute(self._observed())

    def _attribute(self, observed: list[Observed]) -> list[Wait]:
        lanes = min(self.subject.num_workers or 1, usable_cores())
        return stalls.attribute(observed, lanes, self._prefetched_batches)

    def result(self, trainer: Any, cache: CacheState) -> ProfileResult:
        """Makes the profile of the batches on record, without those of the start-up."""
        observed = self._observed()
        if len(observed) < 2:
            raise LoaderError(
                "A profile needs 2 batches or more, because the first is timed on its own. "
                f"There were {len(observed)}."
            )
        skipped = self.batches_per_turn if len(observed) >= 2 * self.batches_per_turn else 1
        costs = stalls.costs(observed[skipped:])
        if costs and self.subject.kind == "loaders":
            costs.steps_s = transform_costs_s(unwrap_front_end(self._loader))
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


def _subject_of_dataloader(loader: Any, found: dataloader.FolderInUse) -> Subject:
    workers = count_text(loader.num_workers, "worker")
    first_file = dataloader.files_of(found.folder, found.indices[:1])
    return Subject(
        kind="dataloader",
        description=f"DataLoader: batches of {loader.batch_size}, {workers}",
        num_workers=loader.num_workers,
        place=storage_of(first_file.path),
    )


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
