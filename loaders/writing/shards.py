"""From an open source to a folder of shards, going on from any that are finished.

A shard's name starts with a digest of all that decides its bytes. So a file of the right name is
finished work, and one from other settings or data is never taken for it.
"""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError
from loaders.records import manifest
from loaders.records.base import Reader, Source
from loaders.records.description import Description
from loaders.records.index import Index
from loaders.records.manifest import Manifest, Shard
from loaders.records.reader import RecordReader
from loaders.sources.catalogue import Catalogue
from loaders.sources.formats.python import Retyped
from loaders.storage.checksum import digest
from loaders.storage.locations import Location, is_inside, names_in, open_file, read_whole
from loaders.threads import ordered_map
from loaders.writing.cluster import Cluster
from loaders.writing.conversion import (
    HOPELESS,
    BadSamplesError,
    Items,
    Job,
    WriteSummary,
    nothing_to_write,
    write_file,
)
from loaders.writing.encoding import Bad, Encoded
from loaders.writing.notices import point_out_turned_images
from loaders.writing.progress import ProgressCallback, reporting_progress

USUAL_SHARD_BYTES = 500e6
_PILOT = 64


class Sharding(NamedTuple):
    samples: int | None
    size_bytes: float
    """Where `samples` is not given."""
    cluster: Cluster | None


class _Finished(NamedTuple):
    shard: Shard
    description: Description
    skipped: list[tuple[int, str, str]]

    @classmethod
    def at(cls, path: Location) -> "_Finished":
        index = Index(open_file(path))
        return cls(Shard.of(path.name, index), index.description, index.skipped)


_Outcome = _Finished | BadSamplesError


def convert_to_shards(
    job: Job, folder: Location, indices: Any, progress: ProgressCallback, sharding: Sharding
) -> WriteSummary:
    start_s, source, chosen = time.perf_counter(), job.source, job.checked(folder, indices)
    if sharding.cluster and source.is_iterable:
        raise LoaderError("Ray needs a source that its tasks can index, and this is an iterable.")
    if source.classes and source.path and is_inside(folder, source.path):
        raise LoaderError(f"{folder} is inside the source, where it would be taken for a class.")
    present = manifest.check_can_hold_shards(folder)
    wanted = chosen or (range(len(source)) if source.is_counted else None)
    pilot, items = _pilot(job, wanted, source.stream(chosen))
    mean_bytes = np.mean([sum(map(len, one.values.values())) + 32 for one in pilot] or [10**5])
    per_shard = sharding.samples or max(round(sharding.size_bytes / float(mean_bytes)), 1)
    # With the manifest that it replaces, so that a live dataset's shards are never written over.
    replaced = read_whole(folder / manifest.NAME) if manifest.NAME in present else b""
    stem = digest(_identity(job), chosen, per_shard, pilot, replaced)
    paths = (folder / f"{stem}-{number:05}.records" for number in itertools.count())

    outcomes: dict[Location, _Outcome] = {}
    resumed, tasks = 0, []
    with reporting_progress(
        progress, f"Writing {folder.name}", len(wanted) if wanted else None
    ) as advance:
        parts = _streamed(items, per_shard) if source.is_iterable else _sliced(wanted, per_shard)
        for part, path in zip(parts, paths, strict=False):
            done = _resumed(path) if path.name in present else None
            if done and (done.shard.header.samples == per_shard or not source.is_iterable):
                if source.is_iterable:
                    _pass_over(job, part, path)
                outcomes[path], resumed = done, resumed + 1
                advance(done.shard.header.samples)
            elif sharding.cluster:
                tasks.append((path, part))
            else:
                outcome = outcomes[path] = _write_shard(job, path, part, advance)
                if (
                    isinstance(outcome, BadSamplesError)
                    and len(outcome.errors) == outcome.checked >= HOPELESS
                ):
                    break
        if sharding.cluster:
            for (path, part), outcome in sharding.cluster.run(
                _write_shard, job, tasks, job.threads
            ):
                outcomes[path] = outcome
                advance(len(part))

    in_order = [outcomes[path] for path in sorted(outcomes, key=lambda p: (len(p.name), p.name))]
    filled, bad = _checked(job, in_order)
    shards = [one.shard for one in filled]
    description = manifest.combined([one.description for one in filled])
    Manifest(description, shards).commit(folder)
    point_out_turned_images(source.fields, description.fields)
    return WriteSummary(
        folder,
        sum(shard.header.samples for shard in shards),
        sum(shard.header.size_bytes for shard in shards),
        time.perf_counter() - start_s,
        [(name, error.reason) for _, name, error in bad],
        dict(source.ignored),
        len(shards),
        resumed,
    )


