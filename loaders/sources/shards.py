"""Indexing shards that have no index, such as tar and TFRecord files.

Each file is read through once by its format's scanner, and what it holds is cached.
"""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError, StorageError, did_you_mean, format_names, warn
from loaders.progress import progress_bar
from loaders.sources import pairing
from loaders.sources.catalogue import FILE_RANGE, Catalogue, FileReader
from loaders.sources.labels import add_labels, warn_if_no_labels
from loaders.sources.options import SourceOptions
from loaders.sources.paths import Files
from loaders.sources.sequential import STREAM_ERRORS, Compressed, is_compressed, open_stream
from loaders.sources.understanding import state
from loaders.storage import cache
from loaders.storage.extents import NO_CHECKSUM
from loaders.storage.files import URL, error_type, reporting_os_errors
from loaders.storage.locations import open_file
from loaders.storage.strings import Strings
from loaders.threads import ThreadPool

MIN_CACHED_SCAN_S = 0.05
"""A scan that is quicker than this is not worth a file in the cache."""
_SCAN_THREADS = 8
_PROGRESS_DELAY_S = 2
_MAX_KEYS_SHOWN = 20


class ScannedSample(NamedTuple):
    """Where a sample's image lies in its shard, and the sample's other values."""

    name: str
    offset: int = 0
    length: int = 0
    checksum: int = NO_CHECKSUM
    label: Any = None
    extra: tuple[Any, ...] = ()
    problem: str | None = None
    """Why the sample is bad, if it is."""
    other_images: Mapping[str, Sequence[int]] = {}
    """The offset and the length of its mask and of each further image, by key."""


@dataclass
class Scan:
    """What one file holds. The names of these fields are keys in the cache."""

    rows: list[ScannedSample] = field(default_factory=list)
    keys: dict[str, int] = field(default_factory=dict)
    """How many samples have each key."""
    ignored: dict[str, int] = field(default_factory=dict)
    is_tree: bool = False
    """Whether the file is a plain archive. Its rows are then all of its members."""
    is_compressed: bool = False
    damage: str | None = None
    """Why the file could not be read to its end."""


Scanner = Callable[[IO[bytes], SourceOptions, Scan], None]
"""Fills in a Scan from a decompressed file. What it filled in before an error is kept."""


class DamageError(Exception):
    """The rest of a file cannot be read."""


def scan_all(files: list[str], scanner: Scanner, options: SourceOptions) -> list[Scan]:
    """Scans the files in parallel, with a progress bar if that takes long."""
    pool = ThreadPool(_SCAN_THREADS, "loaders-scan")
    try:
        scans = pool.map(lambda file: _cached_scan(file, scanner, options), files)
        progress = progress_bar(
            scans, "Indexing", total=len(files), leave=False, unit="file", delay=_PROGRESS_DELAY_S
        )
        return list(progress)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _cached_scan(file: str, scanner: Scanner, options: SourceOptions) -> Scan:
    with reporting_os_errors("read", file):
        stamp = _stamp(file)
        start_s = time.monotonic()
        real_path = file if URL.match(file) else os.path.realpath(file)
        # The key has every option that a scanner reads.
        named = [options.image, options.label, options.mask, options.name, options.extra]
        key = [real_path, scanner.__name__, *named]
        cached = cache.recall(key)
        if cached and cached.pop("stamp") == stamp:
            rows = [ScannedSample(*row) for row in cached.pop("rows")]
            return Scan(rows, **cached)
        scan = _scan(file, scanner, options)
    if not scan.damage and time.monotonic() - start_s >= MIN_CACHED_SCAN_S:
        cache.keep(key, vars(scan) | {"stamp": stamp})
    return scan


def _scan(file: str, scanner: Scanner, options: SourceOptions) -> Scan:
    scan = Scan(is_compressed=is_compressed(file))
    with open_stream(file) as stream:
        try:
            scanner(stream, options, scan)
        except (DamageError, *STREAM_ERRORS) as error:
            if error_type(error) is StorageError:
                raise
            count = len(scan.rows)
            scan.damage = f"the file is damaged or cut short after {count:,} samples: {error}"
        except LoaderError as error:
            raise LoaderError(f"In {file}: {error}") from error
    return scan


