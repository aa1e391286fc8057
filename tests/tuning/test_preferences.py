"""What is recommended unasked, and under each preference."""

import pickle

import pytest

import workbench as wb
from loaders import LoaderError
from tests.made_up import JPG, VARIANTS, made_up_study

SOURCE, UNCAPPED, CAPPED, COARSE, RAW = (write for write, *_ in VARIANTS)
ORIGINAL = {"write_mode": "original"}


@pytest.mark.parametrize(
    ("goal", "write"),
    [
        ({}, CAPPED),
        ({"prefer": "fastest"}, RAW),
        ({"prefer": "smallest"}, CAPPED),
        ({"prefer": "lossless"}, SOURCE),
        ({"prefer": "faithful"}, SOURCE),
        ({"min_psnr_db": 25}, COARSE),
        ({"min_psnr_db": 33, "max_bytes": 300e9}, RAW),
        ({"max_bytes": 300e9}, CAPPED),
        ({"prefer": "smallest", "min_psnr_db": 25}, COARSE),
        ({"prefer": "fastest", "demand": 400}, RAW),
        ({"prefer": "smallest", "demand": 400}, CAPPED),
    ],
)
def test_each_preference(goal, write):
    recommendation = made_up_study().recommend(**goal)
    assert (recommendation.write, recommendation.qualifies) == (write, True)


def test_the_other_choices_stand_beside_it(tmp_path):
    recommendation = made_up_study().recommend()
    others = {name: other.write for name, other in recommendation.alternatives.items()}
    assert others == {"fastest": RAW, "smallest": CAPPED, "lossless": SOURCE}
    assert "fastest: raw pixels, shorter side 256 px" in repr(recommendation)
    assert (
        "<b>Lossless</b>\n    <span>Unconverted"
        in recommendation.report(tmp_path / "report.html").read_text()
    )


@pytest.mark.parametrize(("gigabytes", "write"), [(120, JPG), (122, None)])
def test_unasked_the_data_may_grow_by_a_tenth(gigabytes, write):
    assert (
        made_up_study(variants=[VARIANTS[0], (JPG, gigabytes, 45, 900)]).recommend().write == write
    )


@pytest.mark.parametrize("demand", [None, 400, 1e6])
@pytest.mark.parametrize(("rate", "noise"), [(515, 0.001), (530, 0.15)])
def test_nothing_is_converted_for_a_gain_within_the_noise(demand, rate, noise):
    study = made_up_study(variants=[VARIANTS[0], (ORIGINAL, 109, None, rate)], noise=noise)
    assert study.recommend(demand).write is None


def test_a_demand_that_only_a_larger_copy_meets_gets_it_with_the_reason():
    recommendation = made_up_study().recommend(demand=10_000)
    assert (recommendation.write, recommendation.qualifies) == (RAW, True)
    assert recommendation.reason.startswith("No setting that is no larger than the source")


def test_the_smallest_stays_the_smallest_under_a_demand_that_nothing_meets():
    others = made_up_study().recommend(demand=1e6).alternatives
    assert (others["smallest"].write, others["smallest"].qualifies) == (CAPPED, False)


def test_lossless_says_when_there_is_none():
    study = made_up_study()
    study._result.survey.problems = {1: ("a.jpg", "empty")}
    recommendation = study.recommend(prefer="lossless")
    assert not recommendation.qualifies
    assert "lossless" not in recommendation.alternatives


def test_a_goal_remembers_whether_its_floor_was_asked_for(tmp_path):
    study = made_up_study(variants=[VARIANTS[0], (JPG, 50, 35, 2000)])
    for goal, write in ((wb.Goal(), None), (wb.Goal(min_psnr_db=33), JPG)):
        study.goal = pickle.loads(pickle.dumps(goal))
        again = wb.load(study.save(tmp_path / "study.json"))
        assert (again.goal.min_psnr_db, again.recommend().write) == (33, write)
    with pytest.raises(LoaderError, match="Did you mean 'fastest'"):
        study.recommend(prefer="fast")


def test_a_lossless_setting_wins_over_a_faithful_one_of_about_its_size():
    variants = [(None, 110, None, 10), (JPG, 108, 53, 2000), (ORIGINAL, 112, None, 2000)]
    assert made_up_study(variants=variants).recommend(demand=1000).write == ORIGINAL


def test_a_loader_without_workers_never_keeps_the_trainer_busy():
    study = made_up_study()
    for candidate in study._result.candidates:
        if candidate.num_workers == 1:
            candidate.load["num_workers"] = 0
    assert study.recommend(demand=10).load["num_workers"] == 2
