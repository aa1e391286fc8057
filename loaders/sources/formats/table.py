"""A table with a row per sample, beside the images that it names."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from loaders.errors import LoaderError, did_you_mean, format_names, warn
from loaders.sources.catalogue import Catalogue, FileReader
from loaders.sources.labels import add_labels, add_values, point_out_no_labels
from loaders.sources.listing import is_image
from loaders.sources.matching import Matcher, as_id
from loaders.sources.options import SourceOptions
from loaders.sources.spreadsheet import MISSING, PLAIN_NUMBERS, MixedColumnError, Sheet, as_numbers
from loaders.storage.locations import Location
from loaders.storage.strings import Strings

_PROBED_ROWS = 200
_INDEX_COLUMN = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


def sheet_of_frame(frame: Any) -> Sheet:
    for name in [name for name, count in Counter(frame.columns).items() if count > 1][:1]:
        raise LoaderError(f"The table has two columns called {name!r}.")
    return sheet_of({name: list(frame[name]) for name in frame.columns})


def sheet_of(columns: dict[Any, list[Any]]) -> Sheet:
    """From columns whose cells have their types already."""

    def plain(cell: Any) -> Any:
        cell = cell.tolist() if hasattr(cell, "tolist") else cell
        if isinstance(cell, os.PathLike):
            return os.fspath(cell)
        is_missing = type(cell).__name__ in ("NAType", "NaTType") or (
            isinstance(cell, float) and cell != cell
        )
        return None if is_missing else list(cell) if isinstance(cell, tuple | set) else cell

    rows = [list(map(plain, row)) for row in zip(*columns.values(), strict=True)]
    return Sheet([list(map(str, columns)), *rows], list(range(-1, len(rows))))


def open_table(
    sheet: Sheet,
    path: Location | None,
    options: SourceOptions,
    images_in: Callable[[Any], Catalogue],
) -> Catalogue:
    options.allow_only(
        "a table", "root", "image", "label", "name", "extra", "label_type", "encoding"
    )
    what = str(path or "The table")
    images = images_in(options.root) if options.root is not None else _named_files(sheet, path)
    if images is None and path is None:
        raise LoaderError("The table's cells are not paths of images. Give their folder as root.")
    images = images or images_in(path and path.parent)
    matcher = Matcher(images.names.tolist())
    table = _Columns(sheet, matcher, options, f"{what} and {images.path}", what)
    image = table.image_column()

    ids, found, missing = table.cells[image], [], []
    for index, files in enumerate(map(matcher.find, ids)):
        if len(files) > 1:
            raise LoaderError(
                f"In {what}, {as_id(ids[index])!r} could be "
                f"{format_names(matcher.names[n] for n in files)}. Give a narrower root."
            )
        found.append(files[0] if files else 0)
        if not files:
            missing.append(index)
    result = images.take(np.array(found))
    result.names = Strings.of(
        map(as_id, table.cells[table.known(options.name)] if options.name else ids)
    )
    result.path, result.ignored = path or images.path, {}
    result.problems.update(dict.fromkeys(missing, f"{images.path} has no such image"))
    used = {image, *map(table.known, filter(None, [options.name, *(options.extra or ())]))}
    if options.label is not False:
        others = [name for name in table.cells if name not in used and not table.is_filler(name)]
        table.add_label(result, list(map(table.known, options.label or ())) or others)
    for name in options.extra or ():
        add_values(result, name, table.extra_values(table.known(name)))
    return result


def _named_files(sheet: Sheet, path: Location | None) -> Catalogue | None:
    """If cells are paths as they stand, nothing needs listing."""
    for folder in [path.parent, Path.cwd()] if path else [Path.cwd()]:
        columns = {
            n
            for row in sheet.rows[:20]
            for n, cell in enumerate(row)
            if isinstance(cell, str)
            and is_image(cell)
            and os.path.isfile(os.path.join(folder, cell))
        }
        cells = (row[n] for row in sheet.rows for n in columns if n < len(row))
        if names := list(dict.fromkeys(c for c in cells if isinstance(c, str) and is_image(c))):
            paths = Strings.of(os.path.join(folder, name) for name in names)
            return FileReader.of_files(folder, paths, Strings.of(names))
    return None


def _header(rows: list[list[str]], first_named: int, matcher: Matcher) -> tuple[list[str], int]:
    """The header, if any, and the first sample's row. Its image may be missing, so look above."""
    sample = rows[first_named]
    filled = sum(map(bool, sample))
    naming = {column for column, cell in enumerate(sample) if matcher.find(cell)}
    for n in reversed(range(first_named)):
        alike = {
            column
            for column, (above, cell) in enumerate(zip(rows[n], sample, strict=False))
            if "0" in _shape(above) and _shape(above) == _shape(cell)
        }
        if not (any(map(is_image, rows[n])) or 0 in alike or naming <= alike):
            is_title = sum(map(bool, rows[n])) < min(filled, 2) or len(rows[n]) < filled
            return [] if is_title else rows[n], n + 1
    return [], 0


