"""Parquet files and Hugging Face datasets, whose image column holds bytes or paths."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from loaders.errors import LoaderError, check_choice, format_names, import_optional, warn
from loaders.sources.catalogue import FILE_RANGE, Catalogue, FileReader
from loaders.sources.labels import add_labels, add_values, point_out_no_labels
from loaders.sources.options import SourceOptions
from loaders.sources.sequential import Sequential
from loaders.storage.checksum import digest
from loaders.storage.extents import NO_CHECKSUM
from loaders.storage.files import URL, error_type
from loaders.storage.locations import Location, open_binary, read_whole
from loaders.storage.strings import Strings

_BATCH_ROWS = 32


def _parquet() -> Any:
    return import_optional("pyarrow.parquet", "parquet", "Reading Parquet")


def _for_arrow(path: str) -> Any:
    return open_binary(path) if URL.match(path) else path


def _image_bytes(cell: Any, folder: str) -> bytes:
    data, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
    if data is None and path is None:
        raise LoaderError("it has no image")
    if data is None:
        return read_whole(os.path.join(folder, str(path)))
    return bytes(data)


def _image_column(schema: Any, options: SourceOptions, what: object) -> str | None:
    def holds_images(kind: Any) -> bool:
        kind = kind["bytes"].type if "bytes" in getattr(kind, "names", ()) else kind
        return str(kind) in ("binary", "large_binary", "binary_view")

    found = [column.name for column in schema if holds_images(column.type)]
    if options.image:
        check_choice("image", options.image, schema.names)
        found = [name for name in found if name == options.image]
    if len(found) > 1:
        raise LoaderError(
            f"{what} has the image columns {format_names(found)}. Name one as the option image."
        )
    return found[0] if found else None


def _class_names(feature: Any) -> list[str] | None:
    """Of a ClassLabel, or a list of them."""
    if isinstance(feature, list) or "feature" in feature:
        return _class_names(feature[0] if isinstance(feature, list) else feature["feature"])
    names = feature.get("names")
    return names if isinstance(names, list) else None


def _features(schema: Any) -> Any:
    """As Hugging Face describes a file's columns."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return described.get("info", {}).get("features", {})


def _describe(
    catalogue: Catalogue,
    columns: list[str],
    features: dict[str, Any],
    read: Callable[[str], list[Any]],
    options: SourceOptions,
) -> None:
    named = {name: names for name in columns if (names := _class_names(features.get(name, {})))}
    usual = [name for name in columns if name in ("label", "labels")][:1] or list(named)
    label = options.label_key()
    for name in (label, options.name, *(options.extra or ())):
        if name is not None:
            check_choice(f"A column of {catalogue.path}", name, columns)
    if options.label is None and len(usual) > 1:
        raise LoaderError(
            f"{catalogue.path} has the labels {format_names(usual)}. Name one as the option label."
        )
    if options.label is None and columns and not usual:
        warn(
            f"No label was found in {catalogue.path}. Its other columns are {format_names(columns, 20)}. "
            "Name one as the option label, or set label=False."
        )
    if options.label is not False and (label := label or next(iter(usual), None)):
        values = read(label)
        point_out_no_labels(values, label, catalogue.path)
        is_multi = label in named and any(isinstance(value, list) for value in values)
        add_labels(
            catalogue,
            values,
            options.label_type or ("multi" if is_multi else None),
            named.get(label),
        )
    if options.name:
        catalogue.names = Strings.of(map(str, read(options.name)))
    for name in options.extra or ():
        add_values(catalogue, name, read(name))


def _places(counts: list[int]) -> np.ndarray:
    """An offset is a row's number in its file."""
    places = np.zeros(sum(counts), FILE_RANGE)
    places["file"], places["checksum"] = np.repeat(np.arange(len(counts)), counts), NO_CHECKSUM
    places["offset"] = np.concatenate([np.arange(count) for count in counts])
    return places


def _names(paths: list[str | None]) -> Strings:
    return Strings.of(path or str(n) for n, path in enumerate(paths))


class _Rows:
    """One Parquet column, a few rows at a time. Going back starts a row group again."""

    def __init__(self, path: str, column: str) -> None:
        self.folder, self._column = os.path.dirname(path), column
        self._file = _parquet().ParquetFile(_for_arrow(path), buffer_size=1 << 20)
        groups = range(self._file.num_row_groups)
        self._starts = np.cumsum([0, *(self._file.metadata.row_group(n).num_rows for n in groups)])
        self._group, self._first = -1, 0
        self._cells: Any = []
        self._batches: Iterator[Any] = iter(())

    def __getitem__(self, row: int) -> Any:
        group = int(self._starts.searchsorted(row, "right")) - 1
        if group != self._group or row < self._first:
            self._batches = self._file.iter_batches(_BATCH_ROWS, [group], [self._column], False)
            self._group, self._first, self._cells = group, int(self._starts[group]), []
        while row >= self._first + len(self._cells):
            self._first += len(self._cells)
            self._cells = next(self._batches).column(0)
        return self._cells[row - self._first].as_py()


