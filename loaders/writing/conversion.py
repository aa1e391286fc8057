"""From an open source to one file, in order and in parallel."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from loaders.errors import LoaderError, checked_int
from loaders.fields import check_followers
from loaders.records.base import SampleError, Source
from loaders.records.beton_writer import BetonWriter
from loaders.records.writer import RecordWriter
from loaders.settings import WriteSettings
from loaders.storage.files import atomic_write
from loaders.writing.encoding import Encoded, Encoder
from loaders.writing.parallel import ordered_map
from loaders.writing.progress import Progress, counting

_HOPELESS, _MOST_LISTED = 64, 1000
"""With so many bad samples and no good one, the fault is not theirs."""


@dataclass(frozen=True)
class WriteSummary:
    """What `write` wrote, and what it left out."""

    path: Path
    samples: int
    size_bytes: int
    elapsed_s: float
    skipped: list[tuple[str, str]]
    """The name of each bad sample, and the reason."""
    ignored: dict[str, int]
    """By kind, how many files were not taken as samples, such as hidden ones."""

    def __str__(self) -> str:
        skipped = f"; skipped {len(self.skipped):,}" if self.skipped else ""
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.ignored.items())
        ignored = f" Files passed over: {kinds}." if kinds else ""
        return (
            f"Wrote {self.samples:,} samples to {self.path} "
            f"({self.size_bytes / 1e6:,.1f} MB in {self.elapsed_s:.1f} s){skipped}.{ignored}"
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


def convert(job: Job, target: Path, indices: Any, progress: Progress) -> WriteSummary:
    start_s, opened, settings, on_error = (
        time.perf_counter(),
        job.source,
        job.settings,
        job.on_error,
    )
    check_followers(opened.fields)
    chosen = _checked_indices(indices, opened)
    if os.path.exists(target) and opened.uses(target):
        raise LoaderError(f"{target} is the source. Write to another path.")

    total = (
        len(chosen)
        if chosen
        else len(opened)
        if opened.is_counted or job.beton_page_bytes
        else None
    )
    bad: list[tuple[str, SampleError]] = []
    sizes: dict[str, tuple[int, int] | None] = {}
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(atomic_write(target))
        writer: RecordWriter | BetonWriter
        if job.beton_page_bytes:
            writer = BetonWriter(
                file, opened.fields, target.parent, total or 0, job.beton_page_bytes
            )
        else:
            writer = RecordWriter(file, opened.fields, target.parent)
        stack.callback(writer.close)
        encoder = Encoder(
            opened, job.settings_by_field or dict.fromkeys(opened.fields, settings), writer.check
        )
        results = ordered_map(encoder.encode, opened.stream(chosen), job.threads)
        stack.callback(results.close)
        advance = stack.enter_context(counting(progress, f"Writing {target.name}", total))
        for done, result in enumerate(results, 1):
            if not isinstance(result, Encoded):
                bad.append(result)
                if on_error == "raise" and len(bad) == 1 and progress is True:
                    tqdm.write(f"{result[1]} Looking for other bad samples.", sys.stderr)
                encoder.only_checks = on_error == "raise"
                if encoder.only_checks and len(bad) == done == _HOPELESS:
                    break
            elif not encoder.only_checks:
                writer.add(result.values, result.name, result.position)
                for name, size in result.image_sizes.items():
                    sizes[name] = size if sizes.get(name, size) == size else None
            advance()
        if encoder.only_checks:
            raise _all_at_once([error for _, error in bad], done) from bad[0][1].__cause__
        if not writer.samples:
            raise LoaderError(
                f"No sample could be written. {bad[0][1]}" if bad else "The source has no samples."
            )
        size_bytes = writer.finish(
            classes=opened.classes,
            write_settings=settings.in_effect(),
            image_sizes={name: size for name, size in sizes.items() if size},
        )
    skipped = [(name, error.reason) for name, error in bad]
    elapsed_s = time.perf_counter() - start_s
    return WriteSummary(
        target, writer.samples, size_bytes, elapsed_s, skipped, dict(opened.ignored)
    )


def _checked_indices(indices: Any, source: Source) -> Sequence[int] | None:
    if indices is None:
        return None
    chosen = indices.tolist() if hasattr(indices, "tolist") else indices
    if not isinstance(chosen, Sequence) or not chosen:
        raise LoaderError(
            f"indices must be a list of one or more whole numbers, not {indices!r:.60}."
        )
    last = len(source) - 1 if source.is_counted else math.inf
    return [checked_int("Each of indices", index, 0, last) for index in chosen]


def _all_at_once(errors: list[SampleError], checked: int) -> LoaderError:
    lines = [
        f"Nothing was written, because {len(errors):,} of {checked:,} samples are bad.",
        *map(str, errors[:_MOST_LISTED]),
    ]
    if len(errors) > _MOST_LISTED:
        lines.append("`workbench verify` lists the rest.")
    return LoaderError("\n".join([*lines, "To leave out bad samples, use on_error='skip'."]))
