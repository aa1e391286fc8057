"""Parquet files: with a column of images, or else a table that names images elsewhere."""

import itertools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError, import_optional
from loaders.sources.catalogue import Catalogue
from loaders.sources.formats.table import TABLE_OPTIONS, open_table
from loaders.sources.options import COLUMN_OPTIONS, SourceOptions
from loaders.sources.paths import FileStart
from loaders.sources.registry import CERTAIN, FileFormat, register
from loaders.sources.sequential import Sequential
from loaders.sources.tables import arrow
from loaders.sources.tables.spreadsheet import sheet_of_columns
from loaders.storage.files import URL, error_type
from loaders.storage.locations import location, open_binary
from loaders.storage.remote import RemoteFile, Url
from loaders.storage.strings import Strings
from loaders.threads import ThreadPool

_THREADS = 32
_BATCH_ROWS = 32
_BUFFER_BYTES = 1 << 20


class _Footer(NamedTuple):
    """What the end of a file says about it."""

    metadata: Any
    schema: Any
    features: Any
    """Hugging Face's description of its columns, which is empty in other files."""


@register
class ParquetFiles(FileFormat):
    """One or more Parquet files with the same columns."""

    description = "Parquet"
    precedence = CERTAIN
    option_names = ("split", *TABLE_OPTIONS)
    shard_suffixes = (".parquet",)
    takes_many_files = True
    _footers: Sequence[_Footer] = ()

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        return file.start.startswith(b"PAR1")

    def open(self, split: str | None) -> Catalogue:
        self._footers = self._from_each_file(_read_footer)
        schema = self._footers[0].schema
        image_column = arrow.find_image_column(schema, self.options, self.data.path)
        if image_column is not None:
            return self._open_with_images(schema, image_column)
        sheet = sheet_of_columns({name: self._read_column(schema, name) for name in schema.names})
        return open_table(sheet, location(self.data.paths[0]), self.options)

    def _open_with_images(self, schema: Any, image_column: str) -> "ParquetSource":
        self.options.allow_only("Parquet with images", COLUMN_OPTIONS)
        ranges = arrow.row_ranges([footer.metadata.num_rows for footer in self._footers])
        if "path" in getattr(schema.field(image_column).type, "names", ()):
            names = arrow.sample_names(self._read_column(schema, f"{image_column}.path"))
        else:
            names = arrow.sample_names([None] * len(ranges))
        source = ParquetSource(self.data.path, Strings.of(self.data.paths), ranges, names)
        source.image_column = image_column
        arrow.add_columns(
            source,
            self.options,
            columns=[name for name in schema.names if name != image_column],
            features=self._common_features(),
            read_column=lambda name: self._read_column(schema, name),
        )
        return source

    def _from_each_file(self, read: Callable[[Any], Any]) -> list[Any]:
        """Gives what `read` makes of each file's ParquetFile.

        A column is a small piece of each row group, so object storage is read without a buffer,
        and many files at a time.
        """

        def from_one(number: int, path: str) -> Any:
            metadata = self._footers[number].metadata if self._footers else None
            try:
                stream = RemoteFile(Url(path)).open_unbuffered() if URL.match(path) else path
                with _open_parquet(stream, metadata=metadata) as file:
                    return read(file)
            except (OSError, ValueError, LookupError) as error:
                raise error_type(error)(f"Cannot read {path}: {error}") from error

        pool = ThreadPool(_THREADS, "loaders-scan")
        try:
            return list(pool.map(from_one, itertools.count(), self.data.paths))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _read_column(self, schema: Any, name: str) -> list[Any]:
        """Reads a column of all the files. A name such as image.path picks from a struct."""
        values = []
        for table in self._from_each_file(lambda file: file.read([name])):
            column = table[name] if name in schema.names else table.flatten()[name]
            values += column.to_pylist()
        return values

    def _common_features(self) -> dict[str, Any]:
        """Returns the first file's features, having checked that all files agree on classes."""
        first, *others = (footer.features for footer in self._footers)
        for path, features in zip(self.data.paths[1:], others, strict=True):
            for name, feature in features.items():
                if arrow.class_names(feature) != arrow.class_names(first.get(name, {})):
                    raise LoaderError(
                        f"{path} and {self.data.paths[0]} name their classes differently. Write "
                        "each alone, and join the two with loaders.join."
                    )
        return dict(first)


def _open_parquet(file: Any, **options: Any) -> Any:
    parquet = import_optional("pyarrow.parquet", "parquet", "Reading Parquet")
    return parquet.ParquetFile(file, **options)


def _read_footer(file: Any) -> _Footer:
    schema = file.schema_arrow
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return _Footer(file.metadata, schema, described.get("info", {}).get("features", {}))


class _ColumnCursor:
    """Reads one column of a file, a few rows at a time. Going back starts a row group again."""

    def __init__(self, path: str, column: str) -> None:
        self.folder = os.path.dirname(path)
        self._column = column
        stream = open_binary(path) if URL.match(path) else path
        # With pre_buffer, the first row would cost all of its row group.
        self._file = _open_parquet(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        metadata = self._file.metadata
        group_rows = [metadata.row_group(n).num_rows for n in range(self._file.num_row_groups)]
        self._group_starts = np.cumsum([0, *group_rows])
        self._group = -1
        self._batches: Iterator[Any] = iter(())
        self._cells: Any = []
        """The batch that was read last."""
        self._first_row = 0
        """The row of that batch's first cell."""

    def __getitem__(self, row: int) -> Any:
        group = int(self._group_starts.searchsorted(row, "right")) - 1
        if group != self._group or row < self._first_row:
            self._batches = self._file.iter_batches(
                _BATCH_ROWS, row_groups=[group], columns=[self._column], use_threads=False
            )
            self._group = group
            self._first_row = int(self._group_starts[group])
            self._cells = []
        while row >= self._first_row + len(self._cells):
            self._first_row += len(self._cells)
            self._cells = next(self._batches).column(0)
        return self._cells[row - self._first_row].as_py()


class ParquetSource(Sequential):
    """Reads images from a Parquet column. An offset is a row's number in its file."""

    image_column: str

    def _open(self, path: str) -> _ColumnCursor:
        return _ColumnCursor(path, self.image_column)

    def _read_at(self, file: _ColumnCursor, offset: int, length: int, expected: int) -> bytes:
        return arrow.image_bytes(file[offset], file.folder)
