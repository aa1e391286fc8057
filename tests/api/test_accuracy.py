"""The accuracy check, on data whose classes are made to survive storing, or not to."""

import numpy as np
import pytest
import torch
from PIL import Image

import workbench as wb
from loaders import LoaderError
from loaders import transforms as T
from tests.made_up import VARIANTS, made_up_study
from tests.support import VAL
from workbench.measuring.quality import probe
from workbench.measuring.quality.features import Backbone
from workbench.results.accuracy import Accuracy
from workbench.results.base import Estimate

BLURRED = {"write_mode": "raw", "max_short_side": 4}
FINE = {"jpeg_quality": 98}


def stripes(count):
    """Noisy images whose class is the direction of their fine stripes."""
    rng = np.random.default_rng(0)
    pattern = np.tile([60, 190], (16, 8))
    for number in range(count):
        pixels = (pattern.T if number % 2 else pattern) + rng.normal(0, 10, (16, 16))
        yield Image.fromarray(pixels.astype(np.uint8)).convert("RGB"), number % 2


def planned(data, **options):
    options = {"transforms": [T.Resize((16, 16))], "sample_size": 4} | options
    return wb.sweep(data, start=False, **options)


@pytest.mark.slow
def test_storage_that_loses_the_classes_is_flagged_and_one_that_keeps_them_is_cleared(tmp_path):
    study = planned(list(stripes(400)), save=tmp_path / "study.json")
    lossless = {"write_mode": "raw"}
    check = study.check_accuracy(
        torch.nn.Flatten(), storage=[BLURRED, FINE, lossless], progress=False
    )
    assert check.verdicts == {"raw short 4": "flagged", "jpg q98": "cleared", "raw": "cleared"}
    row = check.to_frame().loc["raw short 4"]
    assert (row.images, row.original_accuracy) == (400, 1)
    assert (
        row.change_on_originals_low < row.change_on_originals < row.change_on_originals_high < -0.3
    )
    assert all("FFHQ" in text for text in (repr(check), check._repr_html_()))
    assert len(wb.load(tmp_path / "study.json")._result.accuracy) == 3
    assert "not a full training run" in repr(check)


def test_a_small_sample_is_said_to_be_too_small():
    check = planned(list(stripes(30))).check_accuracy(
        torch.nn.Flatten(), storage=FINE, progress=False
    )
    assert check.verdicts == {"jpg q98": "undecided"}
    assert "30 images are too few to tell" in repr(check)


def test_a_saved_study_is_not_checked_on_other_data(tmp_path):
    study = wb.load(planned(list(stripes(30))).save(tmp_path / "study.json"))
    options = {"storage": FINE, "progress": False}
    with pytest.raises(LoaderError, match="the data has changed"):
        study.check_accuracy(torch.nn.Flatten(), source=list(stripes(30))[::-1], **options)
    check = study.check_accuracy(torch.nn.Flatten(), source=list(stripes(30)), **options)
    assert check.to_frame().images.tolist() == [30]


def test_features_that_know_nothing_clear_nothing():
    study = planned(list(stripes(400)))
    check = study.check_accuracy(lambda x: torch.ones(len(x), 3), storage=BLURRED, progress=False)
    assert check.verdicts == {"raw short 4": "undecided"}
    assert "where guessing gives 50%" in repr(check)


def test_a_classifiers_features_are_those_before_its_last_layer_and_it_is_left_as_it_was():
    layers = [torch.nn.Flatten(), torch.nn.Linear(48, 7), torch.nn.BatchNorm1d(7)]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(7, 2))
    crops = [Image.new("RGB", (4, 4), 10 * n) for n in range(20)]
    assert Backbone.of(model, []).features(crops).shape == (20, 7)
    assert (model.training, layers[2].num_batches_tracked, model[3]._forward_hooks) == (True, 0, {})


def test_no_image_is_scored_by_a_probe_that_was_fitted_on_it():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(200, 1000)), np.arange(200) % 2
    assert probe.correct_shares(noise, [noise], labels, 0).mean() < 0.62


def test_the_intervals_cover_a_known_change_95_times_in_100():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(2000):
        differences = rng.choice([-1, 0, 1], 300, p=[0.04, 0.94, 0.02])
        change = probe.paired_change(differences, np.zeros(300))
        covered.append(change.low < -0.02 < change.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def checked(write, low, high):
    change = Estimate(value=(low + high) / 2, low=low, high=high)
    return Accuracy(
        write=write,
        model="a model",
        images=1000,
        classes=5,
        guessing_accuracy=0.2,
        original_accuracy=0.9,
        change_on_stored=Estimate(value=0, low=-0.005, high=0.005),
        change_on_originals=change,
        is_identical=False,
    )


def test_recommendations_follow_the_check(tmp_path):
    study = made_up_study()
    usual, coarse = VARIANTS[2][0], VARIANTS[3][0]
    assert study.recommend().write == usual
    assert "run the accuracy check" in repr(study.recommend())

    def with_checks(*checks):
        return wb.Study(study._result.model_copy(update={"accuracy": list(checks)}))

    cleared = with_checks(checked(coarse, -0.008, 0.004))
    assert cleared.recommend().write == coarse
    assert cleared.recommend(min_psnr_db=33).write == usual
    assert with_checks(checked(coarse, -0.03, 0.01)).recommend().write == usual
    flagged = with_checks(checked(usual, -0.05, -0.01))
    assert flagged.recommend().write == VARIANTS[1][0]
    assert "lost accuracy" in flagged.pick(8).reason
    page = flagged.report(tmp_path / "report.html", private=True).read_text()
    assert all(text in page for text in ("-3.0 (-5.0 to -1.0)", "Flagged", "FFHQ"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (VAL, {}, "no results to shortlist"),
        (VAL, {"storage": "jpg"}, "list of dicts"),
        (VAL, {"storage": {"quality": 5}}, "jpeg_quality"),
        (VAL, {"storage": FINE, "model": 3}, "torch module or a timm name"),
        (VAL, {"storage": FINE, "model": "no-such-model"}, "could not fetch"),
        (VAL, {"storage": FINE, "model": lambda x: 1 / 0}, "ZeroDivisionError"),
        (VAL / "cat", {"storage": FINE}, "one class for each image"),
        (list(stripes(8)), {"storage": FINE}, "2 classes or more with 5 images"),
    ],
)
def test_bad_requests(data, options, message):
    with pytest.raises(LoaderError, match=message):
        planned(data).check_accuracy(progress=False, **options)


@pytest.mark.slow
def test_a_pretrained_resnet_flags_ruined_flowers_and_clears_the_originals(reference_data):
    try:
        Backbone.of(None, [])
    except LoaderError:
        pytest.skip("the pretrained model cannot be fetched")
    study = wb.sweep(reference_data / "flowers", sample_size=4, start=False)
    storage = [{"jpeg_quality": 10, "max_short_side": 64}, {"write_mode": "original"}]
    check = study.check_accuracy(storage=storage, progress=False)
    assert list(check.verdicts.values()) == ["flagged", "cleared"]
