"""`join`: several record files or folders of shards as one dataset."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from loaders import fields
from loaders.errors import LoaderError, format_names
from loaders.records import manifest
from loaders.records.description import Description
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
    """It keeps no file open, since there may be thousands."""

    path: Location
    description: Description
    shards: list[tuple[Location, Shard]]

    @classmethod
    def of(cls, data: Any) -> "_Part":
        reader = _opened(data)
        path = reader.path
        if isinstance(reader, RecordReader):
            return cls(path, reader.index.description, [(path, Shard.of(path.name, reader.index))])
        description, shards = reader.manifest
        return cls(path, description, [(path / shard.file, shard) for shard in shards])


def join(datasets: Sequence[Any], path: PathLike) -> WriteSummary:
    """Makes one folder of shards from record files and such folders, without encoding again.

    Files are hard-linked where they can be, and else copied. Classes are matched by name, and new
    ones are numbered after those that came before.

    Args:
        datasets: Their paths or URLs, in order. They must have the same fields.
        path: The folder to make. To add to one that exists, name it among `datasets` too.
    """
    start_s, folder = time.perf_counter(), as_location("The folder to write", path).absolute()
    if not isinstance(datasets, list | tuple) or not datasets:
        raise LoaderError("datasets must be a list of one or more paths.")
    parts = [_Part.of(data) for data in datasets]
    described = [part.description for part in parts]
    for part in parts:
        _check_alike(parts[0], part)
    description = manifest.combined(described)
    if originals := _with_original_files(parts):
        description = description._replace(fields=originals[0].description.fields)
    if any(one.classes != described[0].classes for one in described):
        for part in parts:
            _check_can_renumber(part)
    _check_target(folder, parts)

    shards, copies = [], {}
    for part in parts:
        for file, shard in part.shards:
            if not is_same(part.path, folder):
                shard = shard._replace(file=f"{digest(shard.header.stored)}.records")
                copies[shard.file] = file, folder / shard.file, shard
            shards.append(shard)
    list(ordered_map(_bring, copies.values(), _THREADS))
    Manifest(description, shards).commit(folder)
    samples = sum(shard.header.samples for shard in shards)
    size_bytes = sum(shard.header.size_bytes for shard in shards)
    return WriteSummary(
        folder, samples, size_bytes, time.perf_counter() - start_s, [], {}, len(shards)
    )


def _opened(data: Any) -> RecordReader | ShardedReader:
    if not isinstance(data, str | os.PathLike):
        raise LoaderError(f"datasets must hold paths or URLs, not a {type(data).__name__}.")
    if not isinstance(source := open_source(data), RecordReader | ShardedReader):
        raise LoaderError(
            f"Only record files and folders of them can be joined, as they are stored, and "
            f"{source.path} is neither. loaders.write converts it."
        )
    return source


def _check_alike(one: _Part, another: _Part) -> None:
    both, first, other = f"{one.path} and {another.path}", one.description, another.description
    if fields.differ_beyond_upright(first.fields, other.fields):
        raise LoaderError(f"{both} have different fields: {first.fields} and {other.fields}.")
    can_renumber = first.classes and other.classes and first.fields.get("label") == fields.Int()
    if first.classes != other.classes and not can_renumber:
        raise LoaderError(
            f"{both} have different classes, and their labels cannot be matched by name. Write one "
            "again, with the other as its classes."
        )


def _with_original_files(parts: list[_Part]) -> list[_Part]:
    """The parts that may hold files which are turned as they load. Their `upright` must stand."""
    originals = [
        part
        for part in parts
        if part.description.write_settings.get("write_mode", "original") == "original"
    ]
    for part in originals:
        if part.description.fields != originals[0].description.fields:
            raise LoaderError(
                f"{originals[0].path} and {part.path} have different fields: only one turns its "
                "images upright as they are loaded. Write one again, with the other's upright."
            )
    return originals


def _check_can_renumber(part: _Part) -> None:
    classes, cannot = part.description.classes or [], "so its labels cannot be matched by name"
    if twice := [name for name, count in Counter(classes).items() if count > 1]:
        raise LoaderError(
            f"{part.path} has more than one class named {format_names(twice)}, {cannot}."
        )
    if (label := _opened(part.path).labels().max()) >= len(classes):
        raise LoaderError(
            f"{part.path} has the label {label} and {len(classes)} classes, {cannot}."
        )


def _check_target(folder: Location, parts: list[_Part]) -> None:
    names = manifest.check_can_hold_shards(folder)
    held = {s.header for part in parts if is_same(part.path, folder) for _, s in part.shards}
    if manifest.NAME in names and not held:
        raise LoaderError(f"{folder} is a dataset. To add to it, name it among the datasets too.")
    if not held and any(manifest.SHARD_NAME.fullmatch(n) and "-" in n for n in names):
        raise LoaderError(f"{folder} holds the shards of a write that has not finished.")
    for part in parts:
        if not is_same(part.path, folder) and held & {shard.header for _, shard in part.shards}:
            raise LoaderError(f"{folder} holds samples of {part.path} already.")


def _bring(copy: tuple[Location, Location, Shard]) -> None:
    source, target, shard = copy
    if not _is(target, shard):
        link_or_copy(source, target)
        if not _is(target, shard):
            raise LoaderError(f"{source} is damaged, or has changed since it was written.")


def _is(path: Location, shard: Shard) -> bool:
    try:
        file, header = open_file(path), shard.header
        return (
            file.size_bytes == header.size_bytes
            and file.read(0, len(header.stored)) == header.stored
        )
    except LoaderError:
        return False
