"""The last part of a batch's way: from the engine's results to the tensors that the trainer gets.

Finishing has two halves. `_prepare` may run ahead of the trainer, and `take` runs in its thread.
"""

from abc import ABC, abstractmethod
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from loaders.devices.transfer import Sent, Uploader
from loaders.errors import LoaderError
from loaders.loading.batch import Batch
from loaders.loading.engine.threads import Engine
from loaders.loading.epoch_plan import EpochPlan
from loaders.threads import ThreadPool

Values = tuple[Any, ...]
"""A batch's entries, one for each field."""
Prepared = TypeVar("Prepared")


@dataclass
class _Queued(Generic[Prepared]):
    """A batch that the trainer has not taken yet."""

    batch: Batch
    prepared: Future[Prepared] | None
    """The result or the error of preparing it ahead. It is None if that has not been started."""


class Finisher(ABC, Generic[Prepared]):
    """Finishes an epoch's batches in the order in which they were put.

    If preparing them `blocks` the host for long, it is done in a thread of its own.
    """

    def __init__(self, plan: EpochPlan, engine: Engine, key: int, *, blocks: bool) -> None:
        self._plan = plan
        self._engine = engine
        self._key = key
        self._thread = ThreadPool(1, "loaders-finish") if blocks and plan.num_workers else None
        self._queue: deque[_Queued[Prepared]] = deque()

    def put(self, batch: Batch) -> None:
        """Queues a batch that has been submitted to the engine."""
        prepared = self._thread.submit(self._prepare, batch) if self._thread else None
        self._queue.append(_Queued(batch, prepared))

    def take(self) -> tuple[Batch, Values]:
        """Waits for the oldest batch, and gives it with its finished values."""
        queued = self._queue.popleft()
        prepared = queued.prepared.result() if queued.prepared else self._prepare(queued.batch)
        return queued.batch, self._complete(queued.batch, prepared)

    @abstractmethod
    def _prepare(self, batch: Batch) -> Prepared:
        """Waits for the engine, and does all that needs neither the trainer's thread nor stream."""

    @abstractmethod
    def _complete(self, batch: Batch, prepared: Prepared) -> Values:
        """Does the rest."""

    def _transform_batch(self, batch: Batch, values: Values) -> Values:
        """Runs the transforms of a whole batch, such as MixUp, and then a front end's."""
        values = self._plan.program.finish(values, self._key, batch.draw_numbers)
        front_end = self._plan.front_end
        return front_end.prepare(values) if front_end and front_end.prepare else values

    def stop(self) -> None:
        if self._thread and self._engine.belongs_to_this_process():
            self._thread.shutdown(wait=False, cancel_futures=True)

    def discard_batches(self) -> None:
        self._queue.clear()


class HostFinisher(Finisher[Values]):
    """Finishes batches that stay on the CPU. All of that can be done ahead."""

    def __init__(self, plan: EpochPlan, engine: Engine, key: int) -> None:
        has_batch_transforms = plan.program.late or (plan.front_end and plan.front_end.prepare)
        super().__init__(plan, engine, key, blocks=bool(has_batch_transforms))

    def _prepare(self, batch: Batch) -> Values:
        return self._transform_batch(batch, batch.collect(self._engine))

    def _complete(self, batch: Batch, prepared: Values) -> Values:
        return prepared


class DeviceFinisher(Finisher[Sent]):
    """Copies batches to a device ahead, and transforms them there on the trainer's stream."""

    def __init__(self, plan: EpochPlan, engine: Engine, key: int, uploader: Uploader) -> None:
        super().__init__(plan, engine, key, blocks=plan.decodes_on_gpu)  # As nvJPEG does.
        self._uploader = uploader

    def _prepare(self, batch: Batch) -> Sent:
        return self._uploader.send(batch.collect(self._engine))

    def _complete(self, batch: Batch, prepared: Sent) -> Values:
        batch.device_events = (prepared.started, prepared.ready)
        values = self._transform_batch(batch, self._uploader.receive(prepared))
        self._upload_next_if_ready()
        return values

    def _upload_next_if_ready(self) -> None:
        """Starts the next batch's copy now, so that it overlaps the training step on this one."""
        if self._thread or not self._queue:
            return
        queued = self._queue[0]
        if not queued.batch.is_ready(self._engine):
            return
        queued.prepared = Future()
        try:
            queued.prepared.set_result(self._prepare(queued.batch))
        except LoaderError as error:  # It is raised when that batch is taken.
            queued.prepared.set_exception(error)


def make_finisher(plan: EpochPlan, engine: Engine, key: int) -> Finisher[Any]:
    """Makes the finisher for an epoch whose random draws follow from `key`."""
    if plan.uploader:
        return DeviceFinisher(plan, engine, key, plan.uploader)
    return HostFinisher(plan, engine, key)
