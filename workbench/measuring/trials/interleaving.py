"""Timing several configurations at once, a short pass of each in turn.

A shared machine's speed changes by a fifth from one second to the next. Configurations whose passes
alternate all meet the same changes, so their ratios hold.
"""

import random
from collections.abc import Callable
from typing import NamedTuple, Protocol

from workbench.measuring.trials.process import TrialError, TrialProcess
from workbench.measuring.trials.timing import added_up
from workbench.results.study import Timing


class Timer(Protocol):
    def run_pass(self) -> Timing: ...


class Job(NamedTuple):
    """One trial."""

    make_timer: Callable[[], Timer]
    """It is called in the trial process."""
    seconds: float
    """The trial has passes until they add up to this."""


_timers: dict[int, Timer] = {}
"""The trial process's timers for the trials that are under way."""


def open_timer(key: int, make_timer: Callable[[], Timer]) -> None:
    _timers[key] = make_timer()


def run_pass(key: int) -> Timing:
    return _timers[key].run_pass()


def close_timers() -> None:
    _timers.clear()


class Interleaving:
    """Runs some trials together. If it is stopped, `outcomes` has what was measured so far."""

    def __init__(self, process: TrialProcess, jobs: dict[int, Job], rng: random.Random) -> None:
        self._process = process
        self._jobs = jobs
        self._rng = rng
        self._passes: dict[int, list[Timing]] = {key: [] for key in jobs}
        self._errors: dict[int, str] = {}

    def run(self, on_pass: Callable[[int, Timing], None]) -> None:
        """After each pass, `on_pass` is given the trial's key and its timing so far."""
        opened: set[int] = set()
        while unfinished := [key for key in self._jobs if not self._is_finished(key)]:
            unopened = [key for key in unfinished if key not in opened]
            # Timers are opened in the order given, and all before any is timed.
            for key in unopened or self._rng.sample(unfinished, len(unfinished)):
                try:
                    if unopened:
                        self._process.call(open_timer, key, self._jobs[key].make_timer)
                        opened.add(key)
                    else:
                        self._passes[key].append(self._process.call(run_pass, key))
                        on_pass(key, added_up(self._passes[key]))
                except TrialError as error:
                    self._errors[key] = str(error)
                    if not self._process.is_running:  # The other timers died with it.
                        opened.clear()
                        break
        if opened:
            self._process.call(close_timers)

    def _is_finished(self, key: int) -> bool:
        timed_s = sum(timing.seconds for timing in self._passes[key])
        return key in self._errors or timed_s >= self._jobs[key].seconds

    def outcomes(self) -> dict[int, Timing | str]:
        """Gives each trial's timing, or its error. One that has neither yet is left out."""
        timings = {key: added_up(passes) for key, passes in self._passes.items() if passes}
        return {**timings, **self._errors}
