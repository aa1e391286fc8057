"""A table with a row per sample, beside the images that it names. `tables/` has the machinery."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from loaders.errors import LoaderError, format_names, warn
from loaders.records.base import Layout
from loaders.sources import registry
from loaders.sources.catalogue import Catalogue, FileReader, Offer
from loaders.sources.folders import File, Folder
from loaders.sources.formats.folder import open_image_folder
from loaders.sources.labels import add_extra_field, add_labels
from loaders.sources.listing import is_image
from loaders.sources.opening import locate, open_data
from loaders.sources.options import COLUMN_OPTIONS, SourceOptions
from loaders.sources.paths import FileStart
from loaders.sources.registry import CERTAIN, FileFormat, ObjectFormat, register
from loaders.sources.splits import are_splits
from loaders.sources.tables.arrow import sheet_of_parquet
from loaders.sources.tables.columns import Columns, find_image_column, read_columns
from loaders.sources.tables.label_columns import add_label_columns
from loaders.sources.tables.matching import Matcher, as_id
from loaders.sources.tables.published_lists import as_ordinary_table
from loaders.sources.tables.spreadsheet import (
    Sheet,
    read_lines_within_limit,
    sheet_of_frame,
    sheet_of_json,
    sheet_of_text,
)
from loaders.sources.understanding import FOLDER_NAMES, state
from loaders.storage.locations import Location, location
from loaders.storage.strings import Strings

TABLE_OPTIONS = ("root", "encoding", *COLUMN_OPTIONS)
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".lst", ".list", ".jsonl", ".ndjson")
_ROWS_PROBED_FOR_PATHS = 20


@register
class TextTable(FileFormat):
    """A CSV or TSV file, a file of `name label` lines, or JSON with an object for each row."""

    description = "a table"
    precedence = 30  # Text has no magic bytes, so it is told by its name or by the option root.
    option_names = TABLE_OPTIONS

    @classmethod
    def recognises(cls, file: FileStart, options: SourceOptions) -> bool:
        return options.root is not None or file.has_suffix(*TABLE_SUFFIXES, *_JSON_SUFFIXES)

    def open(self, split: str | None) -> Catalogue:
        path = location(self.data.paths[0])
        sheet = read_table(File.at(path), self.options.encoding)
        sheet, options = as_ordinary_table(path.name, sheet, self.options)
        return open_table(sheet, path, options)


@register
class DataFrameTable(ObjectFormat):
    """A DataFrame. It is told by its type's name, so that pandas need not be imported."""

    description = "a table"
    precedence = CERTAIN
    option_names = TABLE_OPTIONS

    @classmethod
    def recognises(cls, data: Any, options: SourceOptions) -> bool:
        return any(base.__name__ == "DataFrame" for base in type(data).__mro__)

    def open(self, split: str | None) -> Catalogue:
        return open_table(sheet_of_frame(self.data), None, self.options)


def read_table(file: File, encoding: str | None) -> Sheet:
    """Reads a table of any kind, by its ending."""
    name = file.name.lower()
    if name.endswith(".parquet"):
        return sheet_of_parquet(file.read(), file)
    data = (
        file.read()
        if file.folder.is_in_archive
        else read_lines_within_limit(file.folder.path / file.name)
    )
    parse = sheet_of_json if name.endswith(_JSON_SUFFIXES) else sheet_of_text
    return parse(data, encoding, file)


def open_table(sheet: Sheet, path: Location | None, options: SourceOptions) -> Catalogue:
    """Makes a sample of each row. `path` is the table's file, or None for a table in memory."""
    images = _candidate_images(sheet, path, options.root)
    catalogue = add_table(images, sheet, str(path or "The table"), options, counts_unlisted=False)
    catalogue.path = path or images.path
    return catalogue


def open_table_file(
    file: File, images: Catalogue, options: SourceOptions, counts_unlisted: bool
) -> Catalogue:
    """Is `add_table` for a table that has yet to be read."""
    sheet, options = as_ordinary_table(file.name, read_table(file, options.encoding), options)
    return add_table(images, sheet, str(file), options, counts_unlisted)


