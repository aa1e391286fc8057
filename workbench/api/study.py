"""A study, and the recommendation that comes from it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loaders import LoaderError, WriteSummary, write
from loaders.config import with_functions
from loaders.errors import check_choice, checked_float, checked_positive, did_you_mean, warn
from loaders.introspection import trial_loader
from loaders.sources import Subset, open_reader, open_source
from loaders.storage import PathLike, as_path, location, write_text
from workbench.api.profile import Profile, profile
from workbench.api.running import Run
from workbench.api.saving import write_config
from workbench.measuring.data.changes import change_in
from workbench.measuring.data.survey import open_studied
from workbench.measuring.trials.scratch import scratch_folder
from workbench.results.study import Goal, StudyResult
from workbench.results.units import printable
from workbench.tuning import choice
from workbench.tuning.forecast import Forecaster, Scenario
from workbench.views import pages, study_plots, tables, words
from workbench.views.figures import Plot
from workbench.views.pages import StudySummary
from workbench.views.privacy import without_private_data

_LOOPED_SAMPLES = 20_000


def checked_goal(base: Goal, demand: Any, max_bytes: Any, min_psnr_db: Any) -> Goal:
    """`demand` may be a Profile that measured a trainer."""
    if hasattr(demand, "demand"):
        if demand.demand is None:
            raise LoaderError(
                "That profile had no trainer, so it has no demand. Give it step or step_ms."
            )
        demand = demand.demand
    return Goal(
        demand=base.demand if demand is None else checked_positive("demand", demand),
        max_bytes=base.max_bytes if max_bytes is None else checked_positive("max_bytes", max_bytes),
        min_psnr_db=base.min_psnr_db
        if min_psnr_db is None
        else checked_float("min_psnr_db", min_psnr_db, 0),
    )


class Recommendation:
    """One configuration of a study, with the reason for it."""

    def __init__(self, view: StudySummary) -> None:
        if view.choice is None:
            why = " ".join(view.warnings())
            raise LoaderError(
                f"No trial has succeeded, so there is nothing to choose. {why}".strip()
            )
        self._view, row = view, view.choice.row
        self.id = row.id
        """Its row in `Study.to_frame()`."""
        self.write: dict[str, Any] | None = row.write and dict(row.write)
        """Keywords for `loaders.write`, or None if the data is best left as it is."""
        self.load: dict[str, Any] = dict(row.load)
        self.reason, self.qualifies = view.choice.reason, view.choice.qualifies
        self.images_per_s, self.dataset_bytes = row.images_per_s.value, row.dataset_bytes.value
        self.psnr_db = row.psnr_db

    def export(self, path: PathLike) -> Path:
        """Writes loader.toml. If you have edited the one that is there, it is renamed and kept."""
        file = as_path("The config", path)
        if kept := write_config(file, self._view.loader_toml()):
            warn(f"{file} may hold edits of yours, so it is kept as {kept}.")
        if self._view.study.recipe.random_val_steps:
            warn(words.random_validation_warning(self._view.study))
        return file

    def snippet(self, config: PathLike = "loader.toml") -> str:
        """Python that writes and loads the data, given the exported config."""
        return self._view.snippet(str(config))

    def ffcv_snippet(self) -> str:
        """Python that uses these settings with FFCV itself, as far as it has them."""
        return self._view.ffcv_snippet()

    def report(self, path: PathLike, *, private: bool = False) -> Path:
        """Writes the study's report, with this as its verdict. See `Study.report`."""
        return _report(self._view, path, private)

    def convert(self, source: Any, path: PathLike, **options: Any) -> WriteSummary:
        """`loaders.write` with these settings."""
        if self.write is None:
            raise LoaderError(
                "This recommendation is to load the data as it is, so there is nothing to convert."
            )
        return write(source, path, **self.write | options)

    def profile(
        self, source: Any, *, functions: Sequence[Callable[..., Any]] = (), **options: Any
    ) -> Profile:
        """`workbench.profile` of this configuration on the study's sample, at the goal's demand."""
        study, demand = self._view.study, self._view.goal.demand
        opened = open_studied(source, study.survey)
        if change := change_in(opened, study.survey):
            warn(f"This is not the data that the study was made of: {change}.")
        settings, indices = study.load_settings(self.load), study.survey.good_indices
        if demand and "step" not in options:
            options.setdefault("step_ms", 1e3 * settings.batch_size / demand)
        with scratch_folder(location(study.scratch.path)) as folder:
            if self.write:
                self.convert(opened, folder / "sample", indices=indices, progress=False)
                opened, indices = open_source(folder / "sample"), list(range(len(indices)))
            # Warm, a small sample is looped, so that starting epochs does not count.
            copies = 1 if options.get("cache") == "cold" else -(-_LOOPED_SAMPLES // len(indices))
            sample = Subset(open_reader(opened), np.tile(indices, copies))
            transforms = with_functions(settings.transforms, functions)
            return profile(trial_loader(sample, settings, transforms=transforms), **options)

    def __repr__(self) -> str:
        view = self._view
        return printable("\n".join([f"{view.headline()}.", *view.verdict(), *view.warnings()]))

    def _repr_html_(self) -> str:
        return pages.render("study.html", view=self._view, is_fragment=True)


class Study:
    """The trials of a sweep, and all that follows from them.

    Methods that forecast take what-if keywords for another machine or dataset: `memory_bytes`,
    `cores`, `ranks`, `storage_mb_per_s` and `samples`.
    """

    def __init__(
        self, result: StudyResult, run: Run | None = None, file: Path | None = None
    ) -> None:
        self._result, self._run, self._file = result, run, file
        self._fitted: tuple[int, Forecaster] | None = None

    @property
    def is_finished(self) -> bool:
        return self._result.status == "finished"

    def recommend(
        self,
        demand: Any = None,
        *,
        max_bytes: float | None = None,
        min_psnr_db: float | None = None,
        **what_if: Any,
    ) -> Recommendation:
        """The most faithful setting that safely meets the demand, or with none, the fastest.

        Args:
            demand: The img/s that one rank's trainer can take, or a Profile of its step.
            max_bytes: A limit on the dataset's size.
            min_psnr_db: The fidelity floor.

        What is not given is as it was given to `sweep`.
        """
        goal = checked_goal(self._result.goal, demand, max_bytes, min_psnr_db)
        return Recommendation(self._view(goal, _scenario(what_if)))

    def pick(self, id: int, **what_if: Any) -> Recommendation:
        """Any row of `to_frame()`, in place of the recommended one."""
        return Recommendation(self._view(self._result.goal, _scenario(what_if), id))

    def to_frame(self, **what_if: Any) -> pd.DataFrame:
        """A row per configuration. docs/tuning.md lists the columns."""
        return tables.frame(self._result, self._forecaster().rows(_scenario(what_if)))

    def to_csv(self, path: PathLike, **what_if: Any) -> Path:
        write_text(file := as_path("The table", path), tables.as_csv(self.to_frame(**what_if)))
        return file

    def compare(self, other: "Study") -> pd.DataFrame:
        """Each configuration's figures here and in `other`, with the ratio of their speeds."""
        if not isinstance(other, Study):
            raise LoaderError(
                f"A study compares with another, not {other!r:.60}. workbench.load opens one."
            )
        if self._result.recipe.transforms != other._result.recipe.transforms:
            warn("The two studies used different transforms, so their speeds differ for that too.")
        return tables.comparison(self.to_frame(), other.to_frame())

    def plot(self, view: str = "forecast", **what_if: Any) -> Plot:
        """Size against the "forecast", "warm" or "cold" throughput; or "workers"; or "stalls"."""
        check_choice("view", view, [*study_plots.RATES, "workers", "stalls"])
        seen = self._view(self._result.goal, _scenario(what_if))
        if view == "workers":
            return study_plots.throughput_by_workers(seen.rows, seen.chosen)
        return seen.stall_plot() if view == "stalls" else seen.plot(view)[0]

    def report(self, path: PathLike, *, private: bool = False) -> Path:
        """Writes one HTML file that needs no network.

        `private` leaves out pictures and the names of files, classes and hosts. For another goal
        or machine, use `recommend(...).report(path)`.
        """
        return _report(self._view(self._result.goal, Scenario()), path, private)

    def save(self, path: PathLike) -> Path:
        """Writes JSON that `workbench.load` opens on any machine, without the data."""
        return self._result.save(path)

    def resume(
        self,
        source: Any = None,
        *,
        functions: Sequence[Callable[..., Any]] = (),
        baseline: Any = None,
        model: Any = None,
        save: PathLike | None = None,
        progress: bool = True,
    ) -> "Study":
        """Runs the trials that are left, with a fresh time budget, and gives this study.

        A file holds no Python object, so a study that was opened from one needs again any
        dataset, `functions`, `baseline` and `model` that `sweep` was given. It is saved to that
        file after every trial, unless `save` names another.
        """
        if not self.is_finished:
            run = self._runner(source, functions, baseline, model)
            run.save_to = as_path("save", save) if save else run.save_to or self._file
            run.to_the_end(progress)
        return self

    def _runner(self, source: Any, functions: Sequence[Any], baseline: Any, model: Any) -> Run:
        self._run = self._run or Run.again(self._result, source, functions, baseline, model)
        return self._run

    def _forecaster(self) -> Forecaster:
        trials = len(self._result.trials)
        if self._fitted is None or self._fitted[0] != trials:
            self._fitted = trials, Forecaster(self._result)
        return self._fitted[1]

    def _view(self, goal: Goal, scenario: Scenario, picked: int | None = None) -> StudySummary:
        rows = self._forecaster().rows(scenario)
        if picked is None:
            best = choice.recommended(self._result, rows, goal)
            return StudySummary(self._result, rows, goal, scenario, best)
        row = next((row for row in rows if row.id == picked and not row.baseline), None)
        if row is None:
            raise LoaderError(
                f"The study has no measured configuration {picked!r}. See to_frame()."
            )
        usable, baseline = choice.usable(self._result, rows), choice.best_baseline(rows)
        chosen = choice.picked(row, usable, goal, baseline)
        return StudySummary(self._result, rows, goal, scenario, chosen)

    def __repr__(self) -> str:
        result = self._result
        name = printable(result.survey.name)
        return f"<Study of {name}: {len(result.trials):,} trials, {result.status}>"

    def _repr_html_(self) -> str:
        return pages.render(
            "study.html", view=self._view(self._result.goal, Scenario()), is_fragment=True
        )


def _scenario(what_if: dict[str, Any]) -> Scenario:
    for name in what_if.keys() - vars(Scenario()).keys():
        raise LoaderError(f"There is no what-if {name!r}. {did_you_mean(name, vars(Scenario()))}")
    return Scenario(**what_if)


def _report(view: StudySummary, path: PathLike, private: bool) -> Path:
    if private:
        hidden = Study(without_private_data(view.study))
        picked = view.choice.row.id if view.choice and view.choice.is_picked else None
        view = hidden._view(view.goal, view.scenario, picked)
    write_text(
        file := as_path("The report", path),
        pages.render("study.html", view=view, is_fragment=False),
    )
    return file
