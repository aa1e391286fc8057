"""What Parquet files and Hugging Face datasets share: Arrow columns, one of which holds images."""

import io
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from loaders.errors import LoaderError, check_choice, format_names, import_optional, warn
from loaders.sources.catalogue import FILE_RANGE, Catalogue
from loaders.sources.labels import add_extra_field, add_labels, warn_if_no_labels
from loaders.sources.options import SourceOptions
from loaders.sources.tables.spreadsheet import Sheet, sheet_of_columns
from loaders.sources.understanding import state
from loaders.storage.extents import NO_CHECKSUM
from loaders.storage.locations import read_whole
from loaders.storage.strings import Strings

_BINARY_TYPES = ("binary", "large_binary", "binary_view")
_USUAL_LABEL_COLUMNS = ("label", "labels")
_MAX_COLUMNS_SHOWN = 20


def sheet_of_parquet(data: bytes, file: object) -> Sheet:
    """Parses a Parquet file that names images."""
    parquet = import_optional("pyarrow.parquet", "parquet", "Reading Parquet")
    try:
        return sheet_of_columns(parquet.read_table(io.BytesIO(data)).to_pydict())
    except (OSError, ValueError) as error:
        raise LoaderError(f"Cannot read {file}: {error}") from error


def find_image_column(schema: Any, options: SourceOptions, data_name: object) -> str | None:
    """Finds the column that holds images, as bytes or as a struct with bytes, if there is one."""
    found = [column.name for column in schema if _holds_images(column.type)]
    if options.image:
        check_choice("image", options.image, schema.names)
        found = [name for name in found if name == options.image]
    if len(found) > 1:
        raise LoaderError(
            f"{data_name} has the image columns {format_names(found)}. Name one as the option "
            "image."
        )
    return found[0] if found else None


def _holds_images(column_type: Any) -> bool:
    if "bytes" in getattr(column_type, "names", ()):
        column_type = column_type["bytes"].type
    return str(column_type) in _BINARY_TYPES


def image_bytes(cell: Any, folder: str) -> bytes:
    """Returns the image in a cell. A cell with only a path names a file, relative to `folder`."""
    data = cell["bytes"] if isinstance(cell, dict) else cell
    if data is not None:
        return bytes(data)
    path = cell.get("path") if isinstance(cell, dict) else None
    if path is None:
        raise LoaderError("it has no image")
    return read_whole(os.path.join(folder, str(path)))


def class_names(feature: Any) -> list[str] | None:
    """Reads the names from Hugging Face's description of a ClassLabel, or of a list of them."""
    if isinstance(feature, list):
        return class_names(feature[0])
    if "feature" in feature:
        return class_names(feature["feature"])
    names = feature.get("names")
    return names if isinstance(names, list) else None


def row_ranges(row_counts: list[int]) -> np.ndarray:
    """Makes a FILE_RANGE for each row of each file. Its offset is the row's number in its file."""
    ranges = np.zeros(sum(row_counts), FILE_RANGE)
    ranges["file"] = np.repeat(np.arange(len(row_counts)), row_counts)
    ranges["offset"] = np.concatenate([np.arange(count) for count in row_counts])
    ranges["checksum"] = NO_CHECKSUM
    return ranges


def sample_names(image_paths: list[str | None]) -> Strings:
    """Names each sample by its image's path, or else by its index."""
    return Strings.of(path or str(index) for index, path in enumerate(image_paths))


def add_columns(
    catalogue: Catalogue,
    options: SourceOptions,
    *,
    columns: list[str],
    features: dict[str, Any],
    read_column: Callable[[str], list[Any]],
) -> None:
    """Adds the label, the names and the extra fields that the options ask for.

    `columns` names all but the image's, and `features` is Hugging Face's description of them.
    """
    for name in (options.label_key(), options.name, *(options.extra or ())):
        if name is not None:
            check_choice(f"A column of {catalogue.path}", name, columns)
    classes_by_column = {name: class_names(features.get(name, {})) or None for name in columns}
    label = _label_column(catalogue, options, classes_by_column)
    if label is not None:
        values = read_column(label)
        classes = classes_by_column[label]
        warn_if_no_labels(values, label, catalogue.path)
        label_type = options.label_type
        if label_type is None and classes and any(isinstance(value, list) for value in values):
            label_type = "multi"
        add_labels(catalogue, values, label_type, classes)
        state(catalogue, f"the column {label!r}")
    if options.name:
        catalogue.names = Strings.of(map(str, read_column(options.name)))
    for name in options.extra or ():
        add_extra_field(catalogue, name, read_column(name))


def _label_column(
    catalogue: Catalogue, options: SourceOptions, classes_by_column: dict[str, list[str] | None]
) -> str | None:
    """Picks the column that was named, or else one called label, or else the one ClassLabel."""
    if options.label is False:
        return None
    if options.label_names:
        return options.label_key()
    for name in classes_by_column:
        if name in _USUAL_LABEL_COLUMNS:
            return name
    candidates = [name for name, classes in classes_by_column.items() if classes]
    if len(candidates) > 1:
        raise LoaderError(
            f"{catalogue.path} has the labels {format_names(candidates)}. Name one as the option "
            "label."
        )
    if classes_by_column and not candidates:
        columns = format_names(classes_by_column, _MAX_COLUMNS_SHOWN)
        warn(
            f"No label was found in {catalogue.path}. Its other columns are {columns}. Name one as "
            "the option label, or set label=False."
        )
    return candidates[0] if candidates else None