def add_table(
    images: Catalogue, sheet: Sheet, table_name: str, options: SourceOptions, counts_unlisted: bool
) -> Catalogue:
    """Makes a sample of each row, with one of these images.

    If it `counts_unlisted`, the table is meant to name them all, and the others get a notice.
    """
    matcher = Matcher(images.names.tolist())
    columns = read_columns(sheet, matcher, options, table_name=table_name, images_path=images.path)
    image_column = find_image_column(columns, matcher, options)
    catalogue = _images_of_rows(images, matcher, columns, image_column)
    catalogue.ignored, catalogue.offer = {}, None
    catalogue.layout = Layout(labels=images.layout.labels)
    paths = catalogue.names.tolist()
    if counts_unlisted and (unlisted := sorted(set(matcher.names).difference(paths))):
        state(catalogue, unused=unlisted)
        warn(f"{table_name} has no row for {len(unlisted):,} images, such as {unlisted[0]}.")

    name_column = columns.find(options.name) if options.name else image_column
    catalogue.names = Strings.of(map(as_id, columns.cells[name_column]))
    extra_columns = [columns.find(name) for name in options.extra or () if name]
    if options.label is not False:
        used = {image_column, name_column, *extra_columns}
        unused = [
            name for name in columns.cells if name not in used and not columns.is_filler(name)
        ]
        label_columns = [columns.find(name) for name in options.label_names] or unused
        add_label_columns(catalogue, columns, label_columns, options)
        if label_columns:
            noun = "column" if len(label_columns) == 1 else "columns"
            where = os.path.basename(table_name)
            state(catalogue, f"the {noun} {format_names(label_columns, 3)} of {where}")
        else:
            _label_by_folder(catalogue, paths, is_asked=options.label is True)
    for name in options.extra or ():
        add_extra_field(catalogue, name, columns.numbers_or_text(columns.find(name)))
    return catalogue


def _label_by_folder(catalogue: Catalogue, paths: list[str], is_asked: bool) -> None:
    """Takes, or else offers, the images' folders as the classes of a list that has only names."""
    folders = [os.path.basename(os.path.dirname(path)) or None for path in paths]
    if is_asked and any(folders):
        add_labels(catalogue, folders, "class")
        state(catalogue, FOLDER_NAMES)
    elif len(names := set(filter(None, folders))) > 1 and not are_splits(names):
        catalogue.offer = Offer("Its images are in folders that may be classes", {"label": True})


def _images_of_rows(
    images: Catalogue, matcher: Matcher, columns: Columns, image_column: str
) -> Catalogue:
    """Picks each row's image. A row without one becomes a bad sample."""
    chosen = []
    missing_rows = []
    for row, cell in enumerate(columns.cells[image_column]):
        files = matcher.find(cell)
        if len(files) > 1:
            names = format_names(matcher.names[n] for n in files)
            raise LoaderError(
                f"In {columns.table_name}, {as_id(cell)!r} could be {names}. Give a narrower root."
            )
        if not files:
            missing_rows.append(row)
        chosen.append(files[0] if files else 0)  # A bad sample's image is never read.
    catalogue = images.take(np.array(chosen))
    catalogue.problems.update(dict.fromkeys(missing_rows, f"{images.path} has no such image"))
    return catalogue


def _candidate_images(sheet: Sheet, path: Location | None, root: Any) -> Catalogue:
    """Lists the images that the table may name."""
    if root is not None:
        return images_in(root)
    folders = [path.parent, Path.cwd()] if path else [Path.cwd()]
    for folder in folders:
        if names := _paths_in_cells(sheet, folder):  # Then nothing needs listing.
            paths = Strings.of(os.path.join(folder, name) for name in names)
            return FileReader.of_files(folder, paths, Strings.of(names))
    if path is None:
        raise LoaderError("The table's cells are not paths of images. Give their folder as root.")
    return images_in(path.parent)


def _paths_in_cells(sheet: Sheet, folder: Location) -> list[str]:
    """Lists the image paths in those columns whose first cells lead from `folder` to a file."""

    def is_image_path(cell: Any) -> bool:
        return isinstance(cell, str) and is_image(cell)

    path_columns = set()
    for row in sheet.rows[:_ROWS_PROBED_FOR_PATHS]:
        for n, cell in enumerate(row):
            if is_image_path(cell) and os.path.isfile(os.path.join(folder, cell)):
                path_columns.add(n)
    cells = (row[n] for row in sheet.rows for n in path_columns if n < len(row))
    return list(dict.fromkeys(filter(is_image_path, cells)))


def images_in(root: Any) -> Catalogue:
    """Lists all the images in a folder or an archive, whatever splits or classes it has."""
    data = locate("root", root)
    if isinstance(data, Folder):
        return open_image_folder(data, is_labelled=False)
    options = SourceOptions(label=False)
    format_class = registry.format_of_file(data.paths[0], options)
    source = format_class(data, options).all_images() or open_data(data, options)
    if not isinstance(source, Catalogue):
        raise LoaderError(
            f"root must be a folder or an archive of images, and {data.path} is neither."
        )
    return source
