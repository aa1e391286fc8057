"""A table's rows of cells, from a file as programs and spreadsheets save it, or from columns."""

import csv
import io
import json
import math
import os
import re
from collections import Counter
from typing import Any, NamedTuple

from loaders.errors import LoaderError, warn
from loaders.sources.listing import EXTENSIONS
from loaders.sources.text import WINDOWS_1252, decode_text
from loaders.storage.files import reporting_os_errors
from loaders.storage.locations import Location, open_binary

MAX_LINE_BYTES = 16 * 10**6
_END_OF_FILE_PADDING = "\x1a\0"  # Ctrl-Z and NUL.
_INVISIBLE_CHARACTERS = "\u200b\ufeff"
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?.*(?=\n)')
_DELIMITERS = "\t;,|"
"""In order of preference. A comma also comes in numbers, so it loses to a tab or a semicolon."""
_PROBED_CHARACTERS = 1 << 18
_PROBED_LINES = 200
_MIN_EVEN_SHARE = 0.5
"""A delimiter must cut at least this share of the lines into the same number of cells."""
_IMAGE_NAME_AND_REST = re.compile(
    rf"(.*?(?:{'|'.join(map(re.escape, EXTENSIONS))}))(?:\s+(.*))?", re.IGNORECASE
)
_WORD_BEYOND_ASCII = re.compile(r"\w{0,30}[^\0-\x7f]\w{0,30}")
_LIKE_A_NUMBER = re.compile(r"[-+.\deE]+")

_NumberedRows = list[tuple[int, list[str]]]
"""Rows of cells, each with its line in the file."""


class Sheet(NamedTuple):
    """A table's rows, with any title and header, and without the empty ones."""

    rows: list[list[Any]]
    lines: list[int]
    """Each row's line in the file."""
    delimiter: str | None = None
    """None if the cells have their types already. The first row is then the header."""


def sheet_of_frame(frame: Any) -> Sheet:
    """Makes a sheet of a DataFrame."""
    for name, count in Counter(frame.columns).items():
        if count > 1:
            raise LoaderError(f"The table has two columns called {name!r}.")
    return sheet_of_columns({name: list(frame[name]) for name in frame.columns})


def sheet_of_columns(columns: dict[Any, list[Any]]) -> Sheet:
    """Makes a sheet of columns whose cells have their types already. Its lines count from 0."""
    header = list(map(str, columns))
    rows = [list(map(_as_python_value, row)) for row in zip(*columns.values(), strict=True)]
    return Sheet([header, *rows], list(range(-1, len(rows))))


