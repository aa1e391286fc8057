"""`join`: several record files or folders of shards as one dataset."""

import time
from collections.abc import Sequence
from typing import Any

from loaders import fields
from loaders.errors import LoaderError
from loaders.records import manifest
from loaders.records.manifest import Manifest, Shard
from loaders.records.reader import RecordReader
from loaders.records.sharded import ShardedReader
from loaders.sources import open_source
from loaders.storage.checksum import digest
from loaders.storage.files import PathLike
from loaders.storage.locations import Location, as_location, is_same, link_or_copy, open_file
from loaders.writing.conversion import WriteSummary
from loaders.writing.parallel import ordered_map

_THREADS = 8
_Part = RecordReader | ShardedReader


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
        raise LoaderError(f"datasets must be a list of one or more paths, not {datasets!r:.60}.")
    parts = [_opened(data) for data in datasets]
    for part in parts:
        _check_alike(parts[0], part)
    is_added_to = any(is_same(part.path, folder) for part in parts)
    if manifest.NAME in manifest.check_can_hold_shards(folder) and not is_added_to:
        raise LoaderError(f"{folder} is a dataset. To add to it, name it among the datasets too.")

    shards, copies = [], {}
    for part in parts:
        for file, shard in _shards(part):
            if not is_same(part.path, folder):
                shard = shard._replace(file=f"{digest(shard.header.stored)}.records")
                copies[shard.file] = file, folder / shard.file, shard
            shards.append(shard)
    list(ordered_map(_bring, copies.values(), _THREADS))
    described = [
        p.index.description if isinstance(p, RecordReader) else p.manifest.description
        for p in parts
    ]
    Manifest(manifest.combined(described), shards).commit(folder)
    samples, size_bytes = sum(map(len, parts)), sum(shard.header.size_bytes for shard in shards)
    return WriteSummary(
        folder, samples, size_bytes, time.perf_counter() - start_s, [], {}, len(shards)
    )


def _opened(data: Any) -> _Part:
    if not isinstance(source := open_source(data), RecordReader | ShardedReader):
        raise LoaderError(
            f"Only record files and folders of them can be joined, as they are stored, and "
            f"{source.path or 'a Python dataset'} is neither. loaders.write converts it."
        )
    return source


def _check_alike(first: _Part, other: _Part) -> None:
    both = f"{first.path} and {other.path}"
    if list(first.fields.items()) != list(other.fields.items()):
        raise LoaderError(f"{both} have different fields: {first.fields} and {other.fields}.")
    can_renumber = first.classes and other.classes and first.fields.get("label") == fields.Int()
    if first.classes != other.classes and not can_renumber:
        raise LoaderError(
            f"{both} have different classes, and their labels cannot be matched by name. Write one "
            "again, with the other as its classes."
        )


def _shards(part: _Part) -> list[tuple[Location, Shard]]:
    if isinstance(part, RecordReader):
        return [(part.path, Shard.of(part.path.name, part.index))]
    return [(part.path / shard.file, shard) for shard in part.manifest.shards]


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
