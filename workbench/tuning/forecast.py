"""From timings on a sample to what each configuration will do on the whole dataset."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import checked_int, checked_positive
from loaders.settings import WriteSettings, default_batches_ahead
from workbench.results.accuracy import Accuracy
from workbench.results.base import CACHE_SHARE_OF_MEMORY
from workbench.results.study import (
    SOURCE_VARIANT,
    USERS_LOADER,
    Candidate,
    Fidelity,
    StudyResult,
    Trial,
    psnr_db,
)
from workbench.tuning.rates import fit_cold, fit_warm
from workbench.tuning.statistics import Rate

_STORAGE_BOUND_BELOW = 0.8
"""A cold rate below this share of the warm one is taken to have been limited by the storage."""
_INDEX_BYTES_PER_SAMPLE = 24
_MIN_READ_BUFFER_BYTES = 1 << 20
"""The memory that is allowed for each of the Loader's read buffers, unless an image needs more."""
_BATCHES_IN_USE = 2
"""The batches that exist besides those that are prepared ahead."""


@dataclass(frozen=True)
class Scenario:
    """Another machine or dataset size. What is left as None is as it was measured."""

    memory_bytes: float | None = None
    cores: int | None = None
    ranks: int | None = None
    storage_mb_per_s: float | None = None
    samples: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None:
                continue
            if name in ("memory_bytes", "storage_mb_per_s"):
                checked_positive(name, value)
            else:
                object.__setattr__(self, name, checked_int(name, value, 1))

    def samples_of(self, study: StudyResult) -> int:
        return self.samples or study.survey.samples

    def ranks_of(self, study: StudyResult) -> int:
        return self.ranks or study.ranks

    def cores_per_rank(self, study: StudyResult) -> float:
        return (self.cores or study.machine.cores) / self.ranks_of(study)


class Band(NamedTuple):
    """A forecast, with the ends of its interval."""

    value: float
    low: float
    high: float


class Row(NamedTuple):
    """The forecast and the measurements of one candidate. Rates are per rank."""

    id: int
    """The candidate's number in the study."""
    variant: int
    write: dict[str, Any] | None
    load: dict[str, Any]
    baseline: str | None
    dataset_bytes: Band
    images_per_s: Band
    """The rate in the epochs after the first."""
    first_epoch_images_per_s: float
    cached_share: float
    conversion_s: float
    loader_memory_bytes: float
    measured_workers: int
    is_extrapolated: bool
    """Whether the rate is scaled to more cores than were measured."""
    warm: Rate
    cold: Rate | None
    fidelity: Fidelity | None
    trials: list[Trial]
    size_ratio: float | None = None
    """Its size over the source's, if that is known."""
    accuracy: Accuracy | None = None
    prefetch_factor: int | None = None

    @property
    def write_settings(self) -> WriteSettings | None:
        """`write` as typed settings. None is the source as it is."""
        return None if self.write is None else WriteSettings(**self.write)

    @property
    def num_workers(self) -> int:
        """The workers for the scenario's cores. `measured_workers` are those of the trials."""
        return int(self.load["num_workers"])

    @property
    def batch_size(self) -> int:
        return int(self.load["batch_size"])

    @property
    def startup_s(self) -> float:
        """What it takes a DataLoader to start its workers."""
        timings = [trial.timing for trial in self.trials if trial.timing]
        return statistics.median(timing.startup_s for timing in timings)

    @property
    def psnr_db(self) -> float:
        return psnr_db(self.fidelity.mean_squared_error) if self.fidelity else math.nan

    @property
    def paired_error(self) -> float:
        """The margin for telling ties, from the cold trials if they decide the forecast."""
        if self.cold and self.cached_share < 1 and self.images_per_s.value < self.warm.value:
            return self.cold.paired_error
        return self.warm.paired_error

    def stall_shares(self, cache: str) -> dict[str, float]:
        """Returns each cause's share of the waiting in the "warm" or the "cold" trials."""
        totals_s: dict[str, float] = defaultdict(float)
        for trial in self.trials:
            if trial.timing and trial.cache == cache:
                for cause, seconds in trial.timing.stall_s.items():
                    totals_s[cause] += seconds
        return {cause: seconds / sum(totals_s.values()) for cause, seconds in totals_s.items()}


