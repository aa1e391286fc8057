"""Splitting the trainer's waits by cause. Pure arithmetic on timestamps.

A wait is the pipeline's until the batch's last job ends; what follows is "transfer" if the batch
goes to a device, and else "other". The pipeline's part is charged first to reading, as far as
workers lately stood idle for want of data, because faster storage would have given back just that
time. The rest goes to decoding and transforming, in the proportion of that batch's own work.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.results.base import CAUSES, Cause
from workbench.results.profile import Costs, Span, Wait

_MAX_SPANS = 4000


@dataclass
class Observed:
    """One batch as the trainer saw it, and the jobs that made it."""

    samples: int
    requested_ns: int
    delivered_ns: int
    resumed_ns: int
    """When the training step on it ended."""
    jobs: np.ndarray
    """JOB_TIMING rows, or none if the loader is a black box."""
    queued_ns: int | None = None
    """When reading could have begun, or None if each worker does its own reading."""
    device_s: float | None = None
    """The time that it took in the loader's CUDA stream, if it went to a device."""


def attribute(batches: Sequence[Observed], lanes: int, prefetched_batches: int) -> list[Wait]:
    """Splits the wait for each batch by cause. `lanes` is how many workers can run at once."""
    starved_ns_until = _starvation(batches, lanes)
    origin_ns = batches[0].requested_ns
    previous_ns = origin_ns
    # The idle time of each recent batch that no wait has been charged with. Prefetching has made
    # up for any that is older.
    uncharged_ns: deque[float] = deque(maxlen=prefetched_batches + 1)
    waits = []
    for batch in batches:
        uncharged_ns.append(starved_ns_until(batch.delivered_ns) - starved_ns_until(previous_ns))
        previous_ns = batch.delivered_ns
        stall_ns = _split_wait(batch, uncharged_ns)
        waits.append(
            Wait(
                samples=batch.samples,
                start_s=(batch.requested_ns - origin_ns) / 1e9,
                stall_s={cause: ns / 1e9 for cause, ns in stall_ns.items()},
                step_s=(batch.resumed_ns - batch.delivered_ns) / 1e9,
            )
        )
    return waits


def _split_wait(batch: Observed, uncharged_ns: deque[float]) -> dict[Cause, float]:
    """Splits one wait. What it charges to reading is taken out of `uncharged_ns`, latest first."""
    wait_ns = batch.delivered_ns - batch.requested_ns
    stall_ns = dict.fromkeys(CAUSES, 0.0)
    jobs = batch.jobs
    if len(jobs):
        pipeline_ns = float(np.clip(jobs["work_end_ns"].max() - batch.requested_ns, 0, wait_ns))
        for recent in reversed(range(len(uncharged_ns))):
            charged_ns = min(uncharged_ns[recent], pipeline_ns)
            uncharged_ns[recent] -= charged_ns
            pipeline_ns -= charged_ns
            stall_ns["read"] += charged_ns
        work_ns = max((jobs["work_end_ns"] - jobs["work_start_ns"]).sum(), 1)
        stall_ns["decode"] = pipeline_ns * jobs["decode_ns"].sum() / work_ns
        stall_ns["transform"] = pipeline_ns - stall_ns["decode"]
    last_cause: Cause = "other" if batch.device_s is None else "transfer"
    stall_ns[last_cause] = max(wait_ns - sum(stall_ns.values()), 0)
    return stall_ns


def _starvation(batches: Sequence[Observed], lanes: int) -> Callable[[int], float]:
    """Makes a function that gives the starved time up to a moment, in ns, of the average lane.

    A lane is starved while it is idle and a job for it is still unread.
    """
    jobs = np.concatenate([batch.jobs for batch in batches])
    if not len(jobs):
        return lambda _: 0.0
    origin_ns = batches[0].requested_ns
    queued_ns = np.concatenate([_queued_ns(batch) for batch in batches])
    # Each job has four events. Running sums over them, in order of time, count the jobs that are
    # unread and the jobs that are being worked on.
    events_ns = np.concatenate(
        [queued_ns, jobs["read_end_ns"], jobs["work_start_ns"], jobs["work_end_ns"]]
    )
    order = np.argsort(events_ns, kind="stable")
    times_ns = events_ns[order] - origin_ns
    unread = np.repeat([1, -1, 0, 0], len(jobs))[order].cumsum()
    busy = np.repeat([0, 0, 1, -1], len(jobs))[order].cumsum()
    starved_share = np.clip(np.minimum(lanes - busy, unread), 0, None)[:-1] / lanes
    starved_ns = np.concatenate([[0], (starved_share * np.diff(times_ns)).cumsum()])
    return lambda moment_ns: float(np.interp(moment_ns - origin_ns, times_ns, starved_ns))


def _queued_ns(batch: Observed) -> np.ndarray:
    """When each of the batch's jobs could have begun to read."""
    if batch.queued_ns is None:
        return batch.jobs["read_start_ns"]
    return np.full(len(batch.jobs), batch.queued_ns)


def costs(batches: Sequence[Observed]) -> Costs | None:
    """Averages each stage's cost per image. Gives None if the loader is a black box."""
    jobs = np.concatenate([batch.jobs for batch in batches])
    images = sum(batch.samples for batch in batches)
    if not len(jobs):
        return None

    def per_image_s(ns: np.ndarray) -> float:
        return max(float(ns.sum()), 0) / images / 1e9

    return Costs(
        read_bytes=jobs["read_bytes"].sum() / images,
        read_s=per_image_s(jobs["read_end_ns"] - jobs["read_start_ns"]),
        read_cpu_s=per_image_s(jobs["read_cpu_ns"]),
        decode_s=per_image_s(jobs["decode_ns"]),
        transform_s=per_image_s(jobs["work_end_ns"] - jobs["work_start_ns"] - jobs["decode_ns"]),
        work_cpu_s=per_image_s(jobs["work_cpu_ns"]),
        gil_wait_s=per_image_s(jobs["gil_wait_ns"]),
        device_s=sum(batch.device_s or 0 for batch in batches) / images,
        python_calls=jobs["python_calls"].sum() / images,
    )


def spans(batches: Sequence[Observed]) -> list[Span]:
    """Lists what each thread did for the first batches, for a timeline."""
    origin_ns = batches[0].requested_ns
    found: list[Span] = []
    for number, batch in enumerate(batches):
        for thread, stage, start_ns, end_ns in _activities(batch):
            start_s = round((start_ns - origin_ns) / 1e9, 6)
            end_s = round((end_ns - origin_ns) / 1e9, 6)
            if end_s > start_s:
                found.append(
                    Span(thread=thread, stage=stage, start_s=start_s, end_s=end_s, batch=number)
                )
        if len(found) > _MAX_SPANS:
            break
    return found


def _activities(batch: Observed) -> Iterator[tuple[str, Any, int, int]]:
    """Yields a thread, a stage, a start and an end. A job's decoding is given as one piece."""
    yield "trainer", "wait", batch.requested_ns, batch.delivered_ns
    yield "trainer", "step", batch.delivered_ns, batch.resumed_ns
    for job in batch.jobs:
        worker = f"worker {job['worker']}"
        reader = worker if batch.queued_ns is None else f"reader {job['reader']}"
        decoded_ns = job["work_start_ns"] + job["decode_ns"]
        yield reader, "read", job["read_start_ns"], job["read_end_ns"]
        yield worker, "decode", job["work_start_ns"], decoded_ns
        yield worker, "transform", decoded_ns, job["work_end_ns"]
