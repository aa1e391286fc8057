"""Choosing the forecast that best meets a goal, and saying why."""

import math
from dataclasses import dataclass, replace

from workbench.results.study import USUAL_MIN_PSNR_DB, Goal, Preference, StudyResult
from workbench.results.units import bytes_text, rate_text
from workbench.tuning.comparing import (
    SAME_SIZE_RATIO,
    best_baseline,
    best_of_each_variant,
    best_unconverted,
    fastest,
    gains_on,
    is_slower,
    most_faithful,
    ties_of,
)
from workbench.tuning.forecast import Row

SAFETY_MARGIN = 1.15
"""A rate safely feeds a trainer if its lower bound is this many times the demand."""
_SHOWN_BESIDE: tuple[Preference, ...] = ("fastest", "smallest", "lossless")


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
    """Keeps the rows that are faithful enough and safely within the size limit."""
    limit = goal.max_bytes or math.inf
    return [row for row in rows if _is_faithful(row, goal) and row.dataset_bytes.high <= limit]


def _is_faithful(row: Row, goal: Goal, unasked_floor_db: float = 0) -> bool:
    """Whether a row is above the floor. An accuracy check overrules the default floors."""
    verdict = row.accuracy.verdict if row.accuracy else None
    if verdict == "flagged":
        return False
    if goal.has_own_floor:
        return row.psnr_db >= goal.min_psnr_db
    return verdict == "cleared" or row.psnr_db >= max(goal.min_psnr_db, unasked_floor_db)


def is_usual_size(row: Row, goal: Goal) -> bool:
    """Whether a row is no larger than the source. The user's own limit takes the place of that."""
    return bool(goal.max_bytes) or (row.size_ratio or 0) <= SAME_SIZE_RATIO


def best_conversion(study: StudyResult, rows: list[Row], goal: Goal) -> Row | None:
    """The row that the goal would choose if the data had to be converted."""
    converted = [row for row in usable(study, rows) if row.write]
    return choose(converted, goal, best_baseline(rows)).row if converted else None


def alternatives(study: StudyResult, rows: list[Row], goal: Goal) -> dict[Preference, Row]:
    """The choices of the preferences that are shown beside a recommendation, where there is one."""
    found = {}
    for prefer in _SHOWN_BESIDE:
        other = goal.model_copy(update={"prefer": prefer})
        if _preferred(within_limits(usable(study, rows), other), other):
            found[prefer] = choose(usable(study, rows), other, best_baseline(rows)).row
    return found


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
    allowed = within_limits(rows, goal)
    if allowed:
        row, reason = _choose_allowed(allowed, goal, baseline, noun)
    else:
        row, reason = _closest(rows, goal, noun)
    faster = _faster_baseline(row, baseline, goal)
    is_as_asked = bool(allowed) and (goal.prefer != "lossless" or row.psnr_db == math.inf)
    return Choice(
        row=row,
        reason=reason,
        qualifies=is_as_asked and (safely_feeds(row, goal.demand) if goal.demand else not faster),
        ties=ties_of(row, allowed),
        faster_baseline=faster,
    )


def _preferred(allowed: list[Row], goal: Goal) -> list[Row]:
    """Keeps the rows that the goal's preference would like, among those within its limits."""
    if goal.prefer == "lossless":
        return [row for row in allowed if row.psnr_db == math.inf]
    if goal.prefer in ("fastest", "faithful"):
        return allowed
    faithful = [row for row in allowed if _is_faithful(row, goal, USUAL_MIN_PSNR_DB)]
    return [row for row in faithful if goal.prefer == "smallest" or is_usual_size(row, goal)]


def _choose_allowed(
    allowed: list[Row], goal: Goal, baseline: Row | None, noun: str
) -> tuple[Row, str]:
    """Chooses among rows that are all within the goal's limits, and gives the reason."""
    preferred = _preferred(allowed, goal)
    kind = _preferred_text(goal, noun, has_source_size=allowed[0].size_ratio is not None)
    limited = f"{noun} {_limits_text(goal)}"
    if goal.prefer == "lossless" and not preferred:
        reason = f"Nothing qualifies: there is no {kind}. This is the most faithful."
        return most_faithful(best_of_each_variant(allowed)), reason
    if not goal.demand:
        if not preferred:
            reason = f"There is no {kind}. This is the most faithful {limited}."
            return most_faithful(best_of_each_variant(allowed)), reason
        if goal.prefer in ("smallest", "faithful"):
            return _by_preference(best_of_each_variant(preferred), goal, baseline, kind, "")
        return _or_unconverted(fastest(preferred), f"It is the fastest {kind}.", preferred, goal)

    feeds = f"safely feeds {rate_text(goal.demand)}"
    if safe := [row for row in preferred if safely_feeds(row, goal.demand)]:
        row, reason = _by_preference(safe, goal, baseline, kind, f", and {feeds}")
        return _or_unconverted(row, reason, preferred, goal)
    if goal.prefer == "smallest" and preferred:
        row = min(best_of_each_variant(preferred), key=lambda row: row.dataset_bytes.value)
        return row, f"Nothing qualifies: no {kind} {feeds}. This is the smallest of them."
    if goal.prefer != "lossless":
        if safe := [row for row in allowed if safely_feeds(row, goal.demand)]:
            reason = f"No {kind} {feeds}. This is the most faithful {limited} that does."
            return most_faithful(safe, baseline), reason
        preferred, kind = allowed, limited
    reason = f"Nothing qualifies: no {kind} {feeds}. This is the fastest of them."
    return _or_unconverted(fastest(preferred), reason, preferred, goal)


