"""The six panels in one widget."""

import inspect
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import ipywidgets as w

from loaders import LoaderError
from loaders.errors import did_you_mean
from loaders.storage import PathLike, as_path
from workbench.api.goal import override_goal
from workbench.api.recommendation import Recommendation
from workbench.api.study import Study
from workbench.api.sweep import sweep
from workbench.widgets.choose import ChoosePanel
from workbench.widgets.data import DataPanel
from workbench.widgets.export import ExportPanel
from workbench.widgets.opening import find_data_and_study
from workbench.widgets.panel import style_sheet
from workbench.widgets.quality import QualityPanel
from workbench.widgets.stalls import StallsPanel
from workbench.widgets.state import State
from workbench.widgets.sweep import SweepPanel

_SET_BY_THE_WIDGET = {"source", "save", "progress", "on_progress", "start"}
_OPTIONS = inspect.signature(sweep).parameters.keys() - _SET_BY_THE_WIDGET


class _Maker(NamedTuple):
    """The notebook cell that makes a workbench."""

    cell: object
    """The cell's id. Where there is none, the output folder stands for it."""
    execution: object
    """The id of this execution of the cell. None outside a notebook."""


_open_workbenches: dict["Workbench", _Maker] = {}


class Workbench(w.VBox):  # type: ignore[misc]
    """Takes you from your DataLoader, or a folder of images, to an exported config, in JupyterLab.

    Args:
        source: Anything that `sweep` takes; or a Study, or the path of a saved one.
        out: The folder for the study, which is saved after every trial, and for exports. A study
            of the same source and job that is already there is opened.
        **options: Keywords of `sweep`, such as `transforms`.

    The panels `data`, `sweep`, `choose`, `quality`, `stalls` and `export` can also be displayed
    alone, and stay linked. Running the cell again closes the workbench that it made before.
    """

    def __init__(self, source: Any, *, out: PathLike = "tuned", **options: Any) -> None:
        for name in options:
            if name not in _OPTIONS:
                hint = did_you_mean(name, sorted(_OPTIONS))
                raise LoaderError(f"Workbench takes no {name!r}. {hint}")
        folder = as_path("out", out)
        maker = _current_maker(default_cell=folder)
        _close_earlier_workbenches(maker)
        data, study = find_data_and_study(source, folder, options)
        state = State(data, study, folder, options)
        state.goal = override_goal(
            state.goal,
            demand=options.get("demand"),
            max_bytes=options.get("max_bytes"),
            min_psnr_db=options.get("min_psnr_db"),
            prefer=options.get("prefer"),
        )

        self._state = state
        self.data = DataPanel(state)
        self.sweep = SweepPanel(state)
        self.choose = ChoosePanel(state)
        self.quality = QualityPanel(state)
        self.stalls = StallsPanel(state)
        self.export = ExportPanel(state)
        self._tabs = self._make_tabs()
        super().__init__([style_sheet(), self._tabs])
        _open_workbenches[self] = maker
        self._show_tab()
        if state.has_data:
            state.background.submit(self._look_for_changes)
            with self.sweep.showing_errors():
                self.sweep.plan_in_background(errors_to=self.data)

    @property
    def study(self) -> Study | None:
        """The study that the panels show, once a sweep has begun."""
        return self._state.study

    @property
    def recommendation(self) -> Recommendation:
        """What is chosen now, by the sliders or by a click."""
        return self._state.recommendation()

    def close(self) -> None:
        """Stops any sweep, which keeps its finished trials, and frees the widgets."""
        if _open_workbenches.pop(self, None):
            self._state.close()
            for widget in list(_descendants(self)):
                widget.close()
        super().close()

    def _make_tabs(self) -> w.Tab:
        panels = {
            "Data": self.data,
            "Sweep": self.sweep,
            "Choose": self.choose,
            "Quality": self.quality,
            "Stalls": self.stalls,
            "Export": self.export,
        }
        tabs = w.Tab(
            list(panels.values()),
            titles=list(panels),
            selected_index=list(panels).index(self._first_tab()),
            layout={"max_width": "900px"},
        )
        tabs.observe(lambda _: self._show_tab(), "selected_index")
        return tabs

    def _first_tab(self) -> str:
        """The title of the tab on which the work goes on."""
        if self.study is None:
            return "Data"
        can_resume = self._state.has_data and not self.study.is_finished
        return "Sweep" if can_resume else "Choose"

    def _show_tab(self) -> None:
        for number, panel in enumerate(self._tabs.children):
            panel.set_in_front(number == self._tabs.selected_index)

    def _look_for_changes(self) -> None:
        with self.data.showing_errors():
            self._state.look_for_changes()
        if self._state.data_change:
            self._state.notify_panels()

    def __repr__(self) -> str:
        return "<Workbench: run this cell in JupyterLab to see it>"


def _current_maker(default_cell: object) -> _Maker:
    shell = sys.modules["IPython"].get_ipython()
    request = shell.kernel.get_parent() if hasattr(shell, "kernel") else {}
    cell = request.get("metadata", {}).get("cellId")
    return _Maker(cell or default_cell, request.get("msg_id"))


def _close_earlier_workbenches(maker: _Maker) -> None:
    """Closes those that this cell made before. One execution of a cell may make several."""
    for workbench, its_maker in list(_open_workbenches.items()):
        is_same_execution = maker.execution is not None and its_maker.execution == maker.execution
        if its_maker.cell == maker.cell and not is_same_execution:
            workbench.close()


def _descendants(widget: w.Widget) -> Iterator[w.Widget]:
    """Yields every widget inside this one. Layouts and styles are widgets too."""
    parts = [
        *getattr(widget, "children", ()),
        getattr(widget, "layout", None),
        getattr(widget, "style", None),
    ]
    for part in parts:
        if isinstance(part, w.Widget):
            yield part
            yield from _descendants(part)
