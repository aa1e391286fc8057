"""A study: running its trials, and all that follows from them."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from loaders import LoaderError
from loaders.errors import check_choice, checked_positive, did_you_mean, warn
from loaders.progress import progress_bar
from loaders.storage import PathLike, as_path, write_text
from loaders.writing import ProgressCallback
from workbench.api.accuracy import AccuracyCheck, add_accuracy_check, shortlist
from workbench.api.goal import Goal, from_stored_goal, override_goal, to_stored_goal
from workbench.api.profile import Profile
from workbench.api.recommendation import Recommendation
from workbench.api.resuming import check_data_is_the_same, restore_inputs
from workbench.api.saving import StudySaver, holds_other_work
from workbench.api.summaries import study_html, summarise, write_report
from workbench.results.base import Cache
from workbench.results.study import Phase, StudyResult
from workbench.results.units import printable
from workbench.tuning.forecast import Forecaster, Row, Scenario
from workbench.tuning.grid import checked_storage
from workbench.tuning.jobs import SweepInputs
from workbench.tuning.planning import planned_trials
from workbench.tuning.sweep import Sweep
from workbench.views import study_plots, tables
from workbench.views.chart import RATES
from workbench.views.figures import Plot
from workbench.views.summary import StudySummary

_AS_MEASURED = Scenario()


@dataclass(frozen=True)
class SweepPlan:
    """What a sweep will do, and roughly what it will take."""

    max_trials: int
    configurations: int
    """The baselines count too."""
    sample_size: int
    expected_s: float
    expected_scratch_bytes: float


@dataclass(frozen=True)
class TrialRecord:
    """One timing of one configuration, or the reason why it failed."""

    configuration: int
    """Its row in `Study.to_frame()`. A baseline has a number too, but no row."""
    baseline: str | None
    """The name of the other loader that was timed, or None if it was ours."""
    phase: Phase
    round: int
    """Counts from 0 in each phase."""
    cache: Cache
    images_per_s: float | None
    error: str | None


@dataclass(frozen=True)
class SweepProgress:
    """How far a sweep has come. `on_progress` is given one after every trial, and in between."""

    study: "Study"
    done: int
    """The number of trials so far, including those from before a resume."""
    total: int
    """The most trials that there can be. It falls to `done` when the study is finished."""
    activity: str
    """A few words for display. They may change from release to release."""
    save_error: str | None
    """Why the latest save failed, if it did."""
    earlier_study: Path | None
    """The new name of another study that was in this one's file, once it has been renamed."""


