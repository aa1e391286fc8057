"""From timings on a sample to what each configuration will do on the whole dataset."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from loaders.errors import checked_int, checked_positive
from loaders.settings import WriteSettings
from workbench.results.base import CACHE_SHARE_OF_MEMORY
from workbench.results.study import Fidelity, StudyResult, Trial, psnr_db
from workbench.tuning.statistics import Rate, fit_rates

_STORAGE_BOUND_BELOW = 0.8
_INDEX_BYTES_PER_SAMPLE, _JOB_BYTES = 24, 1 << 20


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
            if value is not None and name in ("memory_bytes", "storage_mb_per_s"):
                checked_positive(name, value)
            elif value is not None:
                object.__setattr__(self, name, checked_int(name, value, 1))

    def samples_of(self, study: StudyResult) -> int:
        return self.samples or study.survey.samples

    def ranks_of(self, study: StudyResult) -> int:
        return self.ranks or study.ranks


class Band(NamedTuple):
    value: float
    low: float
    high: float


class Row(NamedTuple):
    """One configuration that was measured. Rates are per rank."""

    id: int
    variant: int
    write: dict[str, Any] | None
    load: dict[str, Any]
    baseline: str | None
    dataset_bytes: Band
    images_per_s: Band
    """In the epochs after the first."""
    first_epoch_images_per_s: float
    cached_share: float
    conversion_s: float
    loader_memory_bytes: float
    measured_workers: int
    is_extrapolated: bool
    """To more cores than were measured."""
    warm: Rate
    cold: Rate | None
    fidelity: Fidelity | None
    trials: list[Trial]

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
    def psnr_db(self) -> float:
        return psnr_db(self.fidelity.mean_squared_error) if self.fidelity else math.nan

    @property
    def paired_error(self) -> float:
        is_cold = self.cold and self.images_per_s.value < self.warm.value and self.cached_share < 1
        return (self.cold if self.cold and is_cold else self.warm).paired_error

    def stall_shares(self, cache: str) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for timing in (t.timing for t in self.trials if t.timing and t.cache == cache):
            for cause, seconds in timing.stall_s.items():
                totals[cause] += seconds
        return {cause: seconds / sum(totals.values()) for cause, seconds in totals.items()}


def hit_shares(cached_share: float, order: str) -> tuple[float, float]:
    """The least and the most that a cache of this size finds. Linux lies between the two.

    The least is that of evicting the least recently used, and the most that of never evicting.
    """
    if cached_share >= 1:
        return 1.0, 1.0
    reshuffled = cached_share + (1 - cached_share) * math.log(1 - cached_share)
    return reshuffled if order == "random" else 0.0, cached_share


class Forecaster:
    """Fits the timings once. A scenario is then only arithmetic."""

    def __init__(self, study: StudyResult) -> None:
        self.study = study
        # The winner's last runs are a check on the forecast, so they stay out of it.
        used = [trial for trial in study.trials if trial.phase != "confirm"]
        self._warm = fit_rates(trial for trial in used if trial.cache == "warm")
        self._cold = fit_rates(trial for trial in used if trial.cache == "cold")
        largest = max(study.survey.sizes, key=math.prod, default=(1, 1))
        self._decoded_bytes = [
            study.survey.channels * math.prod(WriteSettings(**v.write or {}).capped_size(*largest))
            for v in study.variants
        ]
        self._storage_bytes_per_s = list(
            map(self._measured_bytes_per_s, range(len(study.variants)))
        )
        self._trials: dict[int, list[Trial]] = defaultdict(list)
        for trial in study.trials:
            self._trials[trial.candidate].append(trial)

    def rows(self, scenario: Scenario) -> list[Row]:
        study = self.study
        return [
            self._row(number, scenario)
            for number in self._warm
            if study.variants[study.candidates[number].variant].dataset_bytes
            or study.candidates[number].baseline
        ]

    def _row(self, number: int, scenario: Scenario) -> Row:
        study, candidate = self.study, self.study.candidates[number]
        variant, load = study.variants[candidate.variant], dict(candidate.load)
        warm, cold = self._warm[number], self._cold.get(number)
        samples, ranks = scenario.samples_of(study), scenario.ranks_of(study)
        known = variant.dataset_bytes
        growth = samples / study.survey.samples
        size = (
            Band(*(n * growth for n in (known.value, known.low, known.high)))
            if known
            else Band(0, 0, 0)
        )
        image_bytes = max(_image_bytes(study, candidate.variant), 1)

        cores, measured_cores = (scenario.cores or study.machine.cores) / ranks, study.machine.cores
        lanes = min(max(load["num_workers"], 1), measured_cores)
        if load["num_workers"]:
            load["num_workers"] = max(
                round(load["num_workers"] * cores * study.ranks / measured_cores), 1
            )
        if "read_concurrency" in load and load["num_workers"] > candidate.load["num_workers"]:
            load["read_concurrency"] = max(load["read_concurrency"], load["num_workers"])
        scale = min(max(load["num_workers"], 1), cores) / lanes
        if load.get("decode") == "gpu":  # More cores do not make the GPU's decoder faster.
            scale = min(scale, 1)

        def rate(warm_rate: float, cold_rate: float, hits: float) -> float:
            """One rank's img/s, if this share of its reads are found in memory."""
            misses, host = max(1 - hits, 1e-12), max(variant.storage_images_per_s or 0, cold_rate)
            if cold and cold.value < _STORAGE_BOUND_BELOW * warm.value:
                supply = min(cold_rate, host / ranks)
            else:  # Storage keeps up, but a miss costs the host more than a hit.
                supply = host / ranks
                warm_rate = 1 / (hits / warm_rate + (1 - hits) / min(cold_rate, warm_rate))
            supply = self._on_other_storage(supply, candidate.variant, scenario, ranks)
            return min(warm_rate * scale, supply / misses)

        memory_bytes = CACHE_SHARE_OF_MEMORY * (scenario.memory_bytes or study.machine.memory_bytes)
        place = study.place_of(candidate.variant)
        cached_share = 0 if place and place.is_remote else min(memory_bytes / max(size.value, 1), 1)
        least, most = hit_shares(cached_share, load["order"])
        steady = Band(*map(rate, warm[:3], (cold or warm)[:3], ((least + most) / 2, least, most)))
        first_epoch = rate(warm.value, (cold or warm).value, 0)
        threads = load.get("read_concurrency", 0) + 2 * load["num_workers"]
        batches_bytes = (
            (load.get("batches_ahead", 0) + 2) * load["batch_size"] * study.recipe.output_bytes
        )
        return Row(
            id=number,
            variant=candidate.variant,
            write=variant.write,
            load=load,
            baseline=candidate.baseline,
            dataset_bytes=size,
            images_per_s=steady,
            first_epoch_images_per_s=first_epoch,
            cached_share=cached_share,
            conversion_s=self._conversion_s(
                candidate.variant, scenario, cores * ranks / measured_cores
            ),
            loader_memory_bytes=batches_bytes
            + threads * max(_JOB_BYTES, image_bytes)
            + load["num_workers"] * self._decoded_bytes[candidate.variant]
            + _INDEX_BYTES_PER_SAMPLE * samples,
            measured_workers=candidate.load["num_workers"],
            is_extrapolated=scale > 1 or cores * ranks > measured_cores,
            warm=warm,
            cold=cold,
            fidelity=variant.fidelity,
            trials=self._trials[number],
        )

    def _on_other_storage(
        self, images_per_s: float, variant: int, scenario: Scenario, ranks: int
    ) -> float:
        """What the what-if's storage supplies, where the measured one supplied `images_per_s`.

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
        """The most that this variant's storage gave, in any trial or probe."""
        study = self.study
        rates = [(n, v.storage_images_per_s or 0) for n, v in enumerate(study.variants)]
        rates += [(study.candidates[n].variant, rate.value) for n, rate in self._cold.items()]
        mount = _mount_of(study, variant)
        seen = [rate * _image_bytes(study, n) for n, rate in rates if _mount_of(study, n) == mount]
        return max(seen) or math.inf

    def _conversion_s(self, variant: int, scenario: Scenario, core_share: float) -> float:
        rate = self.study.variants[variant].write_images_per_s
        source_rate = self.study.variants[0].storage_images_per_s or math.inf
        source_rate = self._on_other_storage(source_rate, 0, scenario, ranks=1)
        samples = scenario.samples_of(self.study)
        return samples / min(rate * core_share, source_rate) if rate else 0.0


def _mount_of(study: StudyResult, variant: int) -> str | None:
    return place.mount if (place := study.place_of(variant)) else None


def _image_bytes(study: StudyResult, variant: int) -> float:
    known = study.variants[variant].dataset_bytes
    return known.value / study.survey.samples if known else 0
