"""One pass over the data: keeping the engine fed, and handing batches over in order."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any

from loaders.devices.transfer import Uploader
from loaders.errors import LoaderError
from loaders.interrupts import Finalizer
from loaders.loading.batch import Batch
from loaders.loading.checkpoint import EpochPosition
from loaders.loading.engine.threads import Engine
from loaders.loading.order.rank_batches import RankBatches
from loaders.loading.pending import Pending
from loaders.timeline import BatchTiming, now_ns


class Epoch(Iterator[tuple[Any, ...]]):
    """Its threads stop at the last batch, at an error, or when it is dropped.

    There is no feeding thread, which would have to win the GIL from the trainer. Taking a batch
    queues another. Several threads may take batches, and they do so one at a time.
    """

    def __init__(
        self,
        place: EpochPosition,
        steps: RankBatches,
        make_batch: Callable[[int], Batch],
        engine: Engine,
        batches_ahead: int,
        memory: dict[Any, Any],
        on_stop: Callable[[], None],
        uploader: Uploader | None,
        executor: Executor | None,
        timeline: deque[BatchTiming],
    ) -> None:
        self._place, self._steps = place, steps
        self._make_batch: Any = make_batch
        self._batches = len(steps)
        self._slots, self._timeline = batches_ahead + 1, timeline
        self._engine: Engine | None = engine
        self._uploader, self._executor = uploader, executor
        self._stop = Finalizer(self, _stop, engine, executor, on_stop, must_finish=True)
        self._forget_memory = Finalizer(self, memory.clear)
        self._lock, self._process = threading.RLock(), os.getpid()
        self._queued: deque[Pending | LoaderError] = deque()
        self._delivered = 0
        self._is_closing = False
        self._successor: Epoch | None = None
        try:
            engine.start()
            self._queue(engine, batches_ahead)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return self._batches

    def __next__(self) -> tuple[Any, ...]:
        if self._is_in_a_fork():  # Checked first, since a fork may copy a held lock.
            raise LoaderError(
                "An iterator does not survive a fork. Call iter(loader) in the child."
            )
        with self._lock:
            if self._successor is not None:
                return next(self._successor)
            if self._engine is None or self._delivered == self._batches:
                self.close()
                raise StopIteration
            try:
                return self._deliver(self._engine)
            except BaseException as error:
                is_closed_by_another_thread = self._is_closing and isinstance(error, Exception)
                self.close()
                if is_closed_by_another_thread:
                    raise StopIteration from None
                raise

    def move_to(self, epoch: int, begin: Callable[[], "Epoch"]) -> None:
        """If no batch has been taken, gives those of that epoch instead."""
        if self._delivered or self._is_in_a_fork():
            return
        with self._lock:
            if self._engine and not self._delivered and self._place.epoch != epoch:
                self.close()
                self._successor = begin()

    def close(self) -> None:
        self._is_closing = True
        if self._successor is not None:
            self._successor.close()
        self._stop()  # Before taking the lock, since this wakes a thread that waits for a batch.
        with contextlib.nullcontext() if self._is_in_a_fork() else self._lock:
            self._engine = None
            self._make_batch = None  # It holds the runs.
            self._queued.clear()
            self._forget_memory()

    def _is_in_a_fork(self) -> bool:
        return os.getpid() != self._process

    def _queue(self, engine: Engine, depth: int) -> None:
        start = self._delivered + len(self._queued)
        for number in range(start, min(self._delivered + depth, self._batches)):
            try:
                batch = self._make_batch(number)
            except LoaderError as error:  # It waits its turn, behind the good batches.
                self._queued.append(error)
            else:
                slot = number % self._slots
                self._queued.append(Pending(batch, slot, engine, self._uploader, self._executor))

    def _deliver(self, engine: Engine) -> tuple[Any, ...]:
        requested_ns = now_ns()
        self._queue(engine, self._slots)
        pending = self._queued.popleft()
        if isinstance(pending, LoaderError):
            raise pending
        awaited_ns = now_ns()
        batch, (jobs, ready_ns, values, sent) = pending.batch, pending.result()
        if self._uploader and sent:
            values = batch.finish(self._uploader.receive(sent))
            if self._queued and isinstance(self._queued[0], Pending):
                self._queued[0].upload_if_ready()
        values = batch.present(values)
        self._delivered += 1
        self._place.samples_used = self._steps.used_before(self._delivered)
        if self._delivered == self._batches:
            self._forget_memory.cancel()  # After a whole epoch, another is likely.
            self.close()
        moments = (batch.submitted_ns, requested_ns, awaited_ns, ready_ns, now_ns())
        number, samples = self._delivered - 1, len(batch.indices)
        events = (sent.started, sent.ready) if sent else None
        self._timeline.append(
            BatchTiming(self._place.epoch, number, samples, *moments, jobs, events)
        )
        return values


def _stop(engine: Engine, executor: Executor | None, on_stop: Callable[[], None]) -> None:
    on_stop()
    engine.stop()
    if executor and engine.belongs_here():
        executor.shutdown(wait=False, cancel_futures=True)
