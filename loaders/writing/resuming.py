"""Recognising the shards that an interrupted write has finished.

A shard's name starts with a digest of all that decides its bytes. So a file of the right name is
finished work, and one from other settings or data is never taken for it.
"""

import itertools
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError
from loaders.records.base import Reader, Source
from loaders.records.description import Description
from loaders.records.index import Index
from loaders.records.manifest import Shard
from loaders.records.reader import RecordReader
from loaders.sources.catalogue import Catalogue
from loaders.sources.formats.python import Retyped
from loaders.storage.checksum import digest
from loaders.storage.locations import Location, names_in, open_file
from loaders.threads import ordered_map
from loaders.writing.conversion import Job
from loaders.writing.encoding import Encoded, Item, Items

_PILOT_SAMPLES = 64


class FinishedShard(NamedTuple):
    """What a complete shard's own index says about it."""

    shard: Shard
    description: Description
    skipped: list[tuple[int, str, str]]
    """The index, the name and the reason for each sample that was left out."""

    @classmethod
    def read(cls, path: Location) -> "FinishedShard":
        index = Index(open_file(path))
        return cls(Shard.of(path.name, index), index.description, index.skipped)

    @property
    def samples(self) -> int:
        return self.shard.header.samples


def encode_pilot(
    job: Job, wanted: Sequence[int] | None, items: Items
) -> tuple[list[Encoded], Items]:
    """Encodes a few of the wanted samples, which identify the data and show a sample's size.

    They are spread over the data if skipping is cheap, and otherwise the first ones. The second
    result replaces `items`, since an iterable's first items are used up here and put back.
    """
    source = _without_retyping(job.source)
    if source.is_iterable:
        examples: Items = list(itertools.islice(items, _PILOT_SAMPLES))
        items = itertools.chain(examples, items)
    else:
        assert wanted is not None
        is_slow_to_skip = isinstance(source, Catalogue) and not isinstance(source, Reader)
        reach = min(len(wanted), _PILOT_SAMPLES) if is_slow_to_skip else len(wanted)
        spread = np.unique(np.linspace(0, reach - 1, _PILOT_SAMPLES).round().astype(int))
        examples = source.stream([wanted[number] for number in spread.tolist()] if reach else [])
    results = ordered_map(job.encoder().encode, examples, job.threads)
    return [result for result in results if isinstance(result, Encoded)], items


def job_digest(job: Job) -> str:
    """Hashes the settings, and all that is known of the source without reading its samples."""
    source = _without_retyping(job.source)
    length = None if source.is_iterable else len(source)
    parts: list[Any] = [job.settings.in_effect(), job.source.fields, source.classes, length]
    if isinstance(source, Reader | Catalogue):
        parts.append(source.fingerprint())
    if isinstance(source, Catalogue):
        parts += [source.names, source.places]
        for column in source.values.values():  # The bytes of an array of objects are addresses.
            parts.append(column.tolist() if column.dtype == object else column)
    return digest(*parts)


def _without_retyping(source: Source) -> Source:
    return source.inner if isinstance(source, Retyped) else source


def resume_shard(job: Job, path: Location, part: Any, per_shard: int) -> FinishedShard | None:
    """Returns the shard at `path` if it can be kept, or None if it must be written again.

    If the source is an iterable, `part` is the shard's items, which a kept shard uses up.
    """
    try:
        finished = FinishedShard.read(path)
    except LoaderError:
        return None
    if finished.skipped:  # Those samples may have been mended since.
        return None
    if job.source.is_iterable:
        if finished.samples != per_shard:  # The iterable may now go on where it ended before.
            return None
        _skip_stored_items(job, part, path)
    return finished


def _skip_stored_items(job: Job, part: Items, path: Location) -> None:
    """Uses up a finished shard's items, and checks their count and the first and last of them.

    An iterable may not give what it gave before. All shards of the write are then deleted.
    """
    stored = RecordReader(path)
    numbered = enumerate(part)
    ends = [next(numbered), *deque(numbered, maxlen=1)]
    last_number, _ = ends[-1]
    is_same_count = last_number + 1 == len(stored)
    if is_same_count and all(_is_stored(job, item, stored, number) for number, item in ends):
        return
    stem = path.name.partition("-")[0]
    for name in names_in(path.parent):
        if name.startswith(f"{stem}-"):
            (path.parent / name).unlink()
    raise LoaderError(
        f"The source does not give the samples that it gave for {path}, so the interrupted "
        "write cannot go on. Its shards have been deleted. Write again, with a new iterable."
    )


def _is_stored(job: Job, item: Item, stored: RecordReader, index: int) -> bool:
    """Returns whether the item encodes to the bytes that the shard has at `index`."""
    encoded = job.encoder().encode(item)
    if not isinstance(encoded, Encoded):
        return False
    values = {}
    for name in stored.fields:
        if name in stored.blobs:
            values[name] = stored.read(name, index)
        else:
            values[name] = stored.column(name, np.array([index])).tobytes()
    return encoded.values == values
