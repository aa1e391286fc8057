"""The last part of a batch's way: from the engine's results to the tensors that the trainer gets.

Finishing has two halves. `_prepare` may run ahead of the trainer, and `take` runs in its thread.
"""

import functools
import os
from abc import ABC, abstractmethod
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from loaders.devices.transfer import Sent, Uploader
from loaders.errors import LoaderError
from loaders.loading.batches.batch import Batch
from loaders.loading.batches.collating import call_collate_fn
from loaders.loading.batches.entries import Values
from loaders.loading.engine.pipes import Queue
from loaders.loading.epoch_plan import EpochPlan
from loaders.threads import ThreadPool

Prepared = TypeVar("Prepared")


@dataclass
class _Queued(Generic[Prepared]):
    """A batch that the trainer has not taken yet."""

    batch: Batch
    prepared: Future[Prepared | None] | None
    """The result or the error of preparing it ahead. It is None if that has not been started."""


class Finisher(ABC, Generic[Prepared]):
    """Finishes an epoch's batches in the order in which they were put.

    If preparing them `blocks` the host for long, it is done in a thread of its own.
    """

    def __init__(self, plan: EpochPlan, *, blocks: bool) -> None:
        self._plan = plan
        blocks = blocks or plan.calls_python_per_batch
        self._thread = ThreadPool(1, "loaders-finish") if blocks and plan.num_workers else None
        # Waiting on a Future would have its thread wake the trainer while holding the GIL. The
        # system then often sets that thread aside for milliseconds. A pipe is written without it.
        self._done = Queue() if self._thread else None
        self._queue: deque[_Queued[Prepared]] = deque()
        self._process_id = os.getpid()

    def put(self, batch: Batch) -> None:
        """Queues a batch that has been submitted to the engine."""
        prepared = self._thread.submit(self._collect, batch) if self._thread else None
        if prepared and (done := self._done):
            prepared.add_done_callback(lambda _: done.put([0]))
        self._queue.append(_Queued(batch, prepared))

    def take(self) -> tuple[Batch, Any]:
        """Waits for the oldest batch, and gives it with its finished values, if it has any."""
        queued = self._queue.popleft()
        batch = queued.batch
        if self._done:
            self._done.take()
        prepared: Any = queued.prepared.result() if queued.prepared else self._collect(batch)
        return batch, None if batch.is_empty else self._complete(batch, prepared)

    def _collect(self, batch: Batch) -> Prepared | None:
        return batch.collect(functools.partial(self._prepare, batch))

    @abstractmethod
    def _prepare(self, batch: Batch, values: Values) -> Prepared:
        """Does all that needs neither the trainer's thread nor its stream."""

    @abstractmethod
    def _complete(self, batch: Batch, prepared: Prepared) -> Any:
        """Does the rest."""

    def _transform_batch(self, batch: Batch, values: Values) -> Any:
        """Runs the transforms of a whole batch, such as MixUp, and then any of the user's."""
        values = self._plan.program.finish(values, batch.key, batch.samples.draw_numbers)
        if self._plan.settings.collate_fn:
            return call_collate_fn(self._plan, values)
        front_end = self._plan.front_end
        return front_end.prepare(values) if front_end and front_end.prepare else values

    def stop(self) -> None:
        if self._thread and os.getpid() == self._process_id:
            self._thread.shutdown(wait=False, cancel_futures=True)

    def discard_batches(self) -> None:
        self._queue.clear()


class HostFinisher(Finisher[Any]):
    """Finishes batches that stay on the CPU. All of that can be done ahead."""

    def __init__(self, plan: EpochPlan) -> None:
        has_batch_transforms = plan.program.late or (plan.front_end and plan.front_end.prepare)
        super().__init__(plan, blocks=bool(has_batch_transforms) or plan.skips_bad_samples)

    def _prepare(self, batch: Batch, values: Values) -> Any:
        return self._transform_batch(batch, values)

    def _complete(self, batch: Batch, prepared: Any) -> Any:
        return prepared


class DeviceFinisher(Finisher[Sent]):
    """Copies batches to a device ahead, and transforms them there on the trainer's stream.

    A batch of separate samples, for `collate_fn` or `ragged`, is finished before it is copied.
    """

    def __init__(self, plan: EpochPlan, uploader: Uploader) -> None:
        super().__init__(plan, blocks=plan.decodes_on_gpu)  # As nvJPEG does.
        self._uploader = uploader

    def _prepare(self, batch: Batch, values: Values) -> Sent:
        if self._plan.settings.takes_samples_apart:
            values = self._transform_batch(batch, values)
        return self._uploader.send(values)

    def _complete(self, batch: Batch, prepared: Sent) -> Any:
        batch.device_events = (prepared.started, prepared.ready)
        values = self._uploader.receive(prepared)
        if not self._plan.settings.takes_samples_apart:
            values = self._transform_batch(batch, values)
        self._upload_next_if_ready()
        return values

    def _upload_next_if_ready(self) -> None:
        """Starts the next batch's copy now, so that it overlaps the training step on this one."""
        if self._thread or not self._queue:
            return
        queued = self._queue[0]
        if not queued.batch.is_ready:
            return
        queued.prepared = Future()
        try:
            queued.prepared.set_result(self._collect(queued.batch))
        except LoaderError as error:  # It is raised when that batch is taken.
            queued.prepared.set_exception(error)


def make_finisher(plan: EpochPlan) -> Finisher[Any]:
    """Makes the finisher for an epoch."""
    return DeviceFinisher(plan, plan.uploader) if plan.uploader else HostFinisher(plan)
