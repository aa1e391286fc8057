"""GaussianBlur against torchvision's."""

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision import transforms as v1
from torchvision.transforms import v2

import loaders
from loaders import LoaderError
from loaders import transforms as T
from loaders.loading.single import transform_batch
from loaders.transforms.compiler.checking import checked_chain
from tests.support import largest_difference, photo


@pytest.mark.parametrize("library", [v1, v2])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
@pytest.mark.parametrize(
    ("size", "sigma"), [(23, 0.1), (23, 0.7), (23, 2.0), (9, 5.0), ((3, 11), 2.0), ((7, 1), 1.0)]
)
def test_a_fixed_sigma_gives_torchvisions_pixels(library, mode, size, sigma):
    theirs = library.GaussianBlur(size, sigma)
    assert checked_chain([theirs]) == (T.GaussianBlur(size, sigma),)
    image = photo(37, 53, mode)
    found = loaders.transform(image, [theirs], channels=len(mode))
    expected = v2.functional.pil_to_tensor(theirs(image))
    assert largest_difference(found, expected) <= 1
    assert abs(found.float().mean() - expected.float().mean()) < 0.05


def test_the_sigma_and_the_chance_are_drawn_as_torchvision_draws_them():
    theirs = v2.RandomApply([v2.GaussianBlur(9, (0.4, 2))], 0.7)
    image = torch.zeros(1, 11, 11, dtype=torch.uint8)
    image[0, 5, 5] = 255
    found = transform_batch([image] * 2000, [theirs], 0, 1)[:, 0, 5, 5]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        expected = [int(theirs(image)[0, 5, 5]) for _ in found]
    assert stats.ks_2samp(np.asarray(found), expected).pvalue > 0.001


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((4,), "kernel_size must be odd"),
        ((257,), "kernel_size must be a whole number from 1 to 255"),
        ((3, 0), "sigma must be a number"),
        ((3, (2, 1)), r"sigma must be \(low, high\)"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(LoaderError, match=message):
        T.GaussianBlur(*arguments)
