"""Opening whatever the user gave as data: find its format, choose a split, and apply options."""

import dataclasses
import os
import time
from collections.abc import Mapping
from typing import Any

from loaders.errors import LoaderError, check_length
from loaders.records.base import Origin, Reader, Source
from loaders.sources import registry, shards
from loaders.sources.adapting import Classes, apply_common_options
from loaders.sources.catalogue import Catalogue
from loaders.sources.formats.python import ObjectSource, with_declared_fields
from loaders.sources.holder import SourceHolder
from loaders.sources.options import ALL_OPTIONS, SourceOptions
from loaders.sources.paths import Files, Folder, expand_pattern
from loaders.sources.registry import DeclaredFields, Format
from loaders.sources.splits import choose_split, files_by_split, training_split_beside
from loaders.storage.locations import as_location, is_folder

_MAX_CLASSES = 10**8


def open_reader(data: Any) -> Reader:
    """Opens data that can be read in any order, as the Loader needs."""
    is_path_or_open = isinstance(data, str | os.PathLike | Source | SourceHolder)
    if not is_path_or_open and not registry.format_of_object(data, SourceOptions()).is_stored:
        raise LoaderError(
            f"Expected the path of a record file or an image folder, not a {type(data).__name__}. "
            "loaders.write turns any dataset or iterable into a record file."
        )
    source = data.__source__() if isinstance(data, SourceHolder) else open_source(data)
    if not isinstance(source, Reader):
        raise LoaderError(f"{source.path} can only be read in order. loaders.write converts it.")
    return source


def open_source(data: Any, fields: DeclaredFields = None, **given: Any) -> Source:
    """Opens anything that can be written, with the options of `loaders.Dataset`.

    `fields` replaces the types that would be inferred.
    """
    options = SourceOptions.of(given)
    start_s = time.perf_counter()
    if isinstance(data, SourceHolder):
        if data.fields != data.__source__().fields:
            raise LoaderError("A Dataset with chosen fields cannot be a source. Give its path.")
        data = data.__source__()
    if isinstance(data, Source):
        options.allow_only("data that is already open")
        source = data
    else:
        source = open_data(data, options, fields)

    # A catalogue's classes were found just now, so they may differ from split to split.
    has_new_labels = source is not data and isinstance(source, Catalogue)
    classes = None
    if options.classes is not None:
        classes = _given_classes(options.classes)
    elif has_new_labels and source.classes:
        classes = _training_classes(data, source, options)
    result = apply_common_options(source, options, classes, has_new_labels)

    if result is not data:
        result.origin = _origin(data, source, options)
    if has_new_labels and isinstance(result, Reader):
        result.listing_s = time.perf_counter() - start_s
    if fields is None or isinstance(source, ObjectSource):
        return result
    return with_declared_fields(result, fields)


def open_data(data: Any, options: SourceOptions, fields: DeclaredFields = None) -> Source:
    """Finds the format of a path, a Folder, some Files or an object, and opens the wanted split.

    This is the only place where a split is chosen. A format that merely holds other data, such as
    a folder of shards, calls this again for its contents. The common options are not applied here.
    """
    if isinstance(data, str | os.PathLike):
        data = locate("The data", data)
    format_class = _format_of(data, options)
    options.allow_only(format_class.description, format_class.option_names)
    dataset = format_class(data, options, fields)
    if dataset.passes_split_on:
        return dataset.open(options.split)

    splits = dataset.splits()
    data_name = data.path if isinstance(data, Folder | Files) else "The dataset"
    source = dataset.open(choose_split(data_name, splits, options.split))
    if splits:
        source.splits = splits
    return source


def locate(argument_name: str, path: Any) -> Folder | Files:
    """Finds the folder or the files that a user's path or pattern names."""
    absolute = as_location(argument_name, path).absolute()
    if is_folder(absolute):
        return Folder(absolute)
    return Files(absolute, expand_pattern(absolute))


def _format_of(data: Any, options: SourceOptions) -> type[Format[Any]]:
    if isinstance(data, Folder):
        return registry.format_of_folder(data, options)
    if not isinstance(data, Files):
        return registry.format_of_object(data, options)
    if _SplitFiles.recognises(data, options):
        return _SplitFiles
    if is_folder(data.path):
        shards.warn_of_missing_shards(data.paths)
    return registry.format_of_files(data, options)


class _SplitFiles(Format[Files]):
    """Files of any format whose names give their splits, such as train-0.tar and val-0.tar.

    It is not registered, since it is asked about all of the files at once, before any is read.
    """

    description = "a set of shards"
    option_names = ALL_OPTIONS

    @classmethod
    def recognises(cls, files: Files, options: SourceOptions) -> bool:
        splits = files_by_split(files.paths)
        if len(splits) == 1:  # The name alone may be chance, and an archive may hold the splits.
            return bool(options.split) and is_folder(files.path)
        return len(splits) > 1

    def splits(self) -> list[str]:
        return list(files_by_split(self.data.paths))

    def open(self, split: str | None) -> Source:
        assert split is not None
        paths = files_by_split(self.data.paths)[split]
        return open_data(Files(self.data.path, paths), self.options)


def _given_classes(given: Any) -> Classes:
    """Reads the option `classes`: a list of names, or data that has classes."""
    if isinstance(given, SourceHolder):
        return Classes.of(given.__source__())
    if isinstance(given, str | os.PathLike):
        return Classes.of(open_source(given))
    names = getattr(given, "classes", given)
    check_length("classes", names, _MAX_CLASSES)
    if not hasattr(names, "__len__") or isinstance(names, set | Mapping) or not len(names):
        raise LoaderError(
            f"classes must be a list of names, or the training data, not {given!r:.60}."
        )
    if len(set(map(str, names))) < len(names):
        raise LoaderError("classes has a name twice. Each class needs a name of its own.")
    return Classes(list(map(str, names)))


def _training_classes(data: Any, source: Source, options: SourceOptions) -> Classes | None:
    """Reads the classes of the training split, if `source` is another split of the same data."""
    training = training_split_beside(source.splits, options.split)
    if training is None:
        return None
    training_options = dataclasses.replace(options, split=training)
    return Classes.of(open_source(data, **training_options.given()))


def _origin(data: Any, source: Source, options: SourceOptions) -> Origin | None:
    """Describes how to open the data again, if a path and plain options can say it."""
    origin = source.origin
    if isinstance(data, str | os.PathLike):
        origin = Origin(str(as_location("The data", data).absolute()), {})
    plain_options = options.as_json()
    if origin is None or plain_options is None:
        return None
    return Origin(origin.path, origin.options | plain_options)
