"""Running the trials of a planned study, or the rest of an unfinished one.

Every candidate is screened once. Later rounds go only to those between which the choice is still
open. The finalists then run in a fresh process, and last of all the winner alone.

The study document is also the sweep's control state. A trial that is in `trials` is not run again,
a figure that a variant has is not measured again, and screening is over once `finalists` is set.
The document is saved after every trial, so resuming needs no checkpoint of its own: it goes through
the same code from the top, and skips what is done. Whatever decides the course of a sweep must
therefore be kept in the document, or follow from its seed. Only the trial files and the time budget
are new each time.
"""

import contextlib
import math
import random
import threading
from collections.abc import Callable, Iterable

from loaders import Loader, introspection
from loaders.storage import location
from workbench.measuring.system import page_cache
from workbench.measuring.system.load import OthersCpu
from workbench.measuring.trials.interleaving import Interleaving
from workbench.measuring.trials.process import StoppedError, TrialProcess
from workbench.measuring.trials.scratch import scratch_folder
from workbench.results.base import Cache
from workbench.results.study import OVER_RECORDS, Candidate, Phase, StudyResult, Timing, Trial
from workbench.tuning import choice, contenders
from workbench.tuning.forecast import Forecaster, Row, Scenario
from workbench.tuning.jobs import Jobs, SweepInputs
from workbench.tuning.planning import CONFIRM_ROUNDS, FINAL_ROUNDS, working_clock_s
from workbench.tuning.variants import TrialFiles

_SCREENING_SHARE = 0.72
_FINALS_SHARE = 0.92
"""The shares of the time within which a repeat of a round must be expected to end."""
_MAX_GROUP = 40
"""The most trials that alternate. All of a group's results come at its end."""


