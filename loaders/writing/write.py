"""`write`: from any source to a record file."""

import contextlib
import functools
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from loaders.cores import usable_cores
from loaders.errors import LoaderError, check_choice, checked_int
from loaders.fields import Field, Image
from loaders.records.base import SampleError, Source
from loaders.records.values import encode_value
from loaders.records.writer import RecordWriter
from loaders.settings import MAX_THREADS, WriteSettings
from loaders.sources import open_source
from loaders.storage.files import PathLike, as_path, atomic_write
from loaders.writing.images import OriginalBytesError, store_image
from loaders.writing.parallel import ordered_map
from loaders.writing.progress import Progress, counting


@dataclass(frozen=True)
class WriteSummary:
    """What `write` wrote, and what it left out."""

    path: Path
    samples: int
    size_bytes: int
    elapsed_s: float
    skipped: list[tuple[str, str]]
    """The name of each bad sample, and the reason."""

    def __str__(self) -> str:
        skipped = f"; skipped {len(self.skipped):,}" if self.skipped else ""
        return (
            f"Wrote {self.samples:,} samples to {self.path} "
            f"({self.size_bytes / 1e6:,.1f} MB in {self.elapsed_s:.1f} s){skipped}."
        )


class _Encoded(NamedTuple):
    values: list[bytes]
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
    fields: Mapping[str, Field] | None = None,
    indices: Sequence[int] | np.ndarray | None = None,
    on_error: str = "raise",
    num_workers: int | None = None,
    progress: Progress = True,
) -> WriteSummary:
    """Writes a record file, which appears only when it is whole.

    Args:
        source: An image folder, a record file, or any dataset with a length and items.
        path: The file to write.
        write_mode: "jpg" encodes JPEGs of which a crop can be decoded alone. "raw" stores pixels.
            "smart" and "proportion" mix the two. "original" keeps each source file's bytes.
        max_resolution: A cap on the longer side. Images are never enlarged.
        max_short_side: A cap on the shorter side, which is the one that limits a square crop.
        jpeg_quality: From 1 to 100.
        compress_probability: In "proportion" mode, the share of images stored as JPEG.
        smart_threshold: In "smart" mode, images of more raw bytes than this are stored as JPEG.
        fields: Types from `loaders.fields` by name, where the inferred ones will not do. A type
            for every value of a tuple also names them.
        indices: The samples to write, in this order. The default is all.
        on_error: "raise" stops at the first bad sample, and "skip" lists them in the summary.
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
    )
    check_choice("on_error", on_error, ("raise", "skip"))
    threads = usable_cores() if num_workers is None else num_workers
    threads = checked_int("num_workers", threads, 0, MAX_THREADS)
    target = as_path("The file to write", path)
    opened = open_source(source, fields)
    chosen = _checked_indices(indices, len(opened))
    if opened.path and os.path.exists(target) and target.samefile(opened.path):
        raise LoaderError(f"{target} is the source. Write to another path.")

    skipped: list[tuple[str, str]] = []
    sizes: dict[str, tuple[int, int] | None] = {}
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(atomic_write(target))
        writer = RecordWriter(file, opened.fields, target.parent)
        stack.callback(writer.close)
        results = ordered_map(functools.partial(_encode, opened, settings), chosen, threads)
        stack.callback(results.close)
        advance = stack.enter_context(counting(progress, f"Writing {target.name}", len(chosen)))
        for index, result in zip(chosen, results, strict=True):
            if isinstance(result, _Encoded):
                writer.add(result.values, opened.name(index), result.position)
                for name, size in result.image_sizes.items():
                    sizes[name] = size if sizes.get(name, size) == size else None
            elif on_error == "skip":
                skipped.append((opened.name(index), result.reason))
            else:
                advice = "Nothing was written. To leave out bad samples, use on_error='skip'."
                raise LoaderError(f"{result} {advice}") from result.__cause__
            advance()
        if not writer.samples:
            raise LoaderError(
                "No sample could be written. The first was {}: {}.".format(*skipped[0])
            )
        size_bytes = writer.finish(
            classes=opened.classes,
            write_settings=settings.in_effect(),
            image_sizes={name: size for name, size in sizes.items() if size},
        )
    return WriteSummary(target, writer.samples, size_bytes, time.perf_counter() - start_s, skipped)


def _checked_indices(indices: Any, length: int) -> Sequence[int]:
    if indices is None:
        return range(length)
    chosen = indices.tolist() if hasattr(indices, "tolist") else indices
    if not isinstance(chosen, Sequence) or not chosen:
        raise LoaderError(
            f"indices must be a list of one or more whole numbers, not {indices!r:.60}."
        )
    return [checked_int("Each of indices", index, 0, length - 1) for index in chosen]


def _encode(source: Source, settings: WriteSettings, index: int) -> _Encoded | SampleError:
    try:
        sample = source.sample(index)
    except SampleError as error:
        return error
    encoded = _Encoded([], source.positions(np.array([index])).item(), {})
    for (name, field), value in zip(source.fields.items(), sample, strict=True):
        try:
            if isinstance(field, Image):
                stored, encoded.image_sizes[name] = store_image(
                    value, field.channels, encoded.position, settings
                )
            else:
                stored = encode_value(field, value)
        except OriginalBytesError:
            raise
        except LoaderError as error:
            return source.error(index, error if name == "image" else f"in field {name!r}, {error}")
        encoded.values.append(stored)
    return encoded
