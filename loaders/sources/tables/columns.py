"""A table's columns: where its header is, and which column names the images."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from loaders.errors import LoaderError, did_you_mean, format_names, warn
from loaders.sources.listing import is_image
from loaders.sources.options import SourceOptions
from loaders.sources.tables.matching import Matcher, as_id
from loaders.sources.tables.number_forms import PLAIN_NUMBER_ADVICE, MixedColumnError, as_numbers
from loaders.sources.tables.spreadsheet import Sheet

_PROBED_ROWS = 200
_ROW_NUMBER_HEADER = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_RIVAL_SHARE = 0.9
"""A column that names this share as many images as the best one could be the image column too."""


@dataclass
class Columns:
    """A table's cells by column, below any title and header."""

    table_name: str
    cells: dict[str, list[Any]]
    """The columns by their headers, or by "1", "2" and so on if there is no header."""
    lines: list[int]
    """Each row's line in the file."""
    delimiter: str | None
    """None if the cells have their types already."""

    def find(self, name: str) -> str:
        """Finds the column that the user means, whose header may be in another case."""
        if name in self.cells:
            return name
        found = [header for header in self.cells if header.casefold() == name.casefold()]
        if len(found) != 1:
            advice = did_you_mean(name, self.cells)
            raise LoaderError(f"{self.table_name} has no column {name!r}. {advice}")
        return found[0]

    def describe(self, name: str) -> str:
        """Names a column, as the start of a message."""
        return f"The column {name!r} of {self.table_name}"

    def is_filler(self, name: str) -> bool:
        """Says whether a column is empty, or holds the row numbers that pandas and R write."""
        cells = list(map(as_id, self.cells[name]))
        if not any(cells):
            return True
        if not _ROW_NUMBER_HEADER.fullmatch(name):
            return False
        return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)

    def values(self, name: str, label_type: str | None = None) -> list[Any]:
        """Parses a column, as numbers unless it is text or `label_type` takes it as text.

        An empty cell becomes None. Numbers with a few other cells raise MixedColumnError.
        """
        cells = self.cells[name]
        if self.delimiter is None:
            return cells
        if label_type not in ("class", "multi", "text"):
            numbers = as_numbers(cells, self.lines, self.delimiter, self.describe(name))
            if numbers is not None:
                return numbers
        return [cell or None for cell in cells]

    def numbers_or_text(self, name: str) -> list[Any]:
        """Parses a column as numbers if all of its cells are, and else as text."""
        try:
            return self.values(name)
        except MixedColumnError as error:
            warn(
                f"{error.finding} So the whole column is read as text. {PLAIN_NUMBER_ADVICE}, or "
                "give the table as a DataFrame, whose columns keep their types."
            )
            return self.values(name, "text")


def read_columns(
    sheet: Sheet, matcher: Matcher, options: SourceOptions, *, table_name: str, images_path: object
) -> Columns:
    """Separates a sheet's title and header from its samples, and arranges those by column."""
    probed = enumerate(sheet.rows[:_PROBED_ROWS])
    rows_with_images = [n for n, row in probed if any(map(matcher.find, row))]
    if not rows_with_images:
        hint = "The table is empty."
        if sheet.rows:
            example = sheet.rows[min(1, len(sheet.rows) - 1)]
            hint = f"A row is {example!r:.80}, and a file is {matcher.names[0]!r}."
        raise LoaderError(f"No cell names an image in {table_name} and {images_path}. {hint}")
    if sheet.delimiter is None:
        header, first_sample = sheet.rows[0], 1
    else:
        header, first_sample = _find_header(sheet.rows, rows_with_images[0], matcher)
    if not (options.image or options.label_names):
        _warn_if_header_is_doubtful(sheet, header, first_sample, table_name)

    numbered_rows = zip(sheet.lines[first_sample:], sheet.rows[first_sample:], strict=True)
    body = [(line, row) for line, row in numbered_rows if row != header]  # Headers may repeat.
    width = len(header) or max(len(row) for _, row in body)
    for line, row in body:
        if any(row[width:]):
            raise LoaderError(
                f"Line {line} of {table_name} has {len(row)} cells, and its header has {width}."
            )
    cells: dict[str, list[Any]] = {}
    for n, name in enumerate(header or [str(n + 1) for n in range(width)]):
        if name and name in cells:
            raise LoaderError(f"{table_name} has two columns called {name!r}.")
        cells[name or f"Unnamed: {n}"] = [row[n] if n < len(row) else "" for _, row in body]
    return Columns(table_name, cells, [line for line, _ in body], sheet.delimiter)


