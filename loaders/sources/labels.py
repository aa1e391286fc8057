"""Labels and extra fields: their type, their classes, and keeping them the same across splits."""

import re
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, format_names, warn
from loaders.sources.catalogue import Catalogue

NO_LABEL = -1
"""The label that TFDS and Hugging Face give the samples of a test split."""
_CLASS_SEPARATORS = "[,;|]"
"""What separates the classes in a multi-label's text. If no text has one, spaces do."""


def warn_if_no_labels(values: Sequence[Any], column: str, data_name: object) -> None:
    """Warns if a label column is empty throughout."""
    if all(value is None or value == "" for value in values):
        warn(
            f"The column {column!r} of {data_name} is empty in every row, so it gives no labels. "
            "For data without labels, set label=False."
        )


def add_labels(
    catalogue: Catalogue,
    values: Sequence[Any],
    label_type: str | None,
    classes: list[str] | None = None,
) -> None:
    """Adds the field "label", from a number, a name or a list of either for each sample.

    A sample with None is bad. If all have None, no field is added. Without `label_type`, the
    values' types decide. `classes` gives the names that numbers stand for, if the data has any.
    """
    present = [value for value in values if value is not None]
    if not present or (classes and all(value == NO_LABEL for value in present)):
        return
    label_type = label_type or _infer_label_type(present, catalogue.path)
    if label_type != "multi":  # There, None means no classes.
        for index, value in enumerate(values):
            if value is None:
                catalogue.problems.setdefault(index, "it has no label")
    try:
        if label_type == "multi":
            _add_multi_labels(catalogue, values, classes)
        elif label_type == "class":
            _add_class_labels(catalogue, values, classes)
        elif label_type == "text":
            texts = ["" if value is None else str(value) for value in values]
            add_extra_field(catalogue, "label", texts)
        else:
            filled = np.array([present[0] if value is None else value for value in values])
            _add_number_labels(catalogue, filled, label_type)
            catalogue.classes = classes if label_type == "int" else None
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise LoaderError(
            f"The labels of {catalogue.path}, such as {present[0]!r:.40}, are not of the type "
            f"{label_type!r}: {error}."
        ) from error


def _infer_label_type(values: list[Any], data_name: object) -> str:
    types = {type(value) for value in values}
    for label_type, base in (("int", Integral), ("float", Real), ("class", str)):
        if all(issubclass(found, base) for found in types):
            return label_type
    if types == {list}:
        if any(isinstance(item, str) for value in values for item in value):
            return "multi"
        if any(isinstance(item, float) for value in values for item in value):
            return "float"
    raise LoaderError(
        f"The labels of {data_name}, such as {values[0]!r:.40}, could be read in several ways. "
        "Set label_type: 'multi' for a list of classes, 'float' for a vector, or 'class'."
    )


def _class_name(value: Any, classes: list[str] | None) -> str | None:
    if classes and isinstance(value, Integral):
        return None if value == NO_LABEL else classes[int(value)]
    return str(value)


def _add_class_labels(
    catalogue: Catalogue, values: Sequence[Any], classes: list[str] | None
) -> None:
    names = [None if value is None else _class_name(value, classes) for value in values]
    catalogue.classes = classes or sorted({name for name in names if name is not None})
    label_of = {name: label for label, name in enumerate(catalogue.classes)}
    labels = [NO_LABEL if name is None else label_of[name] for name in names]
    catalogue.add("label", fields.Int(), np.array(labels, np.int64))


def _add_multi_labels(
    catalogue: Catalogue, values: Sequence[Any], classes: list[str] | None
) -> None:
    """Adds a float32 row for each sample, with a 1 for each of its classes."""
    texts = (value for value in values if isinstance(value, str))
    has_separators = any(re.search(_CLASS_SEPARATORS, text) for text in texts)
    separator = _CLASS_SEPARATORS if has_separators else r"\s"
    name_sets = [_class_names_in(value, classes, separator) for value in values]
    catalogue.classes = classes or sorted(set().union(*name_sets))
    column_of = {name: column for column, name in enumerate(catalogue.classes)}
    multi_hot = np.zeros((len(name_sets), len(column_of)), np.float32)
    for row, names in zip(multi_hot, name_sets, strict=True):
        row[[column_of[name] for name in names]] = 1
    catalogue.add("label", fields.Array("float32", multi_hot.shape[1:]), multi_hot)


def _class_names_in(value: Any, classes: list[str] | None, separator: str) -> set[Any]:
    """Reads one multi-label: a list, one item, or text such as "haze|road" or "['a', 'b']"."""
    if value is None:
        return set()
    if isinstance(value, str):
        parts = re.split(separator, value.strip("[]"))
        return {part.strip(" '\"") for part in parts} - {""}
    items = value if isinstance(value, list) else [value]
    return {_class_name(item, classes) for item in items}


def _add_number_labels(catalogue: Catalogue, values: np.ndarray, label_type: str) -> None:
    """Adds a number or a vector for each sample. `label_type` is "int" or "float"."""
    is_scalar = values.ndim == 1
    scalar_field: fields.Field
    if label_type == "int":
        scalar_field = fields.Int()
        numbers = values.astype(np.int64)
        if values.dtype.kind in "fu" and not np.array_equal(numbers, values):
            raise ValueError("some are not whole numbers of 64 bits")
    else:
        scalar_field = fields.Float()
        numbers = values.astype(np.float64 if is_scalar else np.float32)
    field = scalar_field if is_scalar else fields.Array(numbers.dtype, values.shape[1:])
    catalogue.add("label", field, numbers)


