"""Forecasts and choices, from timings that the tests choose."""

import itertools
import random
from collections import OrderedDict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loaders import LoaderError
from tests.made_up import JPG, SAMPLES, VARIANTS, made_up_study
from workbench.results.study import Estimate, Goal
from workbench.tuning import grid
from workbench.tuning.forecast import Forecaster, Scenario, hit_shares
from workbench.tuning.statistics import estimate_total


def near(value):
    return pytest.approx(value, rel=0.03)


def chosen(recommendation):
    return recommendation.write, recommendation.load["num_workers"]


def test_the_fastest_above_the_floor_can_be_preferred():
    recommendation = made_up_study().recommend(prefer="fastest")
    assert chosen(recommendation) == (VARIANTS[4][0], 4)
    assert recommendation.images_per_s == near(32_000)
    assert "fastest" in recommendation.reason


def test_too_little_memory_reverses_the_ranking():
    def fastest(memory_gb, **what_if):
        return made_up_study(memory_gb).recommend(prefer="fastest", **what_if)

    assert chosen(fastest(64)) == (VARIANTS[2][0], 4)
    assert chosen(fastest(1000, memory_bytes=64e9)) == (VARIANTS[2][0], 4)
    assert chosen(fastest(64, samples=1000)) == (VARIANTS[4][0], 4)
    fast_disk = fastest(64, storage_mb_per_s=5000)
    assert fast_disk.write == VARIANTS[4][0]


@pytest.mark.parametrize(
    ("goal", "write", "workers"),
    [
        ({"demand": 400}, None, 1),
        ({"demand": 900}, None, 4),  # 1,000 is too close to be safe.
        ({"demand": 2500}, VARIANTS[2][0], 2),  # As faithful as q90 uncapped, and smaller.
        ({"demand": 2400, "min_psnr_db": 39.9}, JPG, 2),
        ({"demand": 10_000}, VARIANTS[4][0], 2),
        ({"demand": 400, "max_bytes": 50e9}, VARIANTS[2][0], 1),
        ({"demand": 10_000, "max_bytes": 50e9, "min_psnr_db": 25}, VARIANTS[3][0], 4),
    ],
)
def test_with_a_demand_the_most_faithful_safe_setting_wins(goal, write, workers):
    recommendation = made_up_study().recommend(**goal)
    assert (*chosen(recommendation), recommendation.qualifies) == (write, workers, True)


@pytest.mark.parametrize("goal", [{"demand": 1e6}, {"max_bytes": 1e9}])
def test_it_says_when_nothing_qualifies(goal):
    recommendation = made_up_study().recommend(**goal)
    assert not recommendation.qualifies
    assert recommendation.reason.startswith("Nothing qualifies")
    assert repr(recommendation).startswith("Closest:")


def test_any_other_point_can_be_picked():
    assert chosen(made_up_study().pick(3)) == (JPG, 1)
    with pytest.raises(LoaderError, match="no measured configuration"):
        made_up_study().pick(99)


def test_a_picked_point_says_how_it_misses_the_goal():
    study = made_up_study()
    assert (study.pick(3).qualifies, study.pick(9).qualifies) == (True, False)
    assert repr(study.pick(9)).startswith("Picked: JPEG quality 50")
    assert study.pick(9).reason.endswith("It is below 33 dB.")
    study._result.goal = Goal(demand=2500, max_bytes=50e9)
    assert "not safely within 50 GB, and does not safely feed 2,500" in study.pick(3).reason
    study._result.survey.problems = {1: ("a.jpg", "empty")}
    assert "has to skip" in study.pick(0).reason
    assert study.pick(0).load["on_error"] == "skip"
    assert 'on_error = "skip"' in study.pick(0).internal_summary.loader_toml