def _as_python_value(cell: Any) -> Any:
    """Turns NumPy's and pandas's values into plain ones, and a missing value into None."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if isinstance(cell, tuple | set):
        return list(cell)
    is_nan = isinstance(cell, float) and math.isnan(cell)
    if is_nan or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    return cell


def sheet_of_json(data: bytes, encoding: str | None, path: object) -> Sheet:
    """Parses JSON with an object for each row: one on each line, or a list of them."""
    text = _decode(data, encoding, path)
    lines = [text] if text.lstrip().startswith("[") else text.split("\n")
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            value = json.loads(line) if line.strip() else []
        except (ValueError, RecursionError) as error:
            where = f"Line {number} of {path}" if len(lines) > 1 else path
            raise LoaderError(f"{where} is not valid JSON: {error!s:.80}.") from error
        rows += value if isinstance(value, list) else [value]
    if not all(isinstance(row, dict) for row in rows):
        raise LoaderError(f"{path} is not a table: it needs a JSON object for each row.")
    names = dict.fromkeys(name for row in rows for name in row)
    return sheet_of_columns({name: [row.get(name) for row in rows] for name in names})


def sheet_of_text(data: bytes, encoding: str | None, path: object) -> Sheet:
    """Parses a text file of delimited cells, or of `name label` lines."""
    text = _decode(data, encoding, path).rstrip(_END_OF_FILE_PADDING)
    if declared := _EXCEL_DELIMITER_LINE.match(text):
        delimiter = declared[1]
        text = text[declared.end() :]  # Its line feed stays, to keep the line numbers.
    else:
        delimiter = _find_delimiter(text)
    try:
        if delimiter == " ":
            numbered_rows = _split_at_spaces(text)
        else:
            numbered_rows = _split_at_delimiter(text, delimiter)
            _check_quotes_are_closed(text, numbered_rows)
    except csv.Error as error:
        raise LoaderError(f"{path} is not a valid table: {error}.") from error
    filled = [(line, row) for line, row in numbered_rows if any(row)]
    return Sheet([row for _, row in filled], [line for line, _ in filled], delimiter)


def read_lines_within_limit(path: Location) -> bytes:
    """Reads a file's bytes, and stops at the first line that is too long to be a table's."""
    chunks = []
    line_bytes = 0  # Of the line that the chunks so far end in.
    with reporting_os_errors("read", path), open_binary(path) as file:
        while chunk := file.read(MAX_LINE_BYTES):
            first_break = re.search(rb"[\r\n]", chunk)
            line_bytes += first_break.start() if first_break else len(chunk)
            if line_bytes > MAX_LINE_BYTES:
                raise LoaderError(
                    f"{path} is not a table that can be read: it has a line of over "
                    f"{MAX_LINE_BYTES // 10**6} MB, which is the limit."
                )
            if first_break:
                last_break = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
                line_bytes = len(chunk) - last_break - 1
            chunks.append(chunk)
    return b"".join(chunks)


def _decode(data: bytes, encoding: str | None, path: object) -> str:
    """Decodes a table. Windows-1252 is only a guess at its code page, so that gets a notice."""
    try:
        text, used_encoding = decode_text(data, encoding)
    except (UnicodeError, LookupError) as error:
        tried = encoding or getattr(error, "encoding", "Unicode")
        raise LoaderError(
            f"{path} is not {tried} text ({error}). Name its encoding with the option encoding."
        ) from error
    is_guess = encoding is None and used_encoding == WINDOWS_1252
    if is_guess and (word := _WORD_BEYOND_ASCII.search(text)):
        warn(
            f"{path} is not UTF-8, so it is read as Windows-1252, as in {word[0]!r}. If that is "
            "wrong, name its encoding with the option encoding."
        )
    return text


def _find_delimiter(text: str) -> str:
    """Finds the delimiter that cuts most lines into the same number of cells, or else a space.

    csv.Sniffer and CleverCSV cannot do this job. They are misled by a title or a ragged row, by the
    decimal comma in `7;1,5`, or by the list of classes in `7,oak|elm`.
    """
    lines = [line for line in text[:_PROBED_CHARACTERS].split("\n") if line.strip()]
    start = "\n".join(lines[:_PROBED_LINES])
    shares = {delimiter: _even_share(start, delimiter) for delimiter in _DELIMITERS}
    best = max(shares, key=lambda delimiter: shares[delimiter])
    return best if shares[best] >= _MIN_EVEN_SHARE else " "


def _even_share(text: str, delimiter: str) -> float:
    """Measures the largest share of rows that a delimiter cuts into the same number of cells."""
    try:
        widths = Counter(len(row) for _, row in _split_at_delimiter(text, delimiter))
    except csv.Error:
        return 0
    even_rows = max((count for width, count in widths.items() if width > 1), default=0)
    return even_rows / max(widths.total(), 1)


def _split_at_delimiter(text: str, delimiter: str) -> _NumberedRows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, [_clean(cell) for cell in row]) for row in reader]


def _check_quotes_are_closed(text: str, rows: _NumberedRows) -> None:
    """Refuses an open quote, after which csv takes the rest of the file for one cell."""
    last_row = rows[-1][1] if rows else []
    if last_row and "\n" in last_row[-1] and text.count('"') % 2:
        line_before = rows[-2][0] if len(rows) > 1 else 0
        raise csv.Error(f"a quote that opens after line {line_before} is never closed")


def _split_at_spaces(text: str) -> _NumberedRows:
    """Splits `name label` lines.

    A name that ends like an image's may have spaces. What follows it is one label, which may have
    spaces too, unless it is all numbers.
    """
    rows = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        cells = line.split()
        if found := _IMAGE_NAME_AND_REST.fullmatch(line):
            name, rest = found.groups("")
            words = rest.split()
            are_numbers = all(map(_LIKE_A_NUMBER.fullmatch, words))
            cells = [name, *words] if are_numbers else [name, rest]
        rows.append((number, [_clean(cell.strip('"')) for cell in cells]))
    return rows


def _clean(cell: str) -> str:
    cell = cell.strip().strip(_INVISIBLE_CHARACTERS)
    if cell.startswith('="') and cell.endswith('"'):  # ="007" makes Excel keep the zeros.
        return cell[2:-1]
    return cell
