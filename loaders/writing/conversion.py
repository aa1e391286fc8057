"""From an open source to one file, in order and in parallel."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from loaders.errors import LoaderError, check_index_range, checked_int
from loaders.fields import Field, check_annotations, without_upright
from loaders.records.base import Fetch, SampleError, Source
from loaders.records.beton_writer import BetonWriter
from loaders.records.description import Description
from loaders.records.writer import RecordWriter
from loaders.settings import WriteSettings
from loaders.sources.formats.python import IterableSource
from loaders.storage.locations import Location, atomic_replacement
from loaders.threads import ordered_map
from loaders.writing.encoding import Bad, Encoded, Encoder
from loaders.writing.notices import point_out_turned_images, pointing_out_slow_fetching
from loaders.writing.progress import ProgressCallback, reporting_progress

HOPELESS, _MOST_LISTED = 64, 1000
"""With so many bad samples and no good one, the fault is not theirs."""
Items = Iterable[tuple[int, Fetch]]


@dataclass(frozen=True)
class WriteSummary:
    """What `write` wrote, and what it left out."""

    path: Location
    samples: int
    size_bytes: int
    elapsed_s: float
    skipped: list[tuple[str, str]]
    """The name of each bad sample, and the reason."""
    ignored: dict[str, int]
    """By kind, how many files were not taken as samples, such as hidden ones."""
    shards: int = 0
    resumed_shards: int = 0
    """Those that an interrupted write had finished."""

    def __str__(self) -> str:
        shards = f" in {self.shards:,} shards" if self.shards > 1 else ""
        resumed = f"; {self.resumed_shards:,} were already there" if self.resumed_shards else ""
        skipped = f"; skipped {len(self.skipped):,}" if self.skipped else ""
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.ignored.items())
        ignored = f" Files passed over: {kinds}." if kinds else ""
        return (
            f"Wrote {self.samples:,} samples{shards} to {self.path} "
            f"({self.size_bytes / 1e6:,.1f} MB in {self.elapsed_s:.1f} s){resumed}{skipped}."
            + ignored
        )


@dataclass(frozen=True)
class Job:
    source: Source
    settings: WriteSettings
    threads: int
    on_error: str = "raise"
    settings_by_field: Mapping[str, WriteSettings] | None = None
    beton_page_bytes: int | None = None
    """None makes a record file."""

    def encoder(self, check: Callable[[Mapping[str, bytes]], None] = lambda _: None) -> Encoder:
        settings = self.settings_by_field or dict.fromkeys(self.source.fields, self.settings)
        return Encoder(self.source, settings, check)

    def checked(self, target: Location, indices: Any) -> Sequence[int] | None:
        """Gives the indices."""
        check_annotations(self.source.fields)
        if self.source.uses(target):
            raise LoaderError(f"{target} is the source. Write to another path.")
        if indices is None:
            return None
        check_index_range("indices", indices, len(self.source) if self.source.is_counted else None)
        chosen = indices.tolist() if hasattr(indices, "tolist") else indices
        if not isinstance(chosen, Sequence) or not chosen:
            raise LoaderError(
                f"indices must be a list of one or more whole numbers, not {indices!r:.60}."
            )
        last = len(self.source) - 1 if self.source.is_counted else math.inf
        return [checked_int("Each of indices", index, 0, last) for index in chosen]


class Written(NamedTuple):
    samples: int
    size_bytes: int
    bad: list[Bad]
    fields: dict[str, Field]


class BadSamplesError(LoaderError):
    """All of those that were found among so many."""

    def __init__(self, errors: list[SampleError], checked: int, outcome: str = "written") -> None:
        super().__init__(errors, checked, outcome)
        self.errors, self.checked, self._outcome = errors, checked, outcome

    def __str__(self) -> str:
        count = len(self.errors)
        lines = [
            f"Nothing was {self._outcome}, because {count:,} of {self.checked:,} samples are bad.",
            *map(str, self.errors[:_MOST_LISTED]),
            *["`workbench verify` lists the rest."] * (count > _MOST_LISTED),
        ]
        return "\n".join([*lines, "To leave out bad samples, use on_error='skip'."])


def convert(job: Job, target: Location, indices: Any, progress: ProgressCallback) -> WriteSummary:
    start_s, source, chosen = time.perf_counter(), job.source, job.checked(target, indices)
    is_iterator = isinstance(source, IterableSource) and source.is_iterator
    if job.beton_page_bytes and is_iterator and not chosen:
        raise LoaderError(
            "A .beton file needs its samples counted first, which would use up an iterator. Give "
            "a list, or write a record file and then convert that."
        )
    is_known = source.is_counted or job.beton_page_bytes
    total = len(chosen) if chosen else len(source) if is_known else None
    with reporting_progress(progress, f"Writing {target.name}", total) as advance:
        items = source.stream(chosen)
        if progress is True:
            items = pointing_out_slow_fetching(source, items, job.threads)
        samples, size_bytes, bad, stored_fields = write_file(
            job, target, items, advance, progress is True, total
        )
    point_out_turned_images(source.fields, stored_fields)
    skipped = [(name, error.reason) for _, name, error in bad]
    elapsed_s = time.perf_counter() - start_s
    return WriteSummary(target, samples, size_bytes, elapsed_s, skipped, dict(source.ignored))


def write_file(
    job: Job,
    target: Location,
    items: Items,
    advance: Callable[[], object],
    is_loud: bool = False,
    total: int | None = None,
    is_shard: bool = False,
) -> Written:
    """A shard may be empty, and lists what it skipped, so that a resumed write knows."""
    source, spool = job.source, str(target.parent) if isinstance(target, Path) else None
    bad: list[Bad] = []
    sizes: dict[str, tuple[int, int] | None] = {}
    not_upright: set[str] = set()
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(atomic_replacement(target, keeps_failed_upload=not is_shard))
        writer: RecordWriter | BetonWriter
        if job.beton_page_bytes:
            writer = BetonWriter(file, source.fields, spool, total or 0, job.beton_page_bytes)
        else:
            writer = RecordWriter(file, source.fields, spool)
        stack.callback(writer.close)
        encoder = job.encoder(writer.check)
        results = ordered_map(encoder.encode, items, job.threads)
        stack.callback(results.close)
        for done, result in enumerate(results, 1):
            if not isinstance(result, Encoded):
                bad.append(result)
                encoder.only_checks = job.on_error == "raise"
                if encoder.only_checks and len(bad) == 1 and is_loud:
                    tqdm.write(f"{result.error} Looking for other bad samples.", sys.stderr)
                if encoder.only_checks and len(bad) == done == HOPELESS:
                    break
            elif not encoder.only_checks:
                writer.add(result.values, result.name, result.position)
                not_upright |= result.not_upright
                for name, size in result.image_sizes.items():
                    sizes[name] = size if sizes.get(name, size) == size else None
            advance()
        if encoder.only_checks:
            raise BadSamplesError([one.error for one in bad], done) from bad[0].error.__cause__
        if not writer.samples and not is_shard:
            raise nothing_to_write(bad)
        common = {name: size for name, size in sizes.items() if size}
        stored_fields = without_upright(source.fields, not_upright)
        description = Description(stored_fields, source.classes, job.settings.in_effect(), common)
        skipped = [(position, name, error.reason) for position, name, error in bad]
        size_bytes = writer.finish(description, **{"skipped": skipped} if is_shard else {})
    return Written(writer.samples, size_bytes, bad, stored_fields)


def nothing_to_write(bad: list[Bad]) -> LoaderError:
    return LoaderError(
        f"No sample could be written. {bad[0].error}" if bad else "The source has no samples."
    )
