"""Finding every label of a torch dataset.

If that is quick, every item is fetched. Otherwise a list that the dataset holds is taken for the
labels, if it explains those of some items. These are chosen to be where a wrong list would fail.
"""

import itertools
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from workbench.measuring.dataloaders.files import Item
from workbench.measuring.dataloaders.items import NotFoundError
from workbench.measuring.dataloaders.transform import is_image

_FOLDER = "the names of the files' folders"
_RANDOM_ITEMS = 48
_FEW_VALUES = 32
"""Of a list with no more values than this, an item with each is fetched, however rare it is."""
_MAX_CLASSES = 2000
_QUICK_S = 5.0
_PATIENT_S = 60.0
"""How long fetching every item may take, if no list explains the labels."""


class Labels(NamedTuple):
    values: np.ndarray
    origin: str
    """Where they were found, for the user to read."""


def find_labels(items: Sequence[Item], fetch_label: Callable[[int], np.ndarray]) -> Labels:
    """Finds the label of each item, or raises NotFoundError."""
    fetched: dict[int, np.ndarray] = {}

    def fetch(index: int) -> np.ndarray:
        if index not in fetched:
            fetched[index] = fetch_label(index)
            if fetched[index].shape != next(iter(fetched.values())).shape:
                raise NotFoundError("its labels differ in shape")
        return fetched[index]

    start_s = time.monotonic()
    for index in np.random.default_rng(1).permutation(len(items))[:_RANDOM_ITEMS].tolist():
        fetch(index)
    whole_s = (time.monotonic() - start_s) / len(fetched) * len(items)
    if whole_s > _QUICK_S:
        if explained := _explained(items, fetch, fetched):
            name, values = explained
            return Labels(values, f"{name}, which {len(fetched):,} items bear out")
        if whole_s > _PATIENT_S:
            raise NotFoundError("no list that it holds explains its labels")
    return Labels(np.stack([fetch(index) for index in range(len(items))]), "every item")


def _explained(
    items: Sequence[Item], fetch: Callable[[int], np.ndarray], fetched: dict[int, np.ndarray]
) -> tuple[str, np.ndarray] | None:
    """Gives the name of a list that explains every label that gets fetched, and all its labels."""
    columns, singled_out = _columns(items)
    numbered = {name: pd.factorize(c)[0] for name, c in columns.items() if c.ndim == 1}
    for codes in numbered.values():
        if codes.max() < _FEW_VALUES:
            singled_out += _first_and_last_of_each(codes)
    for index in singled_out:
        fetch(index)

    guesses = {}
    for name, column in columns.items():
        guess = _taken_as_they_are(column, fetched)
        if guess is None and name in numbered:
            guess = _mapped(numbered[name], fetch, fetched)
        if guess is not None:
            guesses[name] = guess
    # Two lists may differ in only a few labels, such as corrected ones.
    for first, second in itertools.combinations(guesses.values(), 2):
        differs = (first != second).reshape(len(items), -1).any(1)
        for index in np.flatnonzero(differs)[:_FEW_VALUES].tolist():
            fetch(index)
    return next((pair for pair in guesses.items() if _agrees(pair[1], fetched)), None)


def _agrees(labels: np.ndarray, fetched: dict[int, np.ndarray]) -> bool:
    return all(np.array_equal(labels[index], label) for index, label in fetched.items())


def _taken_as_they_are(column: np.ndarray, fetched: dict[int, np.ndarray]) -> np.ndarray | None:
    example = next(iter(fetched.values()))
    if (column.dtype == object) != (example.dtype == object) or column[0:1].size != example.size:
        return None
    with np.errstate(invalid="ignore"):  # A column with gaps cannot be whole numbers.
        labels = column.astype(example.dtype).reshape(-1, *example.shape)
    # A constant list would agree with the labels of all but a rare class.
    return labels if (labels != labels[0]).any() and _agrees(labels, fetched) else None


