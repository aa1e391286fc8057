"""The model of a study's trials, on timings that the tests choose."""

import math
import random

import numpy as np
import pytest

from tests.made_up import made_up_study
from workbench.results.study import Timing, Trial
from workbench.tuning import contenders
from workbench.tuning.forecast import Forecaster, Scenario
from workbench.tuning.rates import Factors, fit_rates

GRID = {2 * storage + n: Factors(storage, n) for storage in range(5) for n in (0, 1)}


def trial(candidate, group, rate, passes=()):
    timing = Timing(images=1, seconds=1 / rate, pass_images_per_s=list(passes))
    return Trial(
        candidate=candidate, phase="screen", round=0, group=group, cache="warm", timing=timing
    )


def true_rate(candidate):
    return 100 * 1.3 ** (candidate // 2) * (1.9 if candidate % 2 else 1)


def drifting_trials(rng, drift, noise):
    """A group of all candidates, and three more of those with two workers."""
    trials = []
    for group in range(4):
        speed = rng.lognormvariate(0, drift)
        for n in (n for n in GRID if group == 0 or n % 2):
            trials.append(trial(n, group, true_rate(n) * speed * rng.lognormvariate(0, noise)))
    return trials


def test_drift_in_groups_that_only_some_ran_favours_nobody():
    runs = [trial(n, group, 100) for n in (0, 1) for group in (0, 1)] + [trial(0, 2, 200)]
    rates = fit_rates(runs, {n: Factors(n, None) for n in (0, 1)})
    assert rates[0].value == pytest.approx(rates[1].value, rel=0.05)


def test_raw_images_have_wider_intervals_than_jpegs():
    frame = made_up_study(noise=0).to_frame()
    widths = frame.warm_images_per_s_high / frame.warm_images_per_s_low
    assert widths[frame.write_mode == "raw"].min() > 1.3 > widths[frame.write_mode == "jpg"].max()


def test_intervals_cover_a_later_run_9_times_in_10_and_ratios_do_not_see_the_drift():
    rng = random.Random(0)
    covered, errors, ratios_covered = [], [], []
    for _ in range(300):
        rates = fit_rates(drifting_trials(rng, drift=0.15, noise=0.05), GRID)
        later = rng.lognormvariate(0, 0.15)
        covered += [rate.low < later * true_rate(n) < rate.high for n, rate in rates.items()]
        errors.append(abs(math.log(rates[0].value / rates[9].value * true_rate(9) / true_rate(0))))
        ratios_covered.append(errors[-1] < math.hypot(rates[0].paired_error, rates[9].paired_error))
    assert 0.87 < np.mean(covered) < 0.99
    assert np.median(errors) < 0.04
    assert np.mean(ratios_covered) > 0.88


def test_a_candidate_that_differs_from_its_neighbours_keeps_its_own_rate():
    trials = [trial(n, g, true_rate(n) / (3 if n == 5 else 1)) for n in GRID for g in range(3)]
    assert fit_rates(trials, GRID)[5].value == pytest.approx(true_rate(5) / 3, rel=0.01)


def test_one_group_gets_its_interval_from_how_its_passes_vary():
    def width(passes):
        rate = fit_rates([trial(n, 0, 100, passes) for n in GRID], GRID)[0]
        return rate.high / rate.low

    assert width([100, 101, 99, 100]) < 1.2 < 1.5 < width([70, 130, 80, 120])


def rows_of(result):
    return {row.id: row for row in Forecaster(result).rows(Scenario())}


def test_two_workers_are_never_more_than_twice_as_fast_as_one():
    result = made_up_study(workers=(1, 2))._result
    for slowed in (t for t in result.trials if t.candidate == 2):
        slowed.timing = Timing(images=1000, seconds=1.4 * slowed.timing.seconds)
    rows = rows_of(result)
    assert rows[3].warm.value == pytest.approx(2 * rows[2].warm.value)
    assert rows[3].warm.value == pytest.approx(3000, rel=0.03)


def test_cold_rates_that_were_not_timed_follow_from_the_workers_and_the_storage():
    result = made_up_study()._result
    wanted = {n: row.cold.value for n, row in rows_of(result).items()}
    timed = contenders.for_cold_trials(result)
    result.trials = [t for t in result.trials if t.cache == "warm" or t.candidate in timed]
    rows = rows_of(result)
    assert {n: row.cold.value for n, row in rows.items()} == pytest.approx(wanted, rel=0.03)
    assert [row.cold.runs for row in rows.values()][:3] == [0, 0, 3]


def test_later_rounds_go_only_to_settings_that_could_still_be_chosen():
    result = made_up_study()._result
    # The best workers of each storage, all those of the chosen one, and the baseline.
    assert sorted(contenders.still_open(result, list(rows_of(result).values()))) == [
        *(2, 5, 6, 7, 8, 11, 14, 15)
    ]


def test_a_busy_machine_is_named():
    study = made_up_study()
    assert "busy" not in repr(study.recommend())
    for crowded in study._result.trials:
        crowded.others_cpu_share = 0.4
    assert "other programs took 40% of its cores" in repr(study.recommend())
