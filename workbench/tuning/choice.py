"""Choosing among the forecasts, and saying why."""

import math
from dataclasses import dataclass, replace

from workbench.results.study import Goal, StudyResult
from workbench.results.units import bytes_text, rate_text
from workbench.tuning.forecast import Row

SAFETY_MARGIN = 1.15
"""A rate safely feeds a trainer if its lower bound is this many times the demand."""
_SAME_FIDELITY_DB = 0.5
_LOSSLESS_DB = 50.0
"""From this PSNR up, a variant counts as lossless."""
_SAME_RATE_SHARE = 0.98
"""A rate that is at least this share of another counts as equal to it."""


@dataclass(frozen=True)
class Choice:
    """A row that was recommended or picked, and how it stands to the goal."""

    row: Row
    reason: str
    qualifies: bool
    ties: list[Row]
    """Other ways of storing, within the limits, whose rate cannot be told from this one's."""
    is_picked: bool = False
    faster_baseline: Row | None = None
    """The loader that was compared with, if it is faster and within the goal's limits."""


def usable(study: StudyResult, rows: list[Row]) -> list[Row]:
    """Keeps the rows that can be recommended.

    Baselines cannot be, nor can the unconverted source if it has unreadable images.
    """
    return [row for row in rows if not row.baseline and (row.write or not study.survey.problems)]


def within_limits(rows: list[Row], goal: Goal) -> list[Row]:
    """Keeps the rows that are above the fidelity floor and safely within the size limit."""
    limit = goal.max_bytes or math.inf
    return [
        row for row in rows if row.psnr_db >= goal.min_psnr_db and row.dataset_bytes.high <= limit
    ]


def best_baseline(rows: list[Row]) -> Row | None:
    return max((row for row in rows if row.baseline), key=_rate, default=None)


def best_of_each_variant(rows: list[Row]) -> list[Row]:
    """Keeps the fastest row of each variant, fastest first."""
    # A variant's faster rows come later, and replace its slower ones.
    best = {row.variant: row for row in sorted(rows, key=_rate)}
    return sorted(best.values(), key=_rate, reverse=True)


def pareto_front(rows: list[Row]) -> list[Row]:
    """Returns the Pareto front of size and speed, smallest first."""
    front: list[Row] = []
    for row in sorted(rows, key=lambda row: (row.dataset_bytes.value, -_rate(row))):
        if not front or _rate(row) > _rate(front[-1]):
            front.append(row)
    return front


def is_tie(left: Row, right: Row) -> bool:
    """Tells whether two rates differ by less than the noise of their measurements."""
    difference = abs(math.log(_rate(left) / _rate(right)))
    return difference < math.hypot(left.paired_error, right.paired_error)


def ranked(rows: list[Row], goal: Goal, count: int, baseline: Row | None) -> list[Row]:
    """Returns the best `count` rows: the goal's choice, then its choice of the rest, and so on."""
    best: list[Row] = []
    while rows and len(best) < count:
        best.append(choose(rows, goal, baseline).row)
        rows = [row for row in rows if row.id != best[-1].id]
    return best


def recommended(study: StudyResult, rows: list[Row], goal: Goal) -> Choice | None:
    """Chooses among all of a study's rows. Returns None if none of them can be used."""
    allowed = usable(study, rows)
    if not allowed:
        return None
    planned = sum(not candidate.baseline for candidate in study.candidates)
    measured = sum(not row.baseline for row in rows)
    if measured == planned:
        return choose(allowed, goal, best_baseline(rows))
    choice = choose(allowed, goal, best_baseline(rows), noun="measured setting")
    coverage = f"The study measured only {measured} of its {planned} configurations."
    return replace(choice, reason=f"{choice.reason} {coverage}")


def choose(rows: list[Row], goal: Goal, baseline: Row | None, noun: str = "setting") -> Choice:
    """Chooses the row that best meets the goal. `noun` is what the reason calls a row."""
    floor = f"{goal.min_psnr_db:g} dB"
    limits = f"above {floor}"
    if goal.max_bytes:
        limits += f" and within {bytes_text(goal.max_bytes)}"
    faithful = [row for row in rows if row.psnr_db >= goal.min_psnr_db]
    allowed = within_limits(rows, goal)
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
    elif faithful:
        row = min(best_of_each_variant(faithful), key=lambda row: row.dataset_bytes.value)
        reason = f"Nothing qualifies: no {noun} is {limits}. This is the smallest above {floor}."
    else:
        row = max(best_of_each_variant(rows), key=lambda row: row.psnr_db)
        reason = f"Nothing qualifies: no {noun} is above {floor}. This is the most faithful."
    faster = _faster_baseline(row, baseline, goal)
    return Choice(
        row=row,
        reason=reason,
        qualifies=bool(safe) if goal.demand else bool(allowed) and faster is None,
        ties=_ties_of(row, allowed),
        faster_baseline=faster,
    )


def _faster_baseline(row: Row, baseline: Row | None, goal: Goal) -> Row | None:
    """Returns the baseline if it beats the row, unless it needs more disk than the goal allows."""
    if baseline is None or not _is_slower(row, baseline):
        return None
    return baseline if baseline.dataset_bytes.value <= (goal.max_bytes or math.inf) else None


def _is_slower(row: Row, baseline: Row | None) -> bool:
    return baseline is not None and _rate(row) < _SAME_RATE_SHARE * _rate(baseline)


def picked(row: Row, rows: list[Row], goal: Goal, baseline: Row | None) -> Choice:
    """Describes the user's own choice, and how it misses the goal. `rows` are the usable ones."""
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
    reason = "It was picked by hand."
    if misses:
        reason += f" It {', and '.join(misses)}."
    return Choice(
        row=row,
        reason=reason,
        qualifies=not misses,
        ties=_ties_of(row, within_limits(rows, goal)),
        is_picked=True,
        faster_baseline=_faster_baseline(row, baseline, goal),
    )


def _safely_feeds(row: Row, demand: float) -> bool:
    return row.images_per_s.low >= SAFETY_MARGIN * demand


def _ties_of(row: Row, rows: list[Row]) -> list[Row]:
    others = [other for other in best_of_each_variant(rows) if other.variant != row.variant]
    return [other for other in others if is_tie(other, row)]


def _rate(row: Row) -> float:
    return row.images_per_s.value


def _fastest(rows: list[Row]) -> Row:
    """Returns the fastest row or, of several that are as fast, the most faithful."""
    best = max(map(_rate, rows))
    return _most_faithful([row for row in rows if _rate(row) >= _SAME_RATE_SHARE * best])


def _most_faithful(rows: list[Row], baseline: Row | None = None) -> Row:
    """Returns the most faithful row.

    Among equals it prefers those that keep up with the baseline, then the smallest, then the one
    with the fewest workers, and then the fastest.
    """
    best_db = min(max(row.psnr_db for row in rows), _LOSSLESS_DB)
    equals = [row for row in rows if row.psnr_db >= best_db - _SAME_FIDELITY_DB]
    equals = [row for row in equals if not _is_slower(row, baseline)] or equals
    return min(equals, key=lambda row: (row.dataset_bytes.value, row.num_workers, -_rate(row)))
