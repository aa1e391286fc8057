"""From a request to a study with no trials yet: the sample, the candidates, and their cost."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from loaders import LoaderError, fields
from loaders.cores import usable_cores
from loaders.imaging import check_can_add_markers
from loaders.introspection import compiling_s, time_reads
from loaders.settings import CAPS, WRITE_KNOBS, WriteSettings
from loaders.sources import Reader, Source
from loaders.storage import Location, Url
from loaders.writing import random_fields, store_image
from workbench.measuring.data.changes import digests_of
from workbench.measuring.data.survey import Population, image_field, image_value
from workbench.measuring.dataloaders.copying import dataloader_in, is_indexed
from workbench.measuring.dataloaders.files import shards_of
from workbench.measuring.system import page_cache
from workbench.measuring.system.machine import storage_of, this_machine, timestamp
from workbench.measuring.trials.scratch import check_can_write_in, free_bytes
from workbench.results.present import PresentLoader
from workbench.results.study import (
    SOURCE_VARIANT,
    TORCHVISION,
    USERS_LOADER,
    USERS_RETUNED,
    Budget,
    Candidate,
    Goal,
    StudyResult,
    Survey,
    Variant,
)
from workbench.tuning.grid import Grid, check_keeps_rasters, load_variants, write_variants
from workbench.tuning.recipe import Chain, ExaminedTransforms, examine_transforms

DEFAULT_TIME_BUDGET_S = 165
_DEFAULT_AIM_S = 90
DEFAULT_SAMPLE_SIZE = 1000
FINALISTS = 3
_MAX_FINALISTS = FINALISTS + 7
"""With the other preferences' choices, the source as it is, and the baselines."""
FINAL_ROUNDS = 2
CONFIRM_ROUNDS = 3

_PILOT_SIZE = 24
"""The images of a first, small survey, from which the grid and the sample's size are chosen."""
_COSTED_IMAGES = 6
_MIN_SAMPLE_SIZE = 32
_MAX_SCRATCH_BYTES = 4e9
_FILLED_SHARE_OF_SCRATCH = 0.8
_WRITING_SHARE_OF_TIME = 0.1
_UNLIMITED_TIME_S = 3 * DEFAULT_TIME_BUDGET_S
"""Stands for the time budget in choosing the sample's size, where there is no budget."""

_PROCESS_START_S = 4.0
_WRITING_OVERHEAD = 1.5
_TRIAL_OVERHEAD = 1.4
_USUAL_SHARE_OF_TRIALS = 0.45
"""Most trials that a study could have are not needed."""

_MAX_PROCESSES = 64
_TORCH_PREFETCH_FACTOR = 2

_LATENCY_PROBES = 8
_SLOW_READ_S = 0.001
_MIN_READERS_IF_SLOW = 32


@dataclass(frozen=True)
class Request:
    """The checked arguments of `sweep`."""

    grid: Grid
    storage: list[dict[str, Any]] | None
    transforms: Any
    val_transforms: Any
    crop_size: int | None
    goal: Goal
    baseline: Any
    present: PresentLoader | None
    ranks: int
    scratch: Location
    sample_size: int | None
    time_budget_s: float | None
    scratch_budget_bytes: float | None
    rounds: int
    window_s: float
    seed: int


class _WriteCost(NamedTuple):
    """Roughly what it takes to write one image in every variant."""

    seconds: float
    size_bytes: float


def plan_study(source: Source, request: Request) -> tuple[StudyResult, Chain]:
    """Plans a study. Also returns the checked transforms, with any Python functions in them."""
    start_s = working_clock_s()
    check_can_write_in(request.scratch)
    image_type = _repeatable_image_type(source)
    population = Population(source, request.seed, request.sample_size or DEFAULT_SAMPLE_SIZE)
    pilot = population.survey(_PILOT_SIZE)
    examined = examine_transforms(
        request.transforms,
        request.val_transforms,
        crop_size=request.crop_size,
        image_type=image_type,
        pilot=pilot,
    )
    budget = _budget(request)
    may_cap = not examined.cap_changes_crops
    writes = request.storage or write_variants(request.grid, pilot, examined.crop, may_cap)
    if pilot.raster_dtype:
        check_keeps_rasters(writes)
    cost = _cost_per_image(source, pilot, writes)
    sample_size = _sample_size(len(source), request.sample_size, budget, cost)
    survey = population.survey(sample_size)
    survey.digests = digests_of(source, survey, population.all_sizes())
    variants = [Variant(write=write) for write in (None, *writes)]  # The source comes first.
    study = StudyResult(
        created=timestamp(),
        machine=this_machine(),
        seed=request.seed,
        ranks=request.ranks,
        goal=request.goal,
        budget=budget,
        recipe=examined.recipe,
        survey=survey,
        scratch=storage_of(request.scratch),
        variants=variants,
        candidates=_candidates(source, request, survey, len(variants)),
        present=request.present,
        elapsed_s=working_clock_s() - start_s,
        expected_scratch_bytes=sample_size * cost.size_bytes,
    )
    study.notes += population.notes
    _note_limits_of_fidelity(study, examined)
    study.expected_s = _expected_s(study, sample_size * cost.seconds)
    return study, examined.transforms


