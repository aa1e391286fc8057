"""Estimates with intervals: the form of a rate, and a total from a sample."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from workbench.results.base import Estimate
from workbench.results.study import Survey


def t_95(freedom: float) -> float:
    """Returns Student's t for a two-sided 95% interval, with these degrees of freedom."""
    return float(special.stdtrit(freedom, 0.975))


class Rate(NamedTuple):
    """A rate in img/s, with a 95% interval for a later run on this machine."""

    value: float
    low: float
    high: float
    runs: int
    """The number of its own trials. With none, it follows from its neighbours'."""
    paired_error: float
    """The 95% margin of its log, without the drift that all candidates shared."""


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
