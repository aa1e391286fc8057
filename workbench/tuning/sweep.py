"""Running the trials of a planned study, or the rest of an unfinished one.

Every candidate is screened in one process. The finalists then run in a fresh process each round,
and the winner once more. Within a round the order is random, so that drift favours nobody.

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
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
from workbench.results.study import SOURCE_VARIANT, Estimate, Phase, StudyResult, Timing, Trial
from workbench.tuning import choice
from workbench.tuning.forecast import Forecaster, Scenario
from workbench.tuning.planning import CONFIRM_ROUNDS, FINAL_ROUNDS, FINALISTS, USERS_LOADER
from workbench.tuning.statistics import estimate_total

_MAX_SCREENING_SHARE = 0.72
"""The share of the time budget within which a repeat of the screening must be expected to end."""
_CACHE_STATES: tuple[Cache, ...] = ("cold", "warm")


@dataclass(frozen=True)
class SweepInputs:
    """The Python objects that trials need, and that a study's file cannot hold."""

    source: Source
    transforms: Sequence[Any]
    """The training transforms, with the user's functions in them."""
    baseline: Any
    """The user's own loader, if any."""
    model: Model | None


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
        self._start_s = time.monotonic()
        self._process = TrialProcess(self._should_stop)
        self._readers: dict[int, Reader] = {}
        """The sample as each variant stores it, by the variant's number."""

    def run(self) -> None:
        """Runs until the study is finished, its time is up, or it is stopped."""
        study = self._study
        study.status = "unfinished"
        try:
            with (
                scratch_folder(location(study.scratch.path)) as folder,
                contextlib.closing(self._process),
            ):
                self._write_variants(folder)
                self._load_one_batch()
                self._probe_storage()
                self._screen()
                self._run_finals()
                self._confirm_winner()
            study.status = "finished"
        except StoppedError:
            study.status = "unfinished" if self._stop.is_set() else "out of time"
        finally:
            study.elapsed_s += time.monotonic() - self._start_s
            self._on_change(study.status)

    def _spent_share(self) -> float:
        """The share of the time budget that is used up."""
        spent_s = self._spent_before_s + time.monotonic() - self._start_s
        return spent_s / (self._study.budget.time_s or math.inf)

    def _should_stop(self) -> bool:
        return self._stop.is_set() or self._spent_share() > 1

    def _check_stop(self, *_: int) -> None:
        if self._should_stop():
            raise StoppedError

    def _write_variants(self, folder: Location) -> None:
        """Writes the sample in every variant, and measures each one's size and fidelity."""
        study = self._study
        source = self._inputs.source
        indices = study.survey.good_indices
        self._on_change("cropping the originals")
        source.hold(indices)
        meter = FidelityMeter(source, indices, *fidelity_transforms(study), self._inputs.model)
        self._measure_source(meter)

        free_bytes = study.budget.scratch_bytes
        for number, variant in enumerate(study.variants):
            settings = variant.settings
            if settings is None:  # The source as it is.
                continue
            self._check_stop()
            self._on_change(f"writing the sample, {number} of {len(study.variants) - 1}")
            path = folder / f"{number}.records"
            try:
                summary = write(
                    source, path, indices=indices, progress=self._check_stop, **vars(settings)
                )
                if summary.size_bytes > free_bytes:
                    path.unlink()
                    raise LoaderError("Its trial file does not fit in the scratch budget.")
            except LoaderError as error:
                variant.error = str(error)
                continue
            free_bytes -= summary.size_bytes
            reader = RecordReader(path)
            self._readers[number] = reader
            variant.error = None
            variant.write_images_per_s = summary.samples / summary.elapsed_s
            variant.dataset_bytes = self._forecast_bytes(reader, summary.size_bytes)
            if variant.fidelity is None:
                is_copy = settings.write_mode == "original"
                variant.fidelity = meter.of_originals() if is_copy else meter.of(reader)

    def _measure_source(self, meter: FidelityMeter) -> None:
        """Fills in the variant that is the unconverted source."""
        source = self._inputs.source
        survey = self._study.survey
        variant = self._study.source_variant
        if variant.fidelity is None:
            variant.fidelity = meter.of_originals()
        mean_bytes = survey.mean_source_bytes
        if isinstance(source, Reader) and mean_bytes:
            self._readers[SOURCE_VARIANT] = _sample_of(source, np.array(survey.good_indices))
            variant.dataset_bytes = Estimate(
                value=mean_bytes.value * len(source),
                low=mean_bytes.low * len(source),
                high=mean_bytes.high * len(source),
            )

    def _forecast_bytes(self, reader: Reader, file_bytes: int) -> Estimate:
        """Forecasts the size of the whole dataset from a trial file."""
        survey = self._study.survey
        sizes = reader.sample_bytes(np.arange(len(reader)))
        # The index grows with the samples. The class names, which come last, do not.
        index_bytes = (file_bytes - sizes.sum() - len(str(reader.classes))) / len(reader)
        by_index = dict(zip(survey.good_indices, sizes + index_bytes, strict=True))
        return estimate_total(survey, [by_index.get(index, 0) for index in survey.indices])

    def _load_one_batch(self) -> None:
        """Compiles the kernels, and raises any error of the user's transforms, in this process."""
        if self._readers:
            reader = self._readers[min(self._readers)]
            next(iter(Loader(reader, transforms=self._inputs.transforms, num_workers=0)))

    def _probe_storage(self) -> None:
        """Times cold reads of each local variant, without decoding."""
        window_s = self._study.budget.window_s / 2
        for number, reader in self._readers.items():
            variant = self._study.variants[number]
            if variant.storage_images_per_s is None and not reader.is_remote:
                self._on_change("probing the storage")
                with contextlib.suppress(TrialError):
                    images_per_s = self._process.call(timing.time_storage, reader, window_s)
                    variant.storage_images_per_s = images_per_s

    def _screen(self) -> None:
        """Times every candidate once, and again as often as the rounds and the time allow."""
        study = self._study
        if study.finalists is not None:
            return
        runnable = [
            number
            for number, candidate in enumerate(study.candidates)
            if candidate.baseline or candidate.variant in self._readers
        ]
        share_per_round = 0.0
        for round_ in range(study.budget.rounds):
            share_before = self._spent_share()
            if round_ > 0 and share_before + share_per_round >= _MAX_SCREENING_SHARE:
                return
            self._run_round("screen", round_, runnable)
            share_per_round = self._spent_share() - share_before

    def _run_finals(self) -> None:
        """Times the best candidates and the best baseline, in a fresh process each round."""
        study = self._study
        if study.finalists is None:
            rows = Forecaster(study).rows(Scenario())
            baseline = choice.best_baseline(rows)
            finalists = choice.ranked(choice.usable(study, rows), study.goal, FINALISTS, baseline)
            study.finalists = [row.id for row in (*finalists, baseline) if row]
        for round_ in range(FINAL_ROUNDS):
            self._process.close()
            self._run_round("final", round_, study.finalists)

    def _confirm_winner(self) -> None:
        """Times the recommended candidate again, since winning flatters its earlier timings."""
        study = self._study
        best = choice.recommended(study, Forecaster(study).rows(Scenario()), study.goal)
        if best is None:
            return
        study.winner = best.row.id
        self._process.close()
        for round_ in range(CONFIRM_ROUNDS):
            self._run_round("confirm", round_, [study.winner])

    def _run_round(self, phase: Phase, round_: int, candidates: list[int]) -> None:
        """Runs those trials of a round that the study does not have yet."""
        study = self._study
        done = {
            (trial.candidate, trial.cache)
            for trial in study.trials
            if trial.phase == phase and trial.round == round_
        }
        rng = random.Random(f"{study.seed} {phase} {round_}")
        for number in rng.sample(candidates, len(candidates)):
            is_users_loader = study.candidates[number].baseline == USERS_LOADER
            caches: tuple[Cache, ...] = ("warm",) if is_users_loader else _CACHE_STATES
            for cache in caches:
                if (number, cache) not in done:
                    self._run_trial(Trial(candidate=number, phase=phase, round=round_, cache=cache))

    def _run_trial(self, trial: Trial) -> None:
        """Fills in the trial's timing or its error, and adds it to the study."""
        self._check_stop()
        try:
            trial.timing = self._time(trial.candidate, trial.cache)
        except TrialError as error:
            trial.error = str(error)
        self._study.trials.append(trial)
        self._add_cache_notes(trial)
        self._on_change(f"{trial.phase} round {trial.round + 1}")

    def _time(self, number: int, cache: Cache) -> Timing:
        """Times one candidate in the trial process."""
        study = self._study
        candidate = study.candidates[number]
        window_s = study.budget.window_s
        if candidate.baseline == USERS_LOADER:
            return self._process.call(timing.time_users_loader, self._inputs.baseline, window_s)

        live_transforms = {"transforms": self._inputs.transforms}
        settings = config.with_overrides(study.load_settings(candidate.load), live_transforms)
        job = (settings, cache, window_s, self._latest_images_per_s(number, cache))
        reader = self._readers.get(candidate.variant)
        if candidate.baseline and reader is None:  # The source is a Python dataset or a stream.
            indices = np.array(study.survey.good_indices)
            return self._process.call(timing.time_torchvision, self._inputs.source, indices, *job)
        if reader is None:
            raise TrialError(study.variants[candidate.variant].error)
        if candidate.baseline:
            return self._process.call(timing.time_torchvision, reader, np.arange(len(reader)), *job)
        return self._process.call(timing.time_loader, reader, *job)

    def _latest_images_per_s(self, number: int, cache: Cache) -> float | None:
        """The rate in a candidate's last trial of this kind, by which the next one is sized."""
        for trial in reversed(self._study.trials):
            if trial.candidate == number and trial.cache == cache and trial.timing:
                return trial.timing.images_per_s
        return None

    def _add_cache_notes(self, trial: Trial) -> None:
        """Notes in the study any doubt that the page cache was as the trial asked."""
        study = self._study
        candidate = study.candidates[trial.candidate]
        if trial.timing and not candidate.baseline:
            storage = study.place_of(candidate.variant) or study.scratch
            cache = page_cache.describe(trial.cache, trial.timing.cache_verified, storage)
            for note in cache.notes:
                study.add_public_note(note)


def _sample_of(source: Reader, indices: np.ndarray) -> Reader:
    """Makes a reader of the sample that is quick to send to the trial process.

    A Subset would take the names of all of the source's files along.
    """
    return source.take(indices) if isinstance(source, FileReader) else Subset(source, indices)
