"""Data: what is in the data, and what the model will see of it."""

from typing import Any

from workbench.api.inspection import find_damage
from workbench.api.job import sample_batch
from workbench.api.study import Study
from workbench.measuring.data.galleries import Gallery, batch_pictures, gallery
from workbench.results.study import Picture
from workbench.views.histograms import histograms
from workbench.views.summary import StudySummary
from workbench.widgets.jobs import Latest
from workbench.widgets.panel import Panel, action
from workbench.widgets.state import State

_BATCH_IMAGES = 16


class DataPanel(Panel):
    """Shows the survey and a batch. A click on a bar shows its images."""

    name = "data"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._batch: Latest[list[Picture]] = Latest(state.jobs)
        self._batch_number = 0
        self._gallery: Latest[Gallery] = Latest(state.jobs)
        self._selected: tuple[int, int] | None = None
        """The numbers of the histogram and of its bar."""
        self._sample: object = None
        """The sample that the histograms were last drawn from."""
        self._damage: list[str] | None = None

    def values(self, view: StudySummary | None) -> dict[str, Any]:
        result = self.state.described
        if result is None:
            return {"survey": None}
        if self._sample != (result.survey.samples, result.survey.indices):  # It has other bars.
            self._sample = result.survey.samples, result.survey.indices
            self._selected = None
            self._gallery.forget()
        return {
            "survey": result.survey,
            "findings": result.present.findings if result.present else [],
            "histograms": histograms(result.survey),
            "selected": self._selected,
            "gallery": self._gallery,
            "batch": self._batch,
            "damage": self._damage,
        }

    def prepare(self, view: StudySummary | None) -> None:
        planned = self.state.plan.value  # Only a plan has the transforms with their functions.
        if planned:
            number = self._batch_number
            question = planned.internal_result.recipe.transforms, number
            self._batch.ask(question, lambda: _batch_of(planned, number))

    @action
    def select(self, histogram: int, bar: int) -> None:
        if self._selected == (histogram, bar):
            self._selected = None
            return
        self._selected = histogram, bar
        assert self.state.surveyed
        survey = self.state.surveyed.internal_result.survey
        selection = histograms(survey)[histogram].bars[bar].selection
        self._gallery.ask(selection, lambda: gallery(self.state.source, survey, selection))

    @action
    def next_batch(self) -> None:
        self._batch_number += 1

    @action
    def check_files(self) -> None:
        def check() -> None:
            self._damage = find_damage(self.state.source, self.state.jobs.counter("files"))

        self._damage = None
        self.start("Checking", check)


def _batch_of(planned: Study, seed: int) -> list[Picture]:
    inputs = planned.internal_inputs
    assert inputs
    batch = sample_batch(planned.internal_result, inputs, batch_size=_BATCH_IMAGES, seed=seed)
    is_raster = bool(planned.internal_result.survey.raster_dtype)
    return batch_pictures(batch, inputs.transforms, is_raster)
