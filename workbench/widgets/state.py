"""What the panels share: the data, the study, the choice, and one background thread."""

import contextlib
import queue
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from loaders import LoaderError
from loaders.introspection import Function, every_step
from loaders.settings import LoadSettings
from loaders.sources import Source
from workbench.api.study import Recommendation, Study
from workbench.measuring.data.changes import change_in
from workbench.measuring.data.splits import open_training
from workbench.results.study import Goal, Opening
from workbench.tuning.forecast import Scenario
from workbench.views.pages import StudySummary


class State:
    def __init__(self, data: Any, study: Study | None, out: Path, options: dict[str, Any]) -> None:
        self.out, self.options = out, options
        self._data = data
        self._source: Source | None = None
        self.study = study
        """The one with trials."""
        self.planned: Study | None = None
        """The one that Run would start."""
        self.goal = study._result.goal if study else Goal()
        self.scenario = Scenario()
        self.picked: int | None = None
        self.listeners: list[Callable[[], None]] = []
        self.stop = threading.Event()
        self.is_measuring = False
        self.lock = threading.RLock()
        """Held to draw, since matplotlib is not safe in two threads at once."""
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="workbench", daemon=True)
        self._thread.start()

    @property
    def has_data(self) -> bool:
        return self._data is not None

    @property
    def source(self) -> Source:
        """Opened on first use, which for a large folder takes a while."""
        if not self.has_data:
            raise LoaderError("That needs the images, which are not on this machine.")
        self._source = self._source or open_training(
            self._data.open() if isinstance(self._data, Opening) else self._data
        )
        return self._source

    @property
    def functions(self) -> list[Any]:
        """The Python functions among the transforms, of which a study has only the names."""
        run = self.study._run if self.study else None
        steps = (
            run.sweep.transforms
            if run
            else LoadSettings(transforms=self.options.get("transforms") or ()).transforms
        )
        return [step.function for step in every_step(steps) if isinstance(step, Function)]

    def view(self) -> StudySummary | None:
        return self.study._view(self.goal, self.scenario, self.picked) if self.study else None

    def recommendation(self) -> Recommendation:
        if (view := self.view()) is None:
            raise LoaderError("Run a sweep first.")
        return Recommendation(view)

    def changed(self) -> None:
        with self.lock:
            for listener in self.listeners:
                listener()

    def reopen(self) -> None:
        """Lists the data again, since files may have come or gone while the widget was open."""
        if self._source and (origin := self._source.origin):
            self._source = open_training(Opening(**origin._asdict()).open())
            if self.planned and change_in(self._source, self.planned._result.survey):
                self.planned = None
            self.look_for_changes()

    def look_for_changes(self) -> None:
        """Notes in the study whether the data has changed since it was made."""
        if self.study:
            result = self.study._result
            result.data_change = change_in(self.source, result.survey)

    @property
    def data_change(self) -> str | None:
        """How the data differs from what the study was made of, if it does."""
        return self.study._result.data_change if self.study else None

    def in_background(self, task: Callable[[], None]) -> None:
        """Tasks run one at a time, so that none disturbs another's timings."""
        self._tasks.put(task)

    def _work(self) -> None:
        while task := self._tasks.get():
            task()

    def wait(self) -> None:
        """Until the background thread has nothing left to do."""
        while self._thread.is_alive():
            self.in_background((idle := threading.Event()).set)
            if idle.wait() and self._tasks.empty():
                return

    def close(self) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                self._tasks.get_nowait()
        self.listeners = []
        self.stop.set()
        self._tasks.put(None)
        self._thread.join(10)
