"""A folder on disk, in object storage or inside an archive, as a layout is shown it."""

import functools
import os
from collections import Counter
from collections.abc import Iterable

import numpy as np

from loaders.errors import LoaderError, warn
from loaders.sources import listing
from loaders.sources.catalogue import Catalogue, FileReader
from loaders.sources.listing import FolderContents, Tree
from loaders.sources.text import check_is_no_lfs_pointer
from loaders.storage.files import reporting_os_errors
from loaders.storage.locations import Location, is_folder, open_binary
from loaders.storage.strings import Strings


class Folder:
    """A folder, whose tree is listed when a format first asks for it.

    The names that its methods take and give are paths from it.
    """

    is_in_archive = False

    def __init__(self, path: Location, is_split: bool = False) -> None:
        self.path = path
        """For a folder inside an archive, this is the archive's."""
        self.is_split = is_split
        """Whether it is itself a split, such as train/, so that its subfolders are none."""
        self._children: dict[str, Folder | None] = {}

    @property
    def name(self) -> str:
        return self.path.name

    @functools.cached_property
    def tree(self) -> Tree:
        """All that is in and below the folder."""
        return listing.list_tree(self.path)

    @functools.cached_property
    def entries(self) -> listing.Entries:
        """What is directly in the folder, apart from images. It does not list the tree."""
        return listing.entries_of(self.path)

    @functools.cached_property
    def parent(self) -> "Folder | None":
        """The folder above, if there is one that may be listed."""
        parent = Folder(self.path.parent)
        try:
            return parent if parent.path != self.path and any(parent.entries) else None
        except LoaderError:
            return None

    def child(self, name: str, is_split: bool = False) -> "Folder":
        return Folder(self.path / name, is_split)

    def find(self, *names: str) -> "Folder | None":
        """Gives the first of these folders that exists. Case does not count, and .. goes up."""
        return next(filter(None, map(self._find, names)), None)

    def find_file(self, *names: str) -> "File | None":
        """Gives the first of these files that exists, as `find` does. It finds no image."""
        for name in names:
            above, _, base = name.rpartition("/")
            folder = self._find(above)
            if folder and (found := _in_any_case(base, folder.entries.files)):
                return File(folder, found)
        return None

    def other_files(self) -> list[str]:
        """Lists the files in and below it that are not named like images."""
        return listing.other_files(self.tree, sorted(self.tree))

    def image_subfolders(self) -> list[str]:
        """Lists the subfolders that have an image in or below them."""
        with_images = (name for name, contents in self.tree.items() if name and contents.images)
        return sorted({name.partition("/")[0] for name in with_images})

    def images(self, folders: list[str] | None = None) -> Catalogue:
        """Lists the images of these folders of the tree, or of all of them, without labels."""
        folders = sorted(self.tree) if folders is None else folders
        paths = Strings(listing.joined_image_paths(self.tree, folders, root=str(self.path)))
        names = Strings(listing.joined_image_paths(self.tree, folders))
        reader = FileReader.of_files(self.path, paths, names)
        if len(reader) and reader.is_remote:
            sizes_bytes = [size for name in folders for size in self.tree[name].image_bytes]
            reader.places["length"] = sizes_bytes
        return reader

    def files(self, names: list[str]) -> Catalogue:
        """Lists these files, which must exist, as if each were an image."""
        paths = Strings.of(os.path.join(self.path, name) for name in names)
        return FileReader.of_files(self.path, paths, Strings.of(names))

    def read(self, name: str, most_bytes: int = -1) -> bytes:
        with reporting_os_errors("read", self.path / name), open_binary(self.path / name) as file:
            return file.read(most_bytes)

    def describe(self, name: str = "") -> str:
        """Names the folder, or a file in it, for a message."""
        return str(self.path / name if name else self.path)

    def _find(self, name: str) -> "Folder | None":
        folder: Folder | None = self
        for part in name.split("/"):
            if folder and part not in ("", "."):
                folder = folder.parent if part == ".." else folder.subfolder(part)
        return folder

    def subfolder(self, name: str) -> "Folder | None":
        """Gives a folder directly in this one. It is kept, so that it is listed only once."""
        if name not in self._children:
            found = _in_any_case(name, self.entries.subfolders)
            self._children[name] = self.child(found) if found else None
        return self._children[name]


