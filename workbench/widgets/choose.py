"""Panel 3: size against throughput, under any goal and on any machine."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as w
import traitlets

from workbench.results.study import Goal
from workbench.results.units import bytes_text, rate_text
from workbench.views import figures, pages, words
from workbench.widgets.panel import LABEL_WIDTH, Panel, row
from workbench.widgets.state import State

_STEPS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)


class Points(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("points.js").read_text()
    svg = traitlets.Unicode().tag(sync=True)
    points: Any = traitlets.List().tag(sync=True)


def _slider(
    label: str, off: str, powers: range, text: Callable[[float], str], value: float | None = None
) -> w.SelectionSlider:
    """Round values on a log scale, after a first position that sets nothing."""
    values = sorted(
        {step * 10.0**power for power in powers for step in _STEPS} | ({value} if value else set())
    )
    options = [(off, None), *((text(value), value) for value in values)]
    index = values.index(value) + 1 if value else 0
    return w.SelectionSlider(
        options=options,
        index=index,
        description=label,
        style=LABEL_WIDTH,
        layout={"width": "410px"},
    )


class ChoosePanel(Panel):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        goal = state.goal
        self._demand = _slider("Demand", "none", range(1, 6), rate_text, goal.demand)
        self._size = _slider("Size limit", "none", range(6, 14), bytes_text, goal.max_bytes)
        self._memory = _slider("RAM", "as measured", range(7, 13), bytes_text)
        self._storage = _slider(
            "Storage speed", "as measured", range(6, 11), lambda n: f"{bytes_text(n)}/s"
        )
        self._floor = w.FloatSlider(
            goal.min_psnr_db,
            min=min(20, goal.min_psnr_db),
            max=max(50, goal.min_psnr_db),
            step=0.5,
            description="Fidelity floor, dB",
            readout_format=".1f",
            style=LABEL_WIDTH,
            layout={"width": "410px"},
        )
        self._which = w.ToggleButtons(
            options=[("Forecast", "forecast"), ("Warm", "warm"), ("Cold", "cold")],
            tooltips=[
                "The whole dataset, after the first epoch",
                "The sample, in memory",
                "The sample, from storage",
            ],
            style={"button_width": "84px"},
        )
        self._back = self.button("Recommended", lambda: self._pick(None), icon="undo")
        self._plot, self._verdict = Points(), w.HTML()
        self._figure: figures.Plot | None = None
        self._plot.on_msg(lambda _, message, __: self._pick(message["id"]))
        sliders = [self._demand, self._memory, self._size, self._storage, self._floor]
        self.lay_out(row(*sliders, self._which, self._back), self._plot, self._verdict)
        self.follow(sliders, self._ask_again)
        self.follow([self._which], state.changed)

    def _pick(self, number: int | None) -> None:
        self.state.picked = number
        self.state.changed()

    def _ask_again(self) -> None:
        state, speed = self.state, self._storage.value
        state.goal = Goal(
            demand=self._demand.value, max_bytes=self._size.value, min_psnr_db=self._floor.value
        )
        state.scenario = dataclasses.replace(
            state.scenario, memory_bytes=self._memory.value, storage_mb_per_s=speed and speed / 1e6
        )
        self._pick(None)

    def draw(self) -> None:
        view = self.state.view()
        self._back.disabled = self.state.picked is None
        if not (view and view.chosen):
            self._plot.svg, self._plot.points = "", []
            self._verdict.value = pages.part("nothing_yet")(view)
            return
        self._verdict.value = pages.part("choice")(view)
        self._figure, places = view.plot(self._which.value, self._figure)
        rows = sorted((r for r in view.rows if r.id in places), key=lambda r: r.images_per_s.value)
        with self._plot.hold_sync():
            self._plot.svg = figures.themed_svg(self._figure)
            self._plot.points = [
                {
                    "id": r.id,
                    "x": places[r.id][0],
                    "y": places[r.id][1],
                    "text": f"{words.row_label(view.study, r)}\n{words.row_summary(r)}",
                }
                for r in rows
            ]
