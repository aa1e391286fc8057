"""`write`: converting any source to a record file, or to a folder of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from loaders.cores import usable_cores
from loaders.errors import LoaderError, check_choice, checked_int, checked_positive
from loaders.fields import Field
from loaders.imaging.lossless import check_can_add_markers
from loaders.records.beton_layout import SUFFIXES, USUAL_PAGE_BYTES
from loaders.settings import MAX_THREADS, WriteSettings
from loaders.sources import open_source
from loaders.storage.files import PathLike
from loaders.storage.locations import as_location
from loaders.writing.cluster import Cluster
from loaders.writing.conversion import Job, WriteSummary, convert
from loaders.writing.images import settings_for
from loaders.writing.notices import point_out_arrays, point_out_random_items
from loaders.writing.progress import ProgressCallback
from loaders.writing.shards import Sharding, convert_to_shards

_DEFAULT_SHARD_BYTES = 500e6
_MAX_SHARD_SAMPLES = 2**32


def write(
    source: Any,
    path: PathLike,
    *,
    write_mode: str = WriteSettings.write_mode,
    max_resolution: int | None = WriteSettings.max_resolution,
    max_short_side: int | None = WriteSettings.max_short_side,
    jpeg_quality: int = WriteSettings.jpeg_quality,
    jpeg_subsampling: str = WriteSettings.jpeg_subsampling,
    compress_probability: float = WriteSettings.compress_probability,
    smart_threshold: int = WriteSettings.smart_threshold,
    restart_markers: bool = WriteSettings.restart_markers,
    jpeg_optimize: bool = WriteSettings.jpeg_optimize,
    fields: Mapping[str, Field] | None = None,
    classes: Any = None,
    indices: Sequence[int] | np.ndarray | None = None,
    on_error: str = "raise",
    num_workers: int | None = None,
    shard_samples: int | None = None,
    shard_bytes: float | None = None,
    ray: str | None = None,
    progress: ProgressCallback = True,
) -> WriteSummary:
    """Writes a record file or a folder of shards, which appears only when it is whole.

    Args:
        source: A path, a URL or a Dataset; any dataset with a length and items; or any iterable.
        path: A path or a URL. One that ends in .beton or .ffcv gets FFCV's format.
        write_mode: "jpg" encodes JPEGs with restart markers, so that a crop can be decoded without
            the rest. "raw" stores pixels. "smart" and "proportion" mix the two. "original" keeps
            each source file's bytes, and stores an index that does the same for its JPEGs. A
            Raster is stored raw in every mode but "original", and takes no cap.
        max_resolution: A cap on the longer side. Images are never enlarged.
        max_short_side: A cap on the shorter side, which is the one that limits a square crop.
        jpeg_quality: From 1 to 100.
        jpeg_subsampling: "4:2:0" stores colour at half the width and height, "4:2:2" at half the
            width, and "4:4:4" in full, which is the most faithful and the largest.
        compress_probability: In "proportion" mode, the share of images stored as JPEG.
        smart_threshold: In "smart" mode, images of more raw bytes than this are stored as JPEG.
        restart_markers: In "original" mode, rewrites JPEGs with restart markers, which take the
            place of the index. No pixel changes. It needs libjpeg-turbo 3.1.
        jpeg_optimize: Gives each JPEG its own Huffman tables. The file is smaller and the pixels
            are the same, but writing is slower.
        fields: Types from `loaders.fields` by name, to replace the inferred ones. If the samples
            are tuples and you give a type for every value, the values also take these names.
        classes: The class names in order, or the training data to take them from.
        indices: The samples to write, in this order. The default is all.
        on_error: "raise" names all bad samples and writes nothing. "skip" leaves them out.
        num_workers: Threads that encode, by default one per usable core. They never change the
            bytes written. Your own dataset's items are fetched one at a time in the caller's
            thread, unless it has the attribute `thread_safe = True`.
        shard_samples: Makes `path` a folder of shards with this many samples each. After an
            interruption, the same call resumes from the shards that were finished.
        shard_bytes: Like `shard_samples`, but makes shards of about this size.
        ray: The address of a Ray cluster, or "auto", to run a task per shard on. `num_workers` is
            then per task, and 1 by default. Shards are about 500 MB by default.
        progress: Whether to show a progress bar; or a function of (done, total) to call instead.
    """
    settings = WriteSettings(
        write_mode=write_mode,
        max_resolution=max_resolution,
        max_short_side=max_short_side,
        jpeg_quality=jpeg_quality,
        jpeg_subsampling=jpeg_subsampling,
        compress_probability=compress_probability,
        smart_threshold=smart_threshold,
        restart_markers=restart_markers,
        jpeg_optimize=jpeg_optimize,
    )
    if "restart_markers" in settings.in_effect():
        check_can_add_markers()
    check_choice("on_error", on_error, ("raise", "skip"))
    if num_workers is None:
        num_workers = 1 if ray else usable_cores()
    threads = checked_int("num_workers", num_workers, 0, MAX_THREADS)
    sharding = _checked_sharding(shard_samples, shard_bytes, ray)
    target = as_location("The file to write", path)
    page_bytes = USUAL_PAGE_BYTES if target.suffix.lower() in SUFFIXES else None
    if sharding and page_bytes:
        raise LoaderError(f"A {target.suffix} file cannot be written in shards.")
    opened = open_source(source, fields, classes=classes)
    if opened is not source:  # One that came already open has been checked by its opener.
        point_out_random_items(opened)
    settings = settings_for(opened.fields, settings)
    point_out_arrays(opened, settings, fields or ())
    job = Job(opened, settings, threads=threads, on_error=on_error, beton_page_bytes=page_bytes)
    if sharding:
        return convert_to_shards(
            job, target.absolute(), indices, progress=progress, sharding=sharding
        )
    return convert(job, target, indices, progress)


def _checked_sharding(
    samples: int | None, size_bytes: float | None, ray: str | None
) -> Sharding | None:
    """Checks the arguments that ask for shards. Returns None if the output is a single file."""
    if samples is None and size_bytes is None and ray is None:
        return None
    if samples is not None and size_bytes is not None:
        raise LoaderError("Give shard_samples or shard_bytes, not both.")
    if samples is not None:
        samples = checked_int("shard_samples", samples, 1, _MAX_SHARD_SAMPLES)
    if size_bytes is None:
        size_bytes = _DEFAULT_SHARD_BYTES
    return Sharding(
        samples=samples,
        size_bytes=checked_positive("shard_bytes", size_bytes),
        cluster=None if ray is None else Cluster(ray),
    )
