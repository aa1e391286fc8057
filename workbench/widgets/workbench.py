"""The six panels in one widget."""

import inspect
import sys
from functools import cached_property
from typing import Any, NamedTuple

import ipywidgets as w

from loaders import LoaderError
from loaders.errors import did_you_mean
from loaders.storage import PathLike, as_path
from workbench.api.recommendation import Recommendation
from workbench.api.study import Study
from workbench.api.sweep import sweep
from workbench.widgets.board import Board
from workbench.widgets.header import TABS
from workbench.widgets.interrupts import on_idle_interrupt
from workbench.widgets.opening import find_data_and_study
from workbench.widgets.view import View

_SET_BY_THE_WIDGET = {"source", "save", "progress", "on_progress", "start"}
_OPTIONS = inspect.signature(sweep).parameters.keys() - _SET_BY_THE_WIDGET


class _Maker(NamedTuple):
    """The notebook cell that makes a workbench."""

    cell: object
    """The cell's id. Where there is none, the output folder stands for it."""
    execution: object
    """The id of this execution of the cell. None outside a notebook."""


_open_workbenches: dict["Workbench", _Maker] = {}


def _panel_alone(name: str) -> cached_property[View]:
    """Makes the attribute that gives one panel as a widget, which is made on first use."""

    def view(workbench: "Workbench") -> View:
        return workbench._board.view([name], name)  # noqa: SLF001

    return cached_property(view)


class Workbench(w.VBox):  # type: ignore[misc]
    """Takes you from your DataLoader, or a folder of images, to an exported config, in a notebook.

    Args:
        source: Anything that `sweep` takes; or a Study, or the path of a saved one.
        out: The folder for the study, which is saved after every trial, and for exports. A study
            of the same source and job that is already there is opened.
        **options: Keywords of `sweep`, such as `transforms`.

    The panels `data`, `sweep`, `choose`, `quality`, `stalls` and `export` can also be displayed
    alone, and stay linked. Running the cell again closes the workbench that it made before.
    """

    data = _panel_alone("data")
    sweep = _panel_alone("sweep")
    choose = _panel_alone("choose")
    quality = _panel_alone("quality")
    stalls = _panel_alone("stalls")
    export = _panel_alone("export")

    def __init__(self, source: Any, *, out: PathLike = "tuned", **options: Any) -> None:
        for name in options:
            if name not in _OPTIONS:
                hint = did_you_mean(name, sorted(_OPTIONS))
                raise LoaderError(f"Workbench takes no {name!r}. {hint}")
        folder = as_path("out", out)
        maker = _current_maker(default_cell=folder)
        _close_earlier_workbenches(maker)
        options = {name: value for name, value in options.items() if value is not None}
        self._board = Board(find_data_and_study(source, folder, options), folder, options)
        self._state = self._board.state
        self._view = self._board.view(TABS, self._first_tab())
        super().__init__([self._view])
        _open_workbenches[self] = maker
        on_idle_interrupt(_stop_all_jobs)

    @property
    def study(self) -> Study | None:
        """The study that the panels show, once a sweep has begun."""
        return self._state.study

    @property
    def recommendation(self) -> Recommendation:
        """What is chosen now, by the goal or by a click."""
        return self._state.recommendation()

    def close(self) -> None:
        """Stops any sweep, which keeps its finished trials, and frees the widgets."""
        if _open_workbenches.pop(self, None):
            self._board.close()
            self.layout.close()
        super().close()

    def __del__(self) -> None:
        """Does nothing. An open workbench is deleted only as Python exits, too late to close it."""

    def _first_tab(self) -> str:
        """The tab on which the work goes on."""
        if self.study is None:
            return "data"
        can_resume = self._state.has_data and not self.study.is_finished
        return "sweep" if can_resume else "choose"

    def _ipython_display_(self) -> None:
        self._view.display_as(self)

    def __repr__(self) -> str:
        return "<Workbench: run this cell in a notebook to see it>"


def _stop_all_jobs() -> None:
    for workbench in list(_open_workbenches):
        workbench._state.jobs.stop()  # noqa: SLF001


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
