"""Finding the file that a table's cell names."""

import functools
import re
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


def _tail(path: str, folders: int) -> str:
    """The last part of a path, with up to this many of the folders above it."""
    return path if path.count("/") <= folders else "/".join(path.rsplit("/", folders + 1)[1:])


class Matcher:
    """Finds files by ids, which may lack folders, an ending or leading zeros, or have more of them.

    The closest wins. Files are indexed by as many folders as an id has, so that a look-up costs the
    same however many files share a base name.
    """

    def __init__(self, names: list[str]) -> None:
        self.names, self._exact = names, {name: n for n, name in enumerate(names)}
        self._by_bare_tail: dict[int, dict[str, int | list[int]]] = {}
        self._by_loose_tail: dict[int, dict[tuple[str, ...], list[int]]] = {}
        self._found_loosely: dict[str, list[int]] = {}

    def find(self, cell: Any) -> list[int]:
        """The numbers of the files that fit best."""
        name = as_id(cell)
        if name in self._exact:
            return [self._exact[name]]
        if not is_image(name):  # The usual id is the end of a path, without its ending.
            folders = min(name.count("/"), self._most_folders)
            found = self._bare_index(folders).get(_tail(name, folders))
            if found is not None:
                return [found] if isinstance(found, int) else found
        if name not in self._found_loosely:
            self._found_loosely[name] = self._find_loosely(name)
        return self._found_loosely[name]

    @functools.cached_property
    def _bare_names(self) -> list[str]:
        """Each file's path in its plain form, without its ending."""
        joined = "/".join(self.names)
        if joined.isascii() and not re.search(r"\\|\./|//|^/", joined):  # They are plain already.
            return [name.rpartition(".")[0] if is_image(name) else name for name in self.names]
        return ["/".join([*folders, stem]) for folders, stem, _ in map(_parts, self.names)]

    @functools.cached_property
    def _most_folders(self) -> int:
        return max((name.count("/") for name in self._bare_names), default=0)

    def _bare_index(self, folders: int) -> dict[str, int | list[int]]:
        """Files by the end of their bare name. An entry is a list only where several share it."""
        if folders not in self._by_bare_tail:
            index = self._by_bare_tail[folders] = {}
            for n, name in enumerate(self._bare_names):
                tail = _tail(name, folders)
                earlier = index.setdefault(tail, n)
                if isinstance(earlier, list):
                    earlier.append(n)
                elif earlier != n:
                    index[tail] = [earlier, n]
        return self._by_bare_tail[folders]

    def _loose_index(self, folders: int) -> dict[tuple[str, ...], list[int]]:
        if folders not in self._by_loose_tail:
            index = self._by_loose_tail[folders] = defaultdict(list)
            for n, (its_folders, stem, _) in enumerate(map(_parts, self.names)):
                index[_loose(stem), *its_folders[::-1][:folders]].append(n)
        return self._by_loose_tail[folders]

    def _find_loosely(self, name: str) -> list[int]:
        folders, stem, ending = _parts(name)
        key = (_loose(stem), *folders[::-1][: self._most_folders])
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