class ParquetSource(Sequential):
    image_column: str

    def _open(self, path: str) -> _Rows:
        return _Rows(path, self.image_column)

    def _read_at(self, file: _Rows, offset: int, length: int, expected: int) -> bytes:
        return _image_bytes(file[offset], file.folder)


def open_parquet(
    path: Location, files: list[str], options: SourceOptions
) -> ParquetSource | dict[str, list[Any]]:
    """Or the columns of a table, if none of them holds images."""
    parquet = _parquet()

    def each(use: Callable[[Any], Any]) -> Iterator[Any]:
        for file in files:
            try:
                with parquet.ParquetFile(_for_arrow(file)) as opened:
                    yield use(opened)
            except (OSError, ValueError, LookupError) as error:
                raise error_type(error)(f"Cannot read {file}: {error}") from error

    def read(column: str) -> list[Any]:
        tables = each(lambda file: file.read([column]))
        parts = (t[column] if column in schema.names else t.flatten()[column] for t in tables)
        return [value for part in parts for value in part.to_pylist()]

    schema = next(each(lambda file: file.schema_arrow))
    if (image := _image_column(schema, options, path)) is None:
        return {name: read(name) for name in schema.names}
    options.allow_only(
        "Parquet with images", "split", "image", "label", "name", "extra", "label_type"
    )
    places = _places(list(each(lambda file: file.metadata.num_rows)))
    has_paths = "path" in getattr(schema.field(image).type, "names", ())
    names = _names(read(f"{image}.path") if has_paths else [None] * len(places))
    source = ParquetSource(path, Strings.of(files), places, names)
    source.image_column = image
    features, *others = each(lambda file: _features(file.schema_arrow))
    for file, theirs in zip(files[1:], others, strict=True):
        if any(
            _class_names(kind) != _class_names(features.get(name, {}))
            for name, kind in theirs.items()
        ):
            raise LoaderError(
                f"{file} and {files[0]} name their classes differently. Write each alone, and "
                "join the two with loaders.join."
            )
    columns = [name for name in schema.names if name != image]
    _describe(source, columns, features, read, options)
    return source


class HuggingFaceReader(FileReader):
    images: Any
    """The dataset's image column alone, in Arrow's format."""

    _is_verbatim = False

    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        return _image_bytes(self.images[offset].column(0)[0].as_py(), "")

    def fingerprint(self) -> str:
        return digest(self.images._fingerprint, self.places)

    def files(self, indices: np.ndarray) -> list[Location]:
        return [Path(file["filename"]) for file in self.images.cache_files]

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        sizes = np.zeros(len(indices), np.int64)
        for n, index in enumerate(indices.tolist()):
            with contextlib.suppress(LoaderError):
                sizes[n] = len(self.read("image", index))
        return sizes


def is_hugging_face(data: Any, *kinds: str) -> bool:
    """By its modules' whole names, since many projects have a package `datasets` of their own."""
    modules = ("datasets.arrow_dataset", "datasets.dataset_dict", "datasets.iterable_dataset")
    return any(c.__module__ in modules and c.__name__ in kinds for c in type(data).__mro__)


def open_hugging_face(dataset: Any, options: SourceOptions) -> HuggingFaceReader:
    options.allow_only("a Hugging Face dataset", "image", "label", "name", "extra", "label_type")
    files = [file["filename"] for file in dataset.cache_files]
    path = Path(files[0]).parent if files else Path("Hugging Face dataset")
    if (image := _image_column(dataset.features.arrow_schema, options, "The dataset")) is None:
        raise LoaderError(
            f"None of the columns {format_names(dataset.column_names)} holds images. Give paths an Image "
            "type with cast_column."
        )

    def in_arrow(column: str) -> Any:
        return dataset.select_columns([column]).with_format("arrow")

    images = in_arrow(image)
    paths: list[str | None] = []
    for batch in images.iter(1024):
        flat, key = batch.flatten(), f"{image}.path"
        paths += flat[key].to_pylist() if key in flat.column_names else [None] * len(batch)
    reader = HuggingFaceReader(
        path, Strings.of([str(path)]), _places([len(dataset)]), _names(paths)
    )
    reader.images = images
    columns = [name for name in dataset.column_names if name != image]
    _describe(
        reader,
        columns,
        dataset.features.to_dict(),
        lambda name: in_arrow(name)[:][name].to_pylist(),
        options,
    )
    return reader


def streamed_hugging_face(dataset: Any) -> tuple[Any, list[str] | None]:
    """An IterableDataset that leaves its images encoded, and its class names."""
    features = dataset.features.to_dict() if dataset.features else {}
    return (dataset.decode(False) if features else dataset), _class_names(features.get("label", {}))
