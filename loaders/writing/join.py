"""`join`: making one dataset of several record files or folders of shards."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from loaders import fields
from loaders.errors import LoaderError, format_names
from loaders.records import manifest
from loaders.records.description import Description, combine
from loaders.records.manifest import Manifest, Shard
from loaders.records.reader import RecordReader
from loaders.records.sharded import ShardedReader
from loaders.sources import open_source
from loaders.storage.checksum import digest
from loaders.storage.files import PathLike
from loaders.storage.locations import Location, as_location, is_same, link_or_copy, open_file
from loaders.threads import ordered_map
from loaders.writing.conversion import WriteSummary

_THREADS = 8


class _Part(NamedTuple):
    """One of the datasets to join. It keeps no file open, since there may be thousands."""

    path: Location
    description: Description
    shards: list[tuple[Location, Shard]]

    @classmethod
    def read(cls, data: object) -> "_Part":
        reader = _open_records(data)
        path = reader.path
        if isinstance(reader, RecordReader):
            return cls(path, reader.index.description, [(path, Shard.of(path.name, reader.index))])
        description, shards = reader.manifest
        return cls(path, description, [(path / shard.file, shard) for shard in shards])


class _Copy(NamedTuple):
    """A shard that has to be brought into the joined folder."""

    source: Location
    target: Location
    shard: Shard


def join(datasets: Sequence[Any], path: PathLike) -> WriteSummary:
    """Makes one folder of shards from record files and such folders, without encoding again.

    Files are hard-linked where possible, and otherwise copied. Classes are matched by name, and new
    ones are numbered after those that came before.

    Args:
        datasets: Their paths or URLs, in order. They must have the same fields.
        path: The folder to make. To add to one that exists, name it among `datasets` too.
    """
    start_s = time.perf_counter()
    folder = as_location("The folder to write", path).absolute()
    if not isinstance(datasets, list | tuple) or not datasets:
        raise LoaderError("datasets must be a list of one or more paths.")
    parts = [_Part.read(data) for data in datasets]
    description = _joined_description(parts)
    _check_target(folder, parts)
    shards = _gather_shards(parts, folder)
    Manifest(description, shards).commit(folder)
    return WriteSummary(
        path=folder,
        samples=sum(shard.header.samples for shard in shards),
        size_bytes=sum(shard.header.size_bytes for shard in shards),
        elapsed_s=time.perf_counter() - start_s,
        skipped=[],
        ignored={},
        shards=len(shards),
    )


def _open_records(data: object) -> RecordReader | ShardedReader:
    if not isinstance(data, str | os.PathLike):
        raise LoaderError(f"datasets must hold paths or URLs, not a {type(data).__name__}.")
    source = open_source(data)
    if not isinstance(source, RecordReader | ShardedReader):
        raise LoaderError(
            f"Only record files and folders of them can be joined, and {source.path} is neither. "
            "loaders.write converts it."
        )
    return source


def _joined_description(parts: list[_Part]) -> Description:
    """Checks that the parts can be one dataset, and describes it."""
    for part in parts:
        _check_alike(parts[0], part)
    description = combine([part.description for part in parts])
    if originals := _parts_with_original_files(parts):
        description = description._replace(fields=originals[0].description.fields)
    if any(part.description.classes != parts[0].description.classes for part in parts):
        for part in parts:
            _check_can_renumber(part)
    return description


def _check_alike(one: _Part, another: _Part) -> None:
    """Checks that two parts have the same fields, and classes that can be matched."""
    both = f"{one.path} and {another.path}"
    first, other = one.description, another.description
    if fields.differ_beyond_upright(first.fields, other.fields):
        raise LoaderError(f"{both} have different fields: {first.fields} and {other.fields}.")
    can_renumber = first.classes and other.classes and first.fields.get("label") == fields.Int()
    if first.classes != other.classes and not can_renumber:
        raise LoaderError(
            f"{both} have different classes, and their labels cannot be matched by name. Write one "
            "again, and give the other as `classes`."
        )


def _parts_with_original_files(parts: list[_Part]) -> list[_Part]:
    """Returns the parts that may hold original image files, and checks that their fields agree.

    Such files are turned upright only as they load, so the joined dataset must keep the `upright`
    of these parts. A part whose shards have mixed modes has no write_mode, and counts as one.
    """
    originals = [
        part
        for part in parts
        if part.description.write_settings.get("write_mode", "original") == "original"
    ]
    for part in originals:
        if part.description.fields != originals[0].description.fields:
            raise LoaderError(
                f"{originals[0].path} and {part.path} have different fields: only one turns its "
                "images upright as they are loaded. Write one again, with the other's `upright`."
            )
    return originals


def _check_can_renumber(part: _Part) -> None:
    """Checks that each of a part's labels stands for exactly one class name."""
    classes = part.description.classes or []
    consequence = "so its labels cannot be matched by name"
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise LoaderError(
            f"{part.path} has more than one class named {format_names(repeated)}, {consequence}."
        )
    max_label = _open_records(part.path).labels().max()
    if max_label >= len(classes):
        raise LoaderError(
            f"{part.path} has the label {max_label} and {len(classes)} classes, {consequence}."
        )


def _check_target(folder: Location, parts: list[_Part]) -> None:
    """Checks that joining into `folder` would lose nothing there, and add nothing twice."""
    names = manifest.check_can_hold_shards(folder)
    kept_headers = {
        shard.header for part in parts if is_same(part.path, folder) for _, shard in part.shards
    }
    if not kept_headers:
        if manifest.NAME in names:
            raise LoaderError(
                f"{folder} is a dataset. To add to it, name it among the datasets too."
            )
        # Only `write` numbers its shards. Those of an interrupted join are used again.
        if any(manifest.SHARD_NAME.fullmatch(name) and "-" in name for name in names):
            raise LoaderError(f"{folder} holds the shards of a write that has not finished.")
    for part in parts:
        headers = {shard.header for _, shard in part.shards}
        if not is_same(part.path, folder) and kept_headers & headers:
            raise LoaderError(f"{folder} holds samples of {part.path} already.")


def _gather_shards(parts: list[_Part], folder: Location) -> list[Shard]:
    """Links or copies the parts' shards into the folder, and returns its manifest's entries."""
    shards = []
    copies = {}  # By name, since a dataset that is given twice needs its files only once.
    for part in parts:
        for file, shard in part.shards:
            if not is_same(part.path, folder):
                shard = shard._replace(file=f"{digest(shard.header.stored)}.records")
                copies[shard.file] = _Copy(file, folder / shard.file, shard)
            shards.append(shard)
    list(ordered_map(_copy_shard, copies.values(), _THREADS))
    return shards


def _copy_shard(copy: _Copy) -> None:
    """Links or copies a shard, unless it is there already."""
    if _holds_shard(copy.target, copy.shard):
        return
    link_or_copy(copy.source, copy.target)
    if not _holds_shard(copy.target, copy.shard):
        raise LoaderError(f"{copy.source} is damaged, or has changed since it was written.")


def _holds_shard(path: Location, shard: Shard) -> bool:
    """Returns whether there is a file at `path` with the shard's size and header."""
    header = shard.header
    try:
        file = open_file(path)
        if file.size_bytes != header.size_bytes:
            return False
        return file.read(0, len(header.stored)) == header.stored
    except LoaderError:
        return False
