"""Choosing among the forecasts, and saying why."""

import math
from dataclasses import dataclass, replace

from workbench.results.study import USERS_LOADER, USUAL_MIN_PSNR_DB, Goal, Preference, StudyResult
from workbench.results.units import bytes_text, rate_text
from workbench.tuning.forecast import Row

SAFETY_MARGIN = 1.15
"""A rate safely feeds a trainer if its lower bound is this many times the demand."""
_SAME_FIDELITY_DB = 0.5
_LOSSLESS_DB = 50.0
"""From this PSNR up, a variant counts as lossless."""
_SAME_RATE_SHARE = 0.98
"""A rate that is at least this share of another counts as equal to it."""
_MIN_GAIN = 1.05
"""A smaller gain is not worth a second copy of the data, however surely it was measured."""
_SAME_SIZE_RATIO = 1.1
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
    return bool(goal.max_bytes) or (row.size_ratio or 0) <= _SAME_SIZE_RATIO


def best_baseline(rows: list[Row]) -> Row | None:
    return max((row for row in rows if row.baseline), key=_rate, default=None)


def present_baseline(rows: list[Row]) -> Row | None:
    """The loader that gains are measured from: the user's own, or else the best other one."""
    return next((row for row in rows if row.baseline == USERS_LOADER), None) or best_baseline(rows)


def best_unconverted(rows: list[Row]) -> Row | None:
    """Our Loader's fastest row on the source as it is."""
    return max((row for row in rows if not (row.write or row.baseline)), key=_rate, default=None)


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
        ties=_ties_of(row, allowed),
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
        return _most_faithful(best_of_each_variant(allowed)), reason
    if not goal.demand:
        if not preferred:
            reason = f"There is no {kind}. This is the most faithful {limited}."
            return _most_faithful(best_of_each_variant(allowed)), reason
        if goal.prefer in ("smallest", "faithful"):
            return _by_preference(best_of_each_variant(preferred), goal, baseline, kind, "")
        return _or_unconverted(_fastest(preferred), f"It is the fastest {kind}.", preferred, goal)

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
            return _most_faithful(safe, baseline), reason
        preferred, kind = allowed, limited
    reason = f"Nothing qualifies: no {kind} {feeds}. This is the fastest of them."
    return _or_unconverted(_fastest(preferred), reason, preferred, goal)


def _by_preference(
    rows: list[Row], goal: Goal, baseline: Row | None, kind: str, feeds: str
) -> tuple[Row, str]:
    """Chooses among rows that are all fast enough. `feeds` is the reason's clause on that."""
    if goal.prefer == "fastest":
        return _fastest(rows), f"It is the fastest {kind}{feeds}."
    if goal.prefer == "smallest":
        variant = min(rows, key=lambda row: row.dataset_bytes.value).variant
        rows = [row for row in rows if row.variant == variant]
    elif goal.prefer != "faithful" and feeds:
        rows = [row for row in rows if not row.write] or rows
    quality = "smallest" if goal.prefer == "smallest" else "most faithful"
    workers = ", with no more workers than it needs" if feeds else ""
    return _most_faithful(rows, baseline), f"It is the {quality} {kind}{feeds}{workers}."


def _or_unconverted(row: Row, reason: str, rows: list[Row], goal: Goal) -> tuple[Row, str]:
    """Gives the source as it is in place of a conversion that gains nothing beyond the noise."""
    source = best_unconverted(rows)
    if goal.prefer not in ("balanced", "lossless") or source is None or not row.write:
        return row, reason
    best = max((other for other in rows if other.variant == row.variant), key=_rate)
    if gains_on(best, source):
        return row, reason
    if goal.demand and not safely_feeds(source, goal.demand):
        enough = f"It may not keep up with {rate_text(goal.demand)}, but"
        return source, f"{enough} converting would gain no speed beyond the noise."
    return source, "Converting would gain no speed beyond the noise, so leave the data as it is."


def gains_on(row: Row, other: Row) -> bool:
    """Whether a row is faster than another, by more than the noise and by enough to matter."""
    return _rate(row) >= _MIN_GAIN * _rate(other) and not is_tie(row, other)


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
    if row.accuracy and row.accuracy.verdict == "flagged":
        misses.append("lost accuracy in the check")
    elif row.psnr_db < goal.min_psnr_db and not _is_faithful(row, goal):
        misses.append(f"is below {goal.min_psnr_db:g} dB")
    if goal.max_bytes and row.dataset_bytes.high > goal.max_bytes:
        misses.append(f"is not safely within {bytes_text(goal.max_bytes)}")
    if goal.demand and not safely_feeds(row, goal.demand):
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


def safely_feeds(row: Row, demand: float) -> bool:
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