def _stamp(file: str) -> list[Any]:
    """Returns values that change when the file does."""
    if URL.match(file):
        return list(open_file(file).stamp)
    status = os.stat(file)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def catalogue_of(files: Files, scans: list[Scan]) -> tuple[Catalogue, list[ScannedSample]]:
    """Joins the scans into a catalogue without labels, and also returns its samples.

    The lost end of a damaged file counts as one bad sample.
    """
    samples: list[ScannedSample] = []
    ranges = []
    ignored: Counter[str] = Counter()
    for number, (file, scan) in enumerate(zip(files.paths, scans, strict=True)):
        found = list(scan.rows)
        if scan.damage:
            found.append(ScannedSample(f"the end of {os.path.basename(file)}", problem=scan.damage))
        samples += found
        ranges += [(number, sample.offset, sample.length, sample.checksum) for sample in found]
        ignored.update(scan.ignored)
    catalogue_class = Compressed if any(scan.is_compressed for scan in scans) else FileReader
    paths = Strings.of(files.paths)
    names = Strings.of(sample.name for sample in samples)
    catalogue = catalogue_class(files.path, paths, np.array(ranges, FILE_RANGE), names)
    catalogue.problems = {n: sample.problem for n, sample in enumerate(samples) if sample.problem}
    catalogue.ignored = ignored
    return catalogue, samples


def open_samples(
    files: Files,
    scans: list[Scan],
    options: SourceOptions,
    label_keys: Sequence[str],
    classes: list[str] | None = None,
) -> Catalogue:
    """Joins the scans into a catalogue with the label and the extra fields that were asked for.

    `label_keys` are those that the scanner takes for the label unless one is named.
    """
    path = files.path
    catalogue, samples = catalogue_of(files, scans)
    keys = sorted({key for scan in scans for key in scan.keys})
    shown_keys = format_names(keys, _MAX_KEYS_SHOWN)
    if keys:
        _check_given_keys(path, keys, options)
    if len(catalogue.problems) == len(samples):
        message = f"{path} has no sample with an image."
        if samples:
            message += f" The first is {samples[0].name}: {samples[0].problem}."
        if keys:
            message += f" Its keys are {shown_keys}."
        raise LoaderError(message)

    labels = [sample.label for sample in samples]
    if label_key := options.label_key():
        warn_if_no_labels(labels, label_key, path)
    add_labels(catalogue, labels, options.label_type, classes)
    if "label" in catalogue.fields:
        found_key = label_key or next((key for key in keys if key in label_keys), "label")
        state(catalogue, f"each sample's {found_key}")
    if options.mask:
        pairing.add_image_files(
            catalogue, "mask", _files_of(options.mask, catalogue, samples), True
        )
    for n, key in enumerate(options.extra or ()):
        if any(key in sample.other_images for sample in samples):
            pairing.add_image_files(catalogue, key, _files_of(key, catalogue, samples), False)
        else:
            values = [None if sample.problem else sample.extra[n] for sample in samples]
            pairing.add_values(catalogue, key, values)
    expects_label = options.label is True or (
        options.label is None and not options.mask and options.extra is None
    )
    if "label" not in catalogue.fields and expects_label and len(keys) > 1:
        warn(
            f"No label was found in {path}. Its keys are {shown_keys}. Name one as the option "
            "label, extra or mask, or set label=False."
        )
    return catalogue


def _files_of(key: str, catalogue: Catalogue, samples: list[ScannedSample]) -> Catalogue:
    """Lists each sample's image of another key, which lies in the same shard."""
    files = catalogue.take(np.arange(len(catalogue)))
    files.companions = {}
    files.names = Strings.of(f"{sample.name}'s {key}" for sample in samples)
    ranges = np.array([sample.other_images.get(key, (0, 0)) for sample in samples])
    files.places["offset"], files.places["length"] = ranges.T
    lacking = (n for n, sample in enumerate(samples) if key not in sample.other_images)
    files.problems = dict.fromkeys(lacking, f"it has no {key}")
    return files


def _check_given_keys(data_name: object, keys: list[str], options: SourceOptions) -> None:
    """Refuses an option that names a key that no sample has. json:kind needs the key json."""
    for key in options.given_keys():
        if key not in keys and key.partition(":")[0] not in keys:
            raise LoaderError(f"{data_name} has no key {key!r}. {did_you_mean(key, keys)}")


def warn_of_missing_shards(files: list[str]) -> None:
    """Warns if names such as train-00007-of-01024 show that some shards are not there."""
    counts: Counter[tuple[str, int]] = Counter()
    for file in files:
        if found := re.fullmatch(r"(.*)-\d+-of-(\d+)\D*", file):
            counts[found[1], int(found[2])] += 1
    for (stem, expected), count in counts.items():
        if count < expected:
            warn(f"Only {count:,} of the {expected:,} shards of {stem} are there.")
