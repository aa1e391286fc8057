"""What a source format declares, and how the format of some data is found.

A format is a subclass of FileFormat, FolderFormat or ObjectFormat, decorated with `register`, in a
module of `formats/` or `layouts/`. `opening.open_data` then does the same for every format:

1. It asks the formats, by precedence, whether they recognise the data.
2. It refuses the options that the format does not take, and makes an instance.
3. It asks the instance which splits it sees, and chooses one.
4. It has the instance open that split.
"""

import dataclasses
import importlib
import itertools
import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Generic, TypeVar

from loaders.errors import LoaderError, StorageError, format_names, warn
from loaders.fields import Field
from loaders.records.base import Source
from loaders.sources import formats, layouts
from loaders.sources.catalogue import Catalogue, Offer
from loaders.sources.folders import File, Folder
from loaders.sources.options import SourceOptions
from loaders.sources.paths import Files, FileStart
from loaders.threads import ThreadPool

CERTAIN = 10
"""The precedence of a format that cannot be mistaken: by magic bytes, a marker file or a type."""
LAST_RESORT = 90
"""The precedence of a format that takes whatever the others leave."""
_PROBING_THREADS = 16
_NO_CLASS = re.compile("ima?g|jpe?g|png|photos|pictures|data|train|files", re.IGNORECASE)
"""A part of the name of a folder that holds all of a dataset's images."""

Data = TypeVar("Data")
DeclaredFields = Mapping[str, Field] | None


class Format(ABC, Generic[Data]):
    """A way in which datasets are kept. An instance stands for one dataset, about to be opened."""

    description: ClassVar[str]
    """What messages call it, such as "a zip archive"."""
    precedence: ClassVar[int]
    """Lower numbers are asked first. A guess lies between CERTAIN and LAST_RESORT.

    Formats may share a number only if no data is recognised by two of them.
    """
    option_names: ClassVar[Collection[str]]
    """The options that it takes, besides `options.COMMON_OPTIONS`."""
    passes_split_on: ClassVar[bool] = False
    """True for a container whose splits only its contents know.

    Its `open` gets the option `split` as the user gave it, to hand on to `opening.open_data`.
    """

    def __init__(
        self, data: Data, options: SourceOptions, declared_fields: DeclaredFields = None
    ) -> None:
        self.data = data
        self.wanted_split = options.split
        # `open` is told the split, so this option is spent, and must not reach any nested data.
        self.options = dataclasses.replace(options, split=None)
        self.declared_fields = declared_fields
        """The types that the user gave. They matter only to formats that infer their fields."""

    @classmethod
    @abstractmethod
    def recognises(cls, data: Any, options: SourceOptions, /) -> bool:
        """Says whether the data is in this format. It may raise LoaderError for a near miss."""

    def layout_name(self, inner: str) -> str:
        """Names the layout of what was opened. `inner` is that of any data that this holds."""
        return inner or self.description

    def splits(self) -> list[str]:
        """Names the splits in the data. A format that can see any takes the option "split"."""
        return []

    @abstractmethod
    def open(self, split: str | None) -> Source:
        """Opens one of `splits()`, or all of the data if there are none."""


class FileFormat(Format[Files]):
    """A format of one file, or of a set of shards. `recognises` gets each file's FileStart."""

    shard_suffixes: ClassVar[tuple[str, ...]] = ()
    """The lower-case endings by which its shards are found in a folder or a list."""
    takes_many_files: ClassVar[bool] = False
    many_files_advice: ClassVar[str] = "Give one of them."

    def all_images(self) -> Catalogue | None:
        """Lists an archive's images, in all of its splits, for a table to choose from.

        A format that is no archive returns None, and is opened as usual.
        """
        return None


class FolderFormat(Format[Folder]):
    """A layout of files in a folder. `recognises` gets the Folder."""


class PublishedLayout(FolderFormat):
    """A layout whose subfolders would be false classes, so it is read by its path alone."""

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        return not options.wants_all_images() and cls.is_in(folder)

    @classmethod
    @abstractmethod
    def is_in(cls, folder: Folder) -> bool:
        """Says whether the folder has this layout. It should not list the whole tree."""


