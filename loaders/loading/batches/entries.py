"""Making a batch's entries, one for each field, out of what the engine has left."""

from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders.loading.adapters.numpy import as_numpy
from loaders.loading.batches.outputs import is_decoded_in_python
from loaders.loading.batches.skipping import BadRows
from loaders.loading.batches.submission import Submission
from loaders.records.base import Reader, SampleError

Values = tuple[Any, ...]
"""A batch's entries."""
ByRow = dict[int, Any]


def collect_entries(submission: Submission, bad: BadRows, key: int) -> Values | None:
    """Gives the entries of the good samples, or None if there is none. It adds to `bad`."""
    plan = submission.plan
    for row, error in submission.failures():
        bad.add(row, error)
    _check_columns(submission, bad)
    singles = {
        name: [_one_by_one(submission, name, view, bad) for view in range(len(getters))]
        for name, getters in submission.getters.items()
        if is_decoded_in_python(plan.reader.fields[name])
    }
    rows = bad.others()
    if not len(rows):
        return None

    def entry(name: str) -> Any:
        if name in singles:
            views = [[by_row[row] for row in rows.tolist()] for by_row in singles[name]]
            views = [_joined(plan.reader.fields[name], values) for values in views]
        elif name in submission.getters:
            views = [get(rows) for get in submission.getters[name]]
        else:
            return _column(plan.reader, name, submission.samples.indices[rows])
        return views if name in submission.program.listed else views[0]

    host_fields = plan.front_end.host_fields if plan.front_end else ()
    return tuple(
        as_numpy(entry(name)) if name in host_fields else entry(name) for name in plan.field_names
    )


def _check_columns(submission: Submission, bad: BadRows) -> None:
    """Finds the samples whose label is missing, or is no class."""
    plan = submission.plan
    indices = submission.samples.indices

    def check(some: np.ndarray) -> None:
        submission.program.check_labels(some)
        if plan.skips_bad_samples:  # Otherwise making the entries raises the error.
            for name in plan.field_names:
                if name in plan.reader.fields and name not in submission.getters:
                    plan.reader.column(name, some)

    try:
        if len(rows := bad.others()):
            check(indices[rows])
    except SampleError:
        bad.try_each(lambda row: check(indices[row : row + 1]))


def _one_by_one(submission: Submission, name: str, view: int, bad: BadRows) -> ByRow:
    """Decodes a field's value for each good sample."""
    reader = submission.plan.reader
    indices = submission.samples.indices.tolist()
    stored = submission.getters[name][view](np.arange(len(indices)))
    return bad.try_each(lambda row: reader.decode(name, indices[row], stored[row]))


def _joined(field: fields.Field, values: list[Any]) -> Any:
    """Makes one entry of the samples' decoded values."""
    if not isinstance(field, fields.Array | fields.Boxes):
        return values
    if isinstance(field, fields.Array) and field.is_fixed:
        return torch.from_numpy(np.stack(values))
    return [torch.from_numpy(array) for array in values]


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
