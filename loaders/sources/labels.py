"""Labels: their type, their classes, and keeping them the same across splits."""

import re
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, format_names, warn
from loaders.sources.catalogue import Catalogue

NO_LABEL = -1
"""What TFDS and Hugging Face give the samples of a test split."""
_MARKS = "[,;|]"


def point_out_no_labels(values: Sequence[Any], column: str, what: object) -> None:
    if all(value is None or value == "" for value in values):
        warn(
            f"The column {column!r} of {what} is empty in every row, so it gives no labels. For "
            "data without labels, set label=False."
        )


def add_labels(
    catalogue: Catalogue,
    values: Sequence[Any],
    label_type: str | None,
    classes: list[str] | None = None,
) -> None:
    """From numbers, names, or lists of either. A sample with None is bad, unless all have it."""
    present = [value for value in values if value is not None]
    if not present or (classes and all(value == NO_LABEL for value in present)):
        return
    label_type = label_type or _label_type(present, catalogue)
    for index, value in enumerate(values):
        if value is None and label_type != "multi":
            catalogue.problems.setdefault(index, "it has no label")
    try:
        if label_type == "multi":
            has_marks = any(isinstance(v, str) and re.search(_MARKS, v) for v in present)
            sets = [_as_set(value, classes, _MARKS if has_marks else r"\s") for value in values]
            _add_sets(catalogue, sets, classes)
        elif label_type == "class":
            names = [v if v is None else _class_name(v, classes) for v in values]
            catalogue.classes = classes or sorted({name for name in names if name is not None})
            numbers = {name: n for n, name in enumerate(catalogue.classes)} | {None: NO_LABEL}
            catalogue.add("label", fields.Int(), np.array([numbers[n] for n in names], np.int64))
        elif label_type == "text":
            add_values(
                catalogue, "label", ["" if value is None else str(value) for value in values]
            )
        else:
            filled = np.array([present[0] if value is None else value for value in values])
            _add_numbers(catalogue, filled, label_type)
            catalogue.classes = classes if label_type == "int" else None
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise LoaderError(
            f"The labels of {catalogue.path}, such as {present[0]!r:.40}, are not of the type "
            f"{label_type!r}: {error}."
        ) from error


def _label_type(values: list[Any], catalogue: Catalogue) -> str:
    kinds = {type(value) for value in values}
    for label_type, kind in (("int", Integral), ("float", Real), ("class", str)):
        if all(issubclass(found, kind) for found in kinds):
            return label_type
    if kinds == {list} and any(isinstance(item, str) for value in values for item in value):
        return "multi"
    if kinds == {list} and any(isinstance(item, float) for value in values for item in value):
        return "float"
    raise LoaderError(
        f"The labels of {catalogue.path}, such as {values[0]!r:.40}, could be read in several "
        "ways. Set label_type: "
        "'multi' for a list of classes, 'float' for a vector, or 'class'."
    )


def _class_name(value: Any, classes: list[str] | None) -> str | None:
    if classes and isinstance(value, Integral):
        return None if value == NO_LABEL else classes[int(value)]
    return str(value)


def _as_set(value: Any, classes: list[str] | None, separator: str) -> set[str | None]:
    if isinstance(value, str):
        parts = re.split(separator, value.strip("[]"))
        return {part.strip(" '\"") for part in parts} - {""}
    items = [] if value is None else value if isinstance(value, list) else [value]
    return {_class_name(item, classes) for item in items}


def _add_sets(catalogue: Catalogue, sets: list[set[Any]], classes: list[str] | None) -> None:
    catalogue.classes = classes or sorted(set().union(*sets))
    numbers = {name: n for n, name in enumerate(catalogue.classes)}
    hot = np.zeros((len(sets), len(numbers)), np.float32)
    for row, names in zip(hot, sets, strict=True):
        row[[numbers[name] for name in names]] = 1
    catalogue.add("label", fields.Array("float32", hot.shape[1:]), hot)


def _add_numbers(catalogue: Catalogue, values: np.ndarray, label_type: str) -> None:
    dtype = np.int64 if label_type == "int" else np.float64 if values.ndim == 1 else np.float32
    numbers = values.astype(dtype)
    if label_type == "int" and values.dtype.kind in "fu" and not np.array_equal(numbers, values):
        raise ValueError("some are not whole numbers of 64 bits")
    scalar = fields.Int() if label_type == "int" else fields.Float()
    catalogue.add(
        "label", scalar if values.ndim == 1 else fields.Array(dtype, values.shape[1:]), numbers
    )


