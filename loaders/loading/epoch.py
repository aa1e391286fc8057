"""One pass over the data. An Epoch owns all that the pass needs, and ends it all.

A batch goes one way:

1. The order gives the indices of its samples.
2. The supply says where their bytes lie, and the Batch sets memory aside for the results.
3. The engine's threads read, decode and transform the samples.
4. The finisher collects the results, copies them to the device, and transforms the whole batch.

There is no feeding thread, which would have to win the GIL from the trainer. Instead, whoever
takes a batch does steps 1 and 2 for a later one.
"""

import functools
from collections import deque
from collections.abc import Callable
from typing import Any

from loaders.interrupts import Finalizer
from loaders.loading.batch import Batch
from loaders.loading.checkpoint import Progress
from loaders.loading.engine.threads import Engine
from loaders.loading.epoch_plan import EpochPlan
from loaders.loading.finisher import make_finisher
from loaders.loading.order.rank_batches import RankBatches
from loaders.loading.supply.opening import open_supply
from loaders.timeline import BatchTiming, now_ns
from loaders.transforms.kernels.rng import SAMPLE_STREAM, epoch_key


class Epoch:
    """Makes one epoch's batches, in order. Its threads stop when it is closed or dropped.

    Only `stop` may be called while another thread is in `next_batch`.
    """

    def __init__(self, plan: EpochPlan, progress: Progress, timeline: deque[BatchTiming]) -> None:
        self._plan = plan
        self._timeline = timeline
        self.batches_delivered = 0
        self._batches_submitted = 0
        self._position = progress.begin_epoch(plan.share.world)
        self.number = self._position.epoch
        undo_if_unused = functools.partial(progress.undo_if_unused, self._position)
        try:
            self._assemble()
            self._start(undo_if_unused)
        except BaseException:  # Or a second try would skip this epoch, and any position in it.
            undo_if_unused()
            raise

    def _assemble(self) -> None:
        """Makes the parts that a batch passes through. It starts no thread."""
        plan = self._plan
        key = epoch_key(plan.settings.seed, self.number, SAMPLE_STREAM)
        self._order = plan.sampling.of_epoch(self.number, self._position.shares)
        self._batches = RankBatches(
            length=self._order.length,
            start=min(self._position.samples_used, self._order.length),
            batch_size=plan.settings.batch_size,
            drop_last=plan.settings.drop_last,
            rank=plan.share.rank,
            world=plan.share.world,
            may_repeat=plan.sampling.is_random,
        )
        self._length = len(self._batches)
        self._supply = open_supply(plan, self._order, self._batches)
        self._slots = plan.batches_ahead + 1
        self._engine = Engine(
            slots=self._slots,
            readers=plan.read_concurrency,
            workers=plan.num_workers,
            key=key,
            library=plan.turbojpeg,
            index_cache=plan.kept_indexes,
            os_cache=plan.settings.os_cache,
        )
        self._finisher = make_finisher(plan, self._engine, key)

    def _start(self, undo_if_unused: Callable[[], None]) -> None:
        """Arranges for the parts to be stopped, and then sets the first batches going."""
        stop_actions = [self._supply.close, self._engine.stop, self._finisher.stop]
        if self._length:  # An epoch with no batch left counts as done.
            stop_actions.insert(0, undo_if_unused)
        self._stop = Finalizer(self, _call_each, stop_actions, must_finish=True)
        self._free_memory = Finalizer(self, self._plan.memory.clear)
        try:
            self._engine.start()
            self._submit_until(self._plan.batches_ahead)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return self._length

    @property
    def is_finished(self) -> bool:
        return self.batches_delivered == self._length

    def next_batch(self) -> tuple[Any, ...]:
        """Waits for the next batch and gives it, or raises the error that the batch met."""
        requested_ns = now_ns()
        self._submit_until(self.batches_delivered + self._slots)
        awaited_ns = now_ns()
        batch, values = self._finisher.take()
        if self._plan.front_end:
            values = self._plan.front_end.present(values)
        self._timeline.append(
            BatchTiming(
                epoch=self.number,
                number=self.batches_delivered,
                samples=len(batch.indices),
                submitted_ns=batch.submitted_ns,
                requested_ns=requested_ns,
                awaited_ns=awaited_ns,
                ready_ns=batch.ready_ns,
                delivered_ns=now_ns(),
                jobs=batch.job_timings,
                device_events=batch.device_events,
            )
        )
        self.batches_delivered += 1
        self._position.samples_used = self._batches.used_before(self.batches_delivered)
        return values

    def _submit_until(self, end: int) -> None:
        """Starts the batches before number `end` that have not been started."""
        for number in range(self._batches_submitted, min(end, self._length)):
            indices, draw_numbers = self._order.at(self._batches.positions(number))
            batch = Batch(self._plan, self._supply, indices, draw_numbers)
            batch.submit(self._engine, slot=number % self._slots)
            self._finisher.put(batch)
            self._batches_submitted += 1

    def stop(self) -> None:
        """Stops the threads, and wakes any caller that waits in `next_batch` with an error."""
        self._stop()

    def close(self) -> None:
        """Stops the threads, and lets go of the batches that were under way."""
        self._stop()
        self._finisher.discard_batches()
        if self.is_finished:
            self._free_memory.cancel()  # Another epoch is likely, and will use the memory again.
        self._free_memory()


def _call_each(actions: list[Callable[[], None]]) -> None:
    for action in actions:
        action()