def test_ties_are_shown_as_ties():
    close = [VARIANTS[0], (JPG, 60, 40, 2000), (JPG | {"jpeg_quality": 80}, 50, 38, 1960)]
    assert "ties with: JPEG quality" in repr(made_up_study(variants=close, noise=0.08).recommend())
    assert "ties" not in repr(made_up_study(variants=close, noise=0.001).recommend())


def test_the_frame_follows_the_model():
    row = made_up_study(memory_gb=40).to_frame().loc[5]  # jpg q90: 60 GB, of which half is cached.
    least, most = hit_shares(0.5, "random")
    assert (row.warm_images_per_s, row.cold_images_per_s) == near((6000, 1667))
    assert row.first_epoch_images_per_s == near(1667)
    assert row.images_per_s == near(1667 / (1 - (least + most) / 2))
    ends = (1667 / (1 - least) / 1.04, 1667 / 0.5 * 1.04)  # With the margin of a sample.
    assert (row.images_per_s_low, row.images_per_s_high) == near(ends)
    assert (row.psnr_db, row.dataset_bytes, row.conversion_s) == near((40, 60e9, 1100))


def test_a_cold_rate_a_little_below_the_warm_one_still_counts():
    study = made_up_study(variants=[VARIANTS[0], (JPG, 55, 40, 1000)], memory_gb=1e-3)
    study._result.variants[1].storage_images_per_s = 1e6
    row = study.to_frame().loc[4]
    assert (row.warm_images_per_s, row.cold_images_per_s) == near((2000, 1818))
    assert (row.first_epoch_images_per_s, row.images_per_s) == near((1818, 1818))


def test_the_verdict_gives_the_size_of_the_source():
    wanted = f"The source takes {2 * VARIANTS[0][1]} GB."
    study = made_up_study()
    assert wanted in repr(study.pick(5, samples=2 * study._result.survey.samples))


def test_cores_and_storage_are_shared_among_ranks():
    row = made_up_study().to_frame(cores=64, ranks=8).loc[5]
    assert (row.num_workers, row.is_extrapolated) == (8, True)
    assert (row.images_per_s, row.first_epoch_images_per_s) == near((12_000, 1667 / 8))
    with pytest.raises(LoaderError, match="Did you mean 'memory_bytes'"):
        made_up_study().to_frame(memory=1e9)


@pytest.mark.parametrize("share", [0.25, 0.5, 0.9])
def test_the_least_hit_share_is_that_of_a_real_lru_cache(share):
    count, cache, hits = 20_000, OrderedDict(), 0
    for epoch in range(3):
        for sample in random.Random(epoch).sample(range(count), count):
            hits += epoch > 0 and sample in cache
            cache[sample] = cache.move_to_end(sample) if sample in cache else None
            if len(cache) > share * count:
                cache.popitem(last=False)
    assert hit_shares(share, "random")[0] == pytest.approx(hits / 2 / count, abs=0.01)


