"""Asking whether a way of storing will cost accuracy."""

from typing import Any

import pandas as pd

from loaders import LoaderError
from loaders.writing import ProgressCallback
from workbench.api.resuming import check_data_is_the_same, open_data_of
from workbench.measuring.quality.accuracy import check_accuracy
from workbench.measuring.quality.features import Backbone
from workbench.results.accuracy import Accuracy
from workbench.results.study import StudyResult, variant_name
from workbench.results.units import printable
from workbench.tuning import choice
from workbench.tuning.grid import distinct
from workbench.tuning.jobs import SweepInputs
from workbench.views import pages, words
from workbench.views.summary import StudySummary

_SHORTLISTED = 3


class AccuracyCheck:
    """What some ways of storing do to the accuracy of a linear probe."""

    def __init__(self, results: list[Accuracy]) -> None:
        self._results = results

    @property
    def verdicts(self) -> dict[str, str]:
        """ "cleared", "flagged" or "undecided", by the name of the storage."""
        return {variant_name(result.write): result.verdict for result in self._results}

    def to_frame(self) -> pd.DataFrame:
        """Gives a row for each storage. Accuracies and their changes are shares of the images."""
        records = {}
        for result in self._results:
            record = result.model_dump(include={"model", "images", "classes", "original_accuracy"})
            for name in ("change_on_stored", "change_on_originals"):
                change = getattr(result, name)
                record |= {
                    name: change.value,
                    f"{name}_low": change.low,
                    f"{name}_high": change.high,
                }
            records[variant_name(result.write)] = {"verdict": result.verdict} | record
        return pd.DataFrame.from_dict(records, orient="index").rename_axis("storage")

    def __repr__(self) -> str:
        lines = [words.accuracy_method(self._results)]
        for result in self._results:
            figures = "" if result.is_identical else f" {words.accuracy_figures(result)}"
            lines.append(
                f"{words.storage_title(result.write)}. {words.accuracy_finding(result)}{figures}"
            )
        return printable("\n".join([*lines, words.ACCURACY_CAUTION]))

    def _repr_html_(self) -> str:
        return pages.render("accuracy.html", checks=self._results, is_fragment=True)


def add_accuracy_check(
    study: StudyResult,
    inputs: SweepInputs | None,
    writes: list[dict[str, Any]],
    model: Any,
    source: Any,
    *,
    seconds: float,
    progress: ProgressCallback,
) -> AccuracyCheck:
    """Checks these ways of storing, and puts the results in the study in place of older ones.

    A `model` or a `source` of None is the sweep's own.
    """
    if inputs and source is None:
        opened = inputs.source
    else:
        opened = open_data_of(study, source)
        check_data_is_the_same(study, opened)
    if model is None and inputs:
        model = inputs.model
    checks = check_accuracy(
        study,
        opened,
        writes,
        lambda: Backbone.of(model, study.val_transforms()),
        seconds=seconds,
        progress=progress,
    )
    study.accuracy = [old for old in study.accuracy if old.write not in writes] + checks
    return AccuracyCheck(checks)


def shortlist(summary: StudySummary) -> list[dict[str, Any]]:
    """Lists the lossy ways of storing whose check could change the choice, the choice first."""
    if summary.chosen is None:
        raise LoaderError(
            "The study has no results to shortlist. Run it, or name the storage to check."
        )
    goal = summary.goal
    limit = goal.max_bytes or float("inf")
    leaders = [row for row in summary.leaders if row.dataset_bytes.value <= limit]
    would_qualify = [row for row in leaders if choice.is_usual_size(row, goal)]
    rows = [*would_qualify[:2], *summary.alternatives.values(), *would_qualify, *leaders]
    lossy = [
        row.write for row in (summary.chosen, *rows) if row.write and row.psnr_db != float("inf")
    ]
    if not lossy:
        raise LoaderError(
            "Every storage that the study tried is lossless, so none can cost accuracy."
        )
    return distinct(lossy)[:_SHORTLISTED]
