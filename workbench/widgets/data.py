"""Panel 1: what is in the data."""

import ipywidgets as w

from workbench.api.inspection import find_damage
from workbench.results.study import StudyResult, Survey
from workbench.views import pages
from workbench.widgets.panel import Panel, ProgressBar, message_html, row
from workbench.widgets.state import State


class DataPanel(Panel):
    """Shows the survey of the data, and checks every file on request."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._summary = w.HTML()
        self._found = w.HTML()
        self._progress = ProgressBar(state)
        self._check = self.button("Check every file", lambda: self.start(self._check_all))
        self._stop = self.button("Stop", state.request_stop)
        self._drawn_survey: Survey | None = None
        self.lay_out(self._summary, row(self._check, self._stop, self._progress), self._found)

    def draw(self) -> None:
        state = self.state
        study = self._current_study()
        survey = study.survey if study else None
        if survey is None:
            self._summary.value = message_html("Looking at the data…")
        elif survey != self._drawn_survey:
            findings = study.present.findings if study and study.present else []
            self._summary.value = pages.render("data.html", survey=survey, findings=findings)
        self._drawn_survey = survey
        has_files = state.has_data and survey and survey.place
        self._check.disabled = state.is_busy or not has_files
        self._stop.layout.display = None if state.is_busy else "none"

    def _current_study(self) -> StudyResult | None:
        """The study in view, or the planned one if the data has changed."""
        state = self.state
        study = state.study if state.study and not state.data_change else state.planned
        return study.internal_result if study else None

    def _check_all(self) -> None:
        messages = find_damage(self.state.source, self._progress.sample_counter("Checked"))
        self._found.value = pages.part("damage")(messages)
