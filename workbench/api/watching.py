"""Profiling a loader inside the user's own training loop."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from workbench.api.profile import Profile
from workbench.measuring.profiler.recorder import Recorder
from workbench.results.profile import CacheState
from workbench.tuning.advice import advise

_LIVE_EVERY_S = 10.0


class Watcher:
    """Stands in for a loader in a training loop. It keeps the latest 2,000 batches' timings.

    Attributes that do not begin with an underscore are read from the loader, and set on it.
    """

    def __init__(self, loader: Any, live: bool) -> None:
        self._loader = loader
        self._recorder = Recorder(loader)
        self._live = live
        self._display: Any = None
        self._due_s: float | None = None
        self._has_shown = False

    def __iter__(self) -> Iterator[Any]:
        return self._batches_with_verdicts() if self._live else iter(self._recorder)

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._loader, name, value)

    def profile(self) -> Profile:
        """Gives the profile so far. It may be called inside the loop."""
        result = self._recorder.result("watched", CacheState())
        result.advice = advise(result)
        return Profile(result)

    def _batches_with_verdicts(self) -> Iterator[Any]:
        """Yields the batches. Shows the verdict every 10 s, and the first when an epoch ends."""
        self._due_s = self._due_s or time.monotonic() + _LIVE_EVERY_S
        with contextlib.suppress(GeneratorExit):  # A `break` ends an epoch too.
            for batch in self._recorder:
                yield batch
                if time.monotonic() >= self._due_s:
                    self._show_verdict()
        if not self._has_shown:
            self._show_verdict()

    def _show_verdict(self) -> None:
        """Prints the verdict. In a notebook it takes the place of the previous one."""
        if len(self._recorder) <= 1:  # The first batch is no measure.
            return
        verdict = self.profile().verdict
        self._due_s, self._has_shown = time.monotonic() + _LIVE_EVERY_S, True
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if not hasattr(shell, "kernel"):
            print(verdict, file=sys.stderr, flush=True)
            return
        from IPython.display import DisplayHandle

        if self._display is None:
            self._display = DisplayHandle()  # type: ignore[no-untyped-call]
            self._display.display({"text/plain": verdict}, raw=True)
        self._display.update({"text/plain": verdict}, raw=True)


def watch(loader: Any, *, live: bool = False) -> Watcher:
    """Wraps a loader for your own training loop. Call `.profile()` on the result at any time.

    With `live`, the verdict is shown after the first epoch, and every 10 s.
    """
    return Watcher(loader, live)
