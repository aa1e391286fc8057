"""Joining samples as a torch DataLoader does, or with the user's `collate_fn`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from loaders import fields
from loaders.devices.nested import like
from loaders.errors import LoaderError
from loaders.loading.epoch_plan import EpochPlan


def collate_results(name: str, results: list[Any]) -> Any:
    """Joins what a field's functions gave for each sample."""
    try:
        return _stacked(results)
    except (TypeError, ValueError, RuntimeError) as error:
        raise LoaderError(
            f"What the transforms of {name!r} give cannot be stacked: {error}. Pad the results to "
            "one shape, or pass a collate_fn that joins them."
        ) from error


def _stacked(values: Sequence[Any]) -> Any:
    """Stacks arrays, tensors and numbers, also within dicts and tuples. The rest stay lists."""
    first = values[0]
    if isinstance(first, Mapping):
        if any(not isinstance(value, Mapping) or value.keys() != first.keys() for value in values):
            raise ValueError("their keys differ")
        return like(first, {key: _stacked([value[key] for value in values]) for key in first})
    if isinstance(first, tuple):
        return like(first, [_stacked(column) for column in zip(*values, strict=True)])
    is_array = isinstance(first, np.ndarray | np.generic) and first.dtype.kind in "biufc"
    if not (is_array or isinstance(first, torch.Tensor | int | float)):
        return list(values)
    shapes = dict.fromkeys(tuple(getattr(value, "shape", ())) for value in values)
    if len(shapes) > 1:
        raise ValueError("one has the shape {}, and another {}".format(*shapes))
    # Unlike torch, NumPy takes an array that was flipped.
    return torch.from_numpy(np.stack(values)) if is_array else default_collate(list(values))


def call_collate_fn(plan: EpochPlan, entries: tuple[Any, ...]) -> Any:
    """Gives the user's function a list of samples, each a tuple with a value per field."""
    assert plan.settings.collate_fn
    types = plan.reader.fields | fields.ORIGIN_FIELDS
    columns = [
        [list(views) for views in zip(*entry, strict=True)]
        if name in plan.program.listed
        else _by_sample(entry, types[name])
        for name, entry in zip(plan.field_names, entries, strict=True)
    ]
    try:
        return plan.settings.collate_fn(list(zip(*columns, strict=True)))
    except Exception as error:
        raise LoaderError(f"collate_fn raised {error!r}.") from error


def _by_sample(entry: Any, field: fields.Field) -> list[Any]:
    """Numbers become Python's, as a torchvision dataset gives its labels."""
    is_numbers = field.kind in fields.SCALAR_DTYPES and getattr(entry, "ndim", 0) == 1
    return entry.tolist() if is_numbers else list(entry)
