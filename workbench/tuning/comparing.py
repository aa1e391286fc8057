"""Comparing forecasts with one another, whatever the goal."""

import math

from workbench.results.study import USERS_LOADER
from workbench.tuning.forecast import Row

SAME_SIZE_RATIO = 1.1
_SAME_FIDELITY_DB = 0.5
_LOSSLESS_DB = 50.0
"""From this PSNR up, a variant counts as lossless."""
_SAME_RATE_SHARE = 0.98
"""A rate that is at least this share of another counts as equal to it."""
_MIN_GAIN = 1.05
"""A smaller gain is not worth a second copy of the data, however surely it was measured."""


def is_tie(left: Row, right: Row) -> bool:
    """Tells whether two rates differ by less than the noise of their measurements."""
    difference = abs(math.log(_rate(left) / _rate(right)))
    return difference < math.hypot(left.paired_error, right.paired_error)


def gains_on(row: Row, other: Row) -> bool:
    """Whether a row is faster than another, by more than the noise and by enough to matter."""
    return _rate(row) >= _MIN_GAIN * _rate(other) and not is_tie(row, other)


def is_slower(row: Row, baseline: Row | None) -> bool:
    return baseline is not None and _rate(row) < _SAME_RATE_SHARE * _rate(baseline)


def ties_of(row: Row, rows: list[Row]) -> list[Row]:
    """Lists the other ways of storing whose best rate cannot be told from this row's."""
    others = [other for other in best_of_each_variant(rows) if other.variant != row.variant]
    return [other for other in others if is_tie(other, row)]


def best_baseline(rows: list[Row]) -> Row | None:
    """The fastest row of any loader but ours."""
    return max((row for row in rows if row.baseline), key=_rate, default=None)


def present_baseline(rows: list[Row]) -> Row | None:
    """The loader that gains are measured from: the user's own, or else the best other one."""
    return next((row for row in rows if row.baseline == USERS_LOADER), None) or best_baseline(rows)


def best_unconverted(rows: list[Row]) -> Row | None:
    """Our Loader's fastest row on the source as it is."""
    return max((row for row in rows if not (row.write or row.baseline)), key=_rate, default=None)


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


def fastest(rows: list[Row]) -> Row:
    """Returns the fastest row or, of several that are as fast, the most faithful."""
    best = max(map(_rate, rows))
    return most_faithful([row for row in rows if _rate(row) >= _SAME_RATE_SHARE * best])


def most_faithful(rows: list[Row], baseline: Row | None = None) -> Row:
    """Returns the most faithful row.

    Among equals it prefers those that keep up with the baseline, then an exact one of about the
    smallest size, then the smallest, then the one with the fewest workers, and then the fastest.
    """
    best_db = min(max(row.psnr_db for row in rows), _LOSSLESS_DB)
    equals = [row for row in rows if row.psnr_db >= best_db - _SAME_FIDELITY_DB]
    equals = [row for row in equals if not is_slower(row, baseline)] or equals
    most_bytes = SAME_SIZE_RATIO * min(row.dataset_bytes.value for row in equals)
    exact = [r for r in equals if r.psnr_db == math.inf and r.dataset_bytes.value <= most_bytes]
    return min(
        exact or equals, key=lambda row: (row.dataset_bytes.value, row.num_workers, -_rate(row))
    )


def _rate(row: Row) -> float:
    return row.images_per_s.value
