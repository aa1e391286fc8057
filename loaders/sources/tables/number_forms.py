"""Numbers as spreadsheets write them. A form that could be misread is an error, never a guess."""

import re

from loaders.errors import LoaderError

PLAIN_NUMBER_ADVICE = "Write it as a plain number, such as 1234.5"
MISSING_VALUES = {"", "na", "n/a", "nan", "null", "#n/a", "<na>", "-"}

_UNICODE_MINUS = "\u2212"
_BOOLEANS = {"true": 1, "false": 0}
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=e))(e[-+]?[0-9]{1,2})?", re.IGNORECASE)
_WITH_POINT = re.compile(r"[-+]?\d*\.\d+(e[-+]?\d+)?", re.IGNORECASE)
_WITH_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
"""A number such as 1,234, whose comma could be a decimal one or separate thousands."""
_NO_LIST_OF_CLASSES = re.compile(r"[-+]?\d+,0\d|-")
"""The start of a cell such as 3,05 or -3,5, which cannot be a list of two class numbers."""
_FORMATTED_NUMBER = re.compile(r"[-+($€£]*\d[\d.,'\s]*[%)$€£\s]*")
"""A number such as $1,200.50, (12) or 5%, which is recognised and never parsed."""
_LIST_OF_CLASSES = re.compile(r"\d+( \d+)+")


class MixedColumnError(LoaderError):
    """A column holds numbers, but for a few cells."""

    def __init__(self, finding: str) -> None:
        super().__init__(finding)
        self.finding = finding

    def __str__(self) -> str:
        return f"{self.finding} {PLAIN_NUMBER_ADVICE}, or set label_type to 'class' or 'multi'."


def as_numbers(
    cells: list[str], lines: list[int], delimiter: str, column_description: str
) -> list[int | float | None] | None:
    """Parses a column as numbers, with None for a missing value. Returns None for one of text.

    Raises:
        MixedColumnError: The column is numbers but for a few cells.
    """
    present = [cell for cell in cells if cell.lower() not in MISSING_VALUES]
    has_decimal_commas = _has_decimal_commas(present, delimiter)
    numbers = {cell: _parse_number(cell, has_decimal_commas) for cell in set(present)}
    unparsed = [cell for cell in present if numbers[cell] is None]
    if not unparsed:
        return [numbers.get(cell) for cell in cells]
    if _is_text(unparsed, len(present)):
        return None
    line = lines[cells.index(unparsed[0])]
    raise MixedColumnError(
        f"{column_description} holds numbers, but line {line} has {unparsed[0]!r:.80}."
    )


def _has_decimal_commas(cells: list[str], delimiter: str) -> bool:
    """Says whether the commas in a column's numbers can only be decimal commas."""
    if any(map(_WITH_POINT.fullmatch, cells)):
        return False
    if delimiter == ";":  # Spreadsheets use it just where the comma is the decimal sign.
        return True
    with_comma = list(filter(_WITH_COMMA.fullmatch, cells))
    if all(map(_MAYBE_THOUSANDS.fullmatch, with_comma)):
        return False
    if delimiter != ",":
        return True
    # Among plain numbers in a CSV, a quoted "3,5" could be the classes 3 and 5.
    return len(with_comma) == len(cells) or any(map(_NO_LIST_OF_CLASSES.match, with_comma))


def _parse_number(cell: str, has_decimal_commas: bool) -> int | float | None:
    cell = cell.replace(_UNICODE_MINUS, "-")
    if has_decimal_commas:
        cell = cell.replace(",", ".")
    if _INTEGER.fullmatch(cell):
        return int(cell)
    if _FLOAT.fullmatch(cell):
        return float(cell)
    return _BOOLEANS.get(cell.lower())


def _is_text(unparsed: list[str], cell_count: int) -> bool:
    """Says whether a column is mostly words, or its only other cells are lists such as "3 5"."""
    if all(map(_LIST_OF_CLASSES.fullmatch, unparsed)):
        return True
    words = [
        cell
        for cell in unparsed
        if _LIST_OF_CLASSES.fullmatch(cell) or not _FORMATTED_NUMBER.fullmatch(cell)
    ]
    return len(words) > cell_count / 2
