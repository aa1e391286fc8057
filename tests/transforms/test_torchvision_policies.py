"""AutoAugment and AugMix against torchvision's: the pixels of operations, and what is drawn."""

import numpy as np
import pytest
from torchvision import transforms as v1
from torchvision.transforms import v2

from loaders import LoaderError
from loaders import transforms as T
from loaders.transforms.adapters.to_torchvision import TorchvisionBaseline
from loaders.transforms.forms import PIL
from loaders.transforms.translations.registry import counterparts
from tests.support import photo
from tests.transforms.comparing import assert_same_outcomes, likeness, our_results, their_results

IMAGE = photo(150, 190).resize((31, 27)).point(lambda level: 10 + level * 7 // 8)
DRAWS = 2000
UNLIKELY = 1e-3
MODES = v1.InterpolationMode


def both_results(theirs, count):
    return our_results(counterparts(theirs, PIL), IMAGE, count), their_results(theirs, IMAGE, count)


@pytest.mark.parametrize("magnitude", [0, 3, 6, 8, 9])
@pytest.mark.parametrize("name", v2.AutoAugment._AUGMENTATION_SPACE)
def test_an_operation_gives_torchvisions_pixels(name, magnitude):
    theirs = v1.AutoAugment(interpolation=MODES.BICUBIC, fill=(9, 99, 199))
    has_magnitude = name not in ("AutoContrast", "Equalize", "Invert")
    theirs.policies = [[(name, 1, magnitude if has_magnitude else None)]]
    # A shear of 0.2 puts some pixels exactly on the edge, and torchvision's is a float32.
    assert_same_outcomes(*both_results(theirs, 16), stray_share=0.01 * name.startswith("Shear"))


@pytest.mark.parametrize("version", [v1, v2])
@pytest.mark.parametrize("policy", list(v1.AutoAugmentPolicy))
def test_a_published_policy_is_known_by_its_name(policy, version):
    assert counterparts(version.AutoAugment(policy), PIL) == [T.AutoAugment(policy.value)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("theirs", "levels"),
    [
        (v1.AutoAugment(), 0.5),
        (v2.AutoAugment(v2.AutoAugmentPolicy.CIFAR10, fill=128), 0.5),
        (v2.AutoAugment(v2.AutoAugmentPolicy.SVHN, MODES.BILINEAR), 0.5),
        (v1.RandAugment(interpolation=MODES.BICUBIC), 0.5),
        (v1.AugMix(), 0.7),
        (v2.AugMix(10, 1, 1, 0.5, all_ops=False, fill=200), 0.7),
        (v2.AugMix(6, 2, 3, 4.0, interpolation=MODES.NEAREST), 0.7),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_policy_draws_as_torchvision_does(theirs, levels):
    assert likeness(*both_results(theirs, DRAWS), IMAGE, levels) > UNLIKELY
    assert TorchvisionBaseline(counterparts(theirs, PIL))(IMAGE)[0].shape == (3, 27, 31)


@pytest.mark.slow
@pytest.mark.parametrize("fill", [None, 200])
def test_augmix_blends_in_torchvisions_operations(fill):
    """So high an alpha makes each result half the image, and half one operation's result."""
    ours, theirs = both_results(v2.AugMix(4, 1, 1, 1e6, fill=fill), 1200)
    ours, theirs = (np.unique(results, axis=0) for results in (ours, theirs))
    strays = [(np.abs(theirs - one) > 2).mean(1).min() for one in ours[:: len(ours) // 150 + 1]]
    assert max(strays) < 0.01


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.AutoAugment("cifar"), "cifar10"),
        (lambda: T.AutoAugment([[("Rotate", 1, 10)]]), "magnitude .* from 0 to 9"),
        (lambda: T.AugMix(11), "severity"),
        (lambda: T.AugMix(interpolation="bicubic"), "interpolation"),
        (lambda: counterparts(v2.AugMix(fill={"others": 3}), PIL), "fill"),
    ],
)
def test_a_bad_argument_is_named(make, message):
    with pytest.raises(LoaderError, match=message):
        make()
