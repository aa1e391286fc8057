"""Timing reads alone, without decoding, through the same threads that a Loader reads with."""

import math
from typing import NamedTuple

import numpy as np

from loaders.loading.engine.thread_loops import VALUE
from loaders.loading.engine.threads import Engine
from loaders.records.base import Reader
from loaders.storage.extents import NO_CHECKSUM

_SLOTS = 4
_WORKERS = 2
"""They have nothing to decode, and only hand the buffers back."""


class Reading(NamedTuple):
    """How fast some samples were read."""

    images: int
    images_per_s: float
    bytes_per_image: float
    latency_s: float
    """The mean time that one thread took for one sample."""


def time_reads(
    reader: Reader,
    indices: np.ndarray,
    concurrency: int,
    seconds: float = math.inf,
    size_share: float = 1.0,
) -> Reading:
    """Reads samples in order until time is up. A `size_share` below 1 reads only part of each."""
    batches = np.array_split(indices, max(len(indices) // concurrency, 1))
    engine = Engine(slots=_SLOTS, readers=concurrency, workers=_WORKERS, key=0, library=None)
    timings: list[np.ndarray] = []
    submitted = 0
    try:
        engine.start()
        for number in range(len(batches)):
            while submitted < min(number + _SLOTS, len(batches)):
                _submit(engine, submitted % _SLOTS, reader, batches[submitted], share=size_share)
                submitted += 1
            timings.append(engine.wait(number % _SLOTS))
            elapsed_ns = timings[-1]["read_end_ns"].max() - timings[0]["read_start_ns"].min()
            if len(timings) >= _SLOTS and elapsed_ns > seconds * 1e9:
                break
    finally:
        engine.stop()

    jobs = np.concatenate(timings)
    images = sum(map(len, batches[: len(timings)]))
    elapsed_s = (jobs["read_end_ns"].max() - jobs["read_start_ns"].min()) / 1e9
    busy_s = (jobs["read_end_ns"] - jobs["read_start_ns"]).sum() / 1e9
    return Reading(images, images / elapsed_s, jobs["read_bytes"].sum() / images, busy_s / images)


def _submit(
    engine: Engine, slot: int, reader: Reader, indices: np.ndarray, *, share: float
) -> None:
    """Queues the reading of this share of each sample's bytes."""
    fields = reader.blobs
    values = np.zeros((len(indices), len(fields)), VALUE)
    for field, column in zip(fields, values.T, strict=True):
        reader.locate(field, indices, column)
    if share < 1:
        values["length"] = reader.sample_bytes(indices)[:, None] * share / len(fields)
        values["offset"] = np.maximum(values["offset"], 0)  # The start of a whole file.
        values["checksum"] = NO_CHECKSUM

    def read(number: int) -> bytes:
        row, column = divmod(number, len(fields))
        data = reader.read(fields[column], int(indices[row]))
        return data[: int(len(data) * share)]

    engine.submit(slot, values, read)
