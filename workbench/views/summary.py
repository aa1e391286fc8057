"""The view of a study that reports, widgets and exports are all made from."""

from dataclasses import dataclass

from workbench.results.base import CACHE_SHARE_OF_MEMORY
from workbench.results.study import Goal, StudyResult
from workbench.tuning.choice import Choice, best_baseline, best_of_each_variant
from workbench.tuning.forecast import Row, Scenario
from workbench.tuning.statistics import fit_rates
from workbench.views import export, study_plots, words
from workbench.views.ffcv_snippet import ffcv_snippet
from workbench.views.figures import Plot
from workbench.views.snippet import snippet

_MAX_STALL_ROWS = 6


@dataclass(frozen=True)
class StudySummary:
    """A study under one goal and scenario, with what has been chosen.

    Until a trial has succeeded there is no choice, and the verdict and the exports are empty.
    """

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
        """The fastest row of another loader, to compare with."""
        return best_baseline(self.rows)

    @property
    def leaders(self) -> list[Row]:
        """The best configuration of each way of storing, the chosen one first."""
        best = best_of_each_variant([row for row in self.rows if not row.baseline])
        if self.chosen is None:
            return best
        return [self.chosen, *(row for row in best if row.variant != self.chosen.variant)]

    @property
    def confirmed_images_per_s(self) -> float | None:
        """The chosen row's warm rate in its confirmation trials, if it had any."""
        row = self.chosen
        if row is None:
            return None
        rates = fit_rates(t for t in row.trials if t.phase == "confirm" and t.cache == "warm")
        return rates[row.id].value if rates else None

    def headline(self) -> str:
        """Names the choice, after a word that says how far it meets the goal."""
        choice = self.choice
        if choice is None:
            return "No trial has succeeded yet"
        label = words.row_label(self.study, choice.row)
        if choice.faster_baseline and not choice.is_picked:
            return f"Slower than {choice.faster_baseline.baseline}: {label}"
        if choice.qualifies:
            return f"Use {label}"
        return f"Picked: {label}" if choice.is_picked else f"Closest: {label}"

    def verdict(self) -> list[str]:
        """The paragraphs under the headline."""
        if self.choice is None:
            return []
        paragraphs = words.study_verdict(
            self.study,
            self.choice,
            baseline=self.baseline,
            scenario=self.scenario,
            confirmed_images_per_s=self.confirmed_images_per_s,
        )
        return [*paragraphs, words.assumptions(self.study, self.choice.row, self.scenario)]

    def warnings(self) -> list[str]:
        return words.study_warnings(self.study, self.chosen, self.scenario)

    def plot(
        self, which: str = "forecast", reused: Plot | None = None
    ) -> tuple[Plot, dict[int, study_plots.Point]]:
        """Plots size against throughput. See `study_plots.size_against_throughput`."""
        memory_bytes = self.scenario.memory_bytes or self.study.machine.memory_bytes
        return study_plots.size_against_throughput(
            self.rows,
            goal=self.goal,
            chosen=self.chosen,
            cache_bytes=CACHE_SHARE_OF_MEMORY * memory_bytes,
            which=which,
            reused=reused,
        )

    def stall_plot(self) -> Plot:
        return study_plots.time_per_image(self.leaders[:_MAX_STALL_ROWS])

    def loader_toml(self) -> str:
        return export.loader_toml(self.study, self.chosen, self.scenario) if self.chosen else ""

    def snippet(self, config_path: str = "loader.toml") -> str:
        return snippet(self.study, self.chosen, config_path) if self.chosen else ""

    def ffcv_snippet(self) -> str:
        return ffcv_snippet(self.study, self.chosen) if self.chosen else ""
