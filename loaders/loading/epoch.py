"""One pass over the data. An Epoch owns all that the pass needs, and ends it all.

A batch goes one way:

1. The order gives the indices of its samples.
2. The supply says where their bytes lie, and a Submission sets memory aside for the results.
3. The engine's threads read, decode and transform the samples.
4. The finisher collects the results, copies them to the device, and transforms the whole batch.

There is no feeding thread, which would have to win the GIL from the trainer. Instead, whoever
takes a batch does steps 1 and 2 for a later one. Only the first batches may have had a head start.
"""

import functools
import math
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from loaders.interrupts import Finalizer
from loaders.loading.batches.batch import Batch
from loaders.loading.batches.finisher import make_finisher
from loaders.loading.batches.skipping import SkipLimit, SkipLog
from loaders.loading.checkpoint import Progress
from loaders.loading.epoch_plan import EpochPlan
from loaders.loading.feed import call_each
from loaders.loading.head_start import NextEpoch
from loaders.timeline import BatchTiming, now_ns


class Epoch:
    """Makes one epoch's batches, in order. Its threads stop when it is closed or dropped.

    Only `stop` may be called while another thread is in `next_batch`.
    """

    def __init__(
        self,
        plan: EpochPlan,
        progress: Progress,
        *,
        timeline: deque[BatchTiming],
        skipped: SkipLog,
        next_epoch: NextEpoch,
    ) -> None:
        self._plan = plan
        self._progress = progress
        self._timeline = timeline
        self._skipped = skipped
        self._next_epoch = weakref.ref(next_epoch)  # With the Loader gone, there will be none.
        self._has_prepared_next = False
        self.batches_taken = 0
        self._position = progress.begin_epoch(plan.share.world)
        self.number = self._position.epoch
        undo_if_unused = functools.partial(progress.undo_if_unused, self._position)
        try:
            self._feed = next_epoch.feed_for(plan, self._position)
            self._finisher = make_finisher(plan)
            own_samples = math.ceil(self._feed.order.length / plan.share.world)
            self._skip_limit = SkipLimit(own_samples, plan.settings.max_skipped_share)
            self._start(undo_if_unused)
        except BaseException:  # Or a second try would skip this epoch, and any position in it.
            undo_if_unused()
            raise

    def _start(self, undo_if_unused: Callable[[], None]) -> None:
        """Arranges for the parts to be stopped, and then sets the first batches going."""
        stop_actions = [self._feed.stop, self._finisher.stop]
        if len(self):  # An epoch with no batch left counts as done.
            stop_actions.insert(0, undo_if_unused)
        self._stop = Finalizer(self, call_each, stop_actions, must_finish=True)
        self._free_memory = Finalizer(self, self._plan.memory.clear)
        try:
            self._feed.start()
            self._submit_until(self._plan.batches_ahead)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return self._feed.length

    @property
    def is_finished(self) -> bool:
        return self.batches_taken == len(self)

    def next_batch(self) -> Any:
        """Waits for the next batch and gives it, or raises the error that the batch met.

        It raises StopIteration if all of the samples that were left have been skipped.
        """
        requested_ns = now_ns()
        while not self.is_finished:
            self._submit_until(self.batches_taken + self._plan.batches_ahead + 1)
            awaited_ns = now_ns()
            batch, values = self._finisher.take()
            if batch.skipped:
                self._note_skipped(batch)
            if not batch.is_empty:
                if self._plan.front_end:
                    values = self._plan.front_end.present(values)
                self._note_timing(batch, requested_ns, awaited_ns)
            self.batches_taken += 1
            self._position.samples_used = self._feed.batches.used_before(self.batches_taken)
            if self.is_finished:
                self._feed.rest()
            if not self._has_prepared_next and self._feed.is_all_made:
                self._prepare_next()
            if not batch.is_empty:
                return values
        raise StopIteration

    def _submit_until(self, end: int) -> None:
        self._feed.submit_until(end)
        while self._feed.submitted:
            self._finisher.put(self._feed.submitted.popleft())

    def _prepare_next(self) -> None:
        """Gives the cores, which this epoch no longer needs, to the next one's first batches."""
        self._has_prepared_next = True
        if next_epoch := self._next_epoch():
            next_epoch.prepare(self._plan, self._progress.upcoming(self._plan.share.world))

    def _note_skipped(self, batch: Batch) -> None:
        for (index, _), error in batch.skipped.items():
            self._skipped.add(self._plan.reader, index, error)
        self._skip_limit.count(batch.skipped)

    def _note_timing(self, batch: Batch, requested_ns: int, awaited_ns: int) -> None:
        self._timeline.append(
            BatchTiming(
                epoch=self.number,
                number=self.batches_taken,
                samples=len(batch.samples.indices),
                submitted_ns=batch.submitted_ns,
                requested_ns=requested_ns,
                awaited_ns=awaited_ns,
                ready_ns=batch.ready_ns,
                delivered_ns=now_ns(),
                jobs=batch.job_timings,
                device_events=batch.device_events,
            )
        )

    def stop(self) -> None:
        """Stops the threads, and wakes any caller that waits in `next_batch` with an error."""
        self._stop()

    def close(self) -> None:
        """Stops the threads, and lets go of the batches that were under way."""
        self._stop()
        self._finisher.discard_batches()
        if self.is_finished:
            self._free_memory.cancel()  # Another epoch is likely, and will use the memory again.
        elif self._has_prepared_next and (next_epoch := self._next_epoch()):
            next_epoch.discard()
        self._free_memory()