class LabelsBeside(FolderFormat):
    """Labels in files near a folder of images.

    That folder is a right dataset without them too, and programs rely on its fields. So they are
    read only if `is_wanted`, and else they are offered.
    """

    goes_with_classes: ClassVar[bool] = False
    """Whether it is looked for, unasked, even if several subfolders have images."""

    def __init__(
        self, data: Folder, options: SourceOptions, declared_fields: DeclaredFields = None
    ) -> None:
        super().__init__(data, options, declared_fields)
        self.files = self.label_files(data)

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        if options.asks_for_values():
            return bool(cls.label_files(folder))
        if options.wants_all_images():
            return False
        if not cls.goes_with_classes and len(folder.image_subfolders()) > 1:
            return False
        try:
            return bool(cls.label_files(folder))
        except StorageError:
            raise
        except LoaderError as error:  # A stray file must not keep the images from opening.
            warn(f"{error} So no labels are taken from it.")
            return False

    @classmethod
    @abstractmethod
    def label_files(cls, folder: Folder) -> list[File]:
        """Finds the files that have the labels, if there are any."""

    def offer(self) -> Offer | None:
        return Offer(f"It has labels in {self.files[0]}", {"label": True}, is_sure=True)

    def is_wanted(self) -> bool:
        """Whether the options ask for labels, or the folder alone would give one false class."""
        folder = self.data
        if self.options.asks_for_values() or self.wanted_split:
            return True
        names = folder.image_subfolders()
        if len(names) != 1 or not _NO_CLASS.search(names[0]):
            return False
        # In an archive, a folder that wraps all the images is looked through, and is no class.
        is_alone = len(folder.entries.subfolders) == 1
        offer = self.offer()
        is_wrapper = folder.is_in_archive and is_alone and not folder.is_split
        return bool(offer and offer.is_sure) and not is_wrapper


class ObjectFormat(Format[Any]):
    """A type of Python object. `recognises` gets the object."""

    is_stored: ClassVar[bool] = True
    """False if only the user's code can give the samples, so that the Loader cannot run on it."""


FormatClass = TypeVar("FormatClass", bound=Format[Any])
FORMATS: list[type[Format[Any]]] = []


def register(format_class: type[FormatClass]) -> type[FormatClass]:
    """Adds a format to those that are asked. It is used as a class decorator."""
    for attribute in ("description", "precedence", "option_names"):
        if not hasattr(format_class, attribute):
            raise TypeError(f"The format {format_class.__name__} must declare {attribute}.")
    FORMATS.append(format_class)
    return format_class


def import_formats() -> None:
    """Imports every module of `formats/` and `layouts/`, so that each registers its formats."""
    for package in (formats, layouts):
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")


def shard_suffixes() -> tuple[str, ...]:
    """Collects the endings of all formats' shards."""
    file_formats = [found for found in FORMATS if issubclass(found, FileFormat)]
    return tuple(suffix for found in file_formats for suffix in found.shard_suffixes)


def _first_to_recognise(
    candidates: list[type[FormatClass]], data: Any, options: SourceOptions
) -> type[FormatClass]:
    in_order = sorted(candidates, key=lambda found: found.precedence)
    for precedence, equals in itertools.groupby(in_order, lambda found: found.precedence):
        matches = [found for found in equals if found.recognises(data, options)]
        if len(matches) > 1:
            names = format_names(sorted(found.__name__ for found in matches))
            raise TypeError(
                f"The formats {names} recognise the same data, so they cannot share the "
                f"precedence {precedence}."
            )
        if matches:
            return matches[0]
    raise AssertionError("Each kind of format has a last resort, which recognises anything.")


def format_of_object(data: Any, options: SourceOptions) -> type[ObjectFormat]:
    """Finds the format of anything that is not a path."""
    candidates = [found for found in FORMATS if issubclass(found, ObjectFormat)]
    return _first_to_recognise(candidates, data, options)


def format_of_folder(
    folder: Folder, options: SourceOptions, after: type[Format[Any]] | None = None
) -> type[FolderFormat]:
    """Finds a folder's format. `after` is one that was found and then passed over."""
    candidates = [found for found in FORMATS if issubclass(found, FolderFormat)]
    if after:
        candidates = [found for found in candidates if found.precedence > after.precedence]
    return _first_to_recognise(candidates, folder, options)


def format_of_file(file: str, options: SourceOptions) -> type[FileFormat]:
    """Finds one file's format, by its first bytes and its name."""
    candidates = [found for found in FORMATS if issubclass(found, FileFormat)]
    return _first_to_recognise(candidates, FileStart(file), options)


def format_of_files(files: Files, options: SourceOptions) -> type[FileFormat]:
    """Finds the one format that all of the files are in."""
    with ThreadPool(_PROBING_THREADS) as pool:  # Each file may cost a round trip.
        each_format = pool.map(lambda file: format_of_file(file, options), files.paths)
        examples = dict(zip(each_format, files.paths, strict=True))
    if len(examples) > 1:
        raise LoaderError(
            f"{files.path} mixes kinds of file, such as {format_names(examples.values())}. Give a "
            "narrower pattern."
        )
    [found] = examples
    if len(files.paths) > 1 and not found.takes_many_files:
        raise LoaderError(
            f"{files.path} matches {len(files.paths):,} files, which are not shards of a known "
            f"kind. {found.many_files_advice}"
        )
    return found