class Study:
    """The trials of a sweep, and all that follows from them.

    `sweep` and `load` make one. Methods that forecast take what-if keywords for another machine or
    dataset: `memory_bytes`, `cores`, `ranks`, `storage_mb_per_s` and `samples`.
    """

    def __init__(
        self, result: StudyResult, *, inputs: SweepInputs | None = None, file: Path | None = None
    ) -> None:
        self._result = result
        self._inputs = inputs
        self._file = file
        self._is_newly_planned = inputs is not None
        """True from planning until the first start. Only planning supplies the inputs."""
        self._running = threading.Lock()
        self._stop = threading.Event()
        self._forecaster: tuple[int, Forecaster] | None = None
        """The latest fit, after the number of trials that it covers."""

    @property
    def status(self) -> Literal["unfinished", "out of time", "finished"]:
        """How the sweep stands. One that is planned, running or stopped is "unfinished"."""
        return self._result.status

    @property
    def is_finished(self) -> bool:
        """Whether the status is "finished", so that there is nothing to resume."""
        return self.status == "finished"

    @property
    def plan(self) -> SweepPlan:
        """The size and the expected cost of the whole sweep, as it was planned."""
        result = self._result
        return SweepPlan(
            max_trials=planned_trials(result),
            configurations=len(result.candidates),
            sample_size=len(result.survey.indices),
            expected_s=result.expected_s,
            expected_scratch_bytes=result.expected_scratch_bytes,
        )

    @property
    def trials(self) -> list[TrialRecord]:
        """A copy of the trials so far, failed ones too, in the order in which they ran."""
        return [
            TrialRecord(
                configuration=trial.candidate,
                baseline=self._result.candidates[trial.candidate].baseline,
                phase=trial.phase,
                round=trial.round,
                cache=trial.cache,
                images_per_s=trial.timing.images_per_s if trial.timing else None,
                error=trial.error,
            )
            for trial in self._result.trials
        ]

    @property
    def goal(self) -> Goal:
        """The goal that picks the finalists, and that recommendations and reports start from.

        Assign a Goal to change it. Finalists that have been picked already stay.
        """
        return from_stored_goal(self._result.goal)

    @goal.setter
    def goal(self, goal: Goal) -> None:
        if not isinstance(goal, Goal):
            raise LoaderError(f"A study's goal must be a workbench.Goal, not {goal!r:.60}.")
        self._result.goal = to_stored_goal(goal)

    def resume(
        self,
        source: Any = None,
        *,
        functions: Sequence[Callable[..., Any]] = (),
        baseline: Any = None,
        model: Any = None,
        save: PathLike | None = None,
        progress: bool = True,
        on_progress: Callable[[SweepProgress], object] | None = None,
    ) -> "Study":
        """Runs the trials that are left, with a fresh time budget, and gives this study.

        A file holds no Python object, so a study that was opened from one needs again any
        DataLoader, dataset, `functions`, `baseline` and `model` that `sweep` was given. It is saved
        to that file after every trial, unless `save` names another. `progress` and `on_progress`
        are as in `sweep`. Ctrl-C or `stop` ends it early, and keeps the finished trials.
        """
        check_on_progress(on_progress)
        if self.is_finished:
            return self
        with self._as_only_sweep():
            inputs = self._inputs or restore_inputs(
                self._result, source, functions=functions, baseline=baseline, model=model
            )
            if not self._is_newly_planned:
                check_data_is_the_same(self._result, inputs.source)
            self._inputs = inputs
            if save:
                self._file = as_path("save", save)
            saver = StudySaver(self._file, self._result)
            try:
                with self._progress_bar(is_shown=progress) as show:
                    listeners = [show, on_progress] if on_progress else [show]
                    self._run_trials(inputs, saver, listeners)
            except KeyboardInterrupt:
                done = len(self._result.trials)
                print(f"Stopped after {done} trials. The study can be resumed.", file=sys.stderr)
        if saver.earlier_study and on_progress is None:
            print(f"The earlier study is now {saver.earlier_study}.", file=sys.stderr)
        if saver.error:
            warn(saver.error)
        return self

    def stop(self) -> None:
        """Asks the running sweep to end, and returns at once. If none runs, it does nothing.

        Any thread may call it, and so may `on_progress`. A trial that is under way is abandoned.
        """
        self._stop.set()

    @contextlib.contextmanager
    def _as_only_sweep(self) -> Iterator[None]:
        """Refuses a second sweep of this study, and forgets any earlier request to stop."""
        if not self._running.acquire(blocking=False):
            raise LoaderError("This study is running already. Wait for it, or call its stop().")
        try:
            self._stop.clear()
            yield
        finally:
            self._running.release()

    @contextlib.contextmanager
    def _progress_bar(self, *, is_shown: bool) -> Iterator[Callable[[SweepProgress], object]]:
        """Gives a function that shows progress on a bar in the terminal."""
        with progress_bar(
            desc="Tuning",
            total=self.plan.max_trials,
            initial=len(self._result.trials),
            unit="trial",
            miniters=0,
            mininterval=0,
            disable=not is_shown,
        ) as bar:

            def show(progress: SweepProgress) -> None:
                bar.total = progress.total
                bar.set_postfix_str(progress.activity, refresh=False)
                bar.update(progress.done - bar.n)

            yield show

    def _run_trials(
        self,
        inputs: SweepInputs,
        saver: StudySaver,
        listeners: Sequence[Callable[[SweepProgress], object]],
    ) -> None:
        """Runs the sweep. After each change it saves the study, and then tells the listeners."""
        result = self._result

        def on_change(activity: str) -> None:
            saver.try_to_save()
            progress = SweepProgress(
                study=self,
                done=len(result.trials),
                total=len(result.trials) if self.is_finished else self.plan.max_trials,
                activity=activity,
                save_error=saver.error,
                earlier_study=saver.earlier_study,
            )
            for listener in listeners:
                listener(progress)

        # The time that planning took counts against the first time budget.
        planning_s = result.elapsed_s if self._is_newly_planned else 0.0
        with saver.claiming_file():
            self._is_newly_planned = False
            Sweep(result, inputs, on_change=on_change, stop=self._stop, spent_s=planning_s).run()

    def recommend(
        self,
        demand: float | Profile | None = None,
        *,
        max_bytes: float | None = None,
        min_psnr_db: float | None = None,
        prefer: str | None = None,
        **what_if: Any,
    ) -> Recommendation:
        """Chooses a setting for a goal. What is not given is taken from `goal`.

        Args:
            demand: The img/s that one rank's trainer can take, or a Profile of its step.
            max_bytes: A limit on the dataset's size.
            min_psnr_db: The fidelity floor.
            prefer: "balanced" takes the fastest setting that is no larger than the source and keeps
                38 dB, or with a demand the most faithful of those that meet it. "fastest",
                "smallest", "lossless" and "faithful" favour that one quality.
        """
        goal = override_goal(
            self.goal, demand=demand, max_bytes=max_bytes, min_psnr_db=min_psnr_db, prefer=prefer
        )
        return Recommendation(self.internal_summary(goal, _scenario(what_if)))

    def check_accuracy(
        self,
        model: Any = None,
        *,
        storage: Any = None,
        source: Any = None,
        time_budget_s: float = 150,
        progress: ProgressCallback = True,
    ) -> AccuracyCheck:
        """Fits a linear probe on the labels, with the originals and with each way of storing.

        Later recommendations accept a storage that it clears, and avoid one that it flags. The
        results are saved to the study's file, if it has one. A probe is not a full training run.

        Args:
            model: Your torch model, or the name of a pretrained one that timm fetches. The default
                is the sweep's `model`, or else a ResNet-18.
            storage: A list of dicts of `loaders.write`'s keywords. The default is the three lossy
                settings that matter most to the choice.
            source: The data or the DataLoader, if the study has neither them nor their path.
            time_budget_s: It uses as many images as fit in this time, up to 2,000.
            progress: Whether to show a progress bar, or a function of (done, total).
        """
        result = self._result
        seconds = checked_positive("time_budget_s", time_budget_s)
        if storage is None:
            storage = shortlist(self.internal_summary(self.goal))
        writes = checked_storage(storage)
        with self._as_only_sweep():
            check = add_accuracy_check(
                result, self._inputs, writes, model, source, seconds=seconds, progress=progress
            )
            self._forecaster = None
            if self._file and not holds_other_work(self._file, result):
                result.save(self._file)
        return check

    def pick(self, id: int, **what_if: Any) -> Recommendation:
        """Chooses any row of `to_frame()` in place of the recommended one."""
        return Recommendation(self.internal_summary(self.goal, _scenario(what_if), picked=id))

    def to_frame(self, **what_if: Any) -> pd.DataFrame:
        """Gives a table with a row per configuration. docs/tuning.md lists the columns."""
        return tables.frame(self._result, self._forecast(_scenario(what_if)))

    def to_csv(self, path: PathLike, **what_if: Any) -> Path:
        """Writes the table of `to_frame()`."""
        file = as_path("The table", path)
        write_text(file, tables.as_csv(self.to_frame(**what_if)))
        return file

    def compare(self, other: "Study") -> pd.DataFrame:
        """Gives each configuration's figures here and in `other`, and the ratio of their speeds."""
        if not isinstance(other, Study):
            raise LoaderError(
                f"A study compares with another, not {other!r:.60}. workbench.load opens one."
            )
        if self._result.recipe.transforms != other.internal_result.recipe.transforms:
            warn("The two studies used different transforms, so their speeds differ for that too.")
        return tables.comparison(self.to_frame(), other.to_frame())

    def plot(self, view: str = "forecast", **what_if: Any) -> Plot:
        """Draws a matplotlib Figure.

        "forecast", "warm" and "cold" set size against that throughput. "workers" shows throughput
        by worker count, and "stalls" where the time per image goes.
        """
        check_choice("view", view, [*RATES, "workers", "stalls"])
        summary = self.internal_summary(self.goal, _scenario(what_if))
        if view == "workers":
            return study_plots.throughput_by_workers(summary.rows, summary.chosen)
        if view == "stalls":
            return summary.stall_plot()
        return summary.plot(view)

    def report(self, path: PathLike, *, private: bool = False) -> Path:
        """Writes one HTML file that needs no network.

        `private` leaves out pictures and the names of files, classes and hosts. For another goal
        or machine, use `recommend(...).report(path)`.
        """
        return write_report(self.internal_summary(self.goal), path, private)

    def save(self, path: PathLike) -> Path:
        """Writes JSON that `workbench.load` opens on any machine, without the data."""
        return self._result.save(path)

    # Members named internal_... serve the workbench's own modules. They are not public API.

    @property
    def internal_result(self) -> StudyResult:
        """The document that `save` writes. Not public."""
        return self._result

    @property
    def internal_inputs(self) -> SweepInputs | None:
        """The open source and the user's objects, if this process has them. Not public."""
        return self._inputs

    def internal_summary(
        self, goal: Goal, scenario: Scenario = _AS_MEASURED, picked: int | None = None
    ) -> StudySummary:
        """Gives what views draw from: the forecasts and the choice, if there is one. Not public."""
        rows = self._forecast(scenario)
        stored_goal = to_stored_goal(goal)
        return summarise(self._result, rows, goal=stored_goal, scenario=scenario, picked=picked)

    def _forecast(self, scenario: Scenario) -> list[Row]:
        """Forecasts every measured configuration. The fit is kept until there is a new trial."""
        trials = len(self._result.trials)
        if self._forecaster is None or self._forecaster[0] != trials:
            self._forecaster = (trials, Forecaster(self._result))
        return self._forecaster[1].rows(scenario)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the lock and the event, which cannot be pickled or copied."""
        return {n: value for n, value in vars(self).items() if n not in ("_running", "_stop")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Takes from a new study whatever the pickle lacks. Earlier releases stored less.

        Their fit is dropped, since they made it in another way.
        """
        vars(self).update(vars(Study(state["_result"])) | state | {"_forecaster": None})

    def __repr__(self) -> str:
        name = printable(self._result.survey.name)
        return f"<Study of {name}: {len(self._result.trials):,} trials, {self.status}>"

    def _repr_html_(self) -> str:
        return study_html(self.internal_summary(self.goal), is_fragment=True)


def check_on_progress(on_progress: object) -> None:
    """Refuses a callback that cannot be called, before any time is spent."""
    if on_progress is not None and not callable(on_progress):
        raise LoaderError(f"on_progress must be a function, not {on_progress!r:.60}.")


def _scenario(what_if: dict[str, Any]) -> Scenario:
    """Makes a Scenario of what-if keywords, and refuses any that is unknown."""
    known = vars(_AS_MEASURED)
    for name in what_if:
        if name not in known:
            raise LoaderError(f"There is no what-if {name!r}. {did_you_mean(name, known)}")
    return Scenario(**what_if)
