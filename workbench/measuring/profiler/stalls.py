"""Splitting the trainer's waits by cause. Pure arithmetic on timestamps.

A wait is the pipeline's until the batch's last job ends; what follows is "transfer" if the batch
goes to a device, and else "other". The pipeline's part is charged first to reading, as far as
workers lately stood idle for want of data, because faster storage would have given back just that
time. The rest goes to decoding and transforming, in the proportion of that batch's own work.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.results.base import CAUSES
from workbench.results.profile import Costs, Span, Wait

_MOST_SPANS = 4000


@dataclass
class Observed:
    """One batch as the trainer saw it, and the jobs that made it."""

    samples: int
    requested_ns: int
    delivered_ns: int
    resumed_ns: int
    """When the trainer's step on it ended."""
    jobs: np.ndarray
    """JOB_TIMING rows, or none if the loader is a black box."""
    queued_ns: int | None = None
    """When reading could have begun. None if each worker does its own reading."""
    device_s: float | None = None
    """Its time in the loader's stream, if it went to a device."""


def attribute(batches: Sequence[Observed], lanes: int, depth: int) -> list[Wait]:
    """`lanes` is how many workers can run at once, and `depth` how many batches are prefetched."""
    starved_until = _starvation(batches, lanes)
    origin_ns = previous_ns = batches[0].requested_ns
    unspent: deque[float] = deque(maxlen=depth + 1)  # Older idleness was made up for by prefetch.
    waits = []
    for batch in batches:
        unspent.append(starved_until(batch.delivered_ns) - starved_until(previous_ns))
        previous_ns = batch.delivered_ns
        wait_ns = batch.delivered_ns - batch.requested_ns
        stall_ns = dict.fromkeys(CAUSES, 0.0)
        if len(jobs := batch.jobs):
            left_ns = float(np.clip(jobs["work_end_ns"].max() - batch.requested_ns, 0, wait_ns))
            for n in reversed(range(len(unspent))):
                spent_ns = min(unspent[n], left_ns)
                unspent[n] -= spent_ns
                left_ns -= spent_ns
                stall_ns["read"] += spent_ns
            work_ns = max((jobs["work_end_ns"] - jobs["work_start_ns"]).sum(), 1)
            stall_ns["decode"] = left_ns * jobs["decode_ns"].sum() / work_ns
            stall_ns["transform"] = left_ns - stall_ns["decode"]
        stall_ns["other" if batch.device_s is None else "transfer"] = max(
            wait_ns - sum(stall_ns.values()), 0
        )
        waits.append(
            Wait(
                samples=batch.samples,
                start_s=(batch.requested_ns - origin_ns) / 1e9,
                stall_s={cause: ns / 1e9 for cause, ns in stall_ns.items()},
                step_s=(batch.resumed_ns - batch.delivered_ns) / 1e9,
            )
        )
    return waits


def _starvation(batches: Sequence[Observed], lanes: int) -> Callable[[int], float]:
    """The time up to a moment that the average lane was idle while a job for it was unread."""
    jobs, origin_ns = np.concatenate([batch.jobs for batch in batches]), batches[0].requested_ns
    if not len(jobs):
        return lambda _: 0.0
    queued = np.concatenate(
        [
            b.jobs["read_start_ns"] if b.queued_ns is None else np.full(len(b.jobs), b.queued_ns)
            for b in batches
        ]
    )
    times = np.concatenate(
        [queued, jobs["read_end_ns"], jobs["work_start_ns"], jobs["work_end_ns"]]
    )
    order = np.argsort(times, kind="stable")
    times = times[order] - origin_ns
    unread, busy = (
        np.repeat(signs, len(jobs))[order].cumsum() for signs in ([1, -1, 0, 0], [0, 0, 1, -1])
    )
    starved = np.clip(np.minimum(lanes - busy, unread), 0, None)[:-1] / lanes
    total = np.concatenate([[0], (starved * np.diff(times)).cumsum()])
    return lambda moment_ns: float(np.interp(moment_ns - origin_ns, times, total))


def costs(batches: Sequence[Observed]) -> Costs | None:
    jobs, images = np.concatenate([b.jobs for b in batches]), sum(b.samples for b in batches)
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
    """What each thread did for the first batches. A job's decoding is drawn in one piece."""
    found: list[Span] = []
    for number, batch in enumerate(batches):
        rows = [
            ("trainer", "wait", batch.requested_ns, batch.delivered_ns),
            ("trainer", "step", batch.delivered_ns, batch.resumed_ns),
        ]
        for job in batch.jobs:
            worker, decoded_ns = f"worker {job['worker']}", job["work_start_ns"] + job["decode_ns"]
            reader = worker if batch.queued_ns is None else f"reader {job['reader']}"
            rows += [
                (reader, "read", job["read_start_ns"], job["read_end_ns"]),
                (worker, "decode", job["work_start_ns"], decoded_ns),
                (worker, "transform", decoded_ns, job["work_end_ns"]),
            ]
        for thread, stage, *ends_ns in rows:
            start_s, end_s = (round((ns - batches[0].requested_ns) / 1e9, 6) for ns in ends_ns)
            span = {"thread": thread, "stage": stage, "start_s": start_s, "end_s": end_s}
            found += [Span.model_validate(span | {"batch": number})] if end_s > start_s else []
        if len(found) > _MOST_SPANS:
            break
    return found