class Sweep:
    """One go at a study's remaining trials. `run` writes their results into the study.

    Args:
        on_change: Is called with a few words on the activity, whenever that or the study has
            changed. The last call has the study's status.
        stop: Ends the sweep when it is set, even in the middle of a trial.
        spent_s: The part of the time budget that is used up already.
    """

    def __init__(
        self,
        study: StudyResult,
        inputs: SweepInputs,
        *,
        on_change: Callable[[str], None],
        stop: threading.Event,
        spent_s: float,
    ) -> None:
        self._study = study
        self._inputs = inputs
        self._on_change = on_change
        self._stop = stop
        self._spent_before_s = spent_s
        self._start_s = working_clock_s()
        self._process = TrialProcess(self._should_stop)
        self._files = TrialFiles(study, inputs, self._check_stop)
        self._jobs = Jobs(study, inputs, self._files.readers)
        self._first: list[int] = []
        """The candidates that are timed before the other variants are written."""

    def run(self) -> None:
        """Runs until the study is finished, its time is up, or it is stopped."""
        study = self._study
        study.status = "unfinished"
        try:
            with (
                scratch_folder(location(study.scratch.path)) as folder,
                contextlib.closing(self._process),
            ):
                self._process.start()
                has_begun = False
                for activity in self._files.write(folder):
                    self._on_change(activity)
                    if self._files.readers and not has_begun:
                        has_begun = True
                        self._begin()
                self._on_change("probing the storage")
                self._files.probe_storage(self._process)
                self._screen()
                self._run_finals()
                self._confirm_winner()
            study.status = "finished"
        except StoppedError:
            study.status = "unfinished" if self._stop.is_set() else "out of time"
        finally:
            study.early_images_per_s = {}
            study.elapsed_s += working_clock_s() - self._start_s
            self._on_change(study.status)

    def _spent_s(self) -> float:
        return self._spent_before_s + working_clock_s() - self._start_s

    def _should_stop(self) -> bool:
        return self._stop.is_set() or self._spent_s() > (self._study.budget.time_s or math.inf)

    def _check_stop(self, *_: int) -> None:
        if self._should_stop():
            raise StoppedError

    def _has_time_for(self, seconds: float, share: float) -> bool:
        budget = self._study.budget
        return self._spent_s() + seconds < share * (budget.aim_s or budget.time_s or math.inf)

    def _rows(self) -> list[Row]:
        return Forecaster(self._study).rows(Scenario())

    def _runnable(self, numbers: Iterable[int]) -> list[int]:
        """Keeps the candidates whose files exist. A baseline on the source needs none."""
        candidates = self._study.candidates
        return [
            number
            for number in numbers
            if candidates[number].variant in self._files.readers
            or candidates[number].baseline not in (None, OVER_RECORDS)
        ]

    def _begin(self) -> None:
        """Times the first variant that can be loaded, so that there is soon something to show."""
        variant, reader = next(iter(self._files.readers.items()))
        # This compiles the kernels, and raises any error of the user's transforms, in this process.
        next(iter(Loader(reader, transforms=self._inputs.transforms, num_workers=0)))
        if self._study.finalists is None:
            candidates = enumerate(self._study.candidates)
            self._first = [n for n, c in candidates if c.variant == variant and not c.baseline]
            self._run_trials("screen", 0, "warm", self._first)

    def _screen(self) -> None:
        """Times every candidate once, and the open ones again as the rounds and the time allow."""
        study = self._study
        if study.finalists is not None:
            return
        everything = self._runnable(range(len(study.candidates)))
        start_s = self._spent_s()
        # The first variant ran alone. Timing it again among the rest shows the drift since.
        again = self._left("screen", 1, "warm", self._first[-1:] if study.budget.rounds > 1 else [])
        self._run_in_groups([*self._left("screen", 0, "warm", everything), *again])
        trial_s = (self._spent_s() - start_s) / max(len(everything), 1)
        self._run_trials("screen", 0, "cold", contenders.for_cold_trials(study))
        for round_ in range(1, study.budget.rounds):
            still_open = contenders.still_open(study, self._rows())
            if not self._has_time_for(trial_s * len(still_open), _SCREENING_SHARE):
                return
            start_s = self._spent_s()
            self._run_round("screen", round_, still_open)
            trial_s = (self._spent_s() - start_s) / max(len(still_open), 1)

    def _run_finals(self) -> None:
        """Times the best candidates and the baselines in a fresh process."""
        study = self._study
        if study.finalists is None:
            rows = self._rows()
            study.finalists = contenders.finalists(study, rows) + self._add_over_records(rows)
        self._process.close()
        round_s = 0.0
        for round_ in range(FINAL_ROUNDS):
            if round_ == 0 or self._has_time_for(round_s, _FINALS_SHARE):
                start_s = self._spent_s()
                self._run_round("final", round_, study.finalists)
                round_s = self._spent_s() - start_s

    def _add_over_records(self, rows: list[Row]) -> list[int]:
        """Adds a DataLoader over the best records, if Python steps may hold our threads back."""
        study = self._study
        steps = introspection.every_transform(self._inputs.transforms)
        has_python_steps = any(isinstance(step, introspection.Function) for step in steps)
        best = choice.best_conversion(study, rows, study.goal)
        if not (has_python_steps and best and self._inputs.found_transform):
            return []
        workers = max(study.machine.cores // study.ranks, 1)
        load = {"num_workers": workers, "batch_size": best.batch_size, "order": "random"}
        study.candidates.append(Candidate(variant=best.variant, load=load, baseline=OVER_RECORDS))
        return [len(study.candidates) - 1]

    def _confirm_winner(self) -> None:
        """Times the recommended candidate again, since winning flatters its earlier timings."""
        study = self._study
        best = choice.recommended(study, self._rows(), study.goal)
        if best is None:
            return
        study.winner = best.row.id
        for round_ in range(CONFIRM_ROUNDS):
            self._run_round("confirm", round_, [study.winner])

    def _run_round(self, phase: Phase, round_: int, candidates: list[int]) -> None:
        """Times candidates warm, and also cold where the dataset will not fit in memory."""
        self._run_trials(phase, round_, "warm", candidates)
        uncached = {row.id for row in self._rows() if row.cached_share < 1}
        self._run_trials(phase, round_, "cold", [n for n in candidates if n in uncached])

    def _run_trials(self, phase: Phase, round_: int, cache: Cache, candidates: list[int]) -> None:
        self._run_in_groups(self._left(phase, round_, cache, candidates))

    def _left(self, phase: Phase, round_: int, cache: Cache, candidates: list[int]) -> list[Trial]:
        """Makes those of these trials that can run, and that the study does not have yet."""
        study = self._study
        key = (phase, round_, cache)
        done = {t.candidate for t in study.trials if (t.phase, t.round, t.cache) == key}
        return [
            Trial(candidate=number, phase=phase, round=round_, cache=cache)
            for number in self._runnable(candidates)
            if number not in done
            and (cache == "warm" or self._jobs.can_be_cold(study.candidates[number]))
        ]

    def _run_in_groups(self, trials: list[Trial]) -> None:
        """Runs trials in shuffled groups. The first one's round names the activity."""
        if not trials:
            return
        phase, round_, cache = trials[0].phase, trials[0].round, trials[0].cache
        rng = random.Random(f"{self._study.seed} {phase} {round_}")
        rng.shuffle(trials)
        groups = math.ceil(len(trials) / _MAX_GROUP)
        for group in range(groups):
            self._run_group(trials[group::groups], rng, f"{phase} round {round_ + 1}, {cache}")

    def _run_group(self, trials: list[Trial], rng: random.Random, activity: str) -> None:
        """Runs trials whose passes alternate, and adds them to the study."""
        study = self._study
        self._on_change(activity)
        self._check_stop()
        # DataLoaders come first, since their forks would spoil memory that our Loader has touched.
        trials = sorted(trials, key=lambda trial: not study.candidates[trial.candidate].baseline)
        jobs = {
            key: self._jobs.job(trial.candidate, trial.cache) for key, trial in enumerate(trials)
        }
        interleaving = Interleaving(self._process, jobs, rng)
        others = OthersCpu()

        def note_early_rate(key: int, timing: Timing) -> None:
            if trials[key].cache == "warm":
                # A new dict, since another thread may be reading the old one.
                early = {trials[key].candidate: timing.images_per_s}
                study.early_images_per_s = study.early_images_per_s | early

        try:
            interleaving.run(note_early_rate)
        except StoppedError:  # If only the time is up, the passes so far are kept.
            if self._stop.is_set():
                raise
        group, others_cpu_share = len(study.trials), others.share()
        for key, outcome in interleaving.outcomes().items():
            trial = trials[key]
            trial.group, trial.others_cpu_share = group, others_cpu_share
            if isinstance(outcome, Timing):
                trial.timing = outcome
            else:
                trial.error = outcome
            study.trials.append(trial)
            self._add_cache_notes(trial)
            self._on_change(activity)
            if self._stop.is_set():
                break
        self._check_stop()

    def _add_cache_notes(self, trial: Trial) -> None:
        """Notes in the study any doubt that the page cache was as the trial asked."""
        study = self._study
        candidate = study.candidates[trial.candidate]
        if trial.timing and not candidate.baseline:
            storage = study.place_of(candidate.variant) or study.scratch
            cache = page_cache.describe(trial.cache, trial.timing.cache_verified, storage)
            for note in cache.notes:
                study.add_public_note(note)
