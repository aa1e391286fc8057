"""The cures for the user's DataLoader, from the least effort to the most, and what each gains."""

import math
from typing import Literal, NamedTuple

from workbench.results.study import (
    OVER_RECORDS,
    USERS_LOADER,
    USERS_RETUNED,
    Goal,
    StudyResult,
)
from workbench.tuning import choice, comparing
from workbench.tuning.forecast import Row, Scenario

Kind = Literal["now", "arguments", "swap", "convert"]
_MIN_SAVED_SHARE = 0.05
_MIN_STARTUP_SHARE = 0.02
"""Persistent workers are advised if starting them takes this share of an epoch."""


class Step(NamedTuple):
    """One rung of the ladder, or the user's loader as it is."""

    kind: Kind
    row: Row | None
    """None if the rung could not be tried."""
    epoch_s: float = math.nan
    is_trainer_bound: bool = False
    keeps_workers: bool = False
    """Whether a DataLoader's workers persist between epochs."""
    helps: bool = False
    """Whether it is surely faster than all that take less effort."""


def ladder(
    study: StudyResult, rows: list[Row], goal: Goal, scenario: Scenario, chosen: Row
) -> list[Step]:
    """Gives the user's loader and the three rungs, or nothing if that loader was not timed."""
    now = next((row for row in rows if row.baseline == USERS_LOADER), None)
    present = study.present
    if now is None or present is None:
        return []
    samples = epoch_samples(study, scenario)

    def step(kind: Kind, row: Row | None, keeps_workers: bool) -> Step:
        if row is None:
            return Step(kind, None)
        is_trainer_bound = (
            bool(row.num_workers) and 0 < (goal.demand or 0) <= row.images_per_s.value
        )
        seconds = epoch_s(row, samples, goal, keeps_workers)
        return Step(kind, row, seconds, is_trainer_bound, keeps_workers)

    retuned = _best_arguments(now, [row for row in rows if row.baseline == USERS_RETUNED], goal)
    is_start_slow = retuned.startup_s > _MIN_STARTUP_SHARE * step("now", retuned, True).epoch_s
    unconverted = comparing.best_unconverted(choice.usable(study, rows)) if chosen.write else chosen
    steps = [
        step("now", now, present.persistent_workers),
        step("arguments", retuned, present.persistent_workers or is_start_slow),
        step("swap", unconverted, True),
        step("convert", _best_conversion(study, rows, goal, chosen), True),
    ]
    best = steps[0]
    for number, rung in enumerate(steps[1:], 1):
        if _improves_on(rung, best, has_trainer=bool(goal.demand)):
            steps[number] = best = rung._replace(helps=True)
    return steps


def epoch_s(row: Row, samples: float, goal: Goal, keeps_workers: bool = True) -> float:
    """Forecasts the time of an epoch after the first, with a trainer of the goal's demand."""
    loading_s = samples / row.images_per_s.value
    training_s = samples / (goal.demand or math.inf)
    # Without workers, the trainer's own thread loads between its steps.
    seconds = max(loading_s, training_s) if row.num_workers else loading_s + training_s
    return seconds + row.startup_s if row.baseline and not keeps_workers else seconds


def epoch_samples(study: StudyResult, scenario: Scenario) -> float:
    """The samples in one rank's epoch. The user's own sampler knows that best."""
    present = study.present
    if present and present.epoch_samples and "sampler" in present.own_arguments:
        return present.epoch_samples * scenario.samples_of(study) / study.survey.samples
    return scenario.samples_of(study) / scenario.ranks_of(study)


def _best_arguments(now: Row, others: list[Row], goal: Goal) -> Row:
    """The DataLoader with the fewest changes that no other is surely faster than, or need be."""
    fastest = max([now, *others], key=lambda row: row.images_per_s.value)
    by_effort = sorted(others, key=lambda row: (row.num_workers, row.prefetch_factor or 0))
    # Even one worker that is no faster loads while the trainer works.
    needs_workers = goal.demand and not now.num_workers
    for row in by_effort if needs_workers else (now, *by_effort):
        is_enough = goal.demand and choice.safely_feeds(row, goal.demand)
        if is_enough or not comparing.gains_on(fastest, row):
            return row
    return fastest


def _best_conversion(study: StudyResult, rows: list[Row], goal: Goal, chosen: Row) -> Row | None:
    """Our Loader on converted data, unless a DataLoader over the same records is faster."""
    ours = chosen if chosen.write else choice.best_conversion(study, rows, goal)
    for row in rows:
        is_alike = ours and row.baseline == OVER_RECORDS and row.variant == ours.variant
        if ours and is_alike and comparing.gains_on(row, ours):
            return row
    return ours


def _improves_on(rung: Step, best: Step, has_trainer: bool) -> bool:
    if rung.row is None or best.row is None:
        return False
    if rung.epoch_s > (1 - _MIN_SAVED_SHARE) * best.epoch_s:
        return False
    # Its gain may also come from not starting workers, or from loading while the trainer works.
    gains_otherwise = rung.row.id == best.row.id or (has_trainer and not best.row.num_workers)
    return gains_otherwise or comparing.gains_on(rung.row, best.row)
