"""The view of a study that reports, widgets and exports are all made from."""

import statistics
import textwrap
from dataclasses import dataclass
from functools import cached_property

from workbench.results.base import CACHE_SHARE_OF_MEMORY
from workbench.results.study import USERS_LOADER, Goal, Preference, StudyResult
from workbench.tuning.choice import Choice, alternatives
from workbench.tuning.comparing import best_of_each_variant, present_baseline
from workbench.tuning.forecast import Row, Scenario
from workbench.tuning.influence import Influence, influences
from workbench.tuning.ladder import Step, epoch_s, epoch_samples, ladder
from workbench.views import export, study_plots, words
from workbench.views.changes import Change, changes
from workbench.views.chart import Chart, chart_of
from workbench.views.ffcv_snippet import ffcv_snippet
from workbench.views.figures import Plot
from workbench.views.ladder import Rung, present_text, rungs
from workbench.views.snippet import snippet
from workbench.views.time_bars import TimeBar, time_bars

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
        """The row to compare with: the user's own loader, or else the fastest other one."""
        return present_baseline(self.rows)

    @cached_property
    def alternatives(self) -> dict[Preference, Row]:
        """The fastest, the smallest and the lossless choice, where there is one."""
        return alternatives(self.study, self.rows, self.goal)

    @cached_property
    def rungs(self) -> list[Rung]:
        """The cures for the user's DataLoader by effort, if the study timed one."""
        return rungs(self.study, self._ladder())

    def ladder_intro(self) -> str:
        return present_text(self._ladder()[0], has_demand=bool(self.goal.demand))

    def _ladder(self) -> list[Step]:
        if self.chosen is None:
            return []
        return ladder(self.study, self.rows, self.goal, self.scenario, self.chosen)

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
        confirming = [t for t in row.trials if t.phase == "confirm" and t.cache == "warm"]
        rates = [trial.timing.images_per_s for trial in confirming if trial.timing]
        return statistics.geometric_mean(rates) if rates else None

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

    def as_text(self) -> str:
        """All of the advice, for a terminal."""
        lines = [f"{self.headline()}.", *self.verdict(), *self.warnings()]
        if self.alternatives:
            lines += ["", "Other choices, which prefer= selects:"]
            for name, row in self.alternatives.items():
                lines.append(
                    f"  {name}: {words.row_label(self.study, row)}. {words.row_summary(row)}"
                )
        if self.study.present and self.rungs:
            lines += ["", *self.study.present.findings, self.ladder_intro()]
            for number, rung in enumerate(self.rungs, 1):
                lines += ["", f"{number}. {rung.title}. {rung.finding}"]
                if rung.helps:
                    lines += ["", textwrap.indent(rung.code.rstrip(), "    ")]
            if self.differences:
                lines += ["", *self.differences]
        return "\n".join(lines)

    @property
    def differences(self) -> list[str]:
        """How a Loader's batches would differ from the user's, if one is advised."""
        present = self.study.present
        return present.differences if present and any(r.helps for r in self.rungs[1:]) else []

    def warnings(self) -> list[str]:
        return words.study_warnings(self.study, self.chosen, self.scenario)

    def changes(self) -> list[Change]:
        """The choice's speed, epoch, disk and fidelity, against those of today."""
        if self.chosen is None:
            return []
        return changes(self.study, self.chosen, self.baseline, self.goal, self.epoch_s)

    def influences(self) -> list[Influence]:
        return influences(self.study, self.rows)

    def epoch_s(self, row: Row) -> float:
        keeps_workers = self.study.present.persistent_workers if self.study.present else True
        samples = epoch_samples(self.study, self.scenario)
        return epoch_s(row, samples, self.goal, keeps_workers or row.baseline != USERS_LOADER)

    def chart(self, which: str = "forecast", has_early_points: bool = False) -> Chart:
        """Sets size against the "forecast", the "warm" or the "cold" throughput."""
        memory_bytes = self.scenario.memory_bytes or self.study.machine.memory_bytes
        return chart_of(
            self.study,
            self.rows,
            goal=self.goal,
            chosen=self.chosen,
            cache_bytes=CACHE_SHARE_OF_MEMORY * memory_bytes,
            which=which,
            has_early_points=has_early_points,
        )

    def plot(self, which: str = "forecast") -> Plot:
        return study_plots.size_against_throughput(self.chart(which))

    def time_bars(self) -> list[TimeBar]:
        """Where the time goes, for the chosen way of storing and then the fastest others."""
        return time_bars(self.leaders[:_MAX_STALL_ROWS])

    def stall_plot(self) -> Plot:
        return study_plots.time_per_image([b for b in self.time_bars() if not b.is_estimated])

    @cached_property
    def loader_toml(self) -> str:
        return export.loader_toml(self.study, self.chosen, self.scenario) if self.chosen else ""

    def snippet(self, config_path: str = "loader.toml", converts: bool = True) -> str:
        return snippet(self.study, self.chosen, config_path, converts) if self.chosen else ""

    def ffcv_snippet(self) -> str:
        return ffcv_snippet(self.study, self.chosen) if self.chosen else ""
