"""Making a batch's entries, one for each field, out of what the engine has left."""

import copy
import functools
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders.devices.nested import map_leaves
from loaders.errors import LoaderError
from loaders.loading.adapters.numpy import as_numpy
from loaders.loading.batches.collating import collate_results
from loaders.loading.batches.outputs import is_decoded_in_python
from loaders.loading.batches.skipping import BadRows
from loaders.loading.batches.submission import Submission
from loaders.loading.epoch_plan import EpochPlan
from loaders.records.base import Reader, SampleError

Values = tuple[Any, ...]
"""A batch's entries."""
ByRow = dict[int, Any]


def collect_entries(submission: Submission, bad: BadRows, key: int) -> Values | None:
    """Gives the entries of the good samples, or None if there is none. It adds to `bad`.

    The random draws of the fields' functions follow from `key`.
    """
    plan = submission.plan
    for row, error in submission.failures():
        bad.add(row, error)
    if plan.skips_bad_samples or plan.program.late:
        _check_columns(submission, bad)
    singles = {
        name: _one_by_one(submission, name, bad, key)
        for name in plan.field_names
        if name in plan.program.field_functions or _is_left_as_bytes(submission, name)
    }
    rows = bad.others()
    if not len(rows):
        return None

    def entry(name: str) -> Any:
        if name in singles:
            kept = [[by_row[row] for row in rows.tolist()] for by_row in singles[name]]
            views = [_joined(plan, name, values) for values in kept]
        elif name in submission.getters:
            views = [get(rows) for get in submission.getters[name]]
            views = [list(view) for view in views] if plan.settings.ragged else views
        else:
            return _column(plan.reader, name, submission.samples.indices[rows])
        return views if name in plan.program.listed else views[0]

    host_fields = plan.front_end.host_fields if plan.front_end else ()
    return tuple(
        as_numpy(entry(name)) if name in host_fields else entry(name) for name in plan.field_names
    )


def _is_left_as_bytes(submission: Submission, name: str) -> bool:
    return name in submission.getters and is_decoded_in_python(submission.plan.reader.fields[name])


def _check_columns(submission: Submission, bad: BadRows) -> None:
    """Finds the samples whose label is missing, or is no class."""
    plan = submission.plan
    indices = submission.samples.indices

    def check(some: np.ndarray) -> None:
        plan.program.check_labels(some)
        if plan.skips_bad_samples:  # Otherwise making the entries raises the error.
            for name in plan.field_names:
                if name in plan.reader.fields and name not in submission.getters:
                    plan.reader.column(name, some)

    try:
        if len(rows := bad.others()):
            check(indices[rows])
    except SampleError:
        bad.try_each(lambda row: check(indices[row : row + 1]))


def _one_by_one(submission: Submission, name: str, bad: BadRows, key: int) -> list[ByRow]:
    """For each view of a field, decodes each good sample's value and runs its functions on that."""
    reader = submission.plan.reader
    indices, draw_numbers = (array.tolist() for array in submission.samples)
    functions = submission.plan.program.field_functions.get(name)
    is_bytes = _is_left_as_bytes(submission, name)

    def value_of(made: Any, row: int) -> Any:
        if is_bytes:
            value = reader.decode(name, indices[row], made[row])
        elif made is not None:  # A mask, which has followed its image.
            value = made[row].numpy()
        else:  # A copy, or a function could change the index.
            value = copy.copy(reader.value(name, indices[row]))
        try:
            return functions.apply(value, key, draw_numbers[row]) if functions else value
        except LoaderError as error:
            raise reader.error(indices[row], error) from error.__cause__

    views = [get(np.arange(len(indices))) for get in submission.getters.get(name, ())]
    return [bad.try_each(functools.partial(value_of, made)) for made in views or [None]]


def _joined(plan: EpochPlan, name: str, values: list[Any]) -> Any:
    """Makes one entry of the samples' values."""
    field = plan.reader.fields.get(name)
    if name in plan.program.field_functions:
        if plan.settings.collate_fn:
            return values
        if isinstance(field, fields.Boxes) or (plan.settings.ragged and name in plan.program.plans):
            return [map_leaves(_as_tensor, value) for value in values]
        return collate_results(name, values)
    if not isinstance(field, fields.Array | fields.Boxes):
        return values
    if isinstance(field, fields.Array) and field.is_fixed:
        return torch.from_numpy(np.stack(values))
    return [torch.from_numpy(array) for array in values]


def _as_tensor(value: Any) -> Any:
    return torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value


def _column(reader: Reader, name: str, indices: np.ndarray) -> Any:
    """The entry of a field that is looked up in the index."""
    if name == fields.NAME:
        return [reader.name(index) for index in indices.tolist()]
    if name == fields.INDEX:
        return torch.from_numpy(indices.copy())
    if name == fields.POSITION:
        return torch.from_numpy(reader.positions(indices))
    values = reader.column(name, indices)
    return values.tolist() if values.dtype == object else torch.from_numpy(values)
