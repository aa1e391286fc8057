"""From a request to a study with no trials yet: the sample, the candidates, and their cost."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders import LoaderError, introspection
from loaders import transforms as T
from loaders.cores import usable_cores
from loaders.imaging import check_can_add_markers
from loaders.introspection import (
    Function,
    cap_changes_crops,
    observe,
    plans_of,
    random_steps,
    sizing_steps,
    time_reads,
    without_randomness,
)
from loaders.settings import CAPS, LoadSettings, WriteSettings
from loaders.sources import Reader, Source
from loaders.storage import Location, Url
from loaders.writing import random_fields, store_image
from workbench.measuring.data.changes import digests_of
from workbench.measuring.data.survey import Population, image_field, image_value
from workbench.measuring.quality.fidelity import seen_size
from workbench.measuring.system import page_cache
from workbench.measuring.system.machine import storage_of, this_machine, timestamp
from workbench.measuring.trials.scratch import free_bytes
from workbench.results.study import (
    USUAL_CROP,
    Budget,
    Candidate,
    Goal,
    Recipe,
    StudyResult,
    Survey,
    Variant,
)
from workbench.tuning import grid as grids
from workbench.tuning.grid import Grid

DEFAULT_TIME_BUDGET_S = 165
FINALISTS, FINAL_ROUNDS, CONFIRM_ROUNDS = 3, 2, 3
TORCHVISION, USERS_LOADER = "torchvision", "your loader"
DEFAULT_SAMPLE_SIZE = 1000
_PILOT, _SMALLEST_SAMPLE = 24, 32
_MOST_SCRATCH_BYTES, _WRITING_SHARE, _PROCESS_START_S = 4e9, 0.2, 4.0


@dataclass(frozen=True)
class Request:
    """The checked arguments of `sweep`."""

    grid: Grid
    transforms: Any
    val_transforms: Any
    crop_size: int | None
    goal: Goal
    has_baseline: bool
    ranks: int
    scratch: Location
    sample_size: int | None
    time_budget_s: float | None
    scratch_budget_bytes: float | None
    rounds: int
    window_s: float
    seed: int


def plan_study(source: Source, request: Request) -> tuple[StudyResult, Any]:
    """The study, and the transforms with any Python functions still in them."""
    grid, transforms, scratch, start_s = (
        request.grid,
        request.transforms,
        request.scratch,
        time.monotonic(),
    )
    image_name, image_type = image_field(source)
    if image_name in random_fields(source):
        raise LoaderError(
            "The dataset gives another image each time that an item is fetched, so a stored copy "
            "cannot be compared with it. Give it with transform=None, and pass the transform as "
            "transforms."
        )
    population = Population(source, request.seed, request.sample_size or DEFAULT_SAMPLE_SIZE)
    pilot = population.survey(_PILOT)
    is_assumed = transforms is None
    if is_assumed:
        crop = request.crop_size or min(USUAL_CROP, int(np.median(np.min(pilot.sizes, axis=1))))
        transforms = [T.RandomResizedCrop(crop), T.RandomHorizontalFlip()]
    transforms = _chain(transforms)
    introspection.functions_by_label([*transforms, *_chain(request.val_transforms or ())])
    plans = plans_of(transforms, image_type, pilot.sizes[0])
    if any(len({plan.output_size(*size) for size in pilot.sizes}) > 1 for plan in plans):
        raise LoaderError(
            "The transforms must bring all images to one size, as RandomResizedCrop does."
        )
    shapes = [plan.output_shape(*pilot.sizes[0]) for plan in plans]
    behaviours = observe(transforms, image_type, pilot.sizes[0])
    is_unscaled = cap_changes_crops(transforms, behaviours)
    sizing = sizing_steps(transforms, behaviours)
    is_sized_in_python = bool(sizing) and isinstance(sizing[0], Function)
    recipe = Recipe(
        transforms=introspection.to_json(transforms),
        output_bytes=sum(math.prod(shape) * dtype.itemsize for shape, dtype in shapes),
        is_assumed=is_assumed,
        python_size=seen_size(shapes[0].shape) if is_sized_in_python else None,
    )
    if request.val_transforms is None:
        val_transforms, val_behaviours = without_randomness(transforms, behaviours), behaviours
        recipe.derived_val_transforms = introspection.to_json(val_transforms)
    else:
        val_transforms = _chain(request.val_transforms)
        val_behaviours = observe(val_transforms, image_type, pilot.sizes[0])
        recipe.val_transforms = introspection.to_json(val_transforms)
    recipe.random_val_steps = random_steps(val_transforms, val_behaviours)

    budget = Budget(
        time_s=request.time_budget_s
        or (None if grid.keys() & set(grids.WRITE_AXES) else DEFAULT_TIME_BUDGET_S),
        scratch_bytes=request.scratch_budget_bytes
        or max(min(_MOST_SCRATCH_BYTES, free_bytes(scratch) / 2), 1),
        rounds=request.rounds,
        window_s=request.window_s,
    )
    crop = max(max(seen_size(shape)) for shape, _ in shapes)
    writes = grids.write_variants(grid, pilot, crop, may_cap=not is_unscaled)
    write_s, stored_bytes = _cost_per_image(source, pilot, writes)
    count = _sample_count(len(source), request.sample_size, budget, write_s, stored_bytes)
    survey = population.survey(count)
    survey.digests = digests_of(source, survey)

    cores = max(usable_cores() // request.ranks, 1)
    concurrency = grid.get("read_concurrency") or _worthwhile_concurrency(source, survey, scratch)
    if isinstance(scratch, Url):  # A request per sample would be far too slow.
        grid = {"order": ["quasi_random"]} | grid
    loads = grids.load_variants(grid, cores, concurrency)
    candidates = [
        Candidate(variant=variant, load=load)
        for variant in range(0 if survey.is_loadable else 1, len(writes) + 1)
        for load in loads
    ]
    name = USERS_LOADER if request.has_baseline else TORCHVISION
    for workers in [0] if request.has_baseline else [cores, 2 * cores]:
        load = {"num_workers": workers, "batch_size": loads[0]["batch_size"], "order": "random"}
        candidates.append(Candidate(variant=0, load=load, baseline=name))

    study = StudyResult(
        created=timestamp(),
        machine=this_machine(),
        seed=request.seed,
        ranks=request.ranks,
        goal=request.goal,
        budget=budget,
        recipe=recipe,
        survey=survey,
        scratch=storage_of(scratch),
        variants=[Variant(write=write) for write in (None, *writes)],
        candidates=candidates,
        elapsed_s=time.monotonic() - start_s,
        expected_scratch_bytes=count * stored_bytes,
    )
    study.notes += population.notes
    if note := _stand_in_note(sizing, recipe):
        study.add_public_note(note)
    if is_unscaled and any(write.keys() & set(CAPS) for write in writes):
        study.add_public_note(
            "The transforms do not resize first, so a cap makes each crop show more of its "
            "picture. The fidelity figures do not measure that."
        )
    starts_s = (1 + FINAL_ROUNDS + 1) * _PROCESS_START_S
    expected_s = 1.5 * count * write_s + starts_s + 1.4 * budget.window_s * planned_trials(study)
    study.expected_s = min(expected_s, budget.time_s or expected_s)
    return study, transforms


def _stand_in_note(sizing: list[Any], recipe: Recipe) -> str | None:
    """Says what fidelity is measured on, if that is not the crop that the model sees."""
    if recipe.python_size:
        height, width = recipe.python_size
        return (
            "A Python function sets the images' size, and where it crops is not known. So "
            f"fidelity is measured on a stand-in: a random resized crop to {width} x {height}."
        )
    if any(isinstance(step, Function) for step in sizing):
        return (
            "A Python function changes the images' size after the native steps. So fidelity is "
            "measured on a stand-in: the crop that the native steps make."
        )
    return None


def planned_trials(study: StudyResult) -> int:
    """At most. Each run is two trials, one warm and one cold."""
    finalists = min(FINALISTS, len(study.candidates) - 1) + 1  # With the baseline.
    return 2 * (
        len(study.candidates) * study.budget.rounds + finalists * FINAL_ROUNDS + CONFIRM_ROUNDS
    )


def _chain(transforms: Any) -> Any:
    checked = LoadSettings(transforms=transforms).transforms
    if isinstance(checked, dict):
        raise LoaderError("Tuning takes the image's transforms as a list, not a dict.")
    return checked


def _cost_per_image(
    source: Source, pilot: Survey, writes: list[dict[str, Any]]
) -> tuple[float, float]:
    """Roughly the seconds and the bytes that it takes to write one image in every variant."""
    values = [image_value(source, index) for index in pilot.good_indices[:6]]
    field, seconds, size_bytes = image_field(source)[1], 0.0, 0.0
    for write in writes:
        settings = WriteSettings(**write)
        if settings.restart_markers:
            check_can_add_markers()
        if settings.write_mode == "original" and "decoded" in pilot.formats:
            continue  # It fails as a trial.
        start_s = time.perf_counter()
        stored = [store_image(value, field, n, settings) for n, value in enumerate(values)]
        seconds += (time.perf_counter() - start_s) / len(values) / usable_cores()
        per_pixel = sum(len(data) for data, _ in stored) / sum(h * w for _, (h, w) in stored)
        size_bytes += per_pixel * np.mean(
            [np.prod(settings.capped_size(*size)) for size in pilot.sizes]
        )
    return seconds, size_bytes


def _sample_count(
    length: int, asked: int | None, budget: Budget, write_s: float, size_bytes: float
) -> int:
    in_time = _WRITING_SHARE * (budget.time_s or 3 * DEFAULT_TIME_BUDGET_S) / max(write_s, 1e-9)
    count = min(length, asked or max(int(min(DEFAULT_SAMPLE_SIZE, in_time)), _SMALLEST_SAMPLE))
    fitting = int(0.8 * budget.scratch_bytes / max(size_bytes, 1))
    if fitting < (count if asked else min(count, _SMALLEST_SAMPLE)):
        needed_mb = (count if asked else min(count, _SMALLEST_SAMPLE)) * size_bytes / 0.8 / 1e6
        raise LoaderError(
            f"The trial files need about {needed_mb:,.1f} MB of scratch space, and may take "
            f"{budget.scratch_bytes / 1e6:,.1f} MB. Allow more, or try fewer ways of storing."
        )
    return min(count, fitting)


def _worthwhile_concurrency(source: Source, survey: Survey, scratch: Location) -> list[int | None]:
    """More readers are tried only where storage is slow to answer, as a network share is."""
    slow_s, many = 0.001, max(32, 2 * usable_cores())
    if isinstance(scratch, Url) or (isinstance(source, Reader) and source.is_remote):
        return [many]
    if (
        isinstance(source, Reader)
        and survey.place
        and survey.place.mount == storage_of(scratch).mount
    ):
        indices = np.array(survey.indices[:8])  # The smallest, so that latency is what shows.
        page_cache.prepare(source, indices, "cold")
        if time_reads(source, indices, 1).latency_s > slow_s:
            return [many]
    return [None]
