"""`write`: from any source to a record file."""

import contextlib
import math
import os
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from loaders.cores import usable_cores
from loaders.errors import LoaderError, check_choice, checked_int
from loaders.fields import Field, Follower, Image, check_followers
from loaders.imaging.lossless import check_can_add_markers
from loaders.records.base import Fetch, SampleError, Source
from loaders.records.values import encode_value
from loaders.records.writer import RecordWriter
from loaders.settings import MAX_THREADS, WriteSettings
from loaders.sources import open_source
from loaders.storage.files import PathLike, as_path, atomic_write
from loaders.writing.followers import source_size, store_follower
from loaders.writing.images import OriginalBytesError, check_image, store_image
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


class _Encoded(NamedTuple):
    values: dict[str, bytes]
    name: str
    position: int
    image_sizes: dict[str, tuple[int, int]]


def write(
    source: Any,
    path: PathLike,
    *,
    write_mode: str = WriteSettings.write_mode,
    max_resolution: int | None = None,
    max_short_side: int | None = None,
    jpeg_quality: int = WriteSettings.jpeg_quality,
    compress_probability: float = WriteSettings.compress_probability,
    smart_threshold: int = WriteSettings.smart_threshold,
    restart_markers: bool = False,
    jpeg_optimize: bool = False,
    fields: Mapping[str, Field] | None = None,
    classes: Any = None,
    indices: Sequence[int] | np.ndarray | None = None,
    on_error: str = "raise",
    num_workers: int | None = None,
    progress: Progress = True,
) -> WriteSummary:
    """Writes a record file, which appears only when it is whole.

    Args:
        source: A path or a Dataset; any dataset with a length and items; or any iterable.
        path: The file to write.
        write_mode: "jpg" encodes JPEGs of which a crop can be decoded alone. "raw" stores pixels.
            "smart" and "proportion" mix the two. "original" keeps each source file's bytes.
        max_resolution: A cap on the longer side. Images are never enlarged.
        max_short_side: A cap on the shorter side, which is the one that limits a square crop.
        jpeg_quality: From 1 to 100.
        compress_probability: In "proportion" mode, the share of images stored as JPEG.
        smart_threshold: In "smart" mode, images of more raw bytes than this are stored as JPEG.
        restart_markers: In "original" mode, adds the markers by which a JPEG's crop can be decoded
            alone. No pixel changes. It needs libjpeg-turbo 3.
        jpeg_optimize: Fits each JPEG's Huffman tables to it. That is smaller, and slower to write.
        fields: Types from `loaders.fields` by name, where the inferred ones will not do. A type
            for every value of a tuple also names them.
        classes: The class names in order, or the training data to take them from.
        indices: The samples to write, in this order. The default is all.
        on_error: "raise" names all bad samples and writes nothing. "skip" leaves them out.
        num_workers: Threads, by default one per usable core. They never change the bytes written.
            With 0 the source is used only from the caller's thread.
        progress: Whether to show a progress bar; or a function of (done, total) to call instead.
    """
    start_s = time.perf_counter()
    settings = WriteSettings(
        write_mode,
        max_resolution,
        max_short_side,
        jpeg_quality,
        compress_probability,
        smart_threshold,
        restart_markers,
        jpeg_optimize,
    )
    if "restart_markers" in settings.in_effect():
        check_can_add_markers()
    check_choice("on_error", on_error, ("raise", "skip"))
    threads = usable_cores() if num_workers is None else num_workers
    threads = checked_int("num_workers", threads, 0, MAX_THREADS)
    target = as_path("The file to write", path)
    opened = open_source(source, fields, classes=classes)
    check_followers(opened.fields)
    chosen = _checked_indices(indices, opened)
    if os.path.exists(target) and opened.uses(target):
        raise LoaderError(f"{target} is the source. Write to another path.")

    encoder = _Encoder(opened, settings)
    total = len(chosen) if chosen else len(opened) if opened.is_counted else None
    bad: list[tuple[str, SampleError]] = []
    sizes: dict[str, tuple[int, int] | None] = {}
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(atomic_write(target))
        writer = RecordWriter(file, opened.fields, target.parent)
        stack.callback(writer.close)
        results = ordered_map(encoder.encode, opened.stream(chosen), threads)
        stack.callback(results.close)
        advance = stack.enter_context(counting(progress, f"Writing {target.name}", total))
        for done, result in enumerate(results, 1):
            if not isinstance(result, _Encoded):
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


@dataclass
class _Encoder:
    source: Source
    settings: WriteSettings
    only_checks: bool = False
    """Set once the write has failed, and is only looking for more bad samples."""

    def encode(self, item: tuple[int, Fetch]) -> _Encoded | tuple[str, SampleError]:
        (index, fetch), source = item, self.source
        encoded = _Encoded({}, source.name(index), source.positions(np.array([index])).item(), {})
        try:
            sample = fetch()
        except SampleError as error:
            return encoded.name, error
        values = dict(zip(source.fields, sample, strict=True))
        for name in sorted(values, key=lambda name: isinstance(source.fields[name], Follower)):
            try:
                encoded.values[name] = self._store(name, values, encoded)
            except OriginalBytesError:
                raise
            except LoaderError as error:
                return encoded.name, source.error(
                    index, error if name == "image" else f"in field {name!r}, {error}"
                )
        return encoded

    def _store(self, name: str, values: dict[str, Any], encoded: _Encoded) -> bytes:
        types: Any = self.source.fields
        field, value = types[name], values[name]
        if isinstance(field, Follower):
            size = source_size(values[field.of], types[field.of])
            return store_follower(value, field, size, encoded.image_sizes.get(field.of, size))
        if not isinstance(field, Image):
            return encode_value(field, value)
        if self.only_checks:
            check_image(value)
            return b""
        stored, encoded.image_sizes[name] = store_image(
            value, field, encoded.position, self.settings
        )
        return stored