def hit_shares(cached_share: float, order: str) -> tuple[float, float]:
    """Returns the least and the most of an epoch's reads that a cache of this size serves.

    The least is that of evicting the least recently used, and the most that of never evicting.
    Linux lies between the two.
    """
    if cached_share >= 1:
        return 1.0, 1.0
    if order != "random":  # Each sample is evicted before its turn comes again.
        return 0.0, cached_share
    return cached_share + (1 - cached_share) * math.log(1 - cached_share), cached_share


class Forecaster:
    """Forecasts every measured candidate of a study.

    It fits the timings once, so a scenario is then only arithmetic.
    """

    def __init__(self, study: StudyResult) -> None:
        self.study = study
        # The winner's last trials are a check on the forecast, so they stay out of it.
        used = [trial for trial in study.trials if trial.phase != "confirm"]
        self._warm = fit_warm(study, used)
        self._cold = fit_cold(study, used, self._warm)
        variants = range(len(study.variants))
        self._decoded_bytes = [_max_decoded_bytes(study, variant) for variant in variants]
        self._storage_bytes_per_s = [self._measured_bytes_per_s(variant) for variant in variants]
        self._trials: dict[int, list[Trial]] = defaultdict(list)
        for trial in study.trials:
            self._trials[trial.candidate].append(trial)

    def rows(self, scenario: Scenario) -> list[Row]:
        """Returns a row for each candidate with a warm timing. Ours also need a known size."""
        rows = []
        for number in self._warm:
            candidate = self.study.candidates[number]
            if candidate.baseline or self.study.variants[candidate.variant].dataset_bytes:
                rows.append(self._row(number, scenario))
        return rows

    def _row(self, number: int, scenario: Scenario) -> Row:
        study = self.study
        candidate = study.candidates[number]
        variant = study.variants[candidate.variant]
        load = _load_for_cores(study, candidate, scenario)
        speed_up = _speed_up(study, candidate, load["num_workers"], scenario)
        dataset_bytes = _dataset_bytes(study, candidate.variant, scenario)
        cached_share = _cached_share(study, candidate.variant, dataset_bytes.value, scenario)
        steady, first_epoch = self._epoch_rates(number, scenario, speed_up, cached_share)
        host_cores = scenario.cores_per_rank(study) * scenario.ranks_of(study)
        core_ratio = host_cores / study.machine.cores
        source_bytes = _dataset_bytes(study, SOURCE_VARIANT, scenario).value
        if study.survey.problems and not (variant.write or candidate.baseline):
            load["on_error"] = "skip"
        return Row(
            id=number,
            variant=candidate.variant,
            write=variant.write,
            load=load,
            baseline=candidate.baseline,
            dataset_bytes=dataset_bytes,
            images_per_s=steady,
            first_epoch_images_per_s=first_epoch,
            cached_share=cached_share,
            conversion_s=self._conversion_s(candidate.variant, scenario, core_ratio),
            loader_memory_bytes=self._loader_memory_bytes(candidate.variant, load, scenario),
            measured_workers=candidate.num_workers,
            is_extrapolated=speed_up > 1 or host_cores > study.machine.cores,
            warm=self._warm[number],
            cold=self._cold.get(number),
            fidelity=variant.fidelity,
            trials=self._trials[number],
            prefetch_factor=candidate.prefetch_factor,
            size_ratio=dataset_bytes.value / source_bytes if source_bytes else None,
            accuracy=next((a for a in study.accuracy if a.write == variant.write), None),
        )

    def _epoch_rates(
        self, number: int, scenario: Scenario, speed_up: float, cached_share: float
    ) -> tuple[Band, float]:
        """Forecasts one rank's img/s in the later epochs, and in the first.

        The model has two limits, and the rate is the lower. The workers deliver their warm rate,
        times `speed_up`. The storage has to supply only the reads that miss the page cache, so it
        allows its own rate divided by the share of misses. In the first epoch every read misses.

        What the cold trials tell depends on what limited them:

        - If they were clearly slower than the warm ones, the storage limited them. A rank then
          gets its misses no faster than in those trials, nor than its share of the host's reads.
        - If not, the workers limited them, and only the host's rate bounds the storage. What they
          show is that a miss costs more CPU than a hit, so the workers' time per image is a blend
          of the warm and the cold time.
        """
        variant = self.study.candidates[number].variant
        ranks = scenario.ranks_of(self.study)
        probed_rate = self.study.variants[variant].storage_images_per_s or 0
        warm = self._warm[number]
        cold = self._cold.get(number, warm)
        is_storage_bound = cold.value < _STORAGE_BOUND_BELOW * warm.value

        def rate(warm_rate: float, cold_rate: float, hit_share: float) -> float:
            storage_rate = max(probed_rate, cold_rate) / ranks
            if is_storage_bound:
                storage_rate = min(cold_rate, storage_rate)
                workers_rate = warm_rate
            else:
                miss_rate = min(cold_rate, warm_rate)
                workers_rate = 1 / (hit_share / warm_rate + (1 - hit_share) / miss_rate)
            storage_rate = self._on_other_storage(storage_rate, variant, scenario, ranks)
            miss_share = max(1 - hit_share, 1e-12)
            return min(workers_rate * speed_up, storage_rate / miss_share)

        min_hits, max_hits = hit_shares(cached_share, self.study.candidates[number].load["order"])
        steady = Band(
            value=rate(warm.value, cold.value, (min_hits + max_hits) / 2),
            low=rate(warm.low, cold.low, min_hits),
            high=rate(warm.high, cold.high, max_hits),
        )
        return steady, rate(warm.value, cold.value, hit_share=0)

    def _loader_memory_bytes(self, variant: int, load: dict[str, Any], scenario: Scenario) -> float:
        """Adds up one rank's batches, read buffers, decoded images and index."""
        study = self.study
        workers: int = load["num_workers"]
        # A baseline has neither batches_ahead nor read_concurrency.
        batches: int = load.get("batches_ahead", 0) + _BATCHES_IN_USE
        buffers: int = load.get("read_concurrency", 0) + 2 * workers
        batches_bytes: int = batches * load["batch_size"] * study.recipe.output_bytes
        buffers_bytes = buffers * max(_MIN_READ_BUFFER_BYTES, _image_bytes(study, variant))
        decoded_bytes = workers * self._decoded_bytes[variant]
        index_bytes = _INDEX_BYTES_PER_SAMPLE * scenario.samples_of(study)
        return batches_bytes + buffers_bytes + decoded_bytes + index_bytes

    def _on_other_storage(
        self, images_per_s: float, variant: int, scenario: Scenario, ranks: int
    ) -> float:
        """Converts a rate that the measured storage supplied to the scenario's storage.

        Faster storage is taken to be faster in every respect, and slower storage only to have
        less bandwidth. So the rate never moves against the what-if.
        """
        image_bytes = _image_bytes(self.study, variant)
        if not (scenario.storage_mb_per_s and image_bytes):
            return images_per_s
        bytes_per_s = scenario.storage_mb_per_s * 1e6
        speed_up = bytes_per_s / self._storage_bytes_per_s[variant]
        if speed_up >= 1:
            return images_per_s * speed_up
        return min(images_per_s, bytes_per_s / image_bytes / ranks)

    def _measured_bytes_per_s(self, variant: int) -> float:
        """Returns the most that this variant's storage gave, in any trial or probe."""
        study = self.study
        rates = [(n, v.storage_images_per_s or 0) for n, v in enumerate(study.variants)]
        rates += [(study.candidates[n].variant, rate.value) for n, rate in self._cold.items()]
        mount = _mount_of(study, variant)
        seen = [rate * _image_bytes(study, n) for n, rate in rates if _mount_of(study, n) == mount]
        return max(seen) or math.inf

    def _conversion_s(self, variant: int, scenario: Scenario, core_ratio: float) -> float:
        """Forecasts the time to write the dataset, which encoding or reading the source limits."""
        encoding_rate = self.study.variants[variant].write_images_per_s
        if not encoding_rate:
            return 0.0
        source_rate = self.study.source_variant.storage_images_per_s or math.inf
        source_rate = self._on_other_storage(source_rate, SOURCE_VARIANT, scenario, ranks=1)
        return scenario.samples_of(self.study) / min(encoding_rate * core_ratio, source_rate)


