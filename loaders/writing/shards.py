"""Converting an open source to a folder of shards, keeping any that are already finished."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError
from loaders.records import manifest
from loaders.records.description import combine
from loaders.records.manifest import Manifest
from loaders.storage.checksum import digest
from loaders.storage.locations import Location, is_inside, read_whole
from loaders.writing.cluster import Cluster
from loaders.writing.conversion import (
    MAX_BAD_AT_START,
    BadSamplesError,
    Job,
    WriteSummary,
    no_samples_error,
    write_file,
)
from loaders.writing.encoding import BadSample, Encoded, Items
from loaders.writing.notices import point_out_turned_images
from loaders.writing.progress import ProgressCallback, reporting_progress
from loaders.writing.resuming import FinishedShard, encode_pilot, job_digest, resume_shard

_INDEX_BYTES_PER_SAMPLE = 32
_GUESSED_SAMPLE_BYTES = 100_000
"""The size to assume if none of the pilot samples could be encoded."""

_Part = Any
"""One shard's samples: their indices or, if the source is an iterable, an iterator of items."""
_Outcome = FinishedShard | BadSamplesError


class Sharding(NamedTuple):
    """How large the shards are to be, and where they are written."""

    samples: int | None
    size_bytes: float
    """The size to aim for, if `samples` is None."""
    cluster: Cluster | None

    def samples_per_shard(self, pilot: list[Encoded]) -> int:
        """Returns `samples`, or else the count that makes `size_bytes` of samples like these."""
        if self.samples:
            return self.samples
        sizes = [sum(map(len, one.values.values())) + _INDEX_BYTES_PER_SAMPLE for one in pilot]
        mean_bytes = float(np.mean(sizes)) if sizes else _GUESSED_SAMPLE_BYTES
        return max(round(self.size_bytes / mean_bytes), 1)


class _ShardPlan(NamedTuple):
    """The shards of one write."""

    shards: Iterable[tuple[_Part, Location]]
    """Each shard's samples and path, in order. It can be iterated once."""
    per_shard: int
    total: int | None
    """The number of samples, if it is known."""
    present: set[str]
    """The names that were in the folder before the write."""


def convert_to_shards(
    job: Job, folder: Location, indices: Any, *, progress: ProgressCallback, sharding: Sharding
) -> WriteSummary:
    """Writes the samples at `indices`, or all of them, as shards, and then their manifest."""
    start_s = time.perf_counter()
    source = job.source
    job.check_target(folder)
    chosen = job.checked_indices(indices)
    if sharding.cluster and source.is_iterable:
        raise LoaderError("Ray needs a source that its tasks can index, and this is an iterable.")
    if source.classes and source.path and is_inside(folder, source.path):
        raise LoaderError(f"{folder} is inside the source, where it would be taken for a class.")

    plan = _plan_shards(job, folder, chosen, sharding)
    with reporting_progress(progress, f"Writing {folder.name}", plan.total) as advance:
        outcomes, resumed = _write_shards(job, plan, sharding.cluster, advance)
    filled, bad = _checked_outcomes(job, outcomes)

    shards = [one.shard for one in filled]
    description = combine([one.description for one in filled])
    Manifest(description, shards).commit(folder)
    point_out_turned_images(source.fields, description.fields)
    return WriteSummary(
        path=folder,
        samples=sum(shard.header.samples for shard in shards),
        size_bytes=sum(shard.header.size_bytes for shard in shards),
        elapsed_s=time.perf_counter() - start_s,
        skipped=[(one.name, one.error.reason) for one in bad],
        ignored=dict(source.ignored),
        shards=len(shards),
        resumed_shards=resumed,
    )