def add_extra_field(catalogue: Catalogue, name: str, values: Sequence[Any]) -> None:
    """Adds a field of numbers if all the values are numbers, of text likewise, and else of JSON."""
    if name in catalogue.fields | fields.ORIGIN_FIELDS:
        raise LoaderError(f"An extra field cannot be called {name!r}, since that name is taken.")
    types = {type(value) for value in values}
    if types == {int} and max(map(abs, values)) < 2**63:
        catalogue.add(name, fields.Int(), np.array(values, np.int64))
    elif float in types and types <= {int, float, type(None)}:
        catalogue.add(name, fields.Float(), np.array(values, np.float64))
    else:
        field = fields.Text() if types == {str} else fields.Json()
        catalogue.add(name, field, np.fromiter(values, object, len(values)))


def _as_integer(name: str) -> int | None:
    return int(name) if re.fullmatch(r"-?[0-9]{1,18}", name) else None


def ordered_classes(classes: list[str], class_order: str | None, data_name: object) -> list[str]:
    """Applies the option `class_order`. Without it, warns if numbers as names get other labels."""
    words = [name for name in classes if _as_integer(name) is None]
    if words and class_order == "numeric":
        raise LoaderError(
            f"class_order='numeric' needs numbers, and {data_name} has the class {words[0]!r}."
        )
    if words or class_order == "text":
        return classes
    if class_order == "numeric":
        return sorted(classes, key=int)
    misleading = [label for label, name in enumerate(classes) if int(name) != label]
    if misleading:
        label = misleading[0]
        warn(
            f"The classes of {data_name} are numbers, sorted as text like torchvision's, so "
            f"{classes[label]!r} has the label {label}. "
            "class_order='text' keeps that, class_order='numeric' sorts them by value, and "
            f"classes=range({max(map(int, classes)) + 1}) makes each its own label."
        )
    return classes


class Relabelling:
    """A function that turns a source's labels into those of other classes, matched by name.

    Args:
        own_classes: The source's class names, or None if its labels are bare numbers or names.
        classes: The class names that the new labels count in.
        is_multi: Whether a single class becomes a multi-hot row.
        data_name: The source's name in messages.
    """

    def __init__(
        self, own_classes: list[str] | None, classes: list[str], is_multi: bool, data_name: object
    ) -> None:
        self._class_count = len(classes)
        self._is_multi = is_multi
        self._data_name = data_name
        self._label_of_name = {name: label for label, name in enumerate(classes)}
        self._label_of_number: dict[int | None, int] = {
            int(name): label for label, name in enumerate(classes) if _as_integer(name) is not None
        }
        """The labels of the classes whose names are numbers, so that 7 finds "007"."""
        self._new_labels = None if own_classes is None else self._labels_of(own_classes)
        """The new label for each of the source's own classes."""

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        if labels.ndim == 2 and self._new_labels is not None:
            multi_hot = np.zeros((len(labels), self._class_count), labels.dtype)
            multi_hot[:, self._new_labels] = labels
            return multi_hot
        if labels.ndim != 1 or labels.dtype.kind not in "iuUO":
            raise LoaderError(
                f"classes are for labels that name a class, and {self._data_name} has "
                f"{labels.dtype} {labels.shape[1:]}."
            )
        distinct, inverse = np.unique(labels, return_inverse=True)
        labels = self._relabel(distinct)[inverse]
        if self._is_multi:
            return np.array(labels[:, None] == np.arange(self._class_count), np.float32)
        return labels

    def _labels_of(self, names: Sequence[Any]) -> np.ndarray:
        """Looks classes up by name, or else by the number that a name spells."""
        labels = [
            self._label_of_name.get(name, self._label_of_number.get(_as_integer(name)))
            for name in map(str, names)
        ]
        if None in labels:
            unknown = [name for name, label in zip(names, labels, strict=True) if label is None]
            raise LoaderError(
                f"{self._data_name} has classes that are not among the {self._class_count:,} "
                f"given: {format_names(unknown)}."
            )
        return np.array(labels, np.int64)

    def _relabel(self, labels: np.ndarray) -> np.ndarray:
        """Converts distinct labels, which are names, numbers that are names, or indices."""
        if labels.dtype.kind in "UO":
            return self._labels_of(labels.tolist())
        present = labels[labels != NO_LABEL].tolist()
        if self._new_labels is None and self._are_class_names(present):
            return np.array([self._label_of_bare_number(number) for number in labels.tolist()])
        new_labels = np.arange(self._class_count) if self._new_labels is None else self._new_labels
        for label in present:
            if not 0 <= label < len(new_labels):
                raise LoaderError(
                    f"{self._data_name} has the label {label}, and there are {len(new_labels):,} "
                    "classes. If its labels start at 1, set label_offset=-1."
                )
        return np.where(labels == NO_LABEL, NO_LABEL, new_labels[labels])

    def _are_class_names(self, numbers: list[int]) -> bool:
        """Says whether bare numbers are the names of classes, and not indices into them."""
        are_all_names_numbers = len(self._label_of_number) == self._class_count
        return are_all_names_numbers or self._label_of_number.keys() >= set(numbers)

    def _label_of_bare_number(self, number: int) -> int:
        if number == NO_LABEL and number not in self._label_of_number:
            return NO_LABEL
        return int(self._labels_of([number])[0])
