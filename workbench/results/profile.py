"""A profile: how long a trainer waited for a loader, and why."""

from typing import Any, Literal

from pydantic import Field

from workbench.results.base import (
    CAUSES,
    COMMON_CAUSES,
    Cache,
    Cause,
    Count,
    Document,
    Positive,
    Result,
    Storage,
    Text,
)

NEGLIGIBLE_STALL_SHARE = 0.05
_STARVED_SHARE = 0.10
"""Waiting for storage for more than this share of the time makes it the bottleneck."""
_MIN_SLOWEST_SHARE = 0.25


def main_cause(shares: dict[str, float], waits_on_storage: bool) -> str:
    """Names the bottleneck, from each cause's share of the elapsed time.

    `waits_on_storage` says that the reads need no core. Workers that such reads leave idle cannot
    be the limit, whatever their own share.
    """
    if waits_on_storage and shares["read"] > _STARVED_SHARE:
        return "read"
    return max(shares, key=shares.__getitem__)


class Wait(Result):
    """The trainer's wait for one batch, and its training step on that batch."""

    samples: Count
    start_s: float
    stall_s: dict[Cause, float]
    step_s: float

    @property
    def wait_s(self) -> float:
        return sum(self.stall_s.values())


class Span(Result):
    """A stretch of one thread's time, for a trace."""

    thread: str
    stage: Literal["read", "decode", "transform", "collate", "wait", "step"]
    start_s: float
    end_s: float
    batch: int


class Part(Result):
    """The time per image that a DataLoader's dataset spends in one place."""

    stage: Cause
    line: Text
    """A line of the user's code, or nothing."""
    step: Text
    """A library's transform or function, or nothing."""
    seconds: float


class Costs(Result):
    """What one image costs, summed over the threads."""

    read_bytes: float
    read_s: float
    read_cpu_s: float
    decode_s: float
    transform_s: float
    work_cpu_s: float
    """The CPU time of all but reading."""
    gil_wait_s: float
    python_calls: float
    device_s: float = 0
    """The time of copying to the GPU and of the work there, by CUDA events."""
    steps_s: dict[Text, float] = {}
    """The parts of `transform_s` that are not fused with decoding, by the transform's label."""
    collate_s: float = 0
    handover_s: float = 0
    """The time for which a DataLoader's worker stands still while a batch is pickled."""
    parts: list[Part] = []
    """Where in a DataLoader's dataset the time goes, slowest first."""

    @property
    def slowest_step(self) -> str | None:
        """The label of the slowest transform, if it takes a good part of the transforms' time."""
        label = max(self.steps_s, key=self.steps_s.__getitem__, default=None)
        if label and self.steps_s[label] > _MIN_SLOWEST_SHARE * self.transform_s:
            return label
        return None

    def slowest_part(self, stage: str) -> Part | None:
        """The slowest line or step of a stage, if it can be named."""
        return next((p for p in self.parts if p.stage == stage and (p.line or p.step)), None)

    @property
    def work_s(self) -> float:
        """The workers' time."""
        return self.decode_s + self.transform_s + self.collate_s + self.handover_s


class Subject(Result):
    """The loader that was profiled."""

    kind: Literal["loaders", "dataloader", "iterable"]
    description: Text
    num_workers: int | None = None
    read_concurrency: int | None = None
    place: Storage | None = None
    listing_s: float | None = None


class CacheState(Result):
    """The state of the page cache that was asked for, and whether it was reached."""

    asked: Cache | None = None
    verified: bool = False
    fits_in_memory: bool = True
    notes: list[Text] = []


class StorageProbe(Result):
    """A timing of reads alone, at the loader's read size and in the profile's cache state."""

    read_bytes: float
    latency_s: float
    images_per_s: dict[int, Positive] = Field(min_length=1)
    """The rate by the number of concurrent reads."""

    @property
    def bandwidth_bytes_per_s(self) -> float:
        return max(self.images_per_s.values()) * self.read_bytes


class Advice(Result):
    """The next step to take, and the rate to expect from it."""

    step: Text
    load: dict[str, Any] = {}
    """The loader's keywords that the step changes."""
    write: dict[str, Any] = {}
    """The keywords of `loaders.write`, if the step is to convert the data."""
    images_per_s: float | None = None
    is_upper_bound: bool = False


