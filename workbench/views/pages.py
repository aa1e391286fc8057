"""HTML: whole reports, and the fragments that notebooks show."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jinja2
from markupsafe import Markup

from workbench.results import units
from workbench.results.base import CACHE_SHARE_OF_MEMORY
from workbench.results.profile import ProfileResult
from workbench.results.study import Goal, StudyResult, psnr_db
from workbench.tuning import choice
from workbench.tuning.choice import Choice
from workbench.tuning.forecast import Row, Scenario
from workbench.views import data_plots, export, figures, flame, profile_plots, study_plots, words
from workbench.views.ffcv_snippet import ffcv_snippet

_MOST_STALL_ROWS = 6

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("workbench.views"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    bytes=units.bytes_text,
    number=units.number_text,
    duration=units.duration_text,
    psnr=units.psnr_text,
    psnr_db=psnr_db,
    percent=lambda share: "n/a" if share is None else f"{share:.0%}",
    storage=words.storage_label,
    url=figures.data_url,
    themed=lambda figure: Markup(figures.themed_svg(figure)),
    frames=flame.frames,
)
_templates.globals.update(
    words=words, data_plots=data_plots, profile_plots=profile_plots, study_plots=study_plots
)


def render(template: str, **values: Any) -> str:
    return units.printable(_templates.get_template(template).render(**values))


def part(name: str) -> Callable[..., str]:
    """A macro of parts.html."""
    macro: Callable[..., str] = getattr(_templates.get_template("parts.html").module, name)
    return lambda *arguments: units.printable(macro(*arguments))


def profile_page(result: ProfileResult, is_fragment: bool = False) -> str:
    return render("profile.html", result=result, is_fragment=is_fragment)


@dataclass(frozen=True)
class StudySummary:
    """A study under one goal and scenario, with what has been chosen."""

    study: StudyResult
    rows: list[Row]
    goal: Goal
    scenario: Scenario
    choice: Choice | None

    @property
    def chosen(self) -> Row | None:
        return self.choice.row if self.choice else None

    @property
    def baseline(self) -> Row | None:
        return choice.best_baseline(self.rows)

    @property
    def leaders(self) -> list[Row]:
        """The best configuration of each way of storing, the chosen one first."""
        best = choice.best_of_each_variant([row for row in self.rows if not row.baseline])
        return (
            [self.chosen, *(r for r in best if r.variant != self.chosen.variant)]
            if self.chosen
            else best
        )

    def headline(self) -> str:
        if not (chosen := self.choice):
            return "No trial has succeeded yet"
        if chosen.faster_baseline and not chosen.is_picked:
            label = words.row_label(self.study, chosen.row)
            return f"Slower than {chosen.faster_baseline.baseline}: {label}"
        lead = "Use" if chosen.qualifies else "Picked:" if chosen.is_picked else "Closest:"
        return f"{lead} {words.row_label(self.study, chosen.row)}"

    def verdict(self) -> list[str]:
        if not self.choice:
            return []
        assumed = words.assumptions(self.study, self.choice.row, self.scenario)
        return [
            *words.study_verdict(self.study, self.choice, self.baseline, self.scenario),
            assumed,
        ]

    def warnings(self) -> list[str]:
        return words.study_warnings(self.study, self.chosen, self.scenario)

    def plot(
        self, which: str = "forecast", reused: figures.Plot | None = None
    ) -> tuple[figures.Plot, dict[int, tuple[float, float]]]:
        memory_bytes = self.scenario.memory_bytes or self.study.machine.memory_bytes
        cache_bytes = CACHE_SHARE_OF_MEMORY * memory_bytes
        return study_plots.size_against_throughput(
            self.rows, self.goal, self.chosen, cache_bytes, which, reused
        )

    def stall_plot(self) -> figures.Plot:
        return study_plots.time_per_image(self.leaders[:_MOST_STALL_ROWS])

    def loader_toml(self) -> str:
        return export.loader_toml(self.study, self.chosen, self.scenario) if self.chosen else ""

    def snippet(self, config_path: str = "loader.toml") -> str:
        return export.snippet(self.study, self.chosen, config_path) if self.chosen else ""

    def ffcv_snippet(self) -> str:
        return ffcv_snippet(self.study, self.chosen) if self.chosen else ""
