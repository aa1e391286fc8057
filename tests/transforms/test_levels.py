"""The simple changes of levels and colours, against torchvision's in each form that it takes."""

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision import transforms as v1
from torchvision.transforms import v2

import loaders
from loaders import Loader, LoaderError
from loaders import transforms as T
from loaders.transforms.forms import FLOATS, PIL, TENSOR
from loaders.transforms.translations.registry import counterparts
from tests.support import photo, write
from tests.transforms.comparing import assert_same_outcomes, likeness, our_results, their_results

IMAGE = photo(45, 61).point(lambda level: 20 + level * 3 // 4)
CHANGES = [
    ("RandomSolarize", {"threshold": 128}),
    ("RandomSolarize", {"threshold": 100.5}),
    ("RandomInvert", {}),
    ("RandomPosterize", {"bits": 3}),
    ("RandomAutocontrast", {}),
    ("RandomEqualize", {}),
    ("RandomAdjustSharpness", {"sharpness_factor": 2}),
    ("RandomAdjustSharpness", {"sharpness_factor": 0}),
]


def largest_difference(theirs, form):
    """How many levels our counterpart's result is from theirs."""
    tensor = v2.functional.pil_to_tensor(IMAGE)
    result = theirs({PIL: IMAGE, TENSOR: tensor, FLOATS: tensor / 255}[form])
    expected = v2.functional.pil_to_tensor(result) if form == PIL else result
    expected = expected * 255 if form == FLOATS else expected.float()
    ours = counterparts(theirs, form)
    assert all(transform.commutes_with_scaling for transform in ours)
    return (loaders.transform(np.asarray(IMAGE), ours) - expected).abs().max()


@pytest.mark.parametrize("form", [PIL, TENSOR])
@pytest.mark.parametrize("version", [v1, v2])
@pytest.mark.parametrize(("name", "arguments"), CHANGES)
def test_a_change_gives_torchvisions_levels(name, arguments, version, form):
    rounds_otherwise = form == TENSOR and name in ("RandomAutocontrast", "RandomAdjustSharpness")
    assert largest_difference(getattr(version, name)(**arguments, p=1), form) <= rounds_otherwise


@pytest.mark.parametrize(
    "theirs",
    [
        v1.RandomSolarize(0.5, 1),
        v2.RandomSolarize(128 / 255, 1),
        v2.RandomSolarize(0.4, 1),
        v1.RandomInvert(1),
        v2.RandomPosterize(3, 1),
        v2.RandomAutocontrast(1),
        v2.RandomEqualize(1),
        v2.RandomAdjustSharpness(2, 1),
        v1.ColorJitter(brightness=(1.4, 1.4)),
        v1.ColorJitter(contrast=(1.4, 1.4)),
        v2.ColorJitter(saturation=(1.4, 1.4)),
        v2.ColorJitter(hue=(0.1, 0.1)),
        v2.Grayscale(),
        v1.RandomGrayscale(1),
    ],
    ids=repr,
)
def test_on_floats_it_differs_only_by_rounding(theirs):
    assert largest_difference(theirs, FLOATS) < 1.5


@pytest.mark.parametrize(
    "theirs",
    [
        v2.RandomChannelPermutation(),
        v2.RandomPhotometricDistort(),
        v2.RandomPhotometricDistort((0.5, 0.7), (2, 3), (0, 3), (0.1, 0.3), p=0.8),
    ],
    ids=lambda theirs: type(theirs).__name__,
)
def test_a_change_of_colours_draws_as_torchvision_does(theirs):
    image = IMAGE.resize((16, 12))
    ours = our_results(counterparts(theirs, PIL), image, 3000)
    assert likeness(ours, their_results(theirs, image, 3000), image, levels=1) > 1e-3


def test_a_distortion_has_torchvisions_outcomes():
    theirs = v2.RandomPhotometricDistort((1.2, 1.2), (2, 2), (2, 2), (0.2, 0.2), p=1)
    ours = our_results(counterparts(theirs, FLOATS), IMAGE, 100)
    on_floats = v2.Compose([v1.ToTensor(), theirs, lambda x: x.permute(1, 2, 0).numpy() * 255])
    assert_same_outcomes(ours, their_results(on_floats, IMAGE, 100), levels=7)


@pytest.mark.parametrize("ours", [T.RandomInvert(0.6), T.RandomGrayscale(0.6)], ids=repr)
def test_chances_multiply(tmp_path, ours):
    path = write([photo(4, 4)] * 1000, tmp_path / "a", write_mode="raw")
    [[plain]] = Loader(path, 1000)
    [[changed]] = Loader(path, 1000, transforms=[ours.with_chance(0.5)])
    count = int(torch.ne(plain, changed).flatten(1).any(1).sum())
    assert stats.binomtest(count, 1000, 0.3).pvalue > 0.01


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.RandomSolarize(float("nan")), "threshold"),
        (lambda: counterparts(v2.RandomSolarize(128), FLOATS), "threshold"),
        (lambda: T.RandomPosterize(9), "bits"),
        (lambda: T.RandomAdjustSharpness(-1), "sharpness_factor"),
        (lambda: T.RandomEqualize(2), "RandomEqualize's p"),
    ],
)
def test_a_bad_argument_is_named(make, message):
    with pytest.raises(LoaderError, match=message):
        make()
