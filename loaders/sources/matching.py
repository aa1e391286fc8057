"""Finding the file that a table's cell names."""

import functools
import unicodedata
from collections import defaultdict
from typing import Any

from loaders.sources.listing import is_image


def as_id(cell: Any) -> str:
    """Spreadsheets and pandas turn ids into numbers, and those into floats."""
    return str(
        int(cell) if isinstance(cell, float) and cell.is_integer() else "" if cell is None else cell
    )


def _parts(name: str) -> tuple[list[str], str, str]:
    """Folders, stem and ending."""
    *folders, base = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    stem, _, ending = base.rpartition(".") if is_image(base) else (base, "", "")
    return [folder for folder in folders if folder not in ("", ".", "..")], stem, ending


def _loose(stem: str) -> str:
    number = stem.removesuffix(".0")
    return (
        str(int(number))
        if number.isascii() and number.isdigit() and len(number) < 99
        else stem.casefold()
    )


class Matcher:
    """An id may lack folders, an ending or leading zeros, or have more of them.

    The closest wins.
    """

    def __init__(self, names: list[str]) -> None:
        self.names, self._exact = names, {name: n for n, name in enumerate(names)}

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for n, name in enumerate(self.names):
            found[_loose(_parts(name)[1])].append(n)
        return found

    def find(self, cell: Any) -> list[int]:
        name = as_id(cell)
        if name in self._exact:
            return [self._exact[name]]
        folders, stem, ending = _parts(name)
        ranked = defaultdict(list)
        for n in self._by_stem.get(_loose(stem), ()):
            its_folders, its_stem, its_ending = _parts(self.names[n])
            shared = list(zip(reversed(folders), reversed(its_folders), strict=False))
            if all(a == b for a, b in shared) and ending.lower() in ("", its_ending.lower()):
                ranked[len(shared), stem == its_stem, ending == its_ending].append(n)
        return ranked[max(ranked)] if ranked else []