def _load_for_cores(study: StudyResult, candidate: Candidate, scenario: Scenario) -> dict[str, Any]:
    """Returns the candidate's loader settings, with threads in proportion to a rank's cores."""
    load = dict(candidate.load)
    if not candidate.num_workers or candidate.baseline == USERS_LOADER:
        return load
    cores = scenario.cores_per_rank(study)
    workers = max(round(candidate.num_workers * cores * study.ranks / study.machine.cores), 1)
    load["num_workers"] = workers
    if "read_concurrency" in load and workers > candidate.num_workers:
        load["read_concurrency"] = max(load["read_concurrency"], workers)
    if "batches_ahead" in load and workers > candidate.num_workers:
        usual = default_batches_ahead(workers, load["batch_size"])
        load["batches_ahead"] = max(load["batches_ahead"], usual)
    return load


def _speed_up(study: StudyResult, candidate: Candidate, workers: int, scenario: Scenario) -> float:
    """Returns the cores that the workers keep busy in the scenario, over those in the trials."""
    busy_in_trials = min(max(candidate.num_workers, 1), study.machine.cores)
    busy_in_scenario = min(max(workers, 1), scenario.cores_per_rank(study))
    speed_up = busy_in_scenario / busy_in_trials
    if candidate.load.get("decode") == "gpu":  # More cores do not make the GPU's decoder faster.
        return min(speed_up, 1)
    return speed_up


