"""Which setting matters most."""

import pytest

from tests.made_up import JPG, made_up_study


def influences_of(variants, **options):
    study = made_up_study(variants=[(None, 110, None, 500), *variants], **options)
    return {found.setting: found for found in study.recommend().internal_summary.influences()}


def test_each_setting_is_compared_with_the_others_held_equal():
    small = {"max_short_side": 256}
    found = influences_of(
        [
            (JPG, 60, 40, 1000),
            (JPG | small, 20, 36, 5000),
            (JPG | small | {"jpeg_quality": 50}, 10, 30, 6000),
        ],
        noise=0,
    )
    assert list(found) == ["max_short_side", "num_workers", "jpeg_quality"]
    expected = [(256, None, 5, 1 / 3), (4, 1, 4, 1), (50, 90, 1.2, 0.5)]
    for influence, (faster, slower, *ratios) in zip(found.values(), expected, strict=True):
        assert (influence.faster, influence.slower, influence.is_clear) == (faster, slower, True)
        assert [influence.speed_ratio, influence.size_ratio] == pytest.approx(ratios, rel=0.02)


def test_a_difference_within_the_noise_is_not_clear():
    found = influences_of(
        [(JPG, 60, 40, 1000), (JPG | {"jpeg_quality": 75}, 40, 36, 1000)], noise=0.2
    )
    assert (found["jpeg_quality"].is_clear, found["num_workers"].is_clear) == (False, True)