def _plan_shards(
    job: Job, folder: Location, chosen: list[int] | None, sharding: Sharding
) -> _ShardPlan:
    """Divides the samples into shards, and names the shards as resuming.py describes."""
    source = job.source
    present = manifest.check_can_hold_shards(folder)
    wanted: Sequence[int] | None = chosen
    if wanted is None and source.is_counted:
        wanted = range(len(source))
    pilot, items = encode_pilot(job, wanted, source.stream(chosen))
    per_shard = sharding.samples_per_shard(pilot)

    # The old manifest goes into the names, so that a live dataset's shards are never written over.
    old_manifest = read_whole(folder / manifest.NAME) if manifest.NAME in present else b""
    stem = digest(job_digest(job), chosen, per_shard, pilot, old_manifest)
    paths = (folder / f"{stem}-{number:05}.records" for number in itertools.count())

    parts: Iterable[_Part]
    if source.is_iterable:
        parts = _split_items(items, per_shard)
    else:
        assert wanted is not None
        parts = (wanted[start : start + per_shard] for start in range(0, len(wanted), per_shard))
    total = len(wanted) if wanted else None
    return _ShardPlan(zip(parts, paths, strict=False), per_shard, total, present)


def _split_items(items: Items, count: int) -> Iterator[Items]:
    """Yields iterators of `count` items each. What the caller leaves of one is skipped."""
    remaining = iter(items)
    for first in remaining:
        part = itertools.chain([first], itertools.islice(remaining, count - 1))
        yield part
        deque(part, maxlen=0)


def _write_shards(
    job: Job, plan: _ShardPlan, cluster: Cluster | None, advance: Callable[..., object]
) -> tuple[list[_Outcome], int]:
    """Writes the shards that are missing. Returns every outcome in order, and how many resumed."""
    paths = []
    outcomes: dict[Location, _Outcome] = {}
    cluster_tasks = []
    resumed = 0
    for part, path in plan.shards:
        paths.append(path)
        kept = resume_shard(job, path, part, plan.per_shard) if path.name in plan.present else None
        if kept:
            outcomes[path] = kept
            resumed += 1
            advance(kept.samples)
        elif cluster:
            cluster_tasks.append((path, part))
        else:
            outcomes[path] = _write_shard(job, path, part, advance)
            if _has_only_bad_samples(outcomes[path]):
                break
    if cluster:
        for (path, part), outcome in cluster.run(_write_shard, job, cluster_tasks, job.threads):
            outcomes[path] = outcome
            advance(len(part))
    return [outcomes[path] for path in paths], resumed


def _write_shard(
    job: Job, path: Location, part: _Part, advance: Callable[[], object] = lambda: None
) -> _Outcome:
    """Writes one shard. Bad samples are returned, so that all shards' can be reported together."""
    items = part if job.source.is_iterable else job.source.stream(part)
    try:
        write_file(job, path, items, advance=advance, is_shard=True)
    except BadSamplesError as error:
        return error
    return FinishedShard.read(path)


def _has_only_bad_samples(outcome: _Outcome) -> bool:
    """Returns whether a shard failed so completely that the others are not worth trying."""
    if not isinstance(outcome, BadSamplesError):
        return False
    return len(outcome.errors) == outcome.checked >= MAX_BAD_AT_START


def _checked_outcomes(
    job: Job, outcomes: list[_Outcome]
) -> tuple[list[FinishedShard], list[BadSample]]:
    """Returns the shards that have samples, and the samples that were skipped.

    Raises if any shard failed, or if all are empty.
    """
    finished = [one for one in outcomes if isinstance(one, FinishedShard)]
    failed = [one for one in outcomes if isinstance(one, BadSamplesError)]
    bad = [
        BadSample(index, name, job.source.error(index, reason))
        for one in finished
        for index, name, reason in one.skipped
    ]
    if failed:
        errors = [error for one in failed for error in one.errors]
        checked = sum(one.samples for one in finished) + sum(one.checked for one in failed)
        raise BadSamplesError(errors, checked, "committed")
    filled = [one for one in finished if one.samples]
    if not filled:
        raise no_samples_error(bad)
    return filled, bad
