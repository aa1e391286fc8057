"""Panel 1: what is in the data."""

import ipywidgets as w

from workbench.api.inspection import find_damage
from workbench.views import pages
from workbench.widgets.panel import Panel, Progress, row
from workbench.widgets.state import State


class DataPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._summary, self._found, self._progress = w.HTML(), w.HTML(), Progress(state)
        self._check = self.button("Check every file", lambda: self.start(self._check_all))
        self._stop = self.button("Stop", state.stop.set)
        self._drawn: object = None
        self.lay_out(self._summary, row(self._check, self._stop, self._progress), self._found)

    def draw(self) -> None:
        state = self.state
        study = state.planned if state.data_change else state.study or state.planned
        survey = study._result.survey if study else None
        if survey is None:
            self._summary.value = pages.part("message")("Looking at the data…", "note")
            self._drawn = None
        elif survey != self._drawn:
            self._summary.value, self._drawn = pages.render("data.html", survey=survey), survey
        self._check.disabled = state.is_measuring or not (
            state.has_data and survey and survey.place
        )
        self._stop.layout.display = None if state.is_measuring else "none"

    def _check_all(self) -> None:
        messages = find_damage(self.state.source, self._progress.counting("Checked"))
        self._found.value = pages.part("damage")(messages)
