"""Converting an open source to one file. Threads encode, and the samples stay in order."""

import contextlib
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from tqdm import tqdm

from loaders.errors import LoaderError, check_index_range, checked_int
from loaders.fields import Field, check_annotations, without_upright
from loaders.records.base import SampleError, Source
from loaders.records.beton_writer import BetonWriter
from loaders.records.description import Description
from loaders.records.writer import RecordWriter
from loaders.settings import WriteSettings
from loaders.sources.formats.python import IterableSource
from loaders.storage.locations import Location, atomic_replacement, spool_folder
from loaders.threads import ordered_map
from loaders.writing.encoding import BadSample, Encoded, Encoder, Items
from loaders.writing.notices import point_out_turned_images, watch_for_slow_fetching
from loaders.writing.progress import ProgressCallback, reporting_progress

MAX_BAD_AT_START = 64
"""Stop if this many samples at the start all fail: the settings are probably wrong."""
_MAX_LISTED_ERRORS = 1000
_MAX_LISTED_ALIKE = 10
"""A reason that more samples share is a fault of the whole data, and is given once."""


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
    """How many files of each kind, such as hidden ones, were not taken as samples."""
    shards: int = 0
    resumed_shards: int = 0
    """How many of the shards an interrupted write had already finished."""

    def __str__(self) -> str:
        text = f"Wrote {self.samples:,} samples"
        if self.shards > 1:
            text += f" in {self.shards:,} shards"
        text += f" to {self.path} ({self.size_bytes / 1e6:,.1f} MB in {self.elapsed_s:.1f} s)"
        if self.resumed_shards:
            text += f"; {self.resumed_shards:,} were already there"
        if self.skipped:
            text += f"; skipped {len(self.skipped):,}"
        text += "."
        if self.ignored:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.ignored.items())
            text += f" Files passed over: {kinds}."
        return text


@dataclass(frozen=True)
class Job:
    """What to convert, and how. On a cluster, this is sent to every worker."""

    source: Source
    settings: WriteSettings
    threads: int
    on_error: str = "raise"
    settings_by_field: Mapping[str, WriteSettings] | None = None
    """Settings for each image field, to use instead of `settings`. FFCV's API has these."""
    beton_page_bytes: int | None = None
    """The page size, to make a .beton file. Without one, the job makes a record file."""

    def encoder(self, check: Callable[[Mapping[str, bytes]], None] = lambda _: None) -> Encoder:
        settings = self.settings_by_field or dict.fromkeys(self.source.fields, self.settings)
        return Encoder(self.source, settings, check)

    def check_target(self, target: Location) -> None:
        """Checks, before any work, that the source can be written to `target`."""
        check_annotations(self.source.fields)
        if self.source.uses(target):
            raise LoaderError(f"{target} is the source. Write to another path.")

    def checked_indices(self, indices: Any) -> list[int] | None:
        """Checks the user's `indices`, and returns them as a list. None stands for all samples."""
        if indices is None:
            return None
        length = len(self.source) if self.source.is_counted else None
        check_index_range("indices", indices, length)
        chosen = indices.tolist() if hasattr(indices, "tolist") else indices
        if not isinstance(chosen, Sequence) or not chosen:
            raise LoaderError(
                f"indices must be a list of one or more whole numbers, not {indices!r:.60}."
            )
        last = math.inf if length is None else length - 1
        return [checked_int("Each of indices", index, 0, last) for index in chosen]


class WrittenFile(NamedTuple):
    """The outcome of `write_file`."""

    samples: int
    size_bytes: int
    bad: list[BadSample]
    fields: dict[str, Field]
    """The fields as stored. They differ from the source's where images were not made upright."""


class BadSamplesError(LoaderError):
    """Lists every bad sample among the `checked` samples that were looked at."""

    def __init__(self, errors: list[SampleError], checked: int, outcome: str = "written") -> None:
        super().__init__(errors, checked, outcome)
        self.errors = errors
        self.checked = checked
        self._outcome = outcome

    def __str__(self) -> str:
        count = len(self.errors)
        lines = [
            f"Nothing was {self._outcome}, because {count:,} of {self.checked:,} samples are bad.",
        ]
        reasons = Counter(error.reason for error in self.errors)
        said: set[str] = set()
        for error in self.errors[:_MAX_LISTED_ERRORS]:
            if reasons[error.reason] <= _MAX_LISTED_ALIKE:
                lines.append(str(error))
            elif error.reason not in said:
                said.add(error.reason)
                lines.append(f"{error} The same goes for {reasons[error.reason] - 1:,} more.")
        if count > _MAX_LISTED_ERRORS or said:
            lines.append("`workbench verify` lists the rest.")
        lines.append("To leave out bad samples, use on_error='skip'.")
        return "\n".join(lines)


