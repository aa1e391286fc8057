"""What the panels share: the data, the study, the choice, and the background work."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from loaders import LoaderError
from loaders.sources import Source
from workbench.api.goal import Goal, override_goal
from workbench.api.job import examined, functions_in
from workbench.api.recommendation import Recommendation
from workbench.api.study import Study
from workbench.measuring.data.changes import change_in
from workbench.measuring.data.splits import open_training
from workbench.measuring.dataloaders.examining import Examined, is_dataloader
from workbench.results.study import Opening, StudyResult
from workbench.views.summary import StudySummary
from workbench.widgets.jobs import Jobs, Latest
from workbench.widgets.opening import Found
from workbench.widgets.wishes import GOAL_PARTS, Wishes, keep, recall


class State:
    """The model behind the panels.

    Args:
        found: The data, and any study of it.
        out: The folder for the study and for exports.
        options: Keywords of `sweep`.
        redraw: Draws the parts that are named, or all of them.
    """

    def __init__(
        self,
        found: Found,
        out: Path,
        options: dict[str, Any],
        redraw: Callable[..., None],
    ) -> None:
        study = found.study
        self._data = found.data
        self._study_folder = found.study_folder
        self._source: Source | None = None
        self._examined: Examined | None = None
        self.out = out
        self.export_folder = out
        self.options = options
        self.redraw = redraw
        self.study = study
        """The study whose results are shown."""
        self.sweeping: Study | None = None
        """The study whose trials are running."""
        given = {name: options.get(name) for name in GOAL_PARTS}
        self.base_goal = override_goal(study.goal if study else Goal(), **given)
        """The goal before any edit by hand."""
        self.wishes = recall(self._study_folder, study.internal_result) if study else Wishes()
        self.wishes.note_goal_of(options)
        picked = self.wishes.picked
        if (
            study
            and picked is not None
            and picked not in study.to_frame().dropna(subset="runs").index
        ):
            self.wishes.picked = None
        self.lock = threading.RLock()
        """Is held to answer a control and to draw, which several threads may want at once."""
        self.jobs = Jobs(on_progress=lambda: redraw("header"), on_change=redraw)
        self.plan: Latest[Study] = Latest(self.jobs)
        """The study that Run would start."""
        self.converted_to: Path | None = None
        """The folder into which the data has been converted since it was last listed."""

    @property
    def has_data(self) -> bool:
        return self._data is not None

    @property
    def source(self) -> Source:
        """The training data. It is opened on first use, which for a large folder takes a while."""
        if not self.has_data:
            raise LoaderError("That needs the images, which are not on this machine.")
        if self._source is None:
            data = self._data.open() if isinstance(self._data, Opening) else self._data
            self._examined = examined(data, self.options.get("transforms"))
            self._source = self._examined.source if self._examined else open_training(data)
        return self._source

    @property
    def tuned(self) -> Any:
        """What a sweep is given: the parts of the user's DataLoader, or else the source."""
        source = self.source
        return self._examined or source

    @property
    def is_of_a_dataloader(self) -> bool:
        return isinstance(self._data, Examined) or is_dataloader(self._data)

    @property
    def dataloader(self) -> Examined | None:
        """The user's DataLoader, if that is the data and it has been opened."""
        return self._examined

    @property
    def functions(self) -> list[Any]:
        """The Python functions among the transforms, of which a saved study has only the names."""
        if self.study and self.study.internal_inputs:
            return functions_in(self.study.internal_inputs.transforms)
        transforms = self._examined.transforms if self._examined else self.options.get("transforms")
        return functions_in(transforms or ())

    @property
    def data_change(self) -> str | None:
        """How the data differs from what the study was made of, if it does."""
        return self.study.internal_result.data_change if self.study else None

    @property
    def surveyed(self) -> Study | None:
        """The study that describes the data as it is now: the one in view, or the planned one."""
        return self.study if self.study and not self.data_change else self.plan.value

    @property
    def described(self) -> StudyResult | None:
        """The study to describe the data by. Until changed data is surveyed, it is the old one."""
        study = self.surveyed or self.study
        return study.internal_result if study else None

    @property
    def goal(self) -> Goal:
        return self.wishes.goal(self.base_goal)

    def wish(self, **edits: Any) -> None:
        """Changes parts of the goal or of the scenario."""
        self.wishes.edits |= edits
        self._keep_wishes()

    def pick(self, configuration: int | None) -> None:
        """Chooses a configuration by hand. None goes back to the recommended one."""
        if self.study and configuration is not None:
            self.study.pick(configuration)  # It raises if the click was on an earlier study's plot.
        self.wishes.picked = configuration
        self._keep_wishes()

    def show(self, study: Study) -> None:
        """Brings a study into view that is being run, and so is saved in `out`."""
        with self.lock:
            if study is not self.study:
                self.study = study
                self.wishes.picked = None
                self.wishes.note_sweep_of(self.options)
            self._study_folder = self.out
            self._keep_wishes()

    def summary(self) -> StudySummary | None:
        """Gives the study as the controls and any click have it, or None before the first sweep."""
        if self.study is None:
            return None
        return self.study.internal_summary(self.goal, self.wishes.scenario(), self.wishes.picked)

    def recommendation(self) -> Recommendation:
        with self.lock:
            summary = self.summary()
        if summary is None:
            raise LoaderError("Run a sweep first.")
        return Recommendation(summary)

    def reopen(self) -> None:
        """Lists the data again, since files may have come or gone while the widget was open."""
        self.converted_to = None
        if self._source is None or self._source.origin is None or self._examined:
            return
        self._source = open_training(Opening(**self._source.origin._asdict()).open())
        planned = self.plan.value
        if planned and change_in(self._source, planned.internal_result.survey):
            self.plan.forget()
        self.look_for_changes()

    def look_for_changes(self) -> None:
        """Notes in the study whether the data has changed since it was made."""
        if self.study:
            result = self.study.internal_result
            result.data_change = change_in(self.source, result.survey)

    def _keep_wishes(self) -> None:
        if self.study:
            keep(self.wishes, self._study_folder, self.study.internal_result)