def working_clock_s() -> float:
    """Reads a clock that stands still while kernels are compiled, so that no budget pays for it."""
    return time.monotonic() - compiling_s()


def planned_trials(study: StudyResult) -> int:
    """Counts the trials that a study has at most. Each round may have a warm and a cold one."""
    finalists = min(_MAX_FINALISTS, len(study.candidates) + 1)
    screening = len(study.candidates) * study.budget.rounds
    return 2 * (screening + finalists * FINAL_ROUNDS + CONFIRM_ROUNDS)


def _repeatable_image_type(source: Source) -> fields.AnyImage:
    """Returns the type of the source's image, which must be the same image at every fetch."""
    name, image_type = image_field(source)
    if name in random_fields(source):
        raise LoaderError(
            "The dataset gives another image each time that an item is fetched, so a stored copy "
            "cannot be compared with it. Give it with transform=None, and pass the transform as "
            "transforms."
        )
    return image_type


def _budget(request: Request) -> Budget:
    """Completes the user's budgets. Only the default grid has a time limit by default."""
    time_s = request.time_budget_s
    aim_s = None
    if time_s is None and not request.storage and request.grid.keys().isdisjoint(WRITE_KNOBS):
        time_s = DEFAULT_TIME_BUDGET_S
        aim_s = _DEFAULT_AIM_S
    scratch_bytes = request.scratch_budget_bytes
    if scratch_bytes is None:
        scratch_bytes = max(min(_MAX_SCRATCH_BYTES, free_bytes(request.scratch) / 2), 1)
    return Budget(
        time_s=time_s,
        scratch_bytes=scratch_bytes,
        rounds=request.rounds,
        window_s=request.window_s,
        aim_s=aim_s,
    )


def _cost_per_image(source: Source, pilot: Survey, writes: list[dict[str, Any]]) -> _WriteCost:
    """Estimates the cost of the variants by storing a few of the pilot's images in each."""
    images = [image_value(source, index) for index in pilot.good_indices[:_COSTED_IMAGES]]
    _, image_type = image_field(source)
    seconds = 0.0
    size_bytes = 0.0
    for write in writes:
        settings = WriteSettings(**write)
        if settings.restart_markers:
            check_can_add_markers()
        if settings.write_mode == "original" and "decoded" in pilot.formats:
            continue  # There is no file to copy. The sweep records that as the variant's error.
        store_image(images[0], image_type, 0, settings)  # The first call may load an encoder.
        start_s = working_clock_s()
        stored = [store_image(image, image_type, n, settings) for n, image in enumerate(images)]
        seconds += (working_clock_s() - start_s) / len(images) / usable_cores()
        stored_pixels = sum(height * width for _, (height, width) in stored)
        bytes_per_pixel = sum(len(data) for data, _ in stored) / stored_pixels
        mean_pixels = np.mean([np.prod(settings.capped_size(*size)) for size in pilot.sizes])
        size_bytes += bytes_per_pixel * mean_pixels
    return _WriteCost(seconds, size_bytes)


def _sample_size(samples: int, asked: int | None, budget: Budget, cost: _WriteCost) -> int:
    """Chooses how many images to sample. A size that the user asked for is never cut to fit."""
    if asked:
        wanted = min(samples, asked)
        needed = wanted
    else:
        writing_s = _WRITING_SHARE_OF_TIME * (budget.aim_s or budget.time_s or _UNLIMITED_TIME_S)
        in_time = int(min(DEFAULT_SAMPLE_SIZE, writing_s / max(cost.seconds, 1e-9)))
        wanted = min(samples, max(in_time, _MIN_SAMPLE_SIZE))
        needed = min(wanted, _MIN_SAMPLE_SIZE)
    fitting = int(_FILLED_SHARE_OF_SCRATCH * budget.scratch_bytes / max(cost.size_bytes, 1))
    if fitting < needed:
        needed_bytes = needed * cost.size_bytes / _FILLED_SHARE_OF_SCRATCH
        raise LoaderError(
            f"The trial files need about {needed_bytes / 1e6:,.1f} MB of scratch space, but the "
            f"budget is {budget.scratch_bytes / 1e6:,.1f} MB. Raise the scratch budget, or try "
            "fewer ways of storing."
        )
    return min(wanted, fitting)


