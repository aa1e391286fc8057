"""Panel 5: decoding against reading, for the chosen point."""

import ipywidgets as w

from workbench.views import pages
from workbench.widgets.panel import Panel, message_html, row
from workbench.widgets.state import State


class StallsPanel(Panel):
    """Shows where the chosen configuration spends its time, and profiles it on request."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._summary = w.HTML()
        self._profile = w.HTML()
        self._cache = w.ToggleButtons(options=["warm", "cold"], style={"button_width": "84px"})
        self._go = self.button(
            "Profile it, with a flame graph", lambda: self.start(self._measure), icon="fire"
        )
        self._profiled_id: int | None = None
        self.lay_out(self._summary, row(self._cache, self._go), self._profile)

    def draw(self) -> None:
        state = self.state
        summary = state.summary()
        chosen = summary.chosen if summary else None
        self._go.disabled = state.is_busy or not (state.has_data and chosen)
        self._summary.value = pages.part("stalls" if chosen else "nothing_yet")(summary)
        if not chosen or chosen.id != self._profiled_id:
            self._profile.value = ""

    def _measure(self) -> None:
        state = self.state
        chosen = state.recommendation()
        self._profiled_id = chosen.id
        self._profile.value = message_html("Profiling, for about 15 s…")
        try:
            profile = chosen.profile(
                state.source, functions=state.functions, cache=self._cache.value, flame_graph=True
            )
        finally:
            self._profile.value = ""
        with state.drawing_lock:
            self._profile.value = pages.part("short_profile")(profile.internal_result)
