"""Telling what kind of data the user gave, and opening it."""

import dataclasses
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from loaders.errors import LoaderError, check_length, format_names, warn
from loaders.fields import Field
from loaders.records import manifest
from loaders.records.base import Origin, Reader, Source
from loaders.records.beton_reader import BetonReader
from loaders.records.reader import RecordReader
from loaders.records.sharded import ShardedReader
from loaders.sources import listing, paths, shards, splits
from loaders.sources.adapting import Classes, adapted
from loaders.sources.catalogue import Catalogue
from loaders.sources.formats import arrow, folder, python
from loaders.sources.formats.table import open_table, sheet_of, sheet_of_frame
from loaders.sources.formats.tar import scan_tar
from loaders.sources.formats.zip import zip_members
from loaders.sources.options import SourceOptions
from loaders.sources.spreadsheet import read_sheet
from loaders.storage.locations import Location, as_location, is_file, is_folder, location

_KEYS = ("split", "image", "label", "name", "extra", "label_type")
_MOST_CLASSES = 10**8


def open_reader(data: Any) -> Reader:
    """Opens what the Loader can run on."""
    is_known = isinstance(data, str | os.PathLike | Source) or _is_opened(data) or _is_frame(data)
    if not (is_known or _are_shards(data) or arrow.is_hugging_face(data, "Dataset", "DatasetDict")):
        raise LoaderError(
            f"Expected the path of a record file or an image folder, not a {type(data).__name__}. "
            "loaders.write turns any dataset or iterable into a record file."
        )
    source = data._source if _is_opened(data) else open_source(data)
    if not isinstance(source, Reader):
        raise LoaderError(f"{source.path} can only be read in order. loaders.write converts it.")
    return source


def open_source(data: Any, fields: Mapping[str, Field] | None = None, **given: Any) -> Source:
    """Opens anything that can be written. `fields` replaces the types that would be inferred."""
    options, start_s = SourceOptions.of(given), time.perf_counter()
    if _is_opened(data):
        if data.fields != data._source.fields:
            raise LoaderError("A Dataset with chosen fields cannot be a source. Give its path.")
        data = data._source
    if isinstance(data, Source):
        options.allow_only("data that is already open")
    source = data if isinstance(data, Source) else _open(data, options, fields)
    is_new = source is not data and isinstance(source, Catalogue)
    wanted = _classes(options.classes) if options.classes is not None else None
    training = splits.find_split(source.splits, splits.TRAINING) if is_new else None
    if (
        training
        and not wanted
        and source.classes
        and splits.chosen(data, source.splits, options.split) != training
    ):
        wanted = Classes.of(open_source(data, None, **given | {"split": training}))
    result = adapted(source, options, wanted, is_new)

    origin = (
        Origin(str(as_location("The data", data).absolute()), {})
        if isinstance(data, str | os.PathLike)
        else source.origin
    )
    plain = options.as_json()
    if result is not data:
        result.origin = (
            None if origin is None or plain is None else Origin(origin.path, origin.options | plain)
        )
    if is_new and isinstance(result, Reader):
        result.listing_s = time.perf_counter() - start_s
    return (
        result
        if fields is None or isinstance(source, python.ObjectSource)
        else python.retyped(result, fields)
    )


def _is_opened(data: Any) -> bool:
    """A Dataset."""
    return isinstance(getattr(data, "_source", None), Source)


def _is_frame(data: Any) -> bool:
    return any(kind.__name__ == "DataFrame" for kind in type(data).__mro__)


def _are_shards(data: Any) -> bool:
    first = data[0] if type(data) in (list, tuple) and data else None
    return isinstance(first, str | os.PathLike) and bool(paths.SHARD_NAME.fullmatch(str(first)))


def _classes(given: Any) -> Classes:
    if isinstance(given, str | os.PathLike) or _is_opened(given):
        return Classes.of(given._source if _is_opened(given) else open_source(given))
    names = getattr(given, "classes", given)
    check_length("classes", names, _MOST_CLASSES)
    if not hasattr(names, "__len__") or isinstance(names, set | Mapping) or not len(names):
        raise LoaderError(
            f"classes must be a list of names, or the training data, not {given!r:.60}."
        )
    if len(set(map(str, names))) < len(names):
        raise LoaderError("classes has a name twice.")
    return Classes(list(map(str, names)))


def _open(data: Any, options: SourceOptions, fields: Mapping[str, Field] | None) -> Source:
    if isinstance(data, str | os.PathLike):
        path = as_location("The data", data).absolute()
        return (
            _open_folder(path, options)
            if is_folder(path)
            else _open_files(path, paths.expanded(path), options)
        )
    if _are_shards(data):
        files = [
            file for one in data for file in paths.expanded(as_location("A shard", one).absolute())
        ]
        return _open_files(paths.common_folder(files), files, options)
    if _is_frame(data):
        return open_table(sheet_of_frame(data), None, options, _images_in)
    if arrow.is_hugging_face(data, "DatasetDict", "IterableDatasetDict"):
        part = data[splits.chosen("The dataset", list(data), options.split)]
        source = _open(part, dataclasses.replace(options, split=None), fields)
        source.splits = list(data)
        return source
    if arrow.is_hugging_face(data, "Dataset"):
        return arrow.open_hugging_face(data, options)
    options.allow_only(f"a {type(data).__name__}")
    if arrow.is_hugging_face(data, "IterableDataset"):
        return python.IterableSource(*arrow.streamed_hugging_face(data), fields)
    return python.open_object(data, fields)


