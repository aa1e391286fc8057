"""The six panels in one widget."""

import contextlib
import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ipywidgets as w

from loaders import LoaderError, introspection
from loaders.errors import did_you_mean
from loaders.settings import LoadSettings
from loaders.sources import Origin, exists
from loaders.storage import PathLike, as_location, as_path
from workbench.api.opening import open_saved
from workbench.api.study import Recommendation, Study, checked_goal
from workbench.api.sweep import sweep
from workbench.results.study import StudyResult
from workbench.tuning.grid import checked_grid
from workbench.views import pages
from workbench.widgets.choose import ChoosePanel
from workbench.widgets.data import DataPanel
from workbench.widgets.export import ExportPanel
from workbench.widgets.quality import QualityPanel
from workbench.widgets.stalls import StallsPanel
from workbench.widgets.state import State
from workbench.widgets.sweep import SweepPanel

_TITLES = ("Data", "Sweep", "Choose", "Quality", "Stalls", "Export")
_OPTIONS = inspect.signature(sweep).parameters.keys() - {"source", "save", "progress", "start"}
_open: dict["Workbench", tuple[object, object]] = {}
"""Each open workbench, with the cell that made it and that run of the cell."""


class Workbench(w.VBox):  # type: ignore[misc]
    """Takes you from a folder of images to an exported config, in JupyterLab.

    Args:
        source: Anything that `sweep` takes; or a Study, or the path of a saved one.
        out: The folder for the study, which is saved after every trial, and for exports. A study
            of the same source and job that is already there is opened.
        **options: Keywords of `sweep`, such as `transforms`.

    The panels `data`, `sweep`, `choose`, `quality`, `stalls` and `export` can also be displayed
    alone, and stay linked. Running the cell again closes the workbench that it made before.
    """

    def __init__(self, source: Any, *, out: PathLike = "tuned", **options: Any) -> None:
        for name in options.keys() - _OPTIONS:
            raise LoaderError(
                f"Workbench takes no {name!r}. {did_you_mean(name, sorted(_OPTIONS))}"
            )
        folder = as_path("out", out)
        cell, run = _running_cell()
        for other, (its_cell, its_run) in list(_open.items()):
            if its_cell == (cell or folder) and (run is None or its_run != run):
                other.close()
        state = State(*_data_and_study(source, folder, options), folder, options)
        goal = (options.get(name) for name in ("demand", "max_bytes", "min_psnr_db"))
        state.goal = checked_goal(state.goal, *goal)

        self._state = state
        self.data, self.sweep, self.choose = DataPanel(state), SweepPanel(state), ChoosePanel(state)
        self.quality, self.stalls, self.export = (
            QualityPanel(state),
            StallsPanel(state),
            ExportPanel(state),
        )
        panels = [self.data, self.sweep, self.choose, self.quality, self.stalls, self.export]
        first = (
            "Data"
            if not state.study
            else "Choose"
            if state.study.is_finished or not state.has_data
            else "Sweep"
        )
        self._tabs = w.Tab(
            panels,
            titles=_TITLES,
            selected_index=_TITLES.index(first),
            layout={"max_width": "900px"},
        )
        self._tabs.observe(lambda _: self._show_tab(), "selected_index")
        super().__init__([w.HTML(pages.render("widget_style.html")), self._tabs])
        _open[self] = cell or folder, run
        self._show_tab()
        if state.has_data:
            state.in_background(self._look_for_changes)
            with self.sweep.showing_errors():
                self.sweep.plan_soon(errors_to=self.data)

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
        if _open.pop(self, None):
            self._state.close()
            for widget in list(_descendants(self)):
                widget.close()
        super().close()

    def _look_for_changes(self) -> None:
        with self.data.showing_errors():
            self._state.look_for_changes()
        if self._state.data_change:
            self._state.changed()

    def _show_tab(self) -> None:
        for number, panel in enumerate(self._tabs.children):
            panel.bring_forward(number == self._tabs.selected_index)

    def __repr__(self) -> str:
        return "<Workbench: run this cell in JupyterLab to see it>"


def _data_and_study(source: Any, out: Path, options: dict[str, Any]) -> tuple[Any, Study | None]:
    is_path = isinstance(source, str | os.PathLike)
    if isinstance(source, Study) or (is_path and os.fspath(source).endswith(".json")):
        study = source if isinstance(source, Study) else open_saved(source)
        if not isinstance(study, Study):
            raise LoaderError(f"{source} is a profile, not a study. workbench.load shows it.")
        origin = study._result.survey.origin
        if origin and exists(origin.path):  # Opened again, since its files may have changed.
            return origin, study
        return study._run.sweep.source if study._run else None, study
    with contextlib.suppress(LoaderError):
        earlier = open_saved(out / "study.json")
        if isinstance(earlier, Study) and _is_same_job(earlier._result, source, options):
            return source, earlier
    return source, None


def _is_same_job(study: StudyResult, source: Any, options: dict[str, Any]) -> bool:
    recipe, crop = study.recipe, options.get("crop_size")
    train, val = (
        None if steps is None else introspection.to_json(LoadSettings(transforms=steps).transforms)
        for steps in (options.get("transforms"), options.get("val_transforms"))
    )
    if train is not None:
        is_same = train == recipe.transforms
    else:
        is_same = recipe.is_assumed and crop in (None, recipe.transforms[0]["size"][0])
    is_same &= val == recipe.val_transforms and options.get("ranks", 1) == study.ranks
    sizes = checked_grid({"batch_size": options.get("batch_size")}).get("batch_size", [])
    is_same &= set(sizes) <= {candidate.load["batch_size"] for candidate in study.candidates}
    then, now = study.survey.origin, getattr(getattr(source, "_source", None), "origin", None)
    if isinstance(source, str | os.PathLike):
        now = Origin(str(as_location("The source", source).absolute()), {})
    if then is None or now is None:
        return False
    return (
        is_same
        and then.path == now.path
        and then.options in (now.options, now.options | {"split": "train"})
    )


def _running_cell() -> tuple[object, object]:
    """The ids of the notebook cell that is running and of this run, where there are any."""
    shell = sys.modules["IPython"].get_ipython()
    request = shell.kernel.get_parent() if hasattr(shell, "kernel") else {}
    return request.get("metadata", {}).get("cellId"), request.get("msg_id")


def _descendants(widget: w.Widget) -> Iterator[w.Widget]:
    for part in (
        *getattr(widget, "children", ()),
        getattr(widget, "layout", None),
        getattr(widget, "style", None),
    ):
        if isinstance(part, w.Widget):
            yield part
            yield from _descendants(part)
