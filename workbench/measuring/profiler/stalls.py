"""Splitting the trainer's waits by cause. Pure arithmetic on timestamps.

A wait is the pipeline's until the batch's last job ends; what follows is "transfer" if the batch
goes to a device, and else "other". The pipeline's part is charged first to reading, as far as
workers lately stood idle for want of data, because faster storage would have given back just that
time. The rest goes to the stages of the work, in the proportion of that batch's own.

A DataLoader's batch is one job. What follows it is "handover", and what comes before the first job
of newly started workers is "startup".
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.results.base import COMMON_CAUSES, Cause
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
    more_work_ns: dict[Cause, float] = field(default_factory=dict)
    """The parts of a DataLoader's job that are "collate" and "handover"."""
    starts_workers: bool = False
    handed_over_ns: int | None = None
    """When our Loader had it ready. After an epoch's last, it stops its threads before delivery."""

    @property
    def wait_ns(self) -> int:
        return self.delivered_ns - self.requested_ns

    @property
    def pipeline_wait_ns(self) -> float:
        """The part of the wait in which its jobs were not yet done."""
        if not len(self.jobs):
            return 0
        return float(np.clip(self.jobs["work_end_ns"].max() - self.requested_ns, 0, self.wait_ns))

    @property
    def work_ns(self) -> dict[Cause, float]:
        """The workers' time for it, by stage."""
        total_ns = (self.jobs["work_end_ns"] - self.jobs["work_start_ns"]).sum()
        decode_ns = self.jobs["decode_ns"].sum()
        transform_ns = max(total_ns - decode_ns - sum(self.more_work_ns.values()), 0)
        return {"decode": decode_ns, "transform": transform_ns, **self.more_work_ns}


class _Lanes(NamedTuple):
    """Running totals of the average lane's time, in ns. A lane is a worker that has a core."""

    times_ns: np.ndarray
    starved_ns: np.ndarray
    """It was idle while a job for it was still unread."""
    busy_ns: np.ndarray

    def starved_between(self, start_ns: float, end_ns: float) -> float:
        return float(np.ptp(np.interp([start_ns, end_ns], self.times_ns, self.starved_ns)))

    def engaged_between(self, start_ns: float, end_ns: float) -> float:
        """The time in which it had work, whether or not it had the data for it."""
        busy_ns = float(np.ptp(np.interp([start_ns, end_ns], self.times_ns, self.busy_ns)))
        return busy_ns + self.starved_between(start_ns, end_ns)


def attribute(batches: Sequence[Observed], lanes: int, prefetched_batches: int) -> list[Wait]:
    """Splits the wait for each batch by cause. `lanes` is how many workers can run at once."""
    totals = _lane_totals(batches, lanes)
    origin_ns = batches[0].requested_ns
    previous_ns = origin_ns
    # The idle time of each recent batch that no wait has been charged with. Prefetching has made
    # up for any that is older.
    uncharged_ns: deque[float] = deque(maxlen=prefetched_batches + 1)
    waits = []
    for batch in batches:
        uncharged_ns.append(totals.starved_between(previous_ns, batch.delivered_ns))
        # A quicker delivery would give back no more than the time in which the workers were idle.
        idle_ns = batch.delivered_ns - previous_ns
        idle_ns -= round(totals.engaged_between(previous_ns, batch.delivered_ns))
        pipeline_ns = max(batch.pipeline_wait_ns, batch.wait_ns - max(idle_ns, 0))
        previous_ns = batch.delivered_ns
        stall_ns = _split_wait(batch, pipeline_ns if len(batch.jobs) else 0, uncharged_ns)
        waits.append(
            Wait(
                samples=batch.samples,
                start_s=(batch.requested_ns - origin_ns) / 1e9,
                stall_s={cause: ns / 1e9 for cause, ns in stall_ns.items()},
                step_s=(batch.resumed_ns - batch.delivered_ns) / 1e9,
            )
        )
    return waits


