"""Telling a thread's own work from its waiting."""

import contextlib
import time
from typing import NamedTuple

from loaders.timeline import now_ns

_MIN_ABSENCE_NS = 30_000
"""A shorter time off the CPU is the clocks' own jitter."""


class Lap(NamedTuple):
    """A stretch of one thread's time. What is neither on the CPU nor blocked was spent queueing."""

    start_ns: int
    end_ns: int
    cpu_ns: int
    blocked_ns: int
    """The time in which it could not have run: it waited for storage, a lock or a timer."""


class Stopwatch:
    """Times consecutive laps of the thread that made it."""

    def __init__(self) -> None:
        self._queued_ns = _queued_ns()
        self._start_ns = now_ns()
        self._cpu_ns = time.thread_time_ns()

    def lap(self) -> Lap:
        """Ends a lap, and starts the next."""
        start_ns = self._start_ns
        self._start_ns = now_ns()
        cpu_ns = time.thread_time_ns() - self._cpu_ns
        self._cpu_ns += cpu_ns
        absent_ns = self._start_ns - start_ns - cpu_ns
        if absent_ns < _MIN_ABSENCE_NS:
            return Lap(start_ns, self._start_ns, cpu_ns, 0)
        queued_ns = _queued_ns() - self._queued_ns
        self._queued_ns += queued_ns
        return Lap(start_ns, self._start_ns, cpu_ns, max(absent_ns - queued_ns, 0))

    def skip(self) -> None:
        """Leaves the CPU time since the last lap out of the next."""
        cpu_ns = time.thread_time_ns() - self._cpu_ns
        self._cpu_ns += cpu_ns
        self._start_ns += cpu_ns


def _queued_ns() -> int:
    """How long this thread has waited for a core in its life. Only Linux tells."""
    with contextlib.suppress(OSError), open("/proc/thread-self/schedstat", "rb", 0) as file:
        return int(file.read().split()[1])
    return 0
