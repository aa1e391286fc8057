"""Running a planned study, or the rest of an unfinished one.

Every candidate is screened in one process. The finalists then run in a fresh process each round,
and the winner once more. Within a round the order is random, so that drift favours nobody.
"""

import contextlib
import math
import random
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from loaders import Loader, LoaderError, config, write
from loaders.sources import FileReader, Reader, RecordReader, Source, Subset
from loaders.storage import Location, location
from workbench.measuring.quality.fidelity import FidelityMeter, Model, fidelity_transforms
from workbench.measuring.system import page_cache
from workbench.measuring.trials import timing
from workbench.measuring.trials.process import StoppedError, TrialError, TrialProcess
from workbench.measuring.trials.scratch import scratch_folder
from workbench.results.base import Cache
from workbench.results.study import Estimate, Phase, StudyResult, Timing, Trial
from workbench.tuning import choice
from workbench.tuning.forecast import Forecaster, Scenario
from workbench.tuning.planning import CONFIRM_ROUNDS, FINAL_ROUNDS, FINALISTS, USERS_LOADER
from workbench.tuning.statistics import estimate_total

_SCREENING_SHARE = 0.72
_STATES: tuple[Cache, ...] = ("cold", "warm")


@dataclass
class Sweep:
    """Fills in `study`, and calls `report(what it is doing)` whenever that has changed."""

    study: StudyResult
    source: Source
    transforms: Sequence[Any]
    baseline: Any = None
    model: Model | None = None
    planning_s: float = 0
    """Counts against the first run's time budget."""
    report: Callable[[str], None] = lambda _: None
    stop: threading.Event = field(default_factory=threading.Event)

    def run(self) -> None:
        study = self.study
        self._start_s = time.monotonic()
        self._readers: dict[int, Reader] = {}
        self._process = TrialProcess(self._should_stop)
        study.status, elapsed_before_s = "unfinished", study.elapsed_s
        try:
            with (
                scratch_folder(location(study.scratch.path)) as folder,
                contextlib.closing(self._process),
            ):
                self._write_variants(folder)
                self._screen()
                self._decide()
            study.status = "finished"
        except StoppedError:
            study.status = "unfinished" if self.stop.is_set() else "out of time"
        finally:
            study.elapsed_s = elapsed_before_s + time.monotonic() - self._start_s
            self.planning_s = 0
            self.report(study.status)

    def _spent_share(self) -> float:
        spent_s = self.planning_s + time.monotonic() - self._start_s
        return spent_s / (self.study.budget.time_s or math.inf)

    def _should_stop(self) -> bool:
        return self.stop.is_set() or self._spent_share() > 1

    def _check_stop(self, *_: int) -> None:
        if self._should_stop():
            raise StoppedError

    def _write_variants(self, folder: Location) -> None:
        study, indices = self.study, self.study.survey.good_indices
        self.report("cropping the originals")
        self.source.hold(indices)
        judge = FidelityMeter(self.source, indices, *fidelity_transforms(study), self.model)
        as_it_is = study.variants[0]
        as_it_is.fidelity = as_it_is.fidelity or judge.of_originals()
        if isinstance(self.source, Reader) and (mean := study.survey.mean_source_bytes):
            self._readers[0] = _sample_of(self.source, np.array(indices))
            as_it_is.dataset_bytes = Estimate(
                **{k: n * len(self.source) for k, n in vars(mean).items()}
            )

        used_bytes = 0
        for number, variant in list(enumerate(study.variants))[1:]:
            self._check_stop()
            self.report(f"writing the sample, {number} of {len(study.variants) - 1}")
            path = folder / f"{number}.records"
            try:
                summary = write(
                    self.source,
                    path,
                    indices=indices,
                    progress=self._check_stop,
                    **variant.write or {},
                )
                if used_bytes + summary.size_bytes > study.budget.scratch_bytes:
                    path.unlink()
                    raise LoaderError("Its trial file does not fit in the scratch budget.")
            except LoaderError as error:
                variant.error = str(error)
                continue
            used_bytes += summary.size_bytes
            reader = self._readers[number] = RecordReader(path)
            variant.error, variant.write_images_per_s = None, summary.samples / summary.elapsed_s
            variant.dataset_bytes = self._forecast_bytes(reader, summary.size_bytes)
            if variant.fidelity is None:
                is_copy = (variant.write or {}).get("write_mode") == "original"
                variant.fidelity = judge.of_originals() if is_copy else judge.of(reader)

        for first in list(self._readers.values())[:1]:
            # Any compiling, and any error in the user's transforms, is best seen in this process.
            next(iter(Loader(first, transforms=self.transforms, num_workers=0)))

    def _forecast_bytes(self, reader: Reader, file_bytes: int) -> Estimate:
        survey, sizes = self.study.survey, reader.sample_bytes(np.arange(len(reader)))
        # The index grows with the samples. The class names, which come last, do not.
        index_bytes = (file_bytes - sizes.sum() - len(str(reader.classes))) / len(reader)
        by_index = dict(zip(survey.good_indices, sizes + index_bytes, strict=True))
        return estimate_total(survey, [by_index.get(index, 0) for index in survey.indices])

    def _screen(self) -> None:
        study = self.study
        for number, reader in self._readers.items():
            variant = study.variants[number]
            if variant.storage_images_per_s is None and not reader.is_remote:
                self.report("probing the storage")
                with contextlib.suppress(TrialError):
                    window_s = study.budget.window_s / 2
                    variant.storage_images_per_s = self._process.call(
                        timing.time_storage, reader, window_s
                    )
        runnable = [
            n for n, c in enumerate(study.candidates) if c.baseline or c.variant in self._readers
        ]
        round_share = 0.0
        for round_ in range(study.budget.rounds):
            started_share = self._spent_share()
            if study.finalists is None and (
                not round_ or started_share + round_share < _SCREENING_SHARE
            ):
                self._run_round("screen", round_, runnable)
                round_share = self._spent_share() - started_share

    def _decide(self) -> None:
        study = self.study
        rows = Forecaster(study).rows(Scenario())
        if study.finalists is None:
            baseline = choice.best_baseline(rows)
            finalists = choice.ranked(choice.usable(study, rows), study.goal, FINALISTS, baseline)
            study.finalists = [row.id for row in (*finalists, baseline) if row]
        for round_ in range(FINAL_ROUNDS):
            self._process.close()
            self._run_round("final", round_, study.finalists)
        if best := choice.recommended(study, Forecaster(study).rows(Scenario()), study.goal):
            study.winner = best.row.id
            self._process.close()
            for round_ in range(CONFIRM_ROUNDS):
                self._run_round("confirm", round_, [study.winner])

    def _run_round(self, phase: Phase, round_: int, candidates: list[int]) -> None:
        study = self.study
        done = {
            (t.candidate, t.cache) for t in study.trials if (t.phase, t.round) == (phase, round_)
        }
        order = random.Random(f"{study.seed} {phase} {round_}").sample(candidates, len(candidates))
        for number in order:
            is_users = study.candidates[number].baseline == USERS_LOADER
            for state in ("warm",) if is_users else _STATES:
                if (number, state) in done:
                    continue
                self._check_stop()
                trial = Trial(candidate=number, phase=phase, round=round_, cache=state)
                try:
                    trial.timing = self._time(number, state)
                except TrialError as error:
                    trial.error = str(error)
                study.trials.append(trial)
                self._note_cache(trial)
                self.report(f"{phase} round {round_ + 1}")

    def _time(self, number: int, state: Cache) -> Timing:
        study, candidate = self.study, self.study.candidates[number]
        settings = config.with_overrides(
            study.load_settings(candidate.load), {"transforms": self.transforms}
        )
        earlier = [
            t.timing for t in study.trials if (t.candidate, t.cache) == (number, state) and t.timing
        ]
        job = settings, state, study.budget.window_s, earlier[-1].images_per_s if earlier else None
        if candidate.baseline == USERS_LOADER:
            return self._process.call(
                timing.time_users_loader, self.baseline, study.budget.window_s
            )
        if candidate.baseline and 0 not in self._readers:
            indices = np.array(study.survey.good_indices)
            return self._process.call(timing.time_torchvision, self.source, indices, *job)
        if candidate.variant not in self._readers:
            raise TrialError(study.variants[candidate.variant].error)
        reader = self._readers[candidate.variant]
        if candidate.baseline:
            return self._process.call(timing.time_torchvision, reader, np.arange(len(reader)), *job)
        return self._process.call(timing.time_loader, reader, *job)

    def _note_cache(self, trial: Trial) -> None:
        study, candidate = self.study, self.study.candidates[trial.candidate]
        if trial.timing and not candidate.baseline:
            place = study.place_of(candidate.variant)
            state = page_cache.describe(
                trial.cache, trial.timing.cache_verified, place or study.scratch
            )
            for note in state.notes:
                study.add_public_note(note)


def _sample_of(source: Reader, indices: np.ndarray) -> Reader:
    """One that is quick to send to the trial process, however many files the source has."""
    return source.take(indices) if isinstance(source, FileReader) else Subset(source, indices)
