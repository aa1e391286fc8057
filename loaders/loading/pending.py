"""A batch on its way: from the engine, and then perhaps to a device."""

from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import numpy as np

from loaders.devices.transfer import Sent, Uploader
from loaders.errors import LoaderError
from loaders.loading.batch import Batch
from loaders.loading.engine.threads import Engine
from loaders.timeline import now_ns


class Prepared(NamedTuple):
    jobs: np.ndarray
    ready_ns: int
    values: tuple[Any, ...]
    sent: Sent | None


class Pending:
    """With an `executor`, its thread prepares the batch, since nvJPEG and mixing block."""

    def __init__(
        self,
        batch: Batch,
        slot: int,
        engine: Engine,
        uploader: Uploader | None,
        executor: Executor | None,
    ) -> None:
        self.batch = batch
        self._steps = batch, slot, engine, uploader
        engine.submit(slot, batch.values, batch.read)
        self._future = executor.submit(_prepare, *self._steps) if executor else None

    def upload_if_ready(self) -> None:
        """So that the copy overlaps the trainer's step on the batch before."""
        _, slot, engine, uploader = self._steps
        if uploader and self._future is None and engine.is_done(slot):
            self._future = Future()
            try:
                self._future.set_result(_prepare(*self._steps))
            except LoaderError as error:  # It waits its turn.
                self._future.set_exception(error)

    def result(self) -> Prepared:
        return self._future.result() if self._future else _prepare(*self._steps)


def _prepare(batch: Batch, slot: int, engine: Engine, uploader: Uploader | None) -> Prepared:
    jobs, ready_ns = engine.wait(slot), now_ns()
    values = batch.gather()
    return (
        Prepared(jobs, ready_ns, (), uploader.send(values))
        if uploader
        else Prepared(jobs, ready_ns, batch.finish(values), None)
    )