def _mapped(
    codes: np.ndarray, fetch: Callable[[int], np.ndarray], fetched: dict[int, np.ndarray]
) -> np.ndarray | None:
    """Gives all labels, if items that have the same code are found to have the same label."""
    count = codes.max() + 1
    if codes.min() < 0 or not 1 < count <= min(_MAX_CLASSES, len(codes) / 2):
        return None
    label_by_code: dict[int, np.ndarray] = {}
    for index in (*fetched, *_first_and_last_of_each(codes)):
        label = fetch(index)
        if not np.array_equal(label_by_code.setdefault(codes[index], label), label):
            return None
    table = np.stack([label_by_code[code] for code in range(count)])
    return table[codes] if (table != table[0]).any() else None


def _first_and_last_of_each(codes: np.ndarray) -> list[int]:
    first = np.unique(codes, return_index=True)[1]
    last = len(codes) - 1 - np.unique(codes[::-1], return_index=True)[1]
    return [int(index) for pair in zip(first, last, strict=True) for index in pair]


def _columns(items: Sequence[Item]) -> tuple[dict[str, np.ndarray], list[int]]:
    """Gives the lists and dicts with a value for each item, and the items that other dicts name."""
    columns: dict[str, np.ndarray | None] = {}
    singled_out: list[int] = []
    for depth in range(min(len(item.requests) for item in items)):
        requests = [item.requests[depth] for item in items]
        owners = {id(owner): owner for owner, _ in requests}
        held = {key: dict(_lists_of(owner)) for key, owner in owners.items()}
        first, *others = held.values()
        found = {
            name: [held[id(owner)][name][index] for owner, index in requests]
            for name in first
            if all(name in other for other in others)
        }
        for name, mapping in getattr(requests[0][0], "__dict__", {}).items():
            if isinstance(mapping, dict) and mapping:
                values = _looked_up(mapping, items, depth)
                if len(values) == len(items):
                    found[name] = list(values.values())
                else:
                    singled_out += itertools.islice(values, _RANDOM_ITEMS)
        for name, column in found.items():
            columns[f"the wrapper's {name}" if name in columns else name] = _as_array(column)
    columns[_FOLDER] = np.array([os.path.dirname(item.path) for item in items], object)
    return {name: column for name, column in columns.items() if column is not None}, singled_out


def _looked_up(mapping: dict[Any, Any], items: Sequence[Item], depth: int) -> dict[int, Any]:
    """Gives the values of a dict by item, if its keys are indices or name the items' files."""
    example = next(iter(mapping))
    if isinstance(example, int | np.integer):
        keys: list[Any] = [item.requests[depth][1] for item in items]
    elif isinstance(example, str | PurePath):
        is_path = os.sep in str(example) and os.path.isfile(example)
        name_of = os.path.abspath if is_path else _stem
        mapping = {name_of(str(key)): value for key, value in mapping.items()}
        keys = [name_of(item.path) for item in items]
    else:
        return {}
    return {number: mapping[key] for number, key in enumerate(keys) if key in mapping}


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _as_array(values: list[Any]) -> np.ndarray | None:
    """Makes an array of numbers, of rows of numbers, or of texts. Other values give None."""
    if isinstance(values[0], str):
        return np.array(values, object)
    if is_image(values[0]):  # They are a cache.
        return None
    try:
        array = np.array(values)
    except (ValueError, TypeError):
        return None
    return array if array.dtype.kind in "biuf" and array.ndim <= 2 else None


def _lists_of(dataset: Any) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yields each attribute with a value per item, and each column of one that is a table."""
    for name, value in getattr(dataset, "__dict__", {}).items():
        kinds = list | tuple | np.ndarray | torch.Tensor | pd.Series | pd.DataFrame
        if not isinstance(value, kinds) or getattr(value, "ndim", 1) not in (1, 2):
            continue
        if not hasattr(dataset, "__len__") or len(value) != len(dataset):
            continue
        if isinstance(value, pd.DataFrame):
            for key, column in value.items():
                yield f"{name}[{key!r}]", column.tolist()
            continue
        rows = value if isinstance(value, list | tuple) else value.tolist()
        yield name, rows
        if isinstance(rows[0], Mapping | tuple | list) and len(rows[0]) <= _FEW_VALUES:
            for key in rows[0] if isinstance(rows[0], Mapping) else range(len(rows[0])):
                try:
                    yield f"{name}[...][{key!r}]", [row[key] for row in rows]
                except (LookupError, TypeError):
                    continue
