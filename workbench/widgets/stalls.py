"""Panel 5: decoding against reading, for the chosen point."""

import ipywidgets as w

from workbench.views import pages
from workbench.widgets.panel import Panel, row
from workbench.widgets.state import State


class StallsPanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._summary, self._profile = w.HTML(), w.HTML()
        self._cache = w.ToggleButtons(options=["warm", "cold"], style={"button_width": "84px"})
        self._go = self.button(
            "Profile it, with a flame graph", lambda: self.start(self._measure), icon="fire"
        )
        self._profiled: int | None = None
        self.lay_out(self._summary, row(self._cache, self._go), self._profile)

    def draw(self) -> None:
        state, view = self.state, self.state.view()
        chosen = view.chosen if view else None
        self._go.disabled = state.is_measuring or not (state.has_data and chosen)
        self._summary.value = pages.part("stalls" if chosen else "nothing_yet")(view)
        if not chosen or chosen.id != self._profiled:
            self._profile.value = ""

    def _measure(self) -> None:
        state, chosen = self.state, self.state.recommendation()
        self._profiled = chosen.id
        self._profile.value = pages.part("message")("Profiling, for about 15 s…", "note")
        try:
            profile = chosen.profile(
                state.source, functions=state.functions, cache=self._cache.value, flame_graph=True
            )
        finally:
            self._profile.value = ""
        with state.lock:
            self._profile.value = pages.part("short_profile")(profile._result)
