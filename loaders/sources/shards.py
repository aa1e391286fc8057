"""Sets of tar or TFRecord files. Each is read through once, and what it holds is remembered."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np
from tqdm import tqdm

from loaders.errors import LoaderError, StorageError, did_you_mean, format_names, warn
from loaders.sources.catalogue import FILE_RANGE, Catalogue, FileReader
from loaders.sources.labels import add_labels, add_values, point_out_no_labels
from loaders.sources.options import SourceOptions
from loaders.sources.sequential import STREAM_ERRORS, Compressed, decompressor, open_stream
from loaders.storage import cache
from loaders.storage.extents import NO_CHECKSUM
from loaders.storage.files import URL, error_type, reporting_os_errors
from loaders.storage.locations import Location, open_file
from loaders.storage.strings import Strings
from loaders.threads import ThreadPool

WORTH_KEEPING_S = 0.05
_THREADS, _QUIET_S = 8, 2


class Row(NamedTuple):
    """A sample."""

    name: str
    offset: int = 0
    length: int = 0
    checksum: int = NO_CHECKSUM
    label: Any = None
    extra: tuple[Any, ...] = ()
    problem: str | None = None


@dataclass
class Scan:
    """What one file holds."""

    rows: list[Row] = field(default_factory=list)
    keys: dict[str, int] = field(default_factory=dict)
    """How many samples have each."""
    ignored: dict[str, int] = field(default_factory=dict)
    is_tree: bool = False
    """A plain archive. Its rows are all of its files."""
    is_compressed: bool = False
    damage: str | None = None
    """Why the file could not be read to its end."""


Scanner = Callable[[IO[bytes], SourceOptions, Scan], None]


class DamageError(Exception):
    """The rest of a file cannot be read."""


def scan_all(files: list[str], scanner: Scanner, options: SourceOptions) -> list[Scan]:
    def scan(file: str) -> Scan:
        with reporting_os_errors("read", file):
            stamp, start_s = _stamp(file), time.monotonic()
            key = [
                file if URL.match(file) else os.path.realpath(file),
                options.image,
                options.label,
                options.name,
                options.extra,
            ]
            if (kept := cache.recall(key)) and kept.pop("stamp") == stamp:
                return Scan(**kept | {"rows": [Row(*row) for row in kept["rows"]]})
            with open_stream(file) as stream:
                try:
                    scanner(stream, options, found := Scan(is_compressed=bool(decompressor(file))))
                except (DamageError, *STREAM_ERRORS) as error:
                    if error_type(error) is StorageError:
                        raise
                    found.damage = (
                        f"the file is damaged or cut short after {len(found.rows):,} samples: "
                        f"{error}"
                    )
                except LoaderError as error:
                    raise LoaderError(f"In {file}: {error}") from error
        if not found.damage and time.monotonic() - start_s >= WORTH_KEEPING_S:
            cache.keep(key, vars(found) | {"stamp": stamp})
        return found

    pool = ThreadPool(_THREADS, "loaders-scan")
    try:
        return list(
            tqdm(pool.map(scan, files), "Indexing", len(files), False, unit="file", delay=_QUIET_S)
        )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _stamp(file: str) -> list[Any]:
    if URL.match(file):
        return list(open_file(file).stamp)
    status = os.stat(file)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def catalogue_of(
    path: Location, files: list[str], scans: list[Scan]
) -> tuple[Catalogue, list[Row]]:
    """The lost end of a damaged file stands as one bad sample."""
    rows, numbers = [], []
    for number, (file, scan) in enumerate(zip(files, scans, strict=True)):
        lost = [Row(f"the end of {os.path.basename(file)}", problem=scan.damage)] * bool(
            scan.damage
        )
        rows += scan.rows + lost
        numbers += [number] * (len(scan.rows) + len(lost))
    places = np.array([(n, *row[1:4]) for n, row in zip(numbers, rows, strict=True)], FILE_RANGE)
    kind = Compressed if any(scan.is_compressed for scan in scans) else FileReader
    catalogue = kind(path, Strings.of(files), places, Strings.of(row.name for row in rows))
    catalogue.problems = {index: row.problem for index, row in enumerate(rows) if row.problem}
    catalogue.ignored = sum((Counter(scan.ignored) for scan in scans), Counter())
    return catalogue, rows


def with_samples(
    path: Location,
    files: list[str],
    scans: list[Scan],
    options: SourceOptions,
    classes: list[str] | None = None,
) -> Catalogue:
    catalogue, rows = catalogue_of(path, files, scans)
    keys = sorted({key for scan in scans for key in scan.keys})
    if keys:
        for key in (options.image, options.label_key(), options.name, *(options.extra or ())):
            if key and key not in keys and key.partition(":")[0] not in keys:
                raise LoaderError(f"{path} has no key {key!r}. {did_you_mean(key, keys)}")
    if len(catalogue.problems) == len(rows):
        why = f" The first is {rows[0].name}: {rows[0].problem}." if rows else ""
        has = f" Its keys are {format_names(keys, 20)}." if keys else ""
        raise LoaderError(f"{path} has no sample with an image.{why}{has}")
    labels = [row.label for row in rows]
    if label_key := options.label_key():
        point_out_no_labels(labels, label_key, path)
    add_labels(catalogue, labels, options.label_type, classes)
    for n, key in enumerate(options.extra or ()):
        good = next(row.extra[n] for row in rows if not row.problem)
        add_values(catalogue, key, [good if row.problem else row.extra[n] for row in rows])
    if "label" not in catalogue.fields and options.label is None and len(keys) > 1:
        warn(
            f"No label was found in {path}. Its keys are {format_names(keys, 20)}. Name one as the option "
            "label, or set label=False."
        )
    return catalogue


def first_of(present: Collection[str], given: str | None, usual: Collection[str]) -> str | None:
    return next((key for key in ([given] if given else usual) if key in present), None)


def point_out_gaps(files: list[str]) -> None:
    """From names such as train-00007-of-01024."""
    sets = Counter(
        (found[1], int(found[2]))
        for file in files
        if (found := re.fullmatch(r"(.*)-\d+-of-(\d+)\D*", file))
    )
    for (stem, expected), count in sets.items():
        if count < expected:
            warn(f"Only {count:,} of the {expected:,} shards of {stem} are there.")