class File:
    """A file that describes images, such as a list of their labels."""

    def __init__(self, folder: Folder, name: str) -> None:
        self.folder = folder
        self.name = name

    @classmethod
    def at(cls, path: Location) -> "File":
        return cls(Folder(path.parent), path.name)

    def read(self, most_bytes: int = -1) -> bytes:
        data = self.folder.read(self.name, most_bytes)
        check_is_no_lfs_pointer(data, self)
        return data

    def __str__(self) -> str:
        return self.folder.describe(self.name)


class Archive:
    """The members of one or more zip or tar files, which together make one tree."""

    def __init__(self, members: Catalogue) -> None:
        self.members = members
        names = members.names.tolist()
        self.tree = listing.tree_of(names)
        self._numbers = {name: number for number, name in enumerate(names)}
        self._repeated: dict[str, list[int]] = {}
        """The numbers of the members of each name that several archives have."""
        if len(self._numbers) < len(names):
            self._note_repeats(names)

    def take(self, names: Iterable[str]) -> Catalogue:
        """Picks members. A name that is given again stands for the next member of that name."""
        remaining = {name: iter(numbers) for name, numbers in self._repeated.items()}
        numbers = [
            next(remaining[name], self._numbers[name]) if name in remaining else self._numbers[name]
            for name in names
        ]
        return self.members.take(np.array(numbers, np.int64))

    def _note_repeats(self, names: list[str]) -> None:
        counts = Counter(filter(listing.is_image, names))
        for number, name in enumerate(names):
            if counts[name] > 1:
                self._repeated.setdefault(name, []).append(number)
        files = self.members.places["file"].tolist()
        for name, numbers in self._repeated.items():
            if len({files[number] for number in numbers}) < len(numbers):
                raise LoaderError(f"{self.members.path} has more than one {name}.")
        if self._repeated:
            warn(
                f"{len(self._repeated):,} names, such as {next(iter(self._repeated))}, recur in "
                f"several files of {self.members.path}. Each member is taken as a sample."
            )


class ArchiveFolder(Folder):
    """A folder of an archive, read as if the archive were unpacked."""

    is_in_archive = True

    def __init__(self, archive: Archive, top: str = "", is_split: bool = False) -> None:
        super().__init__(archive.members.path, is_split)
        self._archive = archive
        self._top = top
        self._prefix = f"{top}/" if top else ""

    @property
    def name(self) -> str:
        return self._top.rpartition("/")[2] or self.path.name.partition(".")[0]

    @functools.cached_property
    def tree(self) -> Tree:
        tree = {
            name[len(self._prefix) :]: contents
            for name, contents in self._archive.tree.items()
            if f"{name}/".startswith(self._prefix)
        }
        tree[""] = tree[""]._replace(hidden=self._archive.tree[""].hidden)  # It counts them all.
        return tree

    @functools.cached_property
    def entries(self) -> listing.Entries:
        contents: FolderContents = self._archive.tree[self._top]
        return listing.Entries(contents.subfolders, listing.split_names(contents.others))

    @functools.cached_property
    def parent(self) -> Folder | None:
        """Above the archive's own top is the folder that the archive is in."""
        if self._top:
            return ArchiveFolder(self._archive, self._top.rpartition("/")[0])
        return Folder(self.path) if is_folder(self.path) else Folder(self.path).parent

    def child(self, name: str, is_split: bool = False) -> Folder:
        return ArchiveFolder(self._archive, self._prefix + name, is_split)

    def images(self, folders: list[str] | None = None) -> Catalogue:
        folders = sorted(self.tree) if folders is None else folders
        return self.files(listing.split_names(listing.joined_image_paths(self.tree, folders)))

    def files(self, names: list[str]) -> Catalogue:
        members = self._archive.take(self._prefix + name for name in names)
        members.names = Strings.of(names)
        return members

    def read(self, name: str, most_bytes: int = -1) -> bytes:
        data = self.files([name]).read("image", 0)
        return data if most_bytes < 0 else data[:most_bytes]

    def describe(self, name: str = "") -> str:
        inside = (self._prefix + name).rstrip("/")
        return f"{inside} in {self.path}" if inside else str(self.path)


def member_name(name: str) -> str:
    """Drops the empty and "." parts from a path in an archive."""
    return "/".join(part for part in name.split("/") if part not in ("", "."))


def _in_any_case(name: str, names: list[str]) -> str | None:
    if name in names:
        return name
    return next((other for other in names if other.lower() == name.lower()), None)
