"""What the trial process must do to time each kind of candidate."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from loaders import config
from loaders.sources import Reader, Source
from workbench.measuring.dataloaders.copying import (
    changed_copy,
    dataloader_in,
    is_indexed,
    with_inner_loader,
)
from workbench.measuring.dataloaders.examining import FoundTransform
from workbench.measuring.dataloaders.transform import keeping_random_state
from workbench.measuring.quality.features import Model
from workbench.measuring.trials import baseline, timing
from workbench.measuring.trials.interleaving import Job
from workbench.results.base import Cache
from workbench.results.study import OVER_RECORDS, TORCHVISION, Candidate, StudyResult

_PASSES = {"warm": 4, "cold": 2}
_MAX_PASS_WINDOWS = 2.5
"""How long a pass may grow to keep its batch size, where batch sizes are compared."""
_DATALOADER_PASSES = 3
_AS_IS_WINDOWS = 4
_MAX_UNALIGNED_SAMPLES = 4096


@dataclass(frozen=True)
class SweepInputs:
    """The Python objects that trials need, and that a study's file cannot hold."""

    source: Source
    transforms: Sequence[Any]
    """The training transforms, with the user's functions in them."""
    baseline: Any
    """The user's own loader, if any."""
    model: Model | None
    found_transform: FoundTransform | None = None
    """The transform of the user's dataset, if the sweep took it from there."""


class Jobs:
    """Makes the Job for a trial. `readers` has the sample as each variant stores it."""

    def __init__(self, study: StudyResult, inputs: SweepInputs, readers: dict[int, Reader]) -> None:
        self._study = study
        self._inputs = inputs
        self._readers = readers

    def can_be_cold(self, candidate: Candidate) -> bool:
        """Whether the files that a candidate reads are known, so that they can be evicted."""
        has_files = candidate.variant in self._readers
        return has_files and (not candidate.is_users or self._can_choose_samples_of_source())

    def job(self, number: int, cache: Cache) -> Job:
        candidate = self._study.candidates[number]
        if candidate.is_users:
            return self._of_users_loader(candidate, cache)
        if candidate.baseline:
            return self._of_our_dataloader(candidate, cache)
        window_s = self._study.budget.window_s
        pass_s = window_s / _PASSES[cache]
        compares_batch_sizes = len({other.batch_size for other in self._study.candidates}) > 1
        live_transforms = {"transforms": self._inputs.transforms}
        timer = partial(
            timing.LoaderTimer,
            self._readers[candidate.variant],
            config.with_overrides(self._study.load_settings(candidate.load), live_transforms),
            cache,
            pass_s=pass_s,
            max_pass_s=_MAX_PASS_WINDOWS * window_s if compares_batch_sizes else 2 * pass_s,
            rate_hint=self._latest_images_per_s(number, cache),
        )
        return Job(timer, window_s)

    def _latest_images_per_s(self, number: int, cache: Cache) -> float | None:
        for trial in reversed(self._study.trials):
            if trial.candidate == number and trial.cache == cache and trial.timing:
                return trial.timing.images_per_s
        return None

    def _of_our_dataloader(self, candidate: Candidate, cache: Cache) -> Job:
        """Makes the job of torchvision on the source, or of the user's transform on our records."""
        reader = self._readers.get(candidate.variant)
        found = self._inputs.found_transform
        dataset: Any
        if candidate.baseline == OVER_RECORDS:
            assert reader
            assert found
            dataset = baseline.RecordsDataset(reader, found.function, found.form)
        else:
            assert candidate.baseline == TORCHVISION
            dataset = baseline.PillowDataset(reader or self._inputs.source, self._inputs.transforms)
        indices = np.arange(len(reader)) if reader else np.array(self._study.survey.good_indices)
        loader = _with_arguments_of(candidate, DataLoader(dataset, candidate.batch_size))
        return self._of_dataloader(loader, indices, reader, cache)

    def _of_users_loader(self, candidate: Candidate, cache: Cache) -> Job:
        users = self._inputs.baseline
        inner = dataloader_in(users)
        if self._can_choose_samples_of_source():
            indices = np.array(self._study.survey.good_indices)
            files = self._readers.get(candidate.variant)
            return self._of_dataloader(_with_arguments_of(candidate, inner), indices, files, cache)
        if _can_choose_samples(users):
            with keeping_random_state():
                indices = np.array(list(itertools.islice(users.sampler, _MAX_UNALIGNED_SAMPLES)))
            return self._of_dataloader(_with_arguments_of(candidate, inner), indices, None, cache)
        workers = getattr(users, "num_workers", 0) or 0
        if inner is not None:
            workers = candidate.num_workers
            users = with_inner_loader(users, _with_arguments_of(candidate, inner))
        pass_s = _AS_IS_WINDOWS * self._study.budget.window_s
        return Job(partial(baseline.AsIsTimer, users, workers, pass_s=pass_s), pass_s)

    def _can_choose_samples_of_source(self) -> bool:
        """Whether the user's loader can run on the study's own sample."""
        present = self._study.present
        return bool(present and present.is_source and _can_choose_samples(self._inputs.baseline))

    def _of_dataloader(
        self, loader: Any, indices: np.ndarray, files: Reader | None, cache: Cache
    ) -> Job:
        pass_s = self._study.budget.window_s
        timer = partial(baseline.DataLoaderTimer, loader, indices, files, cache, pass_s=pass_s)
        return Job(timer, pass_s * (_DATALOADER_PASSES if cache == "warm" else 1))


def _can_choose_samples(loader: Any) -> bool:
    """Whether it is a plain DataLoader that could make a batch of any indices."""
    return dataloader_in(loader) is loader and is_indexed(loader) and bool(loader.batch_size)


def _with_arguments_of(candidate: Candidate, loader: Any) -> Any:
    """Copies a DataLoader. The copy can be pickled, even if the original has workers running."""
    workers = candidate.num_workers
    return changed_copy(loader, num_workers=workers, prefetch_factor=candidate.prefetch_factor)
