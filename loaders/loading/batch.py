"""One batch: where its values go, and the tuple that the caller gets."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging.formats import MAX_PIXELS
from loaders.loading import outputs
from loaders.loading.adapters.front_end import FrontEnd
from loaders.loading.adapters.numpy import as_numpy
from loaders.loading.engine.thread_loops import UNREADABLE, VALUE
from loaders.loading.outputs import Memory
from loaders.loading.supply.base import Supply
from loaders.records.base import Reader
from loaders.timeline import now_ns
from loaders.transforms.compiler.plan import Plan
from loaders.transforms.compiler.program import Program
from loaders.transforms.kernels import execute


class Recipe(NamedTuple):
    """What all of an epoch's batches have in common."""

    reader: Reader
    supply: Supply
    names: tuple[str, ...]
    program: Program
    memory: Mapping[tuple[str, int, bool], Memory]
    """By field, view, and whether a device copies from it."""
    key: int
    stages_jpegs: bool
    front: FrontEnd | None


class Batch:
    """Owns all of the memory that its `values` point to.

    They have a column per view of each blob.
    """

    def __init__(self, recipe: Recipe, indices: np.ndarray, draws: np.ndarray) -> None:
        self.submitted_ns = now_ns()
        self.indices, self._draws, self._recipe = indices, draws, recipe
        reader, plans = recipe.reader, recipe.program.plans
        self._columns: list[tuple[str, int, Plan | None]] = [
            (name, view, plan)
            for name in reader.blobs
            if name in recipe.names
            for view, plan in enumerate(plans.get(name) or [None])
        ]
        self.values = np.zeros((len(indices), len(self._columns)), VALUE)
        self._read_errors: dict[int, LoaderError] = {}
        self._outputs: dict[str, list[Callable[[], Any]]] = {}
        self._kept = []
        for n, (name, view, plan) in enumerate(self._columns):
            column = self.values[:, n]
            if view:
                column["is_repeat"], column["length"] = True, self.values["length"][:, n - 1]
            else:
                self._kept.append(recipe.supply.locate(name, indices, column))
            if plan:
                column["draw"], column["plan"] = draws, plan.address
            if plan and not isinstance(plan.field, fields.Boxes):
                memory = recipe.memory[name, view, plan.for_device]
                output = outputs.pixels(
                    reader, name, indices, column, plan, memory, recipe.stages_jpegs
                )
            else:
                output = outputs.blobs(reader, name, indices, column)
            self._outputs.setdefault(name, []).append(output)

    def read(self, number: int) -> Any:
        row, column = divmod(number, len(self._columns))
        if min(self._read_errors.copy(), default=number) < number:  # Retries would add up.
            raise LoaderError("An earlier sample has failed the batch.")
        try:
            return self._recipe.supply.read(self._columns[column][0], int(self.indices[row]))
        except LoaderError as error:
            self._read_errors[number] = error
            raise

    def gather(self) -> tuple[Any, ...]:
        """What the workers have made."""
        for failed in np.flatnonzero(self.values["status"])[:1].tolist():
            raise self._read_errors.get(failed) or self._error(*divmod(failed, len(self._columns)))
        self._recipe.program.check_labels(self.indices)
        on_host = self._recipe.front.host_fields if self._recipe.front else ()
        return tuple(
            as_numpy(self._output(name)) if name in on_host else self._output(name)
            for name in self._recipe.names
        )

    def finish(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        values, front = (
            self._recipe.program.finish(values, self._recipe.key, self._draws),
            self._recipe.front,
        )
        return front.prepare(values) if front and front.prepare else values

    def present(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return self._recipe.front.present(values) if self._recipe.front else values

    def _output(self, name: str) -> Any:
        reader = self._recipe.reader
        if name in self._outputs:
            views = [output() for output in self._outputs[name]]
            return views if name in self._recipe.program.listed else views[0]
        if name == fields.NAME:
            return [reader.name(index) for index in self.indices.tolist()]
        if name == fields.INDEX:
            return torch.from_numpy(self.indices.copy())
        if name == fields.POSITION:
            return torch.from_numpy(reader.positions(self.indices))
        values = reader.column(name, self.indices)
        return values.tolist() if values.dtype == object else torch.from_numpy(values)

    def _error(self, row: int, column: int) -> LoaderError:
        """Kernels only mark a failure. Doing the work again in Python finds the words for it."""
        reader, index = self._recipe.reader, int(self.indices[row])
        (name, _, plan), value = self._columns[column], self.values[row, column]
        if plan and value["status"] == execute.FUNCTION_FAILED:
            error = plan.errors.pop(int(value["draw"]))
            if not isinstance(error, LoaderError):  # Such as Ctrl-C.
                raise error
            raise reader.error(index, error) from error.__cause__
        if value["status"] in (execute.WRONG_SIZE, execute.TOO_SMALL):
            height, width = reader.image_size(getattr(reader.fields[name], "of", name), index)
            fault = "is smaller than a crop of it. Resize it first, or set pad_if_needed"
            if value["status"] == execute.WRONG_SIZE:
                fault = (
                    f"does not come out at the batch's {value['width']} x {value['height']}. End "
                    "with a transform that fixes the size, such as RandomResizedCrop(224), or "
                    "Resize(256) and CenterCrop(224)"
                )
            return reader.error(index, f"it is {width} x {height}, and {fault}")
        if value["status"] == execute.TOO_LARGE:
            return reader.error(index, f"the transforms make it larger than {MAX_PIXELS:,} pixels")
        reader.value(name, index)
        action = "read" if value["status"] == UNREADABLE else "decoded"
        return reader.error(index, f"it could not be {action}, though a second try worked")
