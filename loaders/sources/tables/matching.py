"""Finding the file that a table's cell names."""

import functools
import re
import unicodedata
from collections import defaultdict
from typing import Any

from loaders.sources.listing import is_image

_MAX_ID_DIGITS = 98
"""Longer ids are compared as text, since int() refuses very long numbers."""


def as_id(cell: Any) -> str:
    """Turns a cell into text. Spreadsheets and pandas may have turned the id 7 into 7.0."""
    if cell is None:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def _parts(name: str) -> tuple[list[str], str, str]:
    """Splits a path of any system into its folders, its stem and its image ending, if any."""
    *folders, base = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    folders = [folder for folder in folders if folder not in ("", ".", "..")]
    if not is_image(base):
        return folders, base, ""
    stem, _, ending = base.rpartition(".")
    return folders, stem, ending


def _loose(stem: str) -> str:
    """Removes what a spreadsheet may change in a stem: case, leading zeros and a closing .0."""
    number = stem.removesuffix(".0")
    if number.isascii() and number.isdigit() and len(number) <= _MAX_ID_DIGITS:
        return str(int(number))
    return stem.casefold()


def _loose_key(stem: str, folders: list[str], max_folders: int) -> tuple[str, ...]:
    innermost_first = folders[::-1]
    return (_loose(stem), *innermost_first[:max_folders])


def _tail(path: str, folders: int) -> str:
    """Returns the last part of a path, with up to this many of the folders above it."""
    if path.count("/") <= folders:
        return path
    return "/".join(path.rsplit("/", folders + 1)[1:])


class Matcher:
    """Finds files by ids, which may lack folders, an ending or leading zeros, or have more of them.

    The closest wins. Files are indexed by as many folders as an id has, so that a look-up costs the
    same however many files share a base name.
    """

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self._exact = {name: n for n, name in enumerate(names)}
        # These two hold an index for each number of folders that some id has had.
        self._by_bare_tail: dict[int, dict[str, int | list[int]]] = {}
        self._by_loose_tail: dict[int, dict[tuple[str, ...], list[int]]] = {}
        self._found_loosely: dict[str, list[int]] = {}

    def find(self, cell: Any) -> list[int]:
        """Returns the indices in `names` of the files that fit a cell best."""
        name = as_id(cell)
        if name in self._exact:
            return [self._exact[name]]
        if not is_image(name):  # The usual id is the end of a path, without its ending.
            folders = min(name.count("/"), self._max_folders)
            found = self._bare_index(folders).get(_tail(name, folders))
            if found is not None:
                return [found] if isinstance(found, int) else found
        if name not in self._found_loosely:
            self._found_loosely[name] = self._find_loosely(name)
        return self._found_loosely[name]

    @functools.cached_property
    def _bare_names(self) -> list[str]:
        """Each file's path, with plain separators and without its ending."""
        joined = "/".join(self.names)
        are_plain = joined.isascii() and not re.search(r"\\|\./|//|^/", joined)
        if are_plain:  # The usual case, which is much quicker.
            return [name.rpartition(".")[0] if is_image(name) else name for name in self.names]
        return ["/".join([*folders, stem]) for folders, stem, _ in map(_parts, self.names)]

    @functools.cached_property
    def _max_folders(self) -> int:
        return max((name.count("/") for name in self._bare_names), default=0)

    def _bare_index(self, folders: int) -> dict[str, int | list[int]]:
        """Indexes files by the end of their bare name. An entry is a list if several share it."""
        if folders not in self._by_bare_tail:
            index: dict[str, int | list[int]] = {}
            for n, name in enumerate(self._bare_names):
                tail = _tail(name, folders)
                earlier = index.setdefault(tail, n)
                if isinstance(earlier, list):
                    earlier.append(n)
                elif earlier != n:
                    index[tail] = [earlier, n]
            self._by_bare_tail[folders] = index
        return self._by_bare_tail[folders]

    def _loose_index(self, folders: int) -> dict[tuple[str, ...], list[int]]:
        """Indexes files by their loose stem and then this many folders, the innermost first."""
        if folders not in self._by_loose_tail:
            index = defaultdict(list)
            for n, (its_folders, stem, _) in enumerate(map(_parts, self.names)):
                index[_loose_key(stem, its_folders, folders)].append(n)
            self._by_loose_tail[folders] = index
        return self._by_loose_tail[folders]

    def _find_loosely(self, name: str) -> list[int]:
        """Finds the files with the most folders in common, then the exact stem, then ending."""
        folders, stem, ending = _parts(name)
        key = _loose_key(stem, folders, self._max_folders)
        index = self._loose_index(len(key) - 1)
        # A file with fewer folders than the id is under a shorter key. More shared folders win.
        for length in range(len(key), 0, -1):
            ranked = defaultdict(list)
            for n in index.get(key[:length], ()):
                _, its_stem, its_ending = _parts(self.names[n])
                if ending.lower() in ("", its_ending.lower()):
                    ranked[stem == its_stem, ending == its_ending].append(n)
            if ranked:
                return ranked[max(ranked)]
        return []
