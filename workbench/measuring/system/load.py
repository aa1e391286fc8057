"""Noticing that other programs are using the cores."""

import contextlib
import time

import psutil

from loaders.cores import usable_cores


class OthersCpu:
    """Measures, from when it is made, the CPU time that is not this process's or its children's."""

    def __init__(self) -> None:
        self._start_s = time.monotonic()
        self._others_s = _others_cpu_s()

    def share(self) -> float:
        """The share of the cores that this process may use, which others have taken from it."""
        taken_cores = (_others_cpu_s() - self._others_s) / (time.monotonic() - self._start_s)
        cores = usable_cores()
        spare_cores = len(_allowed_cpus()) - cores  # Under a quota, others may take these freely.
        return min(max(taken_cores - spare_cores, 0) / cores, 1)


def _allowed_cpus() -> list[int]:
    process = psutil.Process()
    has_affinity = hasattr(process, "cpu_affinity")
    return list(process.cpu_affinity() if has_affinity else range(psutil.cpu_count()))


def _others_cpu_s() -> float:
    allowed = set(_allowed_cpus())
    busy_s = sum(
        times.user + times.nice + times.system + getattr(times, "steal", 0)
        for number, times in enumerate(psutil.cpu_times(percpu=True))
        if number in allowed
    )
    process = psutil.Process()
    for member in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            times = member.cpu_times()
            busy_s -= times.user + times.system + times.children_user + times.children_system
    return float(busy_s)
