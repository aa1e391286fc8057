"""Splitting every batch of a DataLoader by stage, as the few traced calls were split."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from loaders.timeline import JOB_TIMING
from workbench.measuring.dataloaders.timed import Report
from workbench.measuring.dataloaders.tracing import Place, Spent, Trace, add_time
from workbench.results.base import Cause
from workbench.results.profile import Part

_UNTRACED = Place("transform", "", "")
_UNTRACED_WAIT = Place("read", "", "")
_MIN_BLOCKED_SHARE = 0.02
"""Traced calls that were blocked for less of their time do not show what the others waited for."""
_MAX_PARTS = 60


class StageSplit:
    """The shares in which a dataset's working time, and its waiting time, go to each place.

    `is_crowded` says that there are more workers than cores.
    """

    def __init__(self, reports: Sequence[Report], is_crowded: bool) -> None:
        self._is_crowded = is_crowded
        trace = _pooled([r.trace for r in reports]) or _pooled([r.first_trace for r in reports])
        cpu_ns = sum(spent.cpu_ns for spent in trace.values())
        blocked_ns = sum(spent.blocked_ns for spent in trace.values())
        blocked_ns = max(blocked_ns, round(_MIN_BLOCKED_SHARE * cpu_ns), 1)
        self._working = {place: spent.cpu_ns / max(cpu_ns, 1) for place, spent in trace.items()}
        self._waiting = {place: spent.blocked_ns / blocked_ns for place, spent in trace.items()}
        for shares, rest in ((self._working, _UNTRACED), (self._waiting, _UNTRACED_WAIT)):
            shares[rest] = shares.get(rest, 0) + max(1 - sum(shares.values()), 0)

    def as_jobs(self, reports: Sequence[Report]) -> tuple[np.ndarray, dict[Cause, float]]:
        """Gives a JOB_TIMING row for each report, and the time of the stages that those lack.

        A row has all of its reading first, though the worker did it sample by sample.
        """
        jobs = np.zeros(len(reports), JOB_TIMING)
        more_work_ns: dict[Cause, float] = {"collate": 0, "handover": 0}
        read_share = sum(share for place, share in self._working.items() if place.stage == "read")
        for job, report in zip(jobs, reports, strict=True):
            stages_ns: dict[str, float] = defaultdict(float)
            for place, spent_ns in self._places_ns(report).items():
                stages_ns[place.stage] += spent_ns
            fetching, collating = report.fetching, report.collating
            job["worker"] = report.worker
            job["read_start_ns"] = fetching.start_ns
            job["read_end_ns"] = job["work_start_ns"] = fetching.start_ns + round(stages_ns["read"])
            job["read_cpu_ns"] = read_share * fetching.cpu_ns
            job["decode_ns"] = stages_ns["decode"]
            job["work_end_ns"] = collating.end_ns
            cpu_ns = fetching.cpu_ns + collating.cpu_ns + report.pickling_cpu_ns
            job["work_cpu_ns"] = cpu_ns - job["read_cpu_ns"]
            more_work_ns["collate"] += stages_ns["collate"] + collating.end_ns - collating.start_ns
            more_work_ns["handover"] += _handover_ns(report)
        return jobs, more_work_ns

    def parts(self, reports: Sequence[Report], images: int) -> list[Part]:
        """Lists the places that took the most time, slowest first."""
        totals_ns: dict[Place, float] = defaultdict(float)
        for report in reports:
            for place, spent_ns in self._places_ns(report).items():
                totals_ns[place] += spent_ns
        slowest = sorted(totals_ns.items(), key=lambda pair: -pair[1])[:_MAX_PARTS]
        return [Part(**place._asdict(), seconds=ns / 1e9 / images) for place, ns in slowest if ns]

    def _places_ns(self, report: Report) -> dict[Place, float]:
        lap = report.fetching
        total_ns = lap.end_ns - lap.start_ns
        blocked_ns: float = lap.blocked_ns
        if not self._is_crowded:  # Queueing for a core is then largely a part of waking up.
            blocked_ns *= max(total_ns / max(lap.blocked_ns + lap.cpu_ns, 1), 1)
        working_ns = total_ns - blocked_ns
        waiting_ns = blocked_ns - _handover_ns(report)
        return {
            place: working_ns * self._working.get(place, 0)
            + waiting_ns * self._waiting.get(place, 0)
            for place in self._working | self._waiting
        }


def _handover_ns(report: Report) -> int:
    """The time for which a worker stood still, since the thread that pickles held its GIL."""
    return min(report.pickling_cpu_ns, report.fetching.blocked_ns)


def _pooled(traces: list[Trace]) -> Trace:
    pooled: dict[Place, Spent] = {}
    for trace in traces:
        for place, spent in trace.items():
            add_time(pooled, place, spent)
    return pooled
