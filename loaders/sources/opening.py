"""Opening whatever the user gave as data: find its format, choose a split, and apply options."""

import contextlib
import copy
import dataclasses
import os
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from loaders.errors import LoaderError, check_length
from loaders.fields import Image
from loaders.records.base import Origin, Reader, Source
from loaders.sources import registry, shards
from loaders.sources.adapting import Classes, apply_common_options
from loaders.sources.catalogue import Catalogue
from loaders.sources.folders import Folder
from loaders.sources.formats.python import ObjectSource, with_declared_fields
from loaders.sources.holder import SourceHolder
from loaders.sources.labels import Relabelling
from loaders.sources.options import ALL_OPTIONS, SourceOptions
from loaders.sources.paths import Files, expand_pattern
from loaders.sources.registry import DeclaredFields, Format, LabelsBeside
from loaders.sources.splits import (
    choose_split,
    files_by_split,
    is_same_split,
    training_split_beside,
)
from loaders.sources.understanding import give_notices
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
    return _open_source(data, fields, SourceOptions.of(given), is_users=True)


def _open_source(
    data: Any, fields: DeclaredFields, options: SourceOptions, is_users: bool
) -> Source:
    """Data that is opened only for its classes is not the user's, and gets no notices of layout."""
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

    classes = None if options.classes is None else _given_classes(options.classes)
    # A catalogue's classes were found just now, so they may differ from split to split.
    has_new_labels = source is not data and isinstance(source, Catalogue)
    if has_new_labels and isinstance(source, Catalogue):
        classes = classes or _training_classes(data, source, options)
        expected = classes.names if classes else None
        if more := _options_for(source, expected):
            source = open_data(data, dataclasses.replace(options, **more), fields)
            assert isinstance(source, Catalogue)
        if is_users:
            give_notices(source, data, options, has_classes=bool(expected))
        if source.companions and options.upright is not None:  # They are fitted as they are read.
            source.fields["image"] = Image(upright=options.upright)
    result = apply_common_options(source, options, classes, has_new_labels)
    if isinstance(result, Catalogue):
        _relabel_companions(result, source.classes)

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
    return _open_as(_format_of(data, options), data, options, fields)


def _open_as(
    format_class: type[Format[Any]], data: Any, options: SourceOptions, fields: DeclaredFields
) -> Source:
    is_beside = issubclass(format_class, LabelsBeside)
    if not is_beside:  # That may yet leave the data to another format, with other options.
        options.allow_only(format_class.description, format_class.option_names)
    dataset = format_class(data, options, fields)
    if isinstance(dataset, LabelsBeside):
        if not dataset.is_wanted():
            plain = registry.format_of_folder(data, options, after=format_class)
            source = _open_as(plain, data, options, fields)
            if isinstance(source, Catalogue):
                source.offer = dataset.offer() or source.offer
            return source
        options.allow_only(format_class.description, format_class.option_names)

    if dataset.passes_split_on:
        source = dataset.open(options.split)
    else:
        splits = dataset.splits()
        data_name = data.path if isinstance(data, Folder | Files) else "The dataset"
        source = dataset.open(choose_split(data_name, splits, options.split))
        if splits:
            source.splits = splits
    source.layout = source.layout._replace(name=dataset.layout_name(source.layout.name))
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
        return Classes.of(_open_source(given, None, SourceOptions(), is_users=False))
    names = getattr(given, "classes", given)
    check_length("classes", names, _MAX_CLASSES)
    if not hasattr(names, "__len__") or isinstance(names, set | Mapping) or not len(names):
        raise LoaderError(
            f"classes must be a list of names, or the training data, not {given!r:.60}."
        )
    if len(set(map(str, names))) < len(names):
        raise LoaderError("classes has a name twice. Each class needs a name of its own.")
    return Classes(list(map(str, names)))


def _options_for(source: Catalogue, expected: list[str] | None) -> dict[str, Any]:
    """The options with which to open a source again, now that its classes are known."""
    if expected and source.wrapper in expected:
        return {"classes": expected}
    is_labelled = "label" in source.fields or source.companions
    if expected and not is_labelled and source.offer and source.offer.is_sure:
        return {"label": True} if source.offer.keywords == {"label": True} else {}
    return {}


def _relabel_companions(result: Catalogue, own_classes: list[str] | None) -> None:
    """Has the classes of boxes count in the result's classes, if those are not the data's own."""
    if result.companions and own_classes and result.classes and result.classes != own_classes:
        relabel = Relabelling(own_classes, result.classes, is_multi=False, data_name=result.path)
        result.companions = {name: copy.copy(own) for name, own in result.companions.items()}
        for companion in result.companions.values():
            earlier = companion.new_labels
            companion.new_labels = relabel(
                np.arange(len(own_classes)) if earlier is None else earlier
            )


def _training_classes(data: Any, source: Catalogue, options: SourceOptions) -> Classes | None:
    """Reads the classes of the training split, if `source` is another split that needs them."""
    training = training_split_beside(source.splits, options.split)
    if training is None or source.has_declared_classes:
        return None
    training_options = dataclasses.replace(options, split=training)
    if source.classes:
        return Classes.of(_open_source(data, None, training_options, is_users=False))
    is_validation = is_same_split(options.split or "", "val")
    if is_validation and options.label is None and list(source.fields) == ["image"]:
        with contextlib.suppress(LoaderError):  # They only show whether labels are missing.
            return Classes.of(_open_source(data, None, training_options, is_users=False))
    return None


def _origin(data: Any, source: Source, options: SourceOptions) -> Origin | None:
    """Describes how to open the data again, if a path and plain options can say it."""
    origin = source.origin
    if isinstance(data, str | os.PathLike):
        origin = Origin(str(as_location("The data", data).absolute()), {})
    plain_options = options.as_json()
    if origin is None or plain_options is None:
        return None
    return Origin(origin.path, origin.options | plain_options)
