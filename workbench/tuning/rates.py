"""One model of all of a study's trials, from which each candidate's rate follows.

    log rate = storage + loading + their interaction + drift + noise

The storage's term is its CPU time per image, and the loading's is the scaling by workers. Trials
whose passes alternated share a drift. The interactions and the drifts are random effects, whose
spreads are estimated from the trials: so a candidate borrows from its neighbours only as far as the
data show them to be alike.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import linalg

from workbench.results.study import Candidate, StudyResult, Trial
from workbench.tuning.statistics import Rate, t_95

_USUAL_SPREADS = {"interaction": 0.04, "drift": 0.15, "noise": 0.1}
"""Standard deviations of log rates on a shared machine, until the trials can tell their own."""
_MIN_FREEDOM = 2
_FREEDOM_OF_PASSES = 4
"""What the passes within trials add to the knowledge of the noise, in degrees of freedom."""
_MIN_SPREAD = 1e-4
_MIN_PASS_SPREAD = 0.02
_LASTING_SHARE_OF_DRIFT = 0.5
"""The share of the drift's variance from turn to turn that does not average out over a group."""
_Z_95 = 1.96
_UNKNOWN_SPREAD = 1e3
_SAMPLE_MARGIN = 0.04
"""How far short passes over a sample may be from epochs of the whole dataset, in log rate."""
_RAW_SAMPLE_MARGIN = 0.15
"""The same for raw images. Their rate is that of the memory, and of which cores share a cache."""
_MODES_WITH_RAW_IMAGES = ("raw", "smart", "proportion")
_FIT_ITERATIONS = 12
_MAX_REFITTED_TERMS = 400
"""Each iteration is cubic in the terms, so a larger model takes fewer."""


class Factors(NamedTuple):
    """What a candidate has in common with others."""

    storage: Hashable
    loading: Hashable
    sample_margin: float = _SAMPLE_MARGIN


def fit_warm(study: StudyResult, trials: list[Trial]) -> dict[int, Rate]:
    """Fits the rate from memory of each candidate that has a timing among these trials."""
    timed = [trial for trial in trials if trial.timing and trial.cache == "warm"]
    numbers = sorted({trial.candidate for trial in timed})
    factors = {number: _factors_of(study, study.candidates[number]) for number in numbers}
    return _within_linear_scaling(study, fit_rates(timed, factors))


def fit_cold(study: StudyResult, trials: list[Trial], warm: dict[int, Rate]) -> dict[int, Rate]:
    """Fits the rates from storage, as corrections to what the workers and the storage allow.

    The storage allows the rate of its bandwidth, or that of the readers at its latency.
    """

    def allowed(number: int) -> float:
        candidate = study.candidates[number]
        variant = study.variants[candidate.variant]
        limits = [warm[number].value, variant.storage_images_per_s]
        if variant.read_latency_s and not candidate.baseline:
            limits.append(candidate.load["read_concurrency"] / variant.read_latency_s)
        return min(limit for limit in limits if limit)

    cold = [t for t in trials if t.timing and t.cache == "cold" and t.candidate in warm]
    expected = [allowed(trial.candidate) for trial in cold]
    # A DataLoader's workers are its readers too, so one count says little of another.
    factors = {
        number: Factors(number if candidate.baseline else candidate.family, loading=None)
        for number, candidate in enumerate(study.candidates)
        if number in warm
    }
    rates = {}
    for number, share in fit_rates(cold, factors, expected).items():
        value, low, high = (allowed(number) * end for end in share[:3])
        excess = max(value / warm[number].value, 1)  # No read is faster than one from memory.
        rates[number] = share._replace(value=value / excess, low=low / excess, high=high / excess)
    return rates


def _factors_of(study: StudyResult, candidate: Candidate) -> Factors:
    loader = "users" if candidate.is_users else candidate.baseline
    loading = (loader, candidate.prefetch_factor, *sorted(candidate.load.items()))
    settings = study.variants[candidate.variant].settings
    is_raw = settings is not None and settings.write_mode in _MODES_WITH_RAW_IMAGES
    return Factors(
        storage=(loader, candidate.variant),
        loading=loading,
        sample_margin=_RAW_SAMPLE_MARGIN if is_raw else _SAMPLE_MARGIN,
    )