def _find_header(
    rows: list[list[str]], first_with_image: int, matcher: Matcher
) -> tuple[list[str], int]:
    """Returns the header, which is empty if there is none, and the row of the first sample.

    Samples whose images are missing may come before the first row that names an image. So this
    goes up from that row to the first that does not look like it, which is a header or a title.
    """
    sample = rows[first_with_image]
    sample_cells = _count_filled(sample)
    image_columns = {n for n, cell in enumerate(sample) if matcher.find(cell)}
    for n in reversed(range(first_with_image)):
        row = rows[n]
        alike = _columns_numbered_alike(row, sample)
        is_sample = any(map(is_image, row)) or 0 in alike or image_columns <= alike
        if not is_sample:
            is_title = _count_filled(row) < min(sample_cells, 2) or len(row) < sample_cells
            return ([] if is_title else row), n + 1
    return [], 0


def _count_filled(row: list[Any]) -> int:
    return sum(1 for cell in row if cell)


def _columns_numbered_alike(row: list[str], other: list[str]) -> set[int]:
    """Finds the columns in which two rows differ only in numbers, as img_7 and img_12 do."""
    alike = set()
    for n, (cell, other_cell) in enumerate(zip(row, other, strict=False)):
        shape = _with_numbers_as_zero(cell)
        if "0" in shape and shape == _with_numbers_as_zero(other_cell):
            alike.add(n)
    return alike


def _with_numbers_as_zero(cell: str) -> str:
    """Puts a 0 in place of each decimal or hexadecimal number. Letters alone are no number."""
    return re.sub(r"[\da-f]+", lambda found: found[0] if found[0].isalpha() else "0", cell)


def _warn_if_header_is_doubtful(
    sheet: Sheet, header: list[Any], first_sample: int, table_name: str
) -> None:
    """Warns if the row above the header is as full, since that might be the real header."""
    if first_sample < 2:
        return
    row_above = sheet.rows[first_sample - 2]
    if 1 < _count_filled(header) <= _count_filled(row_above):
        warn(
            f"Line {sheet.lines[first_sample - 1]} of {table_name}, {format_names(header)}, is "
            "taken as the header, though it could be a sample whose image is missing. If it is "
            "the header, name a column as the option image."
        )


class _ImageEvidence(NamedTuple):
    """How well a column names images. Earlier fields count for more."""

    has_file_names: bool = False
    """Whether it names images with their endings, and not by bare ids."""
    is_not_filler: bool = False
    """Row numbers can match images that are called 1.jpg, 2.jpg and so on by chance."""
    image_count: int = 0

    def rivals(self, best: "_ImageEvidence") -> bool:
        """Says whether this is so nearly as good as the best that the user must choose."""
        return (
            self.has_file_names == best.has_file_names
            and self.is_not_filler == best.is_not_filler
            and self.image_count >= _RIVAL_SHARE * best.image_count > 0
        )


def find_image_column(columns: Columns, matcher: Matcher, options: SourceOptions) -> str:
    """Returns the column that was given as `image`, or else the one that clearly names images."""
    if options.image:
        return columns.find(options.image)
    taken = {columns.find(name) for name in (*options.label_names, *(options.extra or ()))}
    candidates = [name for name in columns.cells if name not in taken]
    evidence = {name: _image_evidence(columns, name, matcher) for name in candidates}
    best = max(evidence.values(), default=_ImageEvidence())
    found = [name for name in candidates if evidence[name].rivals(best)]
    if len(found) != 1:
        choices = format_names(found or columns.cells)
        raise LoaderError(
            f"In {columns.table_name}, the images could be named by {choices}. Name one as the "
            "option image."
        )
    return found[0]


def _image_evidence(columns: Columns, name: str, matcher: Matcher) -> _ImageEvidence:
    stride = max(len(columns.lines) // _PROBED_ROWS, 1)
    cells = columns.cells[name][::stride]
    images = {found[0] for found in map(matcher.find, cells) if found}
    if not images:
        return _ImageEvidence()
    return _ImageEvidence(
        has_file_names=any(is_image(as_id(cell)) for cell in cells),
        is_not_filler=not columns.is_filler(name),
        image_count=len(images),
    )
