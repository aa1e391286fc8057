"""Panel 3: size against throughput, under any goal and on any machine."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import anywidget
import ipywidgets as w
import traitlets

from workbench.api.goal import Goal
from workbench.results.study import Preference
from workbench.results.units import bytes_text, rate_text
from workbench.views import figures, pages, words
from workbench.views.summary import StudySummary
from workbench.widgets.panel import LABEL_WIDTH, Panel, row
from workbench.widgets.state import State

_ROUND_FACTORS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
"""The stops of a slider within each power of ten."""
_DEMAND_POWERS = range(1, 6)
_LOWEST_FLOOR_DB = 20
_HIGHEST_FLOOR_DB = 50


class ClickablePlot(anywidget.AnyWidget):
    """A picture of a plot, with a button over each point. A click sends the point's id."""

    _esm = Path(__file__).with_name("points.js").read_text()
    svg = traitlets.Unicode().tag(sync=True)
    points: Any = traitlets.List().tag(sync=True)


class ChoosePanel(Panel):
    """Plots every configuration. Sliders set the goal and the machine, and a click picks one."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        goal = state.goal
        self._demand = _log_slider(
            "Demand", unset="none", powers=_DEMAND_POWERS, text=rate_text, value=goal.demand
        )
        self._size = _log_slider(
            "Size limit", unset="none", powers=range(6, 14), text=bytes_text, value=goal.max_bytes
        )
        self._memory = _log_slider("RAM", unset="as measured", powers=range(7, 13), text=bytes_text)
        self._storage = _log_slider(
            "Storage speed", unset="as measured", powers=range(6, 11), text=_speed_text
        )
        self._floor = _floor_slider(goal.min_psnr_db)
        self._prefer = w.Dropdown(
            options=get_args(Preference), value=goal.prefer, description="Prefer", style=LABEL_WIDTH
        )
        self._is_moving_slider = False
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
        self._verdict = w.HTML()
        self._figure: figures.Plot | None = None
        self._plot = ClickablePlot()
        self._plot.on_msg(lambda _widget, message, _buffers: self._pick(message["id"]))
        sliders = [self._demand, self._memory, self._size, self._storage, self._floor, self._prefer]
        self.lay_out(row(*sliders, self._which, self._back), self._plot, self._verdict)
        self.on_edit(sliders, self._apply_sliders)
        self.on_edit([self._which], state.notify_panels)

    def _pick(self, configuration: int | None) -> None:
        """Chooses a configuration by hand. None goes back to the recommended one."""
        self.state.picked = configuration
        self.state.notify_panels()

    def _apply_sliders(self) -> None:
        state = self.state
        if self._is_moving_slider:
            return
        # The default floor gives way to the preference's own, so it stays until it is moved.
        is_moved = self._floor.value != state.goal.min_psnr_db
        state.goal = Goal(
            demand=self._demand.value,
            max_bytes=self._size.value,
            min_psnr_db=self._floor.value if is_moved else state.goal.min_psnr_db,
            prefer=self._prefer.value,
        )
        bytes_per_s = self._storage.value
        state.scenario = dataclasses.replace(
            state.scenario,
            memory_bytes=self._memory.value,
            storage_mb_per_s=bytes_per_s / 1e6 if bytes_per_s else None,
        )
        self._pick(None)

    def draw(self) -> None:
        self._show_measured_demand()
        summary = self.state.summary()
        self._back.disabled = self.state.picked is None
        if summary and summary.chosen:
            self._verdict.value = pages.part("choice")(summary)
            self._draw_plot(summary)
        else:
            self._plot.svg = ""
            self._plot.points = []
            self._verdict.value = pages.part("nothing_yet")(summary)

    def _show_measured_demand(self) -> None:
        """Moves the slider to the demand of the user's step, which is known once that has run."""
        demand = self.state.goal.demand
        if demand and demand != self._demand.value:
            self._is_moving_slider = True
            self._demand.options = _log_options("none", _DEMAND_POWERS, rate_text, demand)
            self._demand.value = demand
            self._is_moving_slider = False

    def _draw_plot(self, summary: StudySummary) -> None:
        self._figure, coordinates = summary.plot(self._which.value, self._figure)
        plotted = [forecast for forecast in summary.rows if forecast.id in coordinates]
        points = []
        for forecast in sorted(plotted, key=lambda forecast: forecast.images_per_s.value):
            x, y = coordinates[forecast.id]
            text = f"{words.row_label(summary.study, forecast)}\n{words.row_summary(forecast)}"
            points.append({"id": forecast.id, "x": x, "y": y, "text": text})
        with self._plot.hold_sync():
            self._plot.svg = figures.themed_svg(self._figure)
            self._plot.points = points


def _log_slider(
    label: str,
    *,
    unset: str,
    powers: range,
    text: Callable[[float], str],
    value: float | None = None,
) -> w.SelectionSlider:
    """Makes a slider of round values on a log scale. Its first stop, `unset`, gives None.

    `powers` are the powers of ten that it covers. The starting `value` gets a stop of its own.
    """
    options = _log_options(unset, powers, text, value)
    return w.SelectionSlider(
        options=options,
        index=[stop for _, stop in options].index(value),
        description=label,
        style=LABEL_WIDTH,
        layout={"width": "410px"},
    )


def _log_options(
    unset: str, powers: range, text: Callable[[float], str], value: float | None
) -> list[tuple[str, float | None]]:
    stops = {factor * 10.0**power for power in powers for factor in _ROUND_FACTORS}
    return [
        (unset, None),
        *((text(stop), stop) for stop in sorted(stops | ({value} if value else set()))),
    ]


def _floor_slider(min_psnr_db: float) -> w.FloatSlider:
    return w.FloatSlider(
        min_psnr_db,
        min=min(_LOWEST_FLOOR_DB, min_psnr_db),
        max=max(_HIGHEST_FLOOR_DB, min_psnr_db),
        step=0.5,
        description="Fidelity floor, dB",
        readout_format=".1f",
        style=LABEL_WIDTH,
        layout={"width": "410px"},
    )


def _speed_text(bytes_per_s: float) -> str:
    return f"{bytes_text(bytes_per_s)}/s"
