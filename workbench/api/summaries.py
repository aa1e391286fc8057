"""Choosing a configuration of a study, and showing the study with that choice as HTML."""

from pathlib import Path

from loaders import LoaderError
from loaders.storage import PathLike, as_path, write_text
from workbench.results.study import Goal, StudyResult
from workbench.tuning import choice, comparing
from workbench.tuning.forecast import Forecaster, Row, Scenario
from workbench.views import pages
from workbench.views.privacy import without_private_data
from workbench.views.summary import StudySummary


def summarise(
    study: StudyResult, rows: list[Row], *, goal: Goal, scenario: Scenario, picked: int | None
) -> StudySummary:
    """Chooses among the rows that were forecast for a scenario: the picked one, or the best."""
    chosen: choice.Choice | None
    if picked is None:
        chosen = choice.recommended(study, rows, goal)
    else:
        row = next((row for row in rows if row.id == picked and not row.baseline), None)
        if row is None:
            raise LoaderError(
                f"The study has no measured configuration {picked!r}. See to_frame()."
            )
        chosen = choice.picked(row, choice.usable(study, rows), goal, comparing.best_baseline(rows))
    return StudySummary(study=study, rows=rows, goal=goal, scenario=scenario, choice=chosen)


def has_results(study: StudyResult) -> bool:
    """Whether the study has any configuration that could be recommended."""
    return bool(choice.usable(study, Forecaster(study).rows(Scenario())))


def study_html(summary: StudySummary, *, is_fragment: bool) -> str:
    """Renders the report, as a whole page or as a fragment for a notebook."""
    return pages.render("study.html", view=summary, is_fragment=is_fragment)


def report_html(summary: StudySummary, private: bool) -> str:
    """Renders the report as a whole page."""
    return study_html(_private_summary(summary) if private else summary, is_fragment=False)


def write_report(summary: StudySummary, path: PathLike, private: bool) -> Path:
    """Writes the report as one HTML file."""
    file = as_path("The report", path)
    write_text(file, report_html(summary, private))
    return file


def _private_summary(summary: StudySummary) -> StudySummary:
    """Makes the same choice again, from a copy of the study that has no names or pictures."""
    study = without_private_data(summary.study)
    rows = Forecaster(study).rows(summary.scenario)
    picked = summary.choice.row.id if summary.choice and summary.choice.is_picked else None
    return summarise(study, rows, goal=summary.goal, scenario=summary.scenario, picked=picked)