def _as_opened(source: Source) -> Source:
    return source.inner if isinstance(source, Retyped) else source


def _pilot(job: Job, wanted: Sequence[int] | None, items: Items) -> tuple[list[Encoded], Items]:
    """A few samples as they will be stored, and the items as they were."""
    source = _as_opened(job.source)
    if source.is_iterable:
        examples: Items = list(itertools.islice(items, _PILOT))
        items = itertools.chain(examples, items)
    else:
        assert wanted is not None
        is_slow_to_skip = isinstance(source, Catalogue) and not isinstance(source, Reader)
        reach = min(len(wanted), _PILOT) if is_slow_to_skip else len(wanted)
        spread = np.unique(np.linspace(0, reach - 1, _PILOT).round().astype(int)).tolist()
        examples = source.stream([wanted[n] for n in spread if reach])
    results = ordered_map(job.encoder().encode, examples, job.threads)
    return [result for result in results if isinstance(result, Encoded)], items


def _identity(job: Job) -> str:
    source = _as_opened(job.source)
    parts: list[Any] = [job.settings.in_effect(), job.source.fields, source.classes]
    parts += [None if source.is_iterable else len(source)]
    if isinstance(source, Reader | Catalogue):
        parts.append(source.fingerprint())
    if isinstance(source, Catalogue):
        parts += [source.names, source.places]
        parts += [v.tolist() if v.dtype == object else v for v in source.values.values()]
    return digest(*parts)


def _sliced(wanted: Any, count: int) -> Iterator[Any]:
    return (wanted[start : start + count] for start in range(0, len(wanted), count))


def _streamed(items: Items, count: int) -> Iterator[Any]:
    for first in (remaining := iter(items)):
        yield (part := itertools.chain([first], itertools.islice(remaining, count - 1)))
        deque(part, 0)


def _resumed(path: Location) -> _Finished | None:
    """One that skipped samples is written again, since they may have been mended."""
    try:
        done = _Finished.at(path)
    except LoaderError:
        return None
    return None if done.skipped else done


def _pass_over(job: Job, part: Items, path: Location) -> None:
    """Uses up a finished shard's part of an iterable, which may not give what it gave before."""
    items, stored = enumerate(part), RecordReader(path)
    ends = [next(items), *deque(items, 1)]

    def is_stored(number: int, item: Any) -> bool:
        return isinstance(encoded := job.encoder().encode(item), Encoded) and encoded.values == {
            name: stored.read(name, number)
            if name in stored.blobs
            else stored.column(name, np.array([number])).tobytes()
            for name in stored.fields
        }

    if ends[-1][0] + 1 != len(stored) or not all(itertools.starmap(is_stored, ends)):
        stem = path.name.partition("-")[0]
        for name in names_in(path.parent):
            if name.startswith(f"{stem}-"):
                (path.parent / name).unlink()
        raise LoaderError(
            f"The source does not give the samples that it gave for {path}, so the interrupted "
            "write cannot go on. Its shards have been deleted. Write again, with a new iterable."
        )


def _write_shard(
    job: Job, path: Location, part: Any, advance: Callable[[], object] = lambda: None
) -> _Outcome:
    items = part if job.source.is_iterable else job.source.stream(part)
    try:
        write_file(job, path, items, advance, is_shard=True)
    except BadSamplesError as error:
        return error
    return _Finished.at(path)


def _checked(job: Job, outcomes: list[_Outcome]) -> tuple[list[_Finished], list[Bad]]:
    """The shards that have samples, and the samples that were skipped."""
    finished = [one for one in outcomes if isinstance(one, _Finished)]
    failed = [one for one in outcomes if isinstance(one, BadSamplesError)]
    bad = [
        Bad(index, name, job.source.error(index, reason))
        for one in finished
        for index, name, reason in one.skipped
    ]
    if failed:
        errors = [error for one in failed for error in one.errors]
        good = sum(one.shard.header.samples for one in finished)
        checked = good + sum(one.checked for one in failed)
        raise BadSamplesError(errors, checked, "committed")
    if filled := [one for one in finished if one.shard.header.samples]:
        return filled, bad
    raise nothing_to_write(bad)