def _shape(cell: str) -> str:
    """The cell with a 0 in place of each decimal or hexadecimal number."""
    return re.sub(r"[\da-f]+", lambda run: run[0] if run[0].isalpha() else "0", cell)


class _Columns:
    """The cells by column, below any title and header."""

    def __init__(
        self, sheet: Sheet, matcher: Matcher, options: SourceOptions, both: str, what: str
    ) -> None:
        self._matcher, self._options, self._what, self._delimiter = (
            matcher,
            options,
            what,
            sheet.delimiter,
        )
        named = [
            n for n, row in enumerate(sheet.rows[:_PROBED_ROWS]) if any(map(matcher.find, row))
        ]
        if not named:
            shown = (
                f"A row is {sheet.rows[min(1, len(sheet.rows) - 1)]!r:.80}, and a file is "
                f"{matcher.names[0]!r}."
                if sheet.rows
                else "The table is empty."
            )
            raise LoaderError(f"No cell names an image in {both}. {shown}")
        header, first = (
            _header(sheet.rows, named[0], matcher) if sheet.delimiter else (sheet.rows[0], 1)
        )
        is_below_its_like = first > 1 and 1 < sum(map(bool, header)) <= sum(
            map(bool, sheet.rows[first - 2])
        )
        if is_below_its_like and not (options.image or options.label):
            warn(
                f"Line {sheet.lines[first - 1]} of {what}, {format_names(header)}, is taken as the header, "
                "though it could be a sample whose image is missing. If it is the header, name a "
                "column as the option image."
            )
        body = [
            (line, row)
            for line, row in zip(sheet.lines[first:], sheet.rows[first:], strict=True)
            if row != header
        ]
        width = len(header) or max(len(row) for _, row in body)
        for line, row in body:
            if any(row[width:]):
                raise LoaderError(
                    f"Line {line} of {what} has {len(row)} cells, and its header has {width}."
                )
        names = header or [str(n + 1) for n in range(width)]
        self.lines = [line for line, _ in body]
        self.cells: dict[str, list[Any]] = {}
        for n, name in enumerate(names):
            if name and name in self.cells:
                raise LoaderError(f"{what} has two columns called {name!r}.")
            name = name or f"Unnamed: {n}"
            self.cells[name] = [row[n] if n < len(row) else "" for _, row in body]

    def known(self, name: str) -> str:
        found = (
            [name]
            if name in self.cells
            else [n for n in self.cells if n.casefold() == name.casefold()]
        )
        if len(found) != 1:
            raise LoaderError(
                f"{self._what} has no column {name!r}. {did_you_mean(name, self.cells)}"
            )
        return found[0]

    def is_filler(self, name: str) -> bool:
        """Empty, or the row numbers that pandas and R write."""
        cells = list(map(as_id, self.cells[name]))
        return not any(cells) or bool(
            _INDEX_COLUMN.fullmatch(name)
            and all(map(str.isdigit, cells))
            and len(set(cells)) == len(cells)
        )

    def image_column(self) -> str:
        if self._options.image:
            return self.known(self._options.image)
        taken = set(map(self.known, [*(self._options.label or ()), *(self._options.extra or ())]))
        step, scores = max(len(self.lines) // _PROBED_ROWS, 1), {}
        for name in self.cells.keys() - taken:
            cells = self.cells[name][::step]
            files = {found[0] for found in map(self._matcher.find, cells) if found}
            is_named = any(is_image(as_id(cell)) for cell in cells)
            scores[name] = (
                bool(files) and is_named,
                bool(files) and not self.is_filler(name),
                len(files),
            )
        best = max(scores.values(), default=(False, False, 0))
        found = [
            n
            for n in self.cells
            if n in scores and scores[n][:2] == best[:2] and scores[n][2] >= 0.9 * best[2] > 0
        ]
        if len(found) != 1:
            raise LoaderError(
                f"In {self._what}, the images could be named by {format_names(found or self.cells)}. Name "
                "one as the option image."
            )
        return found[0]

    def values(self, name: str, label_type: str | None) -> list[Any]:
        cells = self.cells[name]
        if self._delimiter is None:
            return cells
        if label_type not in ("class", "multi", "text"):
            numbers = as_numbers(
                cells, self.lines, self._delimiter, f"The column {name!r} of {self._what}"
            )
            if numbers is not None:
                return numbers
        return [cell or None for cell in cells]

    def extra_values(self, name: str) -> list[Any]:
        """Numbers if all of the cells are, and else text."""
        try:
            return self.values(name, None)
        except MixedColumnError as error:
            warn(
                f"{error.finding} So the whole column is read as text. {PLAIN_NUMBERS}, or give "
                "the table as a DataFrame, whose columns keep their types."
            )
            return self.values(name, "text")

    def add_label(self, catalogue: Catalogue, names: list[str]) -> None:
        label_type = self._options.label_type
        if len(names) == 1:
            values = self.values(names[0], label_type)
            point_out_no_labels(values, names[0], self._what)
            add_labels(catalogue, values, label_type)
            if catalogue.classes and label_type is None:
                self._point_out_doubts(names[0], catalogue.classes)
        elif names:
            self._add_vectors(catalogue, names, label_type)

    def _add_vectors(self, catalogue: Catalogue, names: list[str], label_type: str | None) -> None:
        try:
            vectors = np.array([self.values(name, None) for name in names], np.float64).T
        except (LoaderError, TypeError, ValueError) as error:
            if self._options.label:
                raise LoaderError(
                    f"As a label, the columns {format_names(names)} must all be numbers: {error}"
                ) from error
            vectors = np.full((1, 1), 2.0)
        is_whole = ~np.isnan(vectors).any(axis=1)
        is_hot = np.isin(vectors[is_whole], (0, 1)).all()
        if not (is_hot or self._options.label):
            raise LoaderError(
                f"In {self._what}, the label could be {format_names(names, 20)}. Name one or several as "
                "the option label, or set label=False."
            )
        for index in np.flatnonzero(~is_whole).tolist():
            catalogue.problems.setdefault(index, "a part of its label is missing")
        if not is_hot or label_type in ("int", "float"):
            add_labels(catalogue, np.nan_to_num(vectors).tolist(), label_type or "float")
            return
        sets = [np.flatnonzero(row == 1).tolist() for row in vectors]
        is_one_hot = (vectors[is_whole].sum(axis=1) == 1).all()
        if label_type == "multi" or (label_type is None and not is_one_hot):
            add_labels(catalogue, sets, "multi", names)
        elif is_one_hot:
            add_labels(catalogue, [found[0] if found else None for found in sets], "class", names)
        else:
            raise LoaderError(
                f"The columns {format_names(names)} of {self._what} do not give each row one class."
            )

    def _point_out_doubts(self, name: str, classes: list[str]) -> None:
        where = f"The column {name!r} of {self._what}"
        words = {word for text in classes for word in re.split(r"[\s,;|]+", text)}
        spellings = Counter(map(_as_it_reads, classes))
        if len(words) < len(classes):
            warn(
                f"{where} is read as {len(classes):,} classes, which are made of {len(words):,} "
                "words. If a row can have several, set label_type='multi', and else 'class'."
            )
        elif twins := [
            text for text in classes if spellings[_as_it_reads(text)] > 1 or text.lower() in MISSING
        ]:
            warn(
                f"{where} has the classes {format_names(twins)}, which read alike or as a missing value. "
                "If that is meant, set label_type='class'."
            )


def _as_it_reads(text: str) -> str:
    """Without case, a full stop, or the ways in which Unicode can spell one letter."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")
