"""The engine's work on some samples: where they lie, and the memory for their results."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.loading.batches import outputs
from loaders.loading.batches.failures import explain_failure
from loaders.loading.batches.skipping import can_be_skipped, without_traceback
from loaders.loading.engine.thread_loops import VALUE
from loaders.loading.engine.threads import Engine
from loaders.loading.epoch_plan import Column, EpochPlan
from loaders.loading.order.epoch_order import Samples
from loaders.loading.supply.base import Supply
from loaders.transforms.kernels.results import DONE, WRONG_SIZE


class Submission:
    """Some samples for the engine. It keeps alive all of the memory that the engine points to."""

    def __init__(self, plan: EpochPlan, supply: Supply, samples: Samples) -> None:
        self.plan = plan
        self.samples = samples
        self.getters: dict[str, list[outputs.Getter]] = {}
        """By field and view, a function that gives what the engine made."""
        self._columns = plan.columns[plan.sampling.bucket_of(int(samples.indices[0]))]
        self._supply = supply
        self._values = np.zeros((len(samples.indices), len(self._columns)), VALUE)
        """The engine's work list, with a row for each sample."""
        self._kept_alive: list[object] = []
        self._read_errors: dict[int, LoaderError] = {}
        self._fatal_reads: list[int] = []
        """The numbers of the values whose read errors cannot be skipped."""
        for number, column in enumerate(self._columns):
            self._fill_column(number, column)

    def _fill_column(self, number: int, column: Column) -> None:
        """Says where each value lies and where its result goes."""
        indices = self.samples.indices
        values = self._values[:, number]
        if column.view:  # All views of a sample are made from one read.
            values["is_repeat"] = True
            values["length"] = self._values["length"][:, number - 1]
        else:
            self._kept_alive.append(self._supply.locate(column.field, indices, values))
        if column.plan:
            values["draw_number"] = self.samples.draw_numbers
            values["plan"] = column.plan.address
            in_base = self.plan.reader.base_indices(indices)
            values["index_slot"] = self.plan.kept_indexes.slots_of(column.field, in_base)
        getter = outputs.allocate(self.plan, column, indices, values)
        self.getters.setdefault(column.field, []).append(getter)

    def hand_to(self, engine: Engine, slot: int) -> None:
        engine.submit(slot, self._values, self._read_in_python)

    def _read_in_python(self, number: int) -> Any:
        """Gives the bytes of the nth value to a reader thread whose kernel cannot read them."""
        if min(self._fatal_reads.copy(), default=number) < number:  # Retries would add up.
            raise LoaderError("An earlier sample has failed the batch.")
        row, column = divmod(number, len(self._columns))
        try:
            return self._supply.read(self._columns[column].field, int(self.samples.indices[row]))
        except LoaderError as error:
            if self.plan.skips_bad_samples and can_be_skipped(error):
                self._read_errors[number] = without_traceback(error)
            else:
                self._read_errors[number] = error
                self._fatal_reads.append(number)
            raise

    @property
    def has_failed(self) -> bool:
        """Whether any value has failed so far."""
        # A value is UNREADABLE while it is being read too, so only a read's error counts.
        return bool(self._read_errors or (self._values["status"] > DONE).any())

    def failures(self) -> Iterator[tuple[int, BaseException]]:
        """Yields the row and the error of each value that failed, once the engine is done.

        A size that differs from the batch's is no fault of the sample's, so that is raised.
        """
        statuses = self._values["status"].reshape(-1)
        if not statuses.any():
            return
        numbers = np.flatnonzero(statuses != DONE).tolist()
        failed_rows = set()
        for number in sorted(numbers, key=lambda number: statuses[number] == WRONG_SIZE):
            row = number // len(self._columns)
            if number in self._fatal_reads:
                raise self._read_errors[number]
            if row in failed_rows:
                continue
            if statuses[number] == WRONG_SIZE:
                raise self._error_of(number)
            failed_rows.add(row)
            yield row, self._error_of(number)

    def _error_of(self, number: int) -> BaseException:
        if number in self._read_errors:
            return self._read_errors[number]
        row, column = divmod(number, len(self._columns))
        index = int(self.samples.indices[row])
        try:
            return explain_failure(
                self.plan.reader, self._columns[column], index, self._values[row, column]
            )
        except LoaderError as error:
            return error
