"""The line above everything: the data, the present choice, and the next thing to do."""

import math
from typing import Any, NamedTuple

from workbench.views.summary import StudySummary
from workbench.widgets.exported import exported_by
from workbench.widgets.panel import Panel, action
from workbench.widgets.state import State

TABS = ("data", "sweep", "choose", "quality", "stalls", "export")


class NextStep(NamedTuple):
    text: str
    tab: str


class Header(Panel):
    """Also has the tabs, and the progress of the job that is running."""

    name = "header"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._seen: set[tuple[str, str]] = set()
        """Each tab that has been in front, with the time at which the study in it was made."""

    def note_seen(self, tab: str) -> bool:
        """Notes that a tab is in front. Tells whether it had not yet shown these results."""
        if self.state.study is None or self.state.sweeping:
            return False
        seen = tab, self.state.study.internal_result.created
        is_new = seen not in self._seen
        self._seen.add(seen)
        return is_new

    def values(self, view: StudySummary | None) -> dict[str, Any]:
        described = self.state.described
        return {
            "survey": described.survey if described else None,
            "next_step": self._next_step(view),
            "has_what_ifs": view and any(vars(view.scenario).values()),
            "tabs": TABS,
        }

    @action
    def stop(self) -> None:
        self.state.jobs.stop()

    def _next_step(self, view: StudySummary | None) -> NextStep | None:
        state = self.state
        if state.jobs.running:
            return None
        if state.study is None and state.plan.error:
            return NextStep("Mend the error", "sweep" if state.surveyed else "data")
        if state.has_data:
            if state.study is None or state.data_change:
                return NextStep("Run a sweep", "sweep")
            if not state.study.is_finished:
                return NextStep("Resume the sweep", "sweep")
        if view is None or view.chosen is None:
            return NextStep("See why no trial succeeded", "choose")
        exported = exported_by(state, view)
        if exported.config != "current":
            return self._step_before_export(view)
        if state.has_data and view.chosen.write and exported.records != "current":
            return NextStep("Convert the dataset", "export")
        return NextStep("Copy the code that loads it", "export")

    def _step_before_export(self, view: StudySummary) -> NextStep:
        assert view.chosen
        if ("choose", view.study.created) not in self._seen:
            return NextStep("See the verdict", "choose")
        if view.chosen.psnr_db != math.inf and ("quality", view.study.created) not in self._seen:
            return NextStep("Look at the stored images", "quality")
        return NextStep("Export the config", "export")