def convert(job: Job, target: Location, indices: Any, progress: ProgressCallback) -> WriteSummary:
    """Writes the samples at `indices`, or all of them, to a single file."""
    start_s = time.perf_counter()
    source = job.source
    job.check_target(target)
    chosen = job.checked_indices(indices)
    total = len(chosen) if chosen else _sample_count(job)
    has_bar = progress is True
    with reporting_progress(progress, f"Writing {target.name}", total) as advance:
        items = source.stream(chosen)
        if has_bar:
            items = watch_for_slow_fetching(source, items, job.threads)
        written = write_file(job, target, items, advance=advance, has_bar=has_bar, total=total)
    point_out_turned_images(source.fields, written.fields)
    return WriteSummary(
        path=target,
        samples=written.samples,
        size_bytes=written.size_bytes,
        elapsed_s=time.perf_counter() - start_s,
        skipped=[(bad.name, bad.error.reason) for bad in written.bad],
        ignored=dict(source.ignored),
    )


def _sample_count(job: Job) -> int | None:
    """Returns the source's length if it is known. For a .beton file, it counts the samples."""
    source = job.source
    if not job.beton_page_bytes:
        return len(source) if source.is_counted else None
    if isinstance(source, IterableSource) and source.is_iterator:
        raise LoaderError(
            "A .beton file needs its samples counted first, which would use up an iterator. Give "
            "a list, or write a record file and then convert that."
        )
    return len(source)


@dataclass
class _ImageFacts:
    """What a file's description says about its images, gathered as the samples are written."""

    sizes: dict[str, tuple[int, int] | None] = field(default_factory=dict)
    """Each image field's height and width, or None once two of its images have differed."""
    not_upright: set[str] = field(default_factory=set)

    def add(self, sample: Encoded) -> None:
        self.not_upright |= sample.not_upright
        for name, size in sample.image_sizes.items():
            if self.sizes.setdefault(name, size) != size:
                self.sizes[name] = None

    def describe(self, job: Job) -> Description:
        return Description(
            fields=without_upright(job.source.fields, self.not_upright),
            classes=job.source.classes,
            write_settings=job.settings.in_effect(),
            image_sizes={name: size for name, size in self.sizes.items() if size},
        )


def write_file(
    job: Job,
    target: Location,
    items: Items,
    *,
    advance: Callable[[], object],
    has_bar: bool = False,
    total: int | None = None,
    is_shard: bool = False,
) -> WrittenFile:
    """Encodes the items and writes them to `target`, which appears only when it is complete.

    With on_error="raise", the first bad sample ends the writing. The rest are still checked, so
    that one BadSamplesError names them all.

    A shard may be empty. It also lists the samples that it skipped, so that a resumed write knows.
    """
    bad: list[BadSample] = []
    images = _ImageFacts()
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(atomic_replacement(target, keeps_failed_upload=not is_shard))
        writer = _new_writer(job, file, spool_folder(target), total)
        stack.callback(writer.close)
        encoder = job.encoder(writer.check)
        results = ordered_map(encoder.encode_and_index, items, job.threads)
        stack.callback(results.close)

        for done, (result, entry_indexes) in enumerate(results, 1):
            if isinstance(result, BadSample):
                bad.append(result)
                if job.on_error == "raise":
                    encoder.only_checks = True
                    if len(bad) == 1 and has_bar:
                        tqdm.write(f"{result.error} Looking for other bad samples.", sys.stderr)
                    if len(bad) == done == MAX_BAD_AT_START:
                        break
            elif not encoder.only_checks:
                writer.add(result.values, result.name, result.position, entry_indexes)
                images.add(result)
            advance()

        if encoder.only_checks:
            raise BadSamplesError([one.error for one in bad], done) from bad[0].error.__cause__
        if not writer.samples and not is_shard:
            raise no_samples_error(bad)
        description = images.describe(job)
        if is_shard:
            skipped = [(index, name, error.reason) for index, name, error in bad]
            size_bytes = writer.finish(description, skipped=skipped)
        else:
            size_bytes = writer.finish(description)
    return WrittenFile(writer.samples, size_bytes, bad, description.fields)


def _new_writer(
    job: Job, file: BinaryIO, spool: str | None, total: int | None
) -> RecordWriter | BetonWriter:
    if job.beton_page_bytes:
        return BetonWriter(
            file, job.source.fields, spool, max_samples=total or 0, page_bytes=job.beton_page_bytes
        )
    return RecordWriter(file, job.source.fields, spool)


def no_samples_error(bad: list[BadSample]) -> LoaderError:
    """Makes the error for a write that has nothing to store."""
    if bad:
        return LoaderError(f"No sample could be written. {bad[0].error}")
    return LoaderError("The source has no samples.")
