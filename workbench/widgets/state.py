"""What the panels share: the data, the study, the choice, and one background thread."""

import threading
from pathlib import Path
from typing import Any

import traitlets

from loaders import LoaderError
from loaders.sources import Source
from workbench.api.goal import Goal
from workbench.api.job import examined, functions_in
from workbench.api.recommendation import Recommendation
from workbench.api.study import Study
from workbench.measuring.data.changes import change_in
from workbench.measuring.data.splits import open_training
from workbench.measuring.dataloaders.examining import Examined, is_dataloader
from workbench.results.study import Opening
from workbench.tuning.forecast import Scenario
from workbench.views.summary import StudySummary
from workbench.widgets.background import BackgroundThread


class State(traitlets.HasTraits):
    """The model behind the panels. Change its attributes, and then call `notify_panels`.

    Args:
        data: Anything that `sweep` takes, or an Opening. None if the images are not here.
        out: The folder for the study and for exports.
        options: Keywords of `sweep`.
    """

    revision = traitlets.Int()
    """Counts the changes. Panels observe it alone, so that they draw once for several."""

    def __init__(self, data: Any, study: Study | None, out: Path, options: dict[str, Any]) -> None:
        super().__init__()
        self._data = data
        self._source: Source | None = None
        self._examined: Examined | None = None
        self.out = out
        self.options = options
        self.study = study
        """The study whose results are shown."""
        self.planned: Study | None = None
        """The study that Run would start."""
        self.sweeping: Study | None = None
        """The study whose trials are running."""
        self.goal = study.goal if study else Goal()
        self.scenario = Scenario()
        self.picked: int | None = None
        """The configuration that was clicked, which then takes the recommended one's place."""
        self.is_busy = False
        """Whether a long job is running: a sweep, a check, a profile or a conversion."""
        self.is_stop_requested = False
        self.drawing_lock = threading.RLock()
        """Held to draw, since matplotlib is not safe in two threads at once."""
        self.background = BackgroundThread()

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
        return is_dataloader(self._data)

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

    def summary(self) -> StudySummary | None:
        """Gives the study as the sliders and any click have it, or None before the first sweep."""
        if self.study is None:
            return None
        return self.study.internal_summary(self.goal, self.scenario, self.picked)

    def recommendation(self) -> Recommendation:
        summary = self.summary()
        if summary is None:
            raise LoaderError("Run a sweep first.")
        return Recommendation(summary)

    def notify_panels(self) -> None:
        """Makes the panels draw again, each as soon as it can be seen."""
        with self.drawing_lock:
            self.revision += 1

    def reopen(self) -> None:
        """Lists the data again, since files may have come or gone while the widget was open."""
        if self._source is None or self._source.origin is None or self._examined:
            return
        self._source = open_training(Opening(**self._source.origin._asdict()).open())
        if self.planned and change_in(self._source, self.planned.internal_result.survey):
            self.planned = None
        self.look_for_changes()

    def look_for_changes(self) -> None:
        """Notes in the study whether the data has changed since it was made."""
        if self.study:
            result = self.study.internal_result
            result.data_change = change_in(self.source, result.survey)

    def request_stop(self) -> None:
        """Asks the long job that is running to end."""
        self.is_stop_requested = True
        sweeping = self.sweeping  # The background thread may clear it at any moment.
        if sweeping:
            sweeping.stop()

    def close(self) -> None:
        self.unobserve_all()
        self.request_stop()
        self.background.close()