def _split_wait(
    batch: Observed, pipeline_ns: float, uncharged_ns: deque[float]
) -> dict[Cause, float]:
    """Splits one wait. What it charges to reading is taken out of `uncharged_ns`, latest first."""
    stall_ns = dict.fromkeys(COMMON_CAUSES, 0.0)
    last_cause: Cause = "other" if batch.device_s is None else "transfer"
    if len(batch.jobs):
        if batch.starts_workers:
            before_ns = batch.jobs["read_start_ns"].min() - batch.requested_ns
            stall_ns["startup"] = float(np.clip(before_ns, 0, pipeline_ns))
            pipeline_ns -= stall_ns["startup"]
        for recent in reversed(range(len(uncharged_ns))):
            charged_ns = min(uncharged_ns[recent], pipeline_ns)
            uncharged_ns[recent] -= charged_ns
            pipeline_ns -= charged_ns
            stall_ns["read"] += charged_ns
        work_ns = batch.work_ns
        for stage, stage_ns in work_ns.items():
            stall_ns[stage] = pipeline_ns * stage_ns / max(sum(work_ns.values()), 1)
        if "handover" in work_ns:
            last_cause = "handover"
    stall_ns[last_cause] += max(batch.wait_ns - sum(stall_ns.values()), 0)
    return stall_ns


def _lane_totals(batches: Sequence[Observed], lanes: int) -> _Lanes:
    """Follows how many jobs are unread, and how many are being worked on, through time."""
    events = [event for batch in batches for event in _events(batch)]
    times_ns, unread, busy = (np.concatenate(column) for column in zip(*events, strict=True))
    if not len(times_ns):
        return _Lanes(np.zeros(1), np.zeros(1), np.zeros(1))
    order = np.argsort(times_ns, kind="stable")
    times_ns = times_ns[order]
    busy = np.clip(busy[order].cumsum(), 0, lanes)
    starved = np.clip(np.minimum(lanes - busy, unread[order].cumsum()), 0, None)

    def total_ns(count: np.ndarray) -> np.ndarray:
        return np.concatenate([[0], (count[:-1] / lanes * np.diff(times_ns)).cumsum()])

    return _Lanes(times_ns, total_ns(starved), total_ns(busy))


def _events(batch: Observed) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields moments, with the change that each makes to the unread jobs and to the busy ones."""
    jobs = batch.jobs
    ones = np.ones(len(jobs))
    if batch.queued_ns is None:
        # A DataLoader's worker reads and works in turn, sample by sample, all through its job.
        length_ns = np.maximum(jobs["work_end_ns"] - jobs["read_start_ns"], 1)
        reading = (jobs["read_end_ns"] - jobs["read_start_ns"]) / length_ns
        yield jobs["read_start_ns"], reading, 1 - reading
        yield jobs["work_end_ns"], -reading, reading - 1
    else:
        yield np.full(len(jobs), batch.queued_ns), ones, 0 * ones
        yield jobs["read_end_ns"], -ones, 0 * ones
        yield jobs["work_start_ns"], 0 * ones, ones
        yield jobs["work_end_ns"], 0 * ones, -ones


def costs(batches: Sequence[Observed]) -> Costs | None:
    """Averages each stage's cost per image. Gives None if the loader is a black box."""
    jobs = np.concatenate([batch.jobs for batch in batches])
    images = sum(batch.samples for batch in batches)
    if not len(jobs):
        return None

    def per_image_s(ns: np.ndarray) -> float:
        return max(float(ns.sum()), 0) / images / 1e9

    def stage_s(stage: Cause) -> float:
        return per_image_s(np.array([batch.work_ns.get(stage, 0) for batch in batches]))

    return Costs(
        read_bytes=jobs["read_bytes"].sum() / images,
        read_s=per_image_s(jobs["read_end_ns"] - jobs["read_start_ns"]),
        read_cpu_s=per_image_s(jobs["read_cpu_ns"]),
        decode_s=per_image_s(jobs["decode_ns"]),
        transform_s=stage_s("transform"),
        collate_s=stage_s("collate"),
        handover_s=stage_s("handover"),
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
    """Yields a thread, a stage, a start and an end. Each stage of a job is one piece."""
    yield "trainer", "wait", batch.requested_ns, batch.delivered_ns
    yield "trainer", "step", batch.delivered_ns, batch.resumed_ns
    for job in batch.jobs:
        worker = f"worker {job['worker']}"
        reader = worker if batch.queued_ns is None else f"reader {job['reader']}"
        decoded_ns = job["work_start_ns"] + job["decode_ns"]
        yield reader, "read", job["read_start_ns"], job["read_end_ns"]
        yield worker, "decode", job["work_start_ns"], decoded_ns
        transformed_ns = job["work_end_ns"] - round(batch.more_work_ns.get("collate", 0))
        yield worker, "transform", decoded_ns, transformed_ns
        yield worker, "collate", transformed_ns, job["work_end_ns"]
