"""A table's label: one column, or several that make a vector, a one-hot class or a multi-label."""

import re
import unicodedata
from collections import Counter

import numpy as np

from loaders.errors import LoaderError, format_names, warn
from loaders.sources.catalogue import Catalogue
from loaders.sources.labels import add_labels, warn_if_no_labels
from loaders.sources.options import SourceOptions
from loaders.sources.tables.columns import Columns
from loaders.sources.tables.matching import as_id
from loaders.sources.tables.number_forms import MISSING_VALUES

_MAX_COLUMNS_SHOWN = 20
_MIN_DISTINCT_SHARE = 0.9


def add_label_columns(
    catalogue: Catalogue, columns: Columns, names: list[str], options: SourceOptions
) -> None:
    """Makes the label from the columns of these names. With no names, there is no label."""
    if len(names) > 1 or (
        names and options.label_type == "multi" and _is_signed(columns, names[0])
    ):
        _add_label_of_several_columns(catalogue, columns, names, options)
    elif names:
        [name] = names
        values = columns.values(name, options.label_type)
        warn_if_no_labels(values, name, columns.table_name)
        add_labels(catalogue, values, options.label_type)
        if catalogue.classes and options.label_type is None:
            _warn_of_doubtful_classes(catalogue.classes, len(values), columns.describe(name))
        if options.label_type is None and _is_signed(columns, name):
            warn(
                f"{columns.describe(name)} holds -1 and 1, which stay as they are. "
                "label_type='multi' makes them 0 and 1, and label_type='int' ends this notice."
            )


def _is_signed(columns: Columns, name: str) -> bool:
    return set(map(as_id, columns.cells[name])) - {""} == {"-1", "1"}


def _add_label_of_several_columns(
    catalogue: Catalogue, columns: Columns, names: list[str], options: SourceOptions
) -> None:
    """Adds a vector or classes. Columns of classes hold 0 and 1, or -1 and 1."""
    label_type = options.label_type
    try:
        vectors = np.array([columns.values(name) for name in names], np.float64).T
    except (LoaderError, TypeError, ValueError) as error:
        if not options.label_names:
            raise _unclear_label_error(columns, names) from None
        raise LoaderError(
            f"As a label, the columns {format_names(names)} must all be numbers: {error}"
        ) from error
    is_complete = ~np.isnan(vectors).any(axis=1)
    wants_classes = label_type in ("multi", "class") or not (label_type or options.label_names)
    if wants_classes and np.isin(vectors[is_complete], (-1, 1)).all():
        vectors = np.maximum(vectors, 0)
    is_binary = np.isin(vectors[is_complete], (0, 1)).all()
    if not is_binary and not options.label_names:
        raise _unclear_label_error(columns, names)
    if not is_binary and wants_classes:
        values = format_names(np.unique(vectors[is_complete]).tolist())
        raise LoaderError(
            f"As classes, the columns {format_names(names)} of {columns.table_name} must hold 0 "
            f"and 1, or -1 and 1, and they hold {values}. label_type='float' keeps the numbers."
        )
    for index in np.flatnonzero(~is_complete).tolist():
        catalogue.problems.setdefault(index, "a part of its label is missing")
    if not is_binary or label_type in ("int", "float"):
        add_labels(catalogue, np.nan_to_num(vectors).tolist(), label_type or "float")
        return

    classes_by_row = [np.flatnonzero(row == 1).tolist() for row in vectors]
    is_one_hot = (vectors[is_complete].sum(axis=1) == 1).all()
    if label_type == "multi" or (label_type is None and not is_one_hot):
        add_labels(catalogue, classes_by_row, "multi", names)
    elif is_one_hot:
        labels = [classes[0] if classes else None for classes in classes_by_row]
        add_labels(catalogue, labels, "class", names)
    else:
        raise LoaderError(
            f"The columns {format_names(names)} of {columns.table_name} do not give each row one "
            "class. If a row can have several, set label_type='multi'."
        )


def _unclear_label_error(columns: Columns, names: list[str]) -> LoaderError:
    return LoaderError(
        f"In {columns.table_name}, the label could be {format_names(names, _MAX_COLUMNS_SHOWN)}. "
        "Name one or several as the option label, or set label=False."
    )


def _warn_of_doubtful_classes(classes: list[str], rows: int, column_description: str) -> None:
    """Warns of classes that look like captions, lists of tags, each other, or missing values."""
    if len(classes) > _MIN_DISTINCT_SHARE * rows and any(name.count(" ") > 2 for name in classes):
        warn(
            f"{column_description} is read as classes, and nearly every row has one of its own. "
            "If it is text, set label_type='text', and else 'class'."
        )
        return
    words = {word for name in classes for word in re.split(r"[\s,;|]+", name)}
    if len(words) < len(classes):
        warn(
            f"{column_description} is read as {len(classes):,} classes, which are made of "
            f"{len(words):,} words. If a row can have several, set label_type='multi', and else "
            "'class'."
        )
        return
    spellings = Counter(map(_normal_spelling, classes))
    doubtful = [
        name
        for name in classes
        if spellings[_normal_spelling(name)] > 1 or name.lower() in MISSING_VALUES
    ]
    if doubtful:
        warn(
            f"{column_description} has the classes {format_names(doubtful)}, which read alike or "
            "as a missing value. If that is meant, set label_type='class'."
        )


def _normal_spelling(name: str) -> str:
    """Removes case, a closing full stop, and the ways in which Unicode can spell one letter."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")
