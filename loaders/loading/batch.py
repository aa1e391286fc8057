"""One batch: where its samples lie, the memory for their results, and what came of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders.errors import LoaderError
from loaders.loading import outputs
from loaders.loading.adapters.numpy import as_numpy
from loaders.loading.engine.thread_loops import VALUE
from loaders.loading.engine.threads import Engine
from loaders.loading.epoch_plan import Column, EpochPlan
from loaders.loading.failures import explain_failure
from loaders.loading.supply.base import Supply
from loaders.timeline import now_ns


class Batch:
    """The work on some samples. It keeps alive all of the memory that the engine is pointed to.

    Whatever goes wrong with a sample is raised by `collect`. So the trainer gets an error in the
    batch's turn, after the good batches before it.
    """

    ready_ns: int
    """When `collect` had the engine's results."""
    job_timings: np.ndarray
    """A JOB_TIMING row for each job. `collect` sets it too."""
    device_events: tuple[Any, Any] | None = None

    def __init__(
        self, plan: EpochPlan, supply: Supply, indices: np.ndarray, draw_numbers: np.ndarray
    ) -> None:
        self.submitted_ns = now_ns()
        self.indices = indices
        self.draw_numbers = draw_numbers
        self._plan = plan
        self._supply = supply
        self._values = np.zeros((len(indices), len(plan.columns)), VALUE)
        """The engine's work list, with a row for each sample."""
        self._getters: dict[str, list[Callable[[], Any]]] = {}
        """By field and view, a function that gives the finished entry."""
        self._kept_alive: list[object] = []
        self._submit_error: LoaderError | None = None
        self._read_errors: dict[int, LoaderError] = {}

    def submit(self, engine: Engine, slot: int) -> None:
        """Says where each value lies and where its result goes, and hands them to the engine."""
        self._slot = slot
        try:
            for number, column in enumerate(self._plan.columns):
                self._fill_column(number, column)
        except LoaderError as error:
            self._submit_error = error
        else:
            engine.submit(slot, self._values, self._read_in_python)

    def _fill_column(self, number: int, column: Column) -> None:
        values = self._values[:, number]
        if column.view:  # All views of a sample are made from one read.
            values["is_repeat"] = True
            values["length"] = self._values["length"][:, number - 1]
        else:
            self._kept_alive.append(self._supply.locate(column.field, self.indices, values))
        if column.plan:
            values["draw_number"] = self.draw_numbers
            values["plan"] = column.plan.address
            samples = self._plan.reader.base_indices(self.indices)
            values["index_slot"] = self._plan.kept_indexes.slots_of(column.field, samples)
        getter = outputs.allocate(self._plan, column, self.indices, values)
        self._getters.setdefault(column.field, []).append(getter)

    def _read_in_python(self, number: int) -> Any:
        """Gives the bytes of the nth value to a reader thread whose kernel cannot read them."""
        if min(self._read_errors.copy(), default=number) < number:  # Retries would add up.
            raise LoaderError("An earlier sample has failed the batch.")
        row, column = divmod(number, len(self._plan.columns))
        try:
            return self._supply.read(self._plan.columns[column].field, int(self.indices[row]))
        except LoaderError as error:
            self._read_errors[number] = error
            raise

    def is_ready(self, engine: Engine) -> bool:
        """Whether `collect` would not have to wait."""
        return engine.is_done(self._slot)

    def collect(self, engine: Engine) -> tuple[Any, ...]:
        """Waits for the engine, and gives an entry per field, or raises the first error."""
        if self._submit_error:
            raise self._submit_error
        self.job_timings = engine.wait(self._slot)
        self.ready_ns = now_ns()
        failed = np.flatnonzero(self._values["status"])
        if len(failed):
            raise self._error_of(int(failed[0]))
        self._plan.program.check_labels(self.indices)
        host_fields = self._plan.front_end.host_fields if self._plan.front_end else ()
        return tuple(
            as_numpy(self._entry(name)) if name in host_fields else self._entry(name)
            for name in self._plan.field_names
        )

    def _error_of(self, number: int) -> BaseException:
        if number in self._read_errors:
            return self._read_errors[number]
        row, column = divmod(number, len(self._plan.columns))
        return explain_failure(
            self._plan.reader,
            self._plan.columns[column],
            int(self.indices[row]),
            self._values[row, column],
        )

    def _entry(self, name: str) -> Any:
        """The batch's entry for one field."""
        reader = self._plan.reader
        if name in self._getters:
            views = [get() for get in self._getters[name]]
            return views if name in self._plan.program.listed else views[0]
        if name == fields.NAME:
            return [reader.name(index) for index in self.indices.tolist()]
        if name == fields.INDEX:
            return torch.from_numpy(self.indices.copy())
        if name == fields.POSITION:
            return torch.from_numpy(reader.positions(self.indices))
        values = reader.column(name, self.indices)
        return values.tolist() if values.dtype == object else torch.from_numpy(values)
