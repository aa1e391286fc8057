"""One batch, from when it is handed to the engine until its entries are collected."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from loaders.errors import LoaderError
from loaders.loading.batches.entries import Values, collect_entries
from loaders.loading.batches.skipping import BadRows
from loaders.loading.batches.submission import Submission
from loaders.loading.engine.threads import Engine
from loaders.loading.epoch_plan import EpochPlan
from loaders.loading.order.epoch_order import Samples
from loaders.loading.supply.base import Supply
from loaders.records.base import SampleError
from loaders.timeline import now_ns

Result = TypeVar("Result")


class Batch:
    """A batch of an epoch whose random draws follow from `key`.

    Whatever goes wrong with a sample is raised by `collect`. So the trainer gets an error in the
    batch's turn, after the good batches before it. If all of its samples are skipped, the first
    good one of `stand_ins` takes their place.
    """

    ready_ns: int
    """When the engine's results were taken."""
    job_timings: np.ndarray
    """A JOB_TIMING row for each job. `wait` sets it too."""
    device_events: tuple[object, object] | None = None

    def __init__(
        self, plan: EpochPlan, key: int, samples: Samples, stand_ins: Iterator[Samples] | None
    ) -> None:
        self.submitted_ns = now_ns()
        self.key = key
        self.samples = samples
        """Once it is collected, only those that its entries hold."""
        self.skipped: dict[tuple[int, int], SampleError] = {}
        """The errors of the samples that were left out, by index and draw number."""
        self._plan = plan
        self._stand_ins = stand_ins
        self._place: tuple[Engine, int] | None = None
        """The engine and its slot, until the results have been taken."""
        self._submit_error: LoaderError | None = None

    def submit(self, supply: Supply, engine: Engine, slot: int) -> None:
        """Hands the samples to the engine."""
        try:
            self._submission = Submission(self._plan, supply, self.samples)
        except LoaderError as error:
            self._submit_error = error
        else:
            self._submission.hand_to(engine, slot)
            self._place = engine, slot

    @property
    def is_ready(self) -> bool:
        """Whether `wait` would not have to."""
        place = self._place
        return place is None or place[0].is_done(place[1])

    @property
    def has_failed(self) -> bool:
        """Whether there is an error already, for which `collect` will raise or skip a sample."""
        return bool(self._submit_error) or self._submission.has_failed

    @property
    def is_empty(self) -> bool:
        return not len(self.samples.indices)

    def wait(self) -> None:
        """Waits for the engine, which the batch then no longer needs."""
        if self._place:
            engine, slot = self._place
            self.job_timings = engine.wait(slot)
            self.ready_ns = now_ns()
            self._place = None

    def collect(self, use: Callable[[Values], Result]) -> Result | None:
        """Gives what `use` makes of an entry per field, or None if the batch ends up empty."""
        if self._submit_error:
            raise self._submit_error
        self.wait()
        result = self._use_good_samples(use, self.skipped)
        while self.is_empty and self._stand_ins:
            stand_in = next(self._stand_ins, None)
            if stand_in is None:
                raise LoaderError(
                    "A whole batch is bad, and so are the samples that were tried in its place. "
                    f"{next(iter(self.skipped.values()))}"
                )
            self._make_in_this_thread(stand_in)
            result = self._use_good_samples(use, skipped={})
        return result

    def _use_good_samples(
        self, use: Callable[[Values], Result], skipped: dict[tuple[int, int], SampleError]
    ) -> Result | None:
        """Does the work of `collect` for the latest submission, and adds to `skipped`."""
        samples = self.samples
        bad = BadRows(len(samples.indices), self._plan.skips_bad_samples)
        try:
            values = collect_entries(self._submission, bad, self.key)
            self.samples = samples.take(bad.others()) if bad.errors else samples
            return None if values is None else use(values)
        except SampleError:
            # A bad sample may have set the batch's size, or its damage shows only on the GPU.
            if not self._plan.skips_bad_samples:
                raise
            bad.try_each(lambda row: self._decode_in_python(int(samples.indices[row])))
            if not bad.errors:
                raise
        finally:
            for row, error in sorted(bad.errors.items()):
                skipped[int(samples.indices[row]), int(samples.draw_numbers[row])] = error
        self.samples = samples.take(bad.others())
        if self.is_empty:
            return None
        self._make_in_this_thread(self.samples)
        return self._use_good_samples(use, skipped)

    def _decode_in_python(self, index: int) -> None:
        for name in self._plan.blob_fields:
            self._plan.reader.value(name, index)

    def _make_in_this_thread(self, samples: Samples) -> None:
        """Makes it a batch of other samples. The epoch's engine is busy with later batches."""
        self.samples = samples
        self._submission = Submission(self._plan, Supply(self._plan.reader), samples)
        engine = self._plan.new_engine(self.key, slots=1, workers=0)
        self._submission.hand_to(engine, slot=0)
        engine.wait(0)
