"""One pass over the data: keeping the engine fed, and handing batches over in order."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from loaders.errors import LoaderError
from loaders.loading.batch import Batch
from loaders.loading.engine import Engine
from loaders.loading.memory import BatchMemory
from loaders.timeline import BatchTiming, now_ns


class Epoch(Iterator[tuple[Any, ...]]):
    """Its threads stop at the last batch, at an error, or when it is dropped.

    There is no feeding thread, which would have to win the GIL from the trainer. Taking a batch
    queues another.
    """

    def __init__(
        self,
        epoch: int,
        batches: int,
        make_batch: Callable[[int], Batch],
        engine: Engine,
        batches_ahead: int,
        memory: dict[str, BatchMemory],
        timeline: deque[BatchTiming],
    ) -> None:
        self._epoch, self._batches, self._make_batch = epoch, batches, make_batch
        self._slots, self._timeline = batches_ahead + 1, timeline
        self._engine: Engine | None = engine
        self._stop = weakref.finalize(self, engine.stop)
        self._forget_memory = weakref.finalize(self, memory.clear)
        self._queued: deque[Batch | LoaderError] = deque()
        self._delivered = 0
        try:
            engine.start()
            self._queue(engine, batches_ahead)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return self._batches

    def __next__(self) -> tuple[Any, ...]:
        if self._engine is None or self._delivered == self._batches:
            self.close()
            raise StopIteration
        try:
            return self._deliver(self._engine)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._stop()
        self._engine = None
        self._queued.clear()
        self._forget_memory()

    def _queue(self, engine: Engine, depth: int) -> None:
        start = self._delivered + len(self._queued)
        for number in range(start, min(self._delivered + depth, self._batches)):
            try:
                batch = self._make_batch(number)
            except LoaderError as error:  # It waits its turn, behind the good batches.
                self._queued.append(error)
            else:
                self._queued.append(batch)
                engine.submit(number % self._slots, batch.values, batch)

    def _deliver(self, engine: Engine) -> tuple[Any, ...]:
        requested_ns = now_ns()
        if not engine.belongs_here():
            raise LoaderError(
                "An iterator does not survive a fork. Call iter(loader) in the child."
            )
        self._queue(engine, self._slots)
        batch = self._queued.popleft()
        if isinstance(batch, LoaderError):
            raise batch
        awaited_ns = now_ns()
        jobs = engine.wait(self._delivered % self._slots)
        ready_ns = now_ns()
        values = batch.finish()
        self._delivered += 1
        if self._delivered == self._batches:
            self._forget_memory.detach()  # After a whole epoch, another is likely.
            self.close()
        moments = (batch.submitted_ns, requested_ns, awaited_ns, ready_ns, now_ns())
        number, samples = self._delivered - 1, len(batch.indices)
        self._timeline.append(BatchTiming(self._epoch, number, samples, *moments, jobs))
        return values