class Flame(Result):
    """The data of a flame graph, and a note on anything that is missing from it."""

    stacks: dict[Text, Count] = {}
    """A weight for each stack of frames, which are joined with semicolons."""
    note: Text = ""


class ProfileResult(Document):
    """All that a profile measured. Its figures are derived from the waits and the costs."""

    kind: Literal["profile"] = "profile"
    subject: Subject
    trainer: Literal["none", "sleep", "step", "watched"]
    cache: CacheState
    first_batch_s: float
    waits: list[Wait] = Field(min_length=1)
    """One for each batch after the first."""
    epoch_batches: int | None = None
    """The length of an epoch, if another began after it."""
    spans: list[Span] = []
    costs: Costs | None = None
    storage: StorageProbe | None = None
    advice: Advice | None = None
    flame: Flame | None = None
    others_cpu_share: float = 0
    """The share of the cores that other programs took meanwhile."""

    @property
    def images(self) -> int:
        return sum(wait.samples for wait in self.waits)

    @property
    def step_s(self) -> float:
        return sum(wait.step_s for wait in self.waits)

    @property
    def stall_s(self) -> dict[str, float]:
        totals_s = {c: sum(wait.stall_s.get(c, 0) for wait in self.waits) for c in CAUSES}
        return {c: total_s for c, total_s in totals_s.items() if total_s or c in COMMON_CAUSES}

    @property
    def stall_shares(self) -> dict[str, float]:
        """Each cause's share of the elapsed time."""
        elapsed_s = self.elapsed_s
        return {cause: seconds / elapsed_s for cause, seconds in self.stall_s.items()}

    @property
    def elapsed_s(self) -> float:
        return max(self.step_s + sum(self.stall_s.values()), 1e-9)

    @property
    def images_per_s(self) -> float:
        return self.images / self.elapsed_s

    @property
    def stall_share(self) -> float:
        return 1 - self.step_s / self.elapsed_s

    @property
    def demand(self) -> float | None:
        """The img/s that the trainer would take if it never waited."""
        return None if self.trainer == "none" or not self.step_s else self.images / self.step_s

    @property
    def bottleneck(self) -> str:
        """The main cause of the waiting, or "trainer" if there is hardly any."""
        if self.trainer != "none" and self.stall_share < NEGLIGIBLE_STALL_SHARE:
            return "trainer"
        waits_on_storage = bool(self.subject.read_concurrency) and not self.is_from_memory
        return main_cause(self.stall_shares, waits_on_storage)

    @property
    def is_from_memory(self) -> bool:
        """Whether reads only copied from the page cache, which is work for the CPU."""
        # A DataLoader's dataset may also wait for something other than its files.
        if self.cache.asked == "warm" and self.subject.kind == "loaders":
            return self.cache.verified
        return self.costs is not None and self.costs.read_cpu_s > self.costs.read_s / 2

    @property
    def capacity_images_per_s(self) -> dict[str, float]:
        """What each stage could deliver alone. Decode and transform share the workers."""
        costs = self.costs
        if costs is None or not costs.work_s:
            return {}
        workers = max(self.subject.num_workers or 0, 1)
        readers = self.subject.read_concurrency or workers
        capacity = {}
        if self.storage and readers in self.storage.images_per_s:
            capacity["read"] = self.storage.images_per_s[readers]
        elif costs.read_s:
            capacity["read"] = readers / costs.read_s
        cpu_bound_rate = self.machine.cores / max(costs.work_cpu_s, 1e-9)
        workers_rate = min(workers / costs.work_s, cpu_bound_rate)
        stages_s = {"decode": costs.decode_s, "transform": costs.transform_s}
        for stage, seconds in (stages_s | {"collate": costs.collate_s}).items():
            if seconds > 0:
                capacity[stage] = workers_rate * costs.work_s / seconds
        capacity["decode and transform"] = workers_rate
        if costs.device_s:
            capacity["transfer"] = 1 / costs.device_s
        return capacity
