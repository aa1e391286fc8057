"""Estimates with intervals: of rates from repeated runs, and of a total from a sample."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.results.study import Estimate, Survey, Trial

_UNREPEATED_MARGIN = 0.3
"""In logs, for when nothing was run twice. A shared machine drifts by about this much."""


def t_95(freedom: float) -> float:
    return float(special.stdtrit(freedom, 0.975))


class Rate(NamedTuple):
    value: float
    low: float
    high: float
    runs: int
    paired_error: float
    """The 95% margin of its log, without the drift that all candidates shared."""


def fit_rates(trials: Iterable[Trial]) -> dict[int, Rate]:
    """Rates by candidate, from a model of log rate = candidate + round + noise.

    A machine's speed drifts, and only finalists run in the last rounds. The round's term keeps
    that drift from favouring them. The noise is pooled, since each candidate has few runs.
    """
    runs = [(t.candidate, (t.phase, t.round), t.timing.images_per_s) for t in trials if t.timing]
    if not runs:
        return {}
    names, candidate = np.unique([run[0] for run in runs], return_inverse=True)
    numbers = {key: n for n, key in enumerate(dict.fromkeys(run[1] for run in runs))}
    round_, logs = np.array([numbers[run[1]] for run in runs]), np.log([run[2] for run in runs])
    counts, drift = np.bincount(candidate), np.zeros(len(numbers))
    for _ in range(30):
        level = np.bincount(candidate, logs - drift[round_]) / counts
        drift = np.bincount(round_, logs - level[candidate]) / np.bincount(round_)
        drift -= drift[round_].mean()

    def margin(residuals: np.ndarray, freedom: int) -> float:
        if freedom < 1:
            return _UNREPEATED_MARGIN
        return t_95(freedom) * math.sqrt(np.square(residuals).sum() / freedom)

    freedom = len(runs) - len(names)
    total = margin(logs - level[candidate], freedom)
    paired = margin(logs - level[candidate] - drift[round_], freedom - len(numbers) + 1)
    rates = {}
    for name, log, n in zip(names.tolist(), level.tolist(), counts.tolist(), strict=True):
        value, spread = math.exp(log), math.exp(total / n**0.5)
        rates[name] = Rate(value, value / spread, value * spread, n, paired / n**0.5)
    return rates


def estimate_total(survey: Survey, stored_bytes: Sequence[float]) -> Estimate:
    """The whole dataset's bytes, from those of each sampled image in the survey's order.

    The sample is stratified by file size, and a regression on file size corrects what is left of
    its luck. Neighbours in that order stand for one stratum, so their differences give
    the variance.
    """
    stored, count = np.asarray(stored_bytes, float), len(stored_bytes)
    mean, residuals, margin_of_sizes = stored.mean(), stored, 0.0
    if (known := survey.mean_source_bytes) and np.ptp(survey.source_bytes):
        sizes = np.asarray(survey.source_bytes, float)
        slope = np.cov(sizes, stored)[0, 1] / sizes.var(ddof=1)
        mean += slope * (known.value - sizes.mean())
        residuals, margin_of_sizes = stored - slope * sizes, slope * (known.high - known.value)
    squares = np.square(np.diff(residuals)) / 2
    margin = mean * (count < survey.samples)  # From a single image.
    if count > 1:
        # Satterthwaite's degrees of freedom: a few giant files make the variance itself unsure.
        freedom = max(2 * squares.sum() ** 2 / max(np.square(squares).sum(), 1e-9), 1)
        variance = squares.mean() * (1 - count / survey.samples) / count
        margin = math.hypot(t_95(min(freedom, count - 1)) * math.sqrt(variance), margin_of_sizes)
    value, low, high = (survey.samples * max(n, 1) for n in (mean, mean - margin, mean + margin))
    return Estimate(value=value, low=low, high=high)
