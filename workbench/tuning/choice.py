"""Choosing among the forecasts, and saying why."""

import math
from dataclasses import dataclass, replace

from workbench.results.study import Goal, StudyResult
from workbench.results.units import bytes_text, rate_text
from workbench.tuning.forecast import Row

SAFETY_MARGIN = 1.15
_SAME_FIDELITY_DB, _INVISIBLE_DB, _SAME_RATE = 0.5, 50.0, 0.98


@dataclass(frozen=True)
class Choice:
    row: Row
    reason: str
    qualifies: bool
    ties: list[Row]
    """Other ways of storing, within the limits, whose rate cannot be told from this one's."""
    is_picked: bool = False
    faster_baseline: Row | None = None
    """The loader that was compared with, if it is faster and within the goal's limits."""


def usable(study: StudyResult, rows: list[Row]) -> list[Row]:
    """Ours, less the unconverted source if it has images at which the Loader would stop."""
    return [row for row in rows if not row.baseline and (row.write or not study.survey.problems)]


def within_limits(rows: list[Row], goal: Goal) -> list[Row]:
    limit = goal.max_bytes or math.inf
    return [
        row for row in rows if row.psnr_db >= goal.min_psnr_db and row.dataset_bytes.high <= limit
    ]


def best_baseline(rows: list[Row]) -> Row | None:
    return max((row for row in rows if row.baseline), key=_rate, default=None)


def best_of_each_variant(rows: list[Row]) -> list[Row]:
    return sorted(
        {row.variant: row for row in sorted(rows, key=_rate)}.values(), key=_rate, reverse=True
    )


def pareto_front(rows: list[Row]) -> list[Row]:
    """Those than which none is both smaller and faster, from the smallest."""
    front: list[Row] = []
    for row in sorted(rows, key=lambda row: (row.dataset_bytes.value, -_rate(row))):
        if not front or _rate(row) > _rate(front[-1]):
            front.append(row)
    return front


def is_tie(left: Row, right: Row) -> bool:
    return abs(math.log(_rate(left) / _rate(right))) < math.hypot(
        left.paired_error, right.paired_error
    )


def ranked(rows: list[Row], goal: Goal, count: int, baseline: Row | None) -> list[Row]:
    """The rows that the goal would pick, each if those before it were gone."""
    order: list[Row] = []
    while (left := [row for row in rows if row.id not in {r.id for r in order}]) and len(
        order
    ) < count:
        order.append(choose(left, goal, baseline).row)
    return order


def recommended(study: StudyResult, rows: list[Row], goal: Goal) -> Choice | None:
    """The choice among all of a study's rows, or None if none of them can be used."""
    if not (allowed := usable(study, rows)):
        return None
    planned = sum(not candidate.baseline for candidate in study.candidates)
    measured = sum(not row.baseline for row in rows)
    if measured == planned:
        return choose(allowed, goal, best_baseline(rows))
    choice = choose(allowed, goal, best_baseline(rows), noun="measured setting")
    coverage = f"The study measured only {measured} of its {planned} configurations."
    return replace(choice, reason=f"{choice.reason} {coverage}")


def choose(rows: list[Row], goal: Goal, baseline: Row | None, noun: str = "setting") -> Choice:
    """The row that best meets the goal. `noun` is what the reason calls a row."""
    allowed, floor = within_limits(rows, goal), f"{goal.min_psnr_db:g} dB"
    limits = f"above {floor}" + (
        f" and within {bytes_text(goal.max_bytes)}" if goal.max_bytes else ""
    )
    safe = [row for row in allowed if goal.demand and _safely_feeds(row, goal.demand)]
    if safe:
        row = _most_faithful(safe, baseline)
        reason = (
            f"It is the most faithful {noun} {limits} that safely feeds {rate_text(goal.demand)}, "
            "with no more workers than it needs."
        )
    elif allowed:
        row = _fastest(allowed)
        reason = f"It is the fastest {noun} {limits}."
        if goal.demand:
            reason = (
                f"Nothing qualifies: no {noun} {limits} safely feeds {rate_text(goal.demand)}. "
                "This is the fastest of them."
            )
    elif faithful := [row for row in rows if row.psnr_db >= goal.min_psnr_db]:
        row = min(best_of_each_variant(faithful), key=lambda row: row.dataset_bytes.value)
        reason = f"Nothing qualifies: no {noun} is {limits}. This is the smallest above {floor}."
    else:
        row = max(best_of_each_variant(rows), key=lambda row: row.psnr_db)
        reason = f"Nothing qualifies: no {noun} is above {floor}. This is the most faithful."
    faster = _faster_baseline(row, baseline, goal)
    qualifies = bool(safe or (allowed and not goal.demand and not faster))
    return Choice(row, reason, qualifies, _ties_of(row, allowed), faster_baseline=faster)


def _faster_baseline(row: Row, baseline: Row | None, goal: Goal) -> Row | None:
    """A baseline that needs more disk than the goal allows is no alternative."""
    if baseline is None or not _is_slower(row, baseline):
        return None
    return baseline if baseline.dataset_bytes.value <= (goal.max_bytes or math.inf) else None


def _is_slower(row: Row, baseline: Row | None) -> bool:
    return baseline is not None and _rate(row) < _SAME_RATE * _rate(baseline)


def picked(row: Row, rows: list[Row], goal: Goal, baseline: Row | None) -> Choice:
    """The user's own choice, with each way in which it misses the goal. `rows` are the usable."""
    misses = []
    if math.isnan(row.psnr_db):
        misses.append("has no measured fidelity")
    if row.psnr_db < goal.min_psnr_db:
        misses.append(f"is below {goal.min_psnr_db:g} dB")
    if goal.max_bytes and row.dataset_bytes.high > goal.max_bytes:
        misses.append(f"is not safely within {bytes_text(goal.max_bytes)}")
    if goal.demand and not _safely_feeds(row, goal.demand):
        misses.append(f"does not safely feed {rate_text(goal.demand)}")
    if row.id not in {usable_row.id for usable_row in rows}:
        misses.append("will stop at the images that cannot be read")
    reason = "It was picked by hand." + (f" It {', and '.join(misses)}." if misses else "")
    ties, faster = _ties_of(row, within_limits(rows, goal)), _faster_baseline(row, baseline, goal)
    return Choice(row, reason, not misses, ties, is_picked=True, faster_baseline=faster)


def _safely_feeds(row: Row, demand: float) -> bool:
    return row.images_per_s.low >= SAFETY_MARGIN * demand


def _ties_of(row: Row, rows: list[Row]) -> list[Row]:
    return [r for r in best_of_each_variant(rows) if r.variant != row.variant and is_tie(r, row)]


def _rate(row: Row) -> float:
    return row.images_per_s.value


def _fastest(rows: list[Row]) -> Row:
    best = max(map(_rate, rows))
    return _most_faithful([row for row in rows if _rate(row) >= _SAME_RATE * best])


def _most_faithful(rows: list[Row], baseline: Row | None = None) -> Row:
    best_db = min(max(row.psnr_db for row in rows), _INVISIBLE_DB)
    equals = [row for row in rows if row.psnr_db >= best_db - _SAME_FIDELITY_DB]
    equals = [row for row in equals if not _is_slower(row, baseline)] or equals
    return min(
        equals, key=lambda row: (row.dataset_bytes.value, row.load["num_workers"], -_rate(row))
    )
