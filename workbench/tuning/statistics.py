"""Estimates with intervals: of rates from repeated runs, and of a total from a sample."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.results.study import Estimate, Survey, Trial

_UNREPEATED_MARGIN = 0.3
"""The margin of a log rate if nothing was run twice. A shared machine drifts by about this much."""
_FIT_ITERATIONS = 30


def t_95(freedom: float) -> float:
    """Returns Student's t for a two-sided 95% interval, with these degrees of freedom."""
    return float(special.stdtrit(freedom, 0.975))


class Rate(NamedTuple):
    """A measured rate in img/s, with its 95% interval."""

    value: float
    low: float
    high: float
    runs: int
    paired_error: float
    """The 95% margin of its log, without the drift that all candidates shared."""


def fit_rates(trials: Iterable[Trial]) -> dict[int, Rate]:
    """Fits a rate to each candidate, from a model of log rate = candidate + round + noise.

    A machine's speed drifts, and only finalists run in the last rounds. The round's term keeps
    that drift from favouring them. The noise is pooled, since each candidate has few trials.
    """
    timed = [(trial, trial.timing.images_per_s) for trial in trials if trial.timing]
    if not timed:
        return {}
    # `candidate_of` and `round_of` number each trial's candidate and round from 0, with no gaps.
    candidates, candidate_of = np.unique([t.candidate for t, _ in timed], return_inverse=True)
    rounds = list(dict.fromkeys((t.phase, t.round) for t, _ in timed))
    round_of = np.array([rounds.index((t.phase, t.round)) for t, _ in timed])
    logs = np.log([rate for _, rate in timed])
    levels, drifts = _fit_levels_and_drifts(logs, candidate_of, round_of)

    residuals = logs - levels[candidate_of]
    freedom = len(timed) - len(candidates)
    total_margin = _margin(residuals, freedom)
    paired_margin = _margin(residuals - drifts[round_of], freedom - len(rounds) + 1)
    counts = np.bincount(candidate_of).tolist()
    rates = {}
    for candidate, level, count in zip(candidates.tolist(), levels.tolist(), counts, strict=True):
        value = math.exp(level)
        spread = math.exp(total_margin / count**0.5)
        rates[candidate] = Rate(
            value=value,
            low=value / spread,
            high=value * spread,
            runs=count,
            paired_error=paired_margin / count**0.5,
        )
    return rates


def _fit_levels_and_drifts(
    logs: np.ndarray, candidate_of: np.ndarray, round_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fits the candidates' and the rounds' terms by least squares, each in turn given the other."""
    per_candidate = np.bincount(candidate_of)
    per_round = np.bincount(round_of)
    drifts = np.zeros(len(per_round))
    for _ in range(_FIT_ITERATIONS):
        levels = np.bincount(candidate_of, logs - drifts[round_of]) / per_candidate
        drifts = np.bincount(round_of, logs - levels[candidate_of]) / per_round
        drifts -= drifts[round_of].mean()
    return levels, drifts


def _margin(residuals: np.ndarray, freedom: int) -> float:
    """Returns the 95% margin of one trial's log rate."""
    if freedom < 1:
        return _UNREPEATED_MARGIN
    return t_95(freedom) * math.sqrt(np.square(residuals).sum() / freedom)


def estimate_total(survey: Survey, stored_bytes: Sequence[float]) -> Estimate:
    """Estimates the whole dataset's bytes, from those of each sampled image in the survey's order.

    The sample is stratified by file size, and a regression on file size corrects what is left of
    its luck.
    """
    stored = np.asarray(stored_bytes, float)
    mean = stored.mean()
    residuals = stored
    margin_of_sizes = 0.0
    source_mean = survey.mean_source_bytes
    if source_mean and np.ptp(survey.source_bytes):
        sizes = np.asarray(survey.source_bytes, float)
        slope = np.cov(sizes, stored)[0, 1] / sizes.var(ddof=1)
        mean += slope * (source_mean.value - sizes.mean())
        residuals = stored - slope * sizes
        margin_of_sizes = slope * (source_mean.high - source_mean.value)
    if len(stored) > 1:
        margin = math.hypot(_sampling_margin(residuals, survey.samples), margin_of_sizes)
    elif len(stored) < survey.samples:
        margin = mean  # A single image says nothing of the spread.
    else:
        margin = 0.0
    return Estimate(
        value=survey.samples * max(mean, 1),
        low=survey.samples * max(mean - margin, 1),
        high=survey.samples * max(mean + margin, 1),
    )


def _sampling_margin(residuals: np.ndarray, population: int) -> float:
    """Returns the 95% margin of a stratified sample's mean.

    Neighbours in the sample's order stand for one stratum, so their differences give the variance.
    """
    count = len(residuals)
    squares = np.square(np.diff(residuals)) / 2
    # Satterthwaite's degrees of freedom: a few giant files make the variance itself unsure.
    freedom = max(2 * squares.sum() ** 2 / max(np.square(squares).sum(), 1e-9), 1)
    variance = squares.mean() * (1 - count / population) / count
    return t_95(min(freedom, count - 1)) * math.sqrt(variance)