def add_values(catalogue: Catalogue, name: str, values: Sequence[Any]) -> None:
    """Any other column, as numbers or text if all are, and else as JSON."""
    if name in catalogue.fields | fields.ORIGIN_FIELDS:
        raise LoaderError(f"An extra field cannot be called {name!r}.")
    kinds = {type(value) for value in values}
    if kinds == {int} and max(map(abs, values)) < 2**63:
        catalogue.add(name, fields.Int(), np.array(values, np.int64))
    elif float in kinds and kinds <= {int, float, type(None)}:
        catalogue.add(name, fields.Float(), np.array(values, np.float64))
    else:
        field = fields.Text() if kinds == {str} else fields.Json()
        catalogue.add(name, field, np.fromiter(values, object, len(values)))


def _number(name: str) -> int | None:
    return int(name) if re.fullmatch(r"-?[0-9]{1,18}", name) else None


def in_order(classes: list[str], class_order: str | None, what: object) -> list[str]:
    numbers: list[Any] = list(map(_number, classes))
    if None in numbers:
        if class_order == "numeric":
            raise LoaderError(
                f"class_order='numeric' needs numbers, and {what} has the class "
                f"{classes[numbers.index(None)]!r}."
            )
        return classes
    if class_order is None and numbers != list(range(len(classes))):
        label = next(n for n, number in enumerate(numbers) if n != number)
        warn(
            f"The classes of {what} are numbers, sorted as text like torchvision's, so "
            f"{classes[label]!r} has the label {label}. "
            "class_order='text' keeps that, class_order='numeric' sorts them by value, and "
            f"classes=range({max(numbers) + 1}) makes each its own label."
        )
    return sorted(classes, key=int) if class_order == "numeric" else classes


class Relabelling:
    """Takes labels that count in the classes `have`, if any, to those of `want`."""

    def __init__(
        self, have: list[str] | None, want: list[str], is_multi: bool, what: object
    ) -> None:
        self._want, self._is_multi, self._what = want, is_multi, what
        self._by_name = {name: n for n, name in enumerate(want)}
        self._by_number = {
            _number(name): n for n, name in enumerate(want) if _number(name) is not None
        }
        self._mapping = None if have is None else self._find(have)

    def _find(self, names: Sequence[Any]) -> np.ndarray:
        found = [
            self._by_name.get(name, self._by_number.get(_number(name))) for name in map(str, names)
        ]
        if None in found:
            unknown = [name for name, label in zip(names, found, strict=True) if label is None]
            raise LoaderError(
                f"{self._what} has classes that are not among the {len(self._want):,} given: "
                f"{format_names(unknown)}."
            )
        return np.array(found, np.int64)

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        if labels.ndim == 2 and self._mapping is not None:
            hot = np.zeros((len(labels), len(self._want)), labels.dtype)
            hot[:, self._mapping] = labels
            return hot
        if labels.ndim != 1 or labels.dtype.kind not in "iuUO":
            raise LoaderError(
                f"classes are for labels that name a class, and {self._what} has {labels.dtype} "
                f"{labels.shape[1:]}."
            )
        distinct, places = np.unique(labels, return_inverse=True)
        labels = self._mapped(distinct)[places]
        if self._is_multi:
            return np.array(labels[:, None] == np.arange(len(self._want)), np.float32)
        return labels

    def _mapped(self, labels: np.ndarray) -> np.ndarray:
        if labels.dtype.kind in "UO":
            return self._find(labels.tolist())
        known = labels[labels != NO_LABEL].tolist()
        if self._mapping is None and (
            len(self._by_number) == len(self._want) or self._by_number.keys() >= set(known)
        ):
            return np.array(
                [
                    NO_LABEL if n == NO_LABEL and n not in self._by_number else self._find([n])[0]
                    for n in labels.tolist()
                ]
            )
        mapping = np.arange(len(self._want)) if self._mapping is None else self._mapping
        for label in (label for label in known if not 0 <= label < len(mapping)):
            raise LoaderError(
                f"{self._what} has the label {label}, and there are {len(mapping):,} classes. If "
                "its labels start at 1, set label_offset=-1."
            )
        return np.where(labels == NO_LABEL, NO_LABEL, mapping[labels])