def _candidates(
    source: Source, request: Request, survey: Survey, variant_count: int
) -> list[Candidate]:
    """Pairs every variant with every set of loader settings, and adds the baselines."""
    grid = request.grid
    cores = max(usable_cores() // request.ranks, 1)
    readers = grid.get("read_concurrency") or _readers_to_try(source, survey, request.scratch)
    if isinstance(request.scratch, Url):  # A request per sample would be far too slow.
        grid = {"order": ["quasi_random"]} | grid
    loads = load_variants(grid, cores, readers)
    candidates = [
        Candidate(variant=variant, load=load)
        for variant in range(variant_count)
        if variant != SOURCE_VARIANT or survey.is_loadable
        for load in loads
    ]
    is_slow = max(count or 0 for count in readers) >= _MIN_READERS_IF_SLOW
    for name, workers, prefetch_factor in _baselines(request, cores, is_slow):
        load = {"num_workers": workers, "batch_size": loads[0]["batch_size"], "order": "random"}
        candidates.append(
            Candidate(
                variant=SOURCE_VARIANT, load=load, baseline=name, prefetch_factor=prefetch_factor
            )
        )
    return candidates


def _baselines(request: Request, cores: int, is_slow: bool) -> list[tuple[str, int, int | None]]:
    """Lists the other loaders to time, each with its workers and its prefetch factor."""
    # A worker reads and decodes in turn, so on slow storage more workers than cores hide the reads.
    factors = (1, 2, 4) if is_slow else (1, 2)
    counts = sorted({min(factor * cores, _MAX_PROCESSES) for factor in factors})
    if request.baseline is None:
        return [(TORCHVISION, workers, None) for workers in counts]
    loader = dataloader_in(request.baseline)
    if loader is None:
        return [(USERS_LOADER, request.present.num_workers if request.present else 0, None)]
    present = (loader.num_workers, loader.prefetch_factor)
    if not (is_indexed(loader) or shards_of(loader.dataset)):
        return [(USERS_LOADER, *present)]  # Each worker of another iterable may give all samples.
    prefetch_factor = loader.prefetch_factor or _TORCH_PREFETCH_FACTOR
    others = [(workers, prefetch_factor) for workers in counts]
    others.append((counts[0], 2 * prefetch_factor))
    return [(USERS_LOADER, *present), *((USERS_RETUNED, *o) for o in others if o != present)]


def _readers_to_try(source: Source, survey: Survey, scratch: Location) -> list[int | None]:
    """Returns the values of read_concurrency to try. None stands for the Loader's default."""
    if _is_slow_to_answer(source, survey, scratch):
        return [max(_MIN_READERS_IF_SLOW, 2 * usable_cores())]
    return [None]


def _is_slow_to_answer(source: Source, survey: Survey, scratch: Location) -> bool:
    """Tells whether the storage has a long latency, as a bucket or a network share has."""
    if isinstance(scratch, Url):
        return True
    if not isinstance(source, Reader):
        return False
    if source.is_remote:
        return True
    if not survey.place or survey.place.mount != storage_of(scratch).mount:
        return False  # The source's files say nothing of the storage that will be read.
    smallest = np.array(survey.indices[:_LATENCY_PROBES])  # So that latency is what shows.
    page_cache.prepare(source, smallest, "cold")
    return time_reads(source, smallest, 1).latency_s > _SLOW_READ_S


def _note_limits_of_fidelity(study: StudyResult, examined: ExaminedTransforms) -> None:
    """Adds a note for each way in which the fidelity figures will not show what the model sees."""
    if examined.stand_in_note:
        study.add_public_note(examined.stand_in_note)
    has_cap = any(cap in (variant.write or {}) for variant in study.variants for cap in CAPS)
    if has_cap and examined.cap_changes_crops:
        study.add_public_note(
            "The transforms do not resize first, so a cap makes each crop show more of its "
            "picture. The fidelity figures do not measure that."
        )


def _expected_s(study: StudyResult, writing_s: float) -> float:
    """Estimates how long the sweep will take, within its time budget."""
    processes = 2  # For screening, and for the finals.
    trials = _USUAL_SHARE_OF_TRIALS * planned_trials(study)
    trials_s = _TRIAL_OVERHEAD * study.budget.window_s * trials
    total_s = _WRITING_OVERHEAD * writing_s + processes * _PROCESS_START_S + trials_s
    return min(total_s, study.budget.aim_s or study.budget.time_s or total_s)
