"""Text tables, as programs and spreadsheets save them."""

import codecs
import csv
import io
import re
from collections import Counter
from typing import Any, NamedTuple

from loaders.errors import LoaderError, warn
from loaders.sources.listing import EXTENSIONS
from loaders.storage.files import reporting_os_errors
from loaders.storage.locations import Location, open_binary

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DELIMITERS, _SNIFFED_LINES = "\t;,|", 200
_NAME_FIRST = re.compile(
    rf"(.*?(?:{'|'.join(map(re.escape, EXTENSIONS))}))(?:\s+(.*))?", re.IGNORECASE
)
MAX_LINE_BYTES = 16 * 10**6
PLAIN_NUMBERS = "Write it as a plain number, such as 1234.5"
MISSING = {"", "na", "n/a", "nan", "null", "#n/a", "<na>", "-"}


class Sheet(NamedTuple):
    """Rows without the empty ones, each with its line in the file."""

    rows: list[list[Any]]
    lines: list[int]
    delimiter: str | None = None
    """None if the cells are not text that is still to be understood."""


def read_sheet(path: Location, encoding: str | None) -> Sheet:
    text = _decoded(_read_checking_lines(path), encoding, path)
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a\0")
    if hint := re.match(r'"?sep=(.)"?.*\n', text):  # Excel's.
        text = text[hint.end() - 1 :]
    delimiter = hint[1] if hint else _delimiter(text)
    try:
        found = _split_at_spaces(text) if delimiter == " " else _parsed(text, delimiter)
    except csv.Error as error:
        raise LoaderError(f"{path} is not a valid table: {error}.") from error
    found = [(line, row) for line, row in found if any(row)]
    return Sheet([row for _, row in found], [line for line, _ in found], delimiter)


def _read_checking_lines(path: Location) -> bytes:
    """The file's bytes. It stops at the first line that is too long to be a table's."""
    chunks, line_bytes = [], 0
    with reporting_os_errors("read", path), open_binary(path) as file:
        while chunk := file.read(MAX_LINE_BYTES):
            first_break = re.search(rb"[\r\n]", chunk)
            if line_bytes + (first_break.start() if first_break else len(chunk)) > MAX_LINE_BYTES:
                raise LoaderError(
                    f"{path} is not a table that can be read: it has a line of over "
                    f"{MAX_LINE_BYTES // 10**6} MB, which is the limit."
                )
            last_break = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
            line_bytes = len(chunk) - last_break - 1 + (0 if first_break else line_bytes)
            chunks.append(chunk)
    return b"".join(chunks)


def _decoded(data: bytes, encoding: str | None, path: Location) -> str:
    encoding = encoding or next(
        (name for mark, name in _MARKS.items() if data.startswith(mark)), None
    )
    if encoding is None and b"\0" in data[:200]:
        encoding = "utf-16-le" if data[1:200:2].count(0) > data[:200:2].count(0) else "utf-16-be"
    try:
        return data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        try:
            text = data.decode("ascii" if encoding else "cp1252")
        except UnicodeError:
            text = None
        if encoding or text is None:
            raise LoaderError(
                f"{path} is not {encoding or 'UTF-8'} text ({error}). Name its encoding."
            ) from error
    word = re.search(r"\w{0,30}[^\0-\x7f]\w{0,30}", text)
    warn(
        f"{path} is not UTF-8, so it is read as Windows-1252, as in {word and word[0]!r}. The "
        "option encoding names another."
    )
    return text


def _delimiter(text: str) -> str:
    """The one that cuts most lines into the same number of cells. Commas also come in numbers."""
    start = "\n".join(
        [line for line in text[: 1 << 18].split("\n") if line.strip()][:_SNIFFED_LINES]
    )
    scores = {}
    for delimiter in _DELIMITERS:
        try:
            widths = Counter(len(row) for _, row in _parsed(start, delimiter, strict=False))
        except csv.Error:
            continue
        usual = max((count for width, count in widths.items() if width > 1), default=0)
        scores[delimiter] = usual / max(widths.total(), 1)
    best = max(scores, key=scores.__getitem__, default=",")
    return best if scores.get(best, 0) >= 0.5 else " "


def _parsed(text: str, delimiter: str, strict: bool = True) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [_clean(cell) for cell in row]) for row in reader]
    if strict and rows and rows[-1][1] and text.count('"') % 2 and "\n" in rows[-1][1][-1]:
        raise csv.Error(
            f"a quote that opens after line {rows[-2][0] if rows[1:] else 0} is never closed"
        )
    return rows


def _split_at_spaces(text: str) -> list[tuple[int, list[str]]]:
    """`name label` lines.

    A name that ends like an image's may have spaces, and so may one label.
    """
    rows = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        cells = line.split()
        if found := _NAME_FIRST.fullmatch(line):
            rest = (found[2] or "").split()
            cells = [
                found[1],
                *(rest if all(re.fullmatch(r"[-+.\deE]+", c) for c in rest) else [found[2]]),
            ]
        rows.append((number, [_clean(cell.strip('"')) for cell in cells]))
    return rows


def _clean(cell: str) -> str:
    cell = cell.strip().strip("\u200b\ufeff")
    return (
        cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell
    )  # ="007" keeps zeros.


class MixedColumnError(LoaderError):
    """A column holds numbers, but for a few cells."""

    def __init__(self, finding: str) -> None:
        super().__init__(finding)
        self.finding = finding

    def __str__(self) -> str:
        return f"{self.finding} {PLAIN_NUMBERS}, or set label_type to 'class' or 'multi'."


def as_numbers(cells: list[str], lines: list[int], delimiter: str, what: str) -> list[Any] | None:
    """None if the column is text. One that is numbers but for a few cells is an error."""
    present = [cell for cell in cells if cell.lower() not in MISSING]
    has_point = any(re.fullmatch(r"[-+]?\d*\.\d+(e[-+]?\d+)?", cell, re.I) for cell in present)
    commas = [cell for cell in present if re.fullmatch(r"[-+]?\d+,\d+(e[-+]?\d+)?", cell, re.I)]
    is_decimal = not has_point and (
        delimiter == ";" or any(not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", c) for c in commas)
    )
    is_decimal &= (
        delimiter != ","
        or any(re.match(r"[-+]?\d+,0\d|-", cell) for cell in commas)
        or len(commas) == len(present)
    )

    def number(cell: str) -> Any:
        cell = cell.replace("\u2212", "-").replace(",", "." if is_decimal else ",")
        if re.fullmatch(r"[-+]?[0-9]{1,18}", cell):
            return int(cell)
        if re.fullmatch(
            r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=e))(e[-+]?[0-9]{1,2})?", cell, re.I
        ):
            return float(cell)
        return {"true": 1, "false": 0}.get(cell.lower())

    known = {cell: number(cell) for cell in set(present)}
    odd = [cell for cell in present if known[cell] is None]
    looks_numeric = [
        cell
        for cell in odd
        if re.fullmatch(r"[-+($€£]*\d[\d.,'\s]*[%)$€£\s]*", cell)
        and not re.fullmatch(r"\d+( \d+)+", cell)
    ]
    if (
        odd
        and (len(odd) - len(looks_numeric)) * 2 <= len(present)
        and not all(re.fullmatch(r"\d+( \d+)+", cell) for cell in odd)
    ):
        raise MixedColumnError(
            f"{what} holds numbers, but line {lines[cells.index(odd[0])]} has {odd[0]!r:.80}."
        )
    return None if odd else [known.get(cell) for cell in cells]