def _by_preference(
    rows: list[Row], goal: Goal, baseline: Row | None, kind: str, feeds: str
) -> tuple[Row, str]:
    """Chooses among rows that are all fast enough. `feeds` is the reason's clause on that."""
    if goal.prefer == "fastest":
        return fastest(rows), f"It is the fastest {kind}{feeds}."
    if goal.prefer == "smallest":
        variant = min(rows, key=lambda row: row.dataset_bytes.value).variant
        rows = [row for row in rows if row.variant == variant]
    elif goal.prefer != "faithful" and feeds:
        rows = [row for row in rows if not row.write] or rows
    quality = "smallest" if goal.prefer == "smallest" else "most faithful"
    workers = ", with no more workers than it needs" if feeds else ""
    return most_faithful(rows, baseline), f"It is the {quality} {kind}{feeds}{workers}."


def _or_unconverted(row: Row, reason: str, rows: list[Row], goal: Goal) -> tuple[Row, str]:
    """Gives the source as it is in place of a conversion that gains nothing beyond the noise."""
    source = best_unconverted(rows)
    if goal.prefer not in ("balanced", "lossless") or source is None or not row.write:
        return row, reason
    (best,) = best_of_each_variant([other for other in rows if other.variant == row.variant])
    if gains_on(best, source):
        return row, reason
    if goal.demand and not safely_feeds(source, goal.demand):
        enough = f"It may not keep up with {rate_text(goal.demand)}, but"
        return source, f"{enough} converting would gain no speed beyond the noise."
    return source, "Converting would gain no speed beyond the noise, so leave the data as it is."


def _closest(rows: list[Row], goal: Goal, noun: str) -> tuple[Row, str]:
    """Chooses among rows of which none is within the goal's limits."""
    floor = f"{goal.min_psnr_db:g} dB"
    faithful = best_of_each_variant([row for row in rows if _is_faithful(row, goal)])
    if faithful:
        reason = f"no {noun} is {_limits_text(goal)}. This is the smallest above {floor}."
        row = min(faithful, key=lambda row: row.dataset_bytes.value)
    else:
        checked = " and keeps its accuracy" if any(row.accuracy for row in rows) else ""
        reason = f"no {noun} is above {floor}{checked}. This is the most faithful."
        row = max(best_of_each_variant(rows), key=lambda row: row.psnr_db)
    return row, f"Nothing qualifies: {reason}"


def _limits_text(goal: Goal) -> str:
    size = f" and within {bytes_text(goal.max_bytes)}" if goal.max_bytes else ""
    return f"above {goal.min_psnr_db:g} dB{size}"


def _preferred_text(goal: Goal, noun: str, has_source_size: bool) -> str:
    """Describes the rows that `_preferred` keeps, such as "setting that is lossless"."""
    conditions = []
    if goal.max_bytes:
        conditions.append(f"is within {bytes_text(goal.max_bytes)}")
    elif goal.prefer == "balanced" and has_source_size:
        conditions.append("is no larger than the source")
    if goal.prefer == "lossless":
        conditions.append("is lossless")
    elif goal.has_own_floor or goal.prefer in ("fastest", "faithful"):
        conditions.append(f"is above {goal.min_psnr_db:g} dB")
    else:
        conditions.append(f"keeps {USUAL_MIN_PSNR_DB:g} dB or has passed the accuracy check")
    return f"{noun} that {', and '.join(conditions)}"


def _faster_baseline(row: Row, baseline: Row | None, goal: Goal) -> Row | None:
    """Returns the baseline if it beats the row, unless it needs more disk than the goal allows."""
    if baseline is None or not is_slower(row, baseline):
        return None
    return baseline if baseline.dataset_bytes.value <= (goal.max_bytes or math.inf) else None


def picked(row: Row, rows: list[Row], goal: Goal, baseline: Row | None) -> Choice:
    """Describes the user's own choice, and how it misses the goal. `rows` are the usable ones."""
    misses = []
    if math.isnan(row.psnr_db):
        misses.append("has no measured fidelity")
    if row.accuracy and row.accuracy.verdict == "flagged":
        misses.append("lost accuracy in the check")
    elif row.psnr_db < goal.min_psnr_db and not _is_faithful(row, goal):
        misses.append(f"is below {goal.min_psnr_db:g} dB")
    if goal.max_bytes and row.dataset_bytes.high > goal.max_bytes:
        misses.append(f"is not safely within {bytes_text(goal.max_bytes)}")
    if goal.demand and not safely_feeds(row, goal.demand):
        misses.append(f"does not safely feed {rate_text(goal.demand)}")
    if row.id not in {usable_row.id for usable_row in rows}:
        misses.append("has to skip the images that cannot be read, in every epoch")
    reason = "It was picked by hand."
    if misses:
        reason += f" It {', and '.join(misses)}."
    return Choice(
        row=row,
        reason=reason,
        qualifies=not misses,
        ties=ties_of(row, within_limits(rows, goal)),
        is_picked=True,
        faster_baseline=_faster_baseline(row, baseline, goal),
    )


def safely_feeds(row: Row, demand: float) -> bool:
    """Whether the trainer need not wait. With no workers it always does, as it loads for itself."""
    return bool(row.num_workers) and row.images_per_s.low >= SAFETY_MARGIN * demand