def _dataset_bytes(study: StudyResult, variant: int, scenario: Scenario) -> Band:
    """Scales a variant's size to the scenario's number of samples. An unknown size is 0."""
    known = study.variants[variant].dataset_bytes
    if known is None:
        return Band(0, 0, 0)
    growth = scenario.samples_of(study) / study.survey.samples
    return Band(known.value * growth, known.low * growth, known.high * growth)


def _cached_share(
    study: StudyResult, variant: int, dataset_bytes: float, scenario: Scenario
) -> float:
    """Returns the share of the dataset that fits in the page cache, which a bucket never uses."""
    storage = study.place_of(variant)
    if storage and storage.is_remote:
        return 0
    cache_bytes = CACHE_SHARE_OF_MEMORY * (scenario.memory_bytes or study.machine.memory_bytes)
    return min(cache_bytes / max(dataset_bytes, 1), 1)


def _max_decoded_bytes(study: StudyResult, variant: int) -> int:
    """Returns the size of the largest sampled image, once stored in this variant and decoded."""
    largest = max(study.survey.sizes, key=math.prod, default=(1, 1))
    settings = study.variants[variant].settings
    size = settings.capped_size(*largest) if settings else largest
    value_bytes = np.dtype(study.survey.raster_dtype or "uint8").itemsize
    return study.survey.channels * value_bytes * math.prod(size)


def _mount_of(study: StudyResult, variant: int) -> str | None:
    storage = study.place_of(variant)
    return storage.mount if storage else None


def _image_bytes(study: StudyResult, variant: int) -> float:
    """Returns the mean size of a stored image, or 0 if it is not known."""
    known = study.variants[variant].dataset_bytes
    return known.value / study.survey.samples if known else 0