def test_size_intervals_cover_the_truth_95_times_in_100():
    rng, survey = np.random.default_rng(0), made_up_study()._result.survey
    source = np.sort(rng.lognormal(11, 0.8, 10_000))
    stored = np.sqrt(source) * rng.lognormal(4, 0.3, 10_000)
    survey.samples = 10_000
    survey.mean_source_bytes = Estimate(**dict.fromkeys(("value", "low", "high"), source.mean()))
    covered = []
    for _ in range(1000):
        drawn = np.arange(0, 10_000, 20) + rng.integers(0, 20, 500)
        survey.source_bytes = source[drawn].tolist()
        total = estimate_total(survey, stored[drawn])
        covered.append(total.low < stored.sum() < total.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_settings_that_do_nothing_make_no_duplicates():
    axes = {
        "write_mode": ["jpg", "raw", "original"],
        "jpeg_quality": [75, 90],
        "max_resolution": [300, 400],
        "compress_probability": [0.1, 0.9],
    }
    variants = grid.write_variants(grid.checked_grid(axes), made_up_study()._result.survey, 224)
    assert [v["write_mode"] for v in variants] == ["jpg"] * 4 + ["raw"] * 2 + ["original"]


@pytest.mark.parametrize(
    ("size", "crop", "caps"),
    [
        ((375, 500), 224, {256, 320, None}),
        ((3000, 4000), 224, {256, 320, 448, 640, 896}),
        ((32, 32), 32, {None}),
    ],
)
def test_the_default_grid_follows_the_data_and_the_crop(size, crop, caps):
    survey = made_up_study()._result.survey.model_copy(update={"sizes": [size]})
    variants = grid.write_variants({}, survey, crop)
    assert {v.get("max_short_side") for v in variants if v["write_mode"] == "jpg"} == caps


@pytest.mark.parametrize(
    ("size", "cap"), [((375, 500), {}), ((3000, 4000), {"max_short_side": 896})]
)
def test_the_default_grid_tries_full_colour_once_at_its_largest_size(size, cap):
    survey = made_up_study()._result.survey.model_copy(update={"sizes": [size]})
    full = [v for v in grid.write_variants({}, survey, 224) if "jpeg_subsampling" in v]
    assert full == [JPG | {"jpeg_subsampling": "4:4:4"} | cap]
    survey.channels = 1
    assert not any("jpeg_subsampling" in v for v in grid.write_variants({}, survey, 224))


def test_the_default_grid_keeps_the_original_bytes_just_as_they_are():
    variants = grid.write_variants({}, made_up_study()._result.survey, 224)
    assert [v for v in variants if v["write_mode"] == "original"] == [{"write_mode": "original"}]


def test_typed_lists():
    assert grid.parse_values("x", " 75,90 ; None  0.5 JPG,") == [75, 90, None, 0.5, "jpg"]
    with pytest.raises(LoaderError, match="comma inside a number"):
        grid.parse_values("x", "200,000")


def test_a_setting_of_one_mode_implies_that_mode():
    variants = grid.write_variants(
        {"compress_probability": [0.5, 0.9]}, made_up_study()._result.survey, 224
    )
    assert [(v["write_mode"], v["compress_probability"]) for v in variants] == [
        ("proportion", 0.5),
        ("proportion", 0.9),
    ]


def test_a_larger_host_is_an_extrapolation_and_measurements_stay_as_measured():
    study = made_up_study()
    assert "scaled up" in repr(study.recommend(cores=32, ranks=8))
    assert study.recommend(cores=64).load["read_concurrency"] == 64
    assert list(study.plot("workers", cores=64).axes[0].get_xticks()) == [1, 2, 4]


def test_warnings_follow_the_what_if():
    study = made_up_study()
    assert "ends after batch 5," in repr(study.recommend(samples=640, ranks=2))
    assert "Only 99% of" in repr(study.pick(3, memory_bytes=79.9e9))
    study._result.survey.samples = 640
    assert "long epochs" not in repr(study.recommend(samples=10**6))


def test_a_function_that_validation_inherits_gets_a_warning():
    study = made_up_study()
    assert "Validation keeps" not in repr(study.recommend())
    study._result.recipe.transforms.append({"name": "Function", "label": "blur"})
    assert "Validation keeps blur." in repr(study.recommend())
    study._result.recipe.val_transforms = study._result.recipe.transforms
    assert "Validation keeps" not in repr(study.recommend())


def test_a_study_that_ran_out_of_time_says_what_it_never_tried():
    study = made_up_study()
    result = study._result
    result.status = "out of time"
    result.trials = [trial for trial in result.trials if trial.candidate in (0, 1, 2, 3, 6)]
    said = repr(study.recommend())
    assert "the accuracy check. The study measured only 5 of its 15" in said
    assert (
        "Never tried: JPEG quality 90 with 2 workers or 4 workers; JPEG quality 90, shorter side "
        "320 px with 2 workers or 4 workers; JPEG quality 50, shorter side 256 px; raw pixels, "
        "shorter side 256 px; torchvision."
    ) in said
    assert "Never tried" not in repr(made_up_study().recommend())


def with_baseline_at(images_per_s):
    study = made_up_study()
    for trial in study._result.trials:
        if trial.candidate == 15:
            trial.timing.seconds = trial.timing.images / images_per_s
    return study


def test_a_setting_that_is_slower_than_the_baseline_is_not_headed_use():
    study = with_baseline_at(32_000 / 0.6)
    for recommendation in (study.recommend(), study.recommend(demand=400)):
        assert repr(recommendation).startswith("Slower than torchvision:")
        assert "gains you no speed" in repr(recommendation)
    assert not study.recommend().qualifies
    assert repr(study.recommend(max_bytes=50e9)).startswith("Use")  # The source is 110 GB.


def test_a_demand_is_met_with_enough_workers_to_keep_up_with_the_baseline():
    recommendation = with_baseline_at(900).recommend(demand=400)
    assert chosen(recommendation) == (None, 2)
    assert repr(recommendation).startswith("Use")


WHAT_IFS = {
    "memory_bytes": st.floats(1e6, 1e13),
    "storage_mb_per_s": st.floats(0.1, 1e5),
    "cores": st.integers(1, 256),
    "ranks": st.integers(1, 16),
    "samples": st.integers(1, 10**9),
}
LOWERS_THE_RATE = ("ranks", "samples")


@st.composite
def studies(draw):
    """Cold rates anywhere from latency-bound to as fast as warm, and any probe of the storage."""
    study = made_up_study(memory_gb=draw(st.sampled_from([0.1, 50, 1000])))
    result, rng = study._result, draw(st.randoms(use_true_random=True))
    cold_shares = [rng.choice([0.05, 0.5, 0.85, 1, 1.1]) for _ in result.candidates]
    for warm, cold in itertools.pairwise(result.trials):
        if cold.cache == "cold":
            cold.timing.seconds = warm.timing.seconds / cold_shares[cold.candidate]
    for variant in result.variants:
        variant.storage_images_per_s = rng.choice([None, 50, 3000, 1e6])
    return Forecaster(result)


def rates(forecaster, what_if):
    rows = forecaster.rows(Scenario(**what_if))
    return np.array([[*r.images_per_s, r.first_epoch_images_per_s, -r.conversion_s] for r in rows])


def is_no_lower(better, worse):
    return (better >= worse - 1e-9 * np.abs(worse)).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", WHAT_IFS)
@given(forecaster=studies(), others=st.fixed_dictionaries({}, optional=WHAT_IFS), data=st.data())
def test_every_what_if_moves_every_forecast_one_way(name, forecaster, others, data):
    values = sorted([data.draw(WHAT_IFS[name]) for _ in range(2)], reverse=name in LOWERS_THE_RATE)
    worse, better = (rates(forecaster, others | {name: value}) for value in values)
    assert is_no_lower(better, worse)


@pytest.mark.slow
@given(forecaster=studies(), share=st.floats(0.001, 1), memory_bytes=WHAT_IFS["memory_bytes"])
def test_storage_that_is_slower_than_the_measured_never_raises_a_forecast(
    forecaster, share, memory_bytes
):
    result = forecaster.study
    seen = [(v, v.storage_images_per_s or 0) for v in result.variants]
    seen += [(result.variants[r.variant], r.cold.value) for r in forecaster.rows(Scenario())]
    measured_mb_per_s = max(rate * v.dataset_bytes.value / SAMPLES / 1e6 for v, rate in seen)
    slower, measured, faster = (
        rates(forecaster, {"memory_bytes": memory_bytes, "storage_mb_per_s": speed})
        for speed in (measured_mb_per_s * share, None, measured_mb_per_s / share * 1.000001)
    )
    assert is_no_lower(measured, slower)
    assert is_no_lower(faster, measured)
