"""Reading without decoding, through the loader's own threads."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from loaders.loading.engine.thread_loops import VALUE
from loaders.loading.engine.threads import Engine
from loaders.records.base import Reader
from loaders.storage.extents import NO_CHECKSUM

_SLOTS = 4


class Reading(NamedTuple):
    images: int
    images_per_s: float
    bytes_per_image: float
    latency_s: float


def time_reads(
    reader: Reader,
    indices: np.ndarray,
    concurrency: int,
    seconds: float = math.inf,
    size_share: float = 1.0,
) -> Reading:
    """Reads samples in order until time is up. `size_share` acts as if they were smaller."""
    names = reader.blobs
    groups = np.array_split(indices, max(len(indices) // concurrency, 1))
    engine = Engine(_SLOTS, concurrency, 2, 0, None)
    queued: deque[int] = deque()
    done: list[np.ndarray] = []

    def submit(number: int) -> None:
        values = np.zeros((len(groups[number]), len(names)), VALUE)
        for name, column in zip(names, values.T, strict=True):
            reader.locate(name, groups[number], column)
        if size_share < 1:
            values["length"] = (
                reader.sample_bytes(groups[number])[:, None] * size_share / len(names)
            )
            values["offset"], values["checksum"] = np.maximum(values["offset"], 0), NO_CHECKSUM

        def read(n: int) -> bytes:
            data = reader.read(names[n % len(names)], int(groups[number][n // len(names)]))
            return data[: int(len(data) * size_share)]

        engine.submit(number % _SLOTS, values, read)
        queued.append(number)

    try:
        engine.start()
        while len(done) < len(groups):
            while len(queued) < _SLOTS and len(done) + len(queued) < len(groups):
                submit(len(done) + len(queued))
            done.append(engine.wait(queued.popleft() % _SLOTS))
            elapsed_ns = done[-1]["read_end_ns"].max() - done[0]["read_start_ns"].min()
            if len(done) >= _SLOTS and elapsed_ns > seconds * 1e9:
                break
    finally:
        engine.stop()

    jobs = np.concatenate(done)
    images = sum(map(len, groups[: len(done)]))
    elapsed_s = (jobs["read_end_ns"].max() - jobs["read_start_ns"].min()) / 1e9
    busy_s = (jobs["read_end_ns"] - jobs["read_start_ns"]).sum() / 1e9
    return Reading(images, images / elapsed_s, jobs["read_bytes"].sum() / images, busy_s / images)