def fit_rates(
    timed: list[Trial], factors: Mapping[int, Factors], units: list[float] | None = None
) -> dict[int, Rate]:
    """Fits a rate to each candidate in `factors` whose storage has a timing among these trials.

    With `units`, a rate for each trial, the fitted rates are multiples of those.
    """
    timed_storage = {factors[trial.candidate].storage for trial in timed}
    candidates = [number for number, own in factors.items() if own.storage in timed_storage]
    if not timed:
        return {}
    terms: dict[tuple[str, Hashable], int] = {}

    def columns(*names: tuple[str, Hashable]) -> list[int]:
        return [terms.setdefault(name, len(terms)) for name in names]

    own_columns = {
        n: columns(
            ("storage", factors[n].storage), ("loading", factors[n].loading), ("interaction", n)
        )
        for n in candidates
    }
    rows = [own_columns[t.candidate] + columns(("drift", t.drift_key)) for t in timed]
    logs = np.log([trial.timing.images_per_s for trial in timed if trial.timing]) - np.log(
        units or 1
    )
    from_passes = _spreads_of_passes(timed)
    prior_spreads = _USUAL_SPREADS | from_passes
    fit = _fit(np.array(rows), logs, np.array([kind for kind, _ in terms]), prior_spreads)

    # Each level is compared with the mean of all, which takes out what they have in common.
    mean_level = np.zeros(len(terms))
    np.add.at(mean_level, np.array(rows)[:, :-1].ravel(), 1 / len(rows))
    with_mean = fit.covariance @ mean_level
    t = t_95(fit.freedom["noise"] + _FREEDOM_OF_PASSES * bool(from_passes))
    drift_margin = max(
        t_95(fit.freedom["drift"] + _MIN_FREEDOM) * math.sqrt(fit.variances["drift"]),
        _Z_95 * from_passes.get("drift", 0),
    )
    runs = np.bincount([trial.candidate for trial in timed], minlength=max(candidates) + 1)
    rates = {}
    for number, own in own_columns.items():
        variance = fit.covariance[np.ix_(own, own)].sum()
        paired_variance = variance - 2 * with_mean[own].sum() + mean_level @ with_mean
        margin = math.hypot(t * math.sqrt(variance), drift_margin, factors[number].sample_margin)
        value = math.exp(fit.effects[own].sum())
        rates[number] = Rate(
            value=value,
            low=value / math.exp(margin),
            high=value * math.exp(margin),
            runs=int(runs[number]),
            paired_error=t * math.sqrt(max(paired_variance, 0)),
        )
    return rates


def _spreads_of_passes(trials: list[Trial]) -> dict[str, float]:
    """Estimates the drift and the noise from the passes within trials, if there are any.

    A few groups may happen to meet the same speed. Their passes still show that it changes.
    """
    by_turn: dict[Hashable, list[float]] = defaultdict(list)
    variances = []
    passes = []
    for trial in trials:
        if trial.timing and len(trial.timing.pass_images_per_s) > 1:
            logs = np.log(trial.timing.pass_images_per_s)
            variances.append(logs.var(ddof=1))
            passes.append(len(logs))
            for turn, deviation in enumerate(logs - logs.mean()):
                by_turn[trial.drift_key, turn].append(deviation)
    if not variances:
        return {}
    # Two passes of one turn share the drift, but not their noise.
    products = [a * b for own in by_turn.values() for a, b in itertools.combinations(own, 2)]
    shared = float(np.clip(np.mean(products or variances), 0, np.mean(variances)))
    own = {
        "drift": _LASTING_SHARE_OF_DRIFT * shared,
        "noise": (np.mean(variances) - shared) / np.mean(passes),
    }
    return {kind: max(math.sqrt(variance), _MIN_PASS_SPREAD) for kind, variance in own.items()}


class _Fit(NamedTuple):
    effects: np.ndarray
    covariance: np.ndarray
    variances: dict[str, float]
    freedom: dict[str, float]


def _fit(rows: np.ndarray, logs: np.ndarray, kinds: np.ndarray, priors: dict[str, float]) -> _Fit:
    """Solves the mixed model in which each log is the sum of the terms in its row.

    The variances are found by MacKay's iteration: a sum of squares over its degrees of freedom.
    Where there are too few of those, the spreads in `priors` make up the rest.
    """
    gram = np.zeros((len(kinds), len(kinds)))
    np.add.at(gram, (rows[:, :, None], rows[:, None, :]), 1)
    totals = np.bincount(rows.ravel(), np.repeat(logs, rows.shape[1]), len(kinds))
    variances = {kind: spread**2 for kind, spread in priors.items()}
    for _ in range(_FIT_ITERATIONS if len(kinds) <= _MAX_REFITTED_TERMS else 2):
        # Storage and loading are free, but a constant could move from one to the other.
        free = {"storage": _UNKNOWN_SPREAD**2, "loading": 1.0}
        allowed = np.array([(variances | free)[kind] for kind in kinds])
        noise = variances["noise"]
        covariance = noise * linalg.inv(gram + np.diag(noise / allowed), check_finite=False)
        effects = covariance @ totals / noise
        used = 1 - covariance.diagonal() / allowed
        squares = {kind: np.square(effects[kinds == kind]).sum() for kind in variances}
        freedom = {kind: used[kinds == kind].sum() for kind in variances}
        squares["noise"] = np.square(logs - effects[rows].sum(1)).sum()
        freedom["noise"] = len(logs) - used.sum()
        for kind, prior_spread in priors.items():
            known = freedom[kind] if kind == "noise" else (kinds == kind).sum() - 1
            assumed = max(_MIN_FREEDOM - known, 0)
            freedom[kind] = max(freedom[kind] + assumed, 1e-6)
            variance = (squares[kind] + assumed * prior_spread**2) / freedom[kind]
            variances[kind] = max(variance, _MIN_SPREAD**2)
    return _Fit(effects, covariance, variances, freedom)


def _within_linear_scaling(study: StudyResult, rates: dict[int, Rate]) -> dict[int, Rate]:
    """Raises any rate that more workers would otherwise multiply by more than their number."""
    corrected = dict(rates)
    above: dict[Hashable, tuple[int, float]] = {}
    for number in sorted(rates, key=lambda n: -study.candidates[n].num_workers):
        candidate = study.candidates[number]
        if not candidate.num_workers:
            continue
        rate = rates[number]
        workers, faster_rate = above.get(candidate.family, (1, 0))
        factor = max(faster_rate * candidate.num_workers / workers / rate.value, 1)
        value, low, high = (factor * end for end in rate[:3])
        corrected[number] = rate._replace(value=value, low=low, high=high)
        above[candidate.family] = (candidate.num_workers, value)
    return corrected
