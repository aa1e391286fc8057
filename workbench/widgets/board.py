"""Keeping every view of one workbench drawn, and answering their controls."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.views import pages
from workbench.views.summary import StudySummary
from workbench.widgets.choose import ChoosePanel
from workbench.widgets.data import DataPanel
from workbench.widgets.export import ExportPanel
from workbench.widgets.header import Header
from workbench.widgets.jobs import error_text
from workbench.widgets.opening import Found
from workbench.widgets.panel import Panel
from workbench.widgets.quality import QualityPanel
from workbench.widgets.stalls import StallsPanel
from workbench.widgets.state import State
from workbench.widgets.still import Still
from workbench.widgets.sweep import SweepPanel
from workbench.widgets.view import Drawing, View

_PANELS = (DataPanel, SweepPanel, ChoosePanel, QualityPanel, StallsPanel, ExportPanel)
_QUIET_S = 1.0
"""What is hidden, such as the still, is drawn once the controls have been left alone this long."""


class Board:
    """The state, its panels, and the views that show them. The arguments are those of State."""

    def __init__(self, found: Found, out: Path, options: dict[str, Any]) -> None:
        self._views: list[View] = []
        self._drawings: dict[str, Drawing] = {}
        self._acted_s = 0.0
        self._is_behind = False
        """Whether the hidden panels have yet to be drawn after an action."""
        self.state = State(found, out, options, self.draw)
        try:
            self._header = Header(self.state)
            self.panels: dict[str, Panel] = {"header": self._header}
            self.panels |= {panel.name: panel(self.state) for panel in _PANELS}
            self._still = Still(self.state)
            if self.state.has_data:
                self.state.jobs.submit(self._look_for_changes)
            self.draw()
        except BaseException:
            self.state.jobs.close()
            raise

    def view(self, tabs: Sequence[str], first_tab: str) -> View:
        """Makes a widget that shows these panels."""
        with self.state.lock:
            still = self._still if "choose" in tabs else None
            self._views.append(View(tabs, first_tab, self._drawings, self.answer, still))
            return self._views[-1]

    def answer(self, view: View, request: dict[str, Any]) -> dict[str, Any]:
        """Answers a request of the front end: a control's action, or else a poll."""
        try:
            return self._answer(view, request)
        except KeyboardInterrupt:  # It was meant for the job, and landed in one of the polls.
            self.state.jobs.stop()
            return {"wantsPoll": True}

    def draw(self, *names: str) -> None:
        """Draws the named parts in that order, or all of them, and sends those that changed."""
        with self.state.lock:
            summary = self.state.summary()
            seen = {view.seen_tab for view in self._views}
            for name in names or self.panels:
                html = self._html(self.panels[name], summary, is_seen=name in seen)
                last = self._drawings.get(name, Drawing(0, ""))
                if html != last.html:
                    self._drawings[name] = Drawing(last.version + 1, html)
                    for view in self._views:
                        view.show(name, self._drawings[name])
            if not names:
                self._is_behind = False
                self._still.note(summary)

    def close(self) -> None:
        """Stops any job, and frees the widgets."""
        with self.state.lock:
            views, self._views = self._views, []
        self.state.jobs.close()
        for view in views:
            view.close()

    def _answer(self, view: View, request: dict[str, Any]) -> dict[str, Any]:
        jobs = self.state.jobs
        download = None
        with self.state.lock:
            was_idle = jobs.is_idle
            is_newly_seen = view.seen_tab != request["tab"]
            view.seen_tab = request["tab"]
            is_newly_seen |= self._header.note_seen(request["tab"])
            if "action" in request:
                self._acted_s = time.monotonic()
                name, action = request["action"].split(".")
                download = self.panels[name].act(action, request["arguments"])
                in_front = [other.seen_tab or other.first_tab for other in self._views]
                self.draw(*dict.fromkeys([name, *in_front, "header"]))
                self._is_behind = True
            elif is_newly_seen or jobs.running:
                self.draw(request["tab"], "header")
            elif was_idle and time.monotonic() - self._acted_s > _QUIET_S:
                if self._is_behind:
                    self.draw()
                self._still.update()
            view.resend_unless(request["versions"])
            is_drawn = self._still.is_current and not self._is_behind
            wants_poll = not (was_idle and jobs.is_idle and is_drawn)
        return {"wantsPoll": wants_poll, "download": download and download._asdict()}

    def _html(self, panel: Panel, summary: StudySummary | None, is_seen: bool) -> str:
        try:
            if is_seen:
                panel.prepare(summary)
            return panel.html(summary)
        except Exception as error:  # It would otherwise end the background thread.
            return pages.part("message")(error_text(error), "error")

    def _look_for_changes(self) -> None:
        with self.panels["data"].showing_errors():
            self.state.look_for_changes()