def _open_folder(root: Location, options: SourceOptions) -> Source:
    below = listing.subfolders(root)
    if splits.are_splits(below):
        source = _open_unsplit(
            root / splits.chosen(root, below, options.split),
            dataclasses.replace(options, split=None),
        )
        source.splits = below
        return source
    return _open_unsplit(root, options)


def _open_unsplit(root: Location, options: SourceOptions) -> Source:
    if is_file(root / manifest.NAME):
        options.allow_only("a folder of record files")
        return ShardedReader(root)
    tree = listing.list_tree(root)
    others = listing.paths_in(tree, sorted(tree), "others").split("\0")
    if any(map(manifest.SHARD_NAME.fullmatch, others)):
        raise LoaderError(
            f"{root} has shards and no {manifest.NAME}, so its writing has not finished. The same "
            "write goes on where it stopped."
        )
    found = [name for name in others if paths.SHARD_NAME.fullmatch(name)]
    if found and not any(place.images for place in tree.values()):
        return _open_files(root, [str(root / name) for name in found], options)
    if found:
        warn(
            f"{root} is read as a folder of images. For shards such as {found[0]}, give a pattern."
        )
    if options.split:
        splits.chosen(root, [], options.split)
    options.allow_only("a folder of images", is_tree=True)
    return folder.open_folder(root, tree, options.label is not False)


def _open_files(path: Location, files: list[str], options: SourceOptions) -> Source:
    common = os.path.commonpath([os.path.dirname(file) for file in files])
    by_split: dict[str | None, list[str]] = {}
    for file in files:
        by_split.setdefault(splits.split_in(os.path.relpath(file, common)), []).append(file)
    names = [name for name in by_split if name]
    if len(names) > 1 or (names and options.split and is_folder(path)):
        files = by_split[splits.chosen(path, names, options.split)]
        options = dataclasses.replace(options, split=None)
    else:
        names = []
    if is_folder(path):
        shards.point_out_gaps(files)
    kinds = paths.kinds_of(files, options.root is not None)
    if len(kinds) > 1:
        raise LoaderError(
            f"{path} mixes kinds of file, such as {format_names(kinds.values())}. Give a narrower pattern."
        )
    source = _open_kind(next(iter(kinds)), path, files, options)
    if options.split and not source.splits:
        splits.chosen(path, [], options.split)
    source.splits = source.splits or names
    return source


def _open_kind(kind: str, path: Location, files: list[str], options: SourceOptions) -> Source:
    if kind in (paths.RECORDS, paths.BETON, paths.TABLE) and len(files) > 1:
        raise LoaderError(
            f"{path} matches {len(files):,} files, which are not shards of a known kind."
            + " loaders.join makes one dataset of record files." * (kind == paths.RECORDS)
        )
    if kind in (paths.RECORDS, paths.BETON):
        options.allow_only("a record or .beton file")
        return (RecordReader if kind == paths.RECORDS else BetonReader)(location(files[0]))
    if kind == paths.TABLE:
        return open_table(
            read_sheet(location(files[0]), options.encoding),
            location(files[0]),
            options,
            _images_in,
        )
    if kind == paths.PARQUET:
        opened = arrow.open_parquet(path, files, options)
        return (
            opened
            if isinstance(opened, Source)
            else open_table(sheet_of(opened), location(files[0]), options, _images_in)
        )
    if kind == paths.ZIP:
        options.allow_only("a zip archive", "split", is_tree=True)
        return folder.as_tree(zip_members(path, files), options)
    options.allow_only(f"a {kind} file", *_KEYS)
    if kind == paths.TFRECORD:
        from loaders.sources.formats.tfrecord import scan_tfrecord, tfds_classes

        scans = shards.scan_all(files, scan_tfrecord, options)
        return shards.with_samples(path, files, scans, options, tfds_classes(files, options))
    return _open_tars(path, files, options, lambda members: folder.as_tree(members, options))


def _open_tars(
    path: Location,
    files: list[str],
    options: SourceOptions,
    arranged: Callable[[Catalogue], Catalogue],
) -> Catalogue:
    """`arranged` picks the samples from the members of plain archives."""
    scans = shards.scan_all(files, scan_tar, options)
    if not all(scan.is_tree for scan in scans):
        return shards.with_samples(path, files, scans, options)
    for file, scan in zip(files, scans, strict=True):
        if scan.damage:
            raise LoaderError(f"Cannot open {file}: {scan.damage}.")
    return arranged(shards.catalogue_of(path, files, scans)[0])


def _images_in(root: Any) -> Catalogue:
    """All that lie in a folder or an archive, for a table to choose from."""
    path, options = as_location("root", root).absolute(), SourceOptions(label=False)
    if is_folder(path):
        return folder.open_folder(path, listing.list_tree(path), is_labelled=False)
    files = paths.expanded(path)
    kind = paths.kind_of(files[0])
    if kind == paths.ZIP:
        return folder.images_among(zip_members(path, files))
    if kind == paths.TAR:
        return _open_tars(path, files, options, folder.images_among)
    source = _open_files(path, files, options)
    if not isinstance(source, Catalogue):
        raise LoaderError(f"root must be a folder or an archive of images, and {path} is not.")
    return source
