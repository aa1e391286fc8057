"""Blurs against OpenCV, torchvision and Pillow."""

from functools import partial

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from torchvision.transforms.v2 import functional

from loaders.imaging.pixels import blur
from loaders.native import address_of
from tests.imaging.kernels import (
    SCRATCH,
    SIZES,
    by_channel,
    errors,
    in_place,
    noise,
    stays_within_working,
)

every_channel_count = pytest.mark.parametrize("channels", [1, 2, 3, 4])


def convolved(pixels, across, down, scratch=SCRATCH.address):
    across, down = (np.float32(weights / weights.sum()) for weights in (across, down))
    taps = (address_of(across), len(across), address_of(down), len(down))
    return in_place(blur.convolve, pixels, *taps, scratch)


@every_channel_count
@pytest.mark.parametrize("taps", [(1, 1), (3, 1), (1, 5), (7, 9), (41, 151)])
def test_any_weights_give_opencvs_pixels(channels, taps):
    across, down = map(np.random.default_rng(0).dirichlet, map(np.ones, taps))
    for size in SIZES:
        pixels = noise(*size, channels)
        wanted = cv2.sepFilter2D(np.float32(pixels), -1, across, down)
        assert abs(errors(convolved(pixels, across, down), wanted)).max() < 0.65


@pytest.mark.parametrize("taps", [3, 7, 21])
def test_equal_weights_are_opencvs_box_blur(taps):
    pixels = noise(75, 131, 3)
    wrong = errors(convolved(pixels, np.ones(taps), np.ones(taps)), cv2.blur(pixels, (taps, taps)))
    assert abs(wrong).max() <= 1
    assert abs(wrong.mean()) < 0.05


@pytest.mark.parametrize("sigma", [0.1, 0.3, 0.5, 1.0, 2.0, 9.0])
def test_gaussian_weights_give_torchvisions_blur(sigma):
    pixels = noise(75, 131, 3)
    weights = np.exp(-0.5 * (np.arange(-11, 12) / sigma) ** 2)
    wanted = functional.gaussian_blur(torch.from_numpy(pixels).permute(2, 0, 1), 23, sigma)
    wrong = errors(convolved(pixels, weights, weights), wanted.permute(1, 2, 0).numpy())
    assert abs(wrong).max() <= 1
    assert abs(wrong.mean()) < 0.01


@pytest.mark.parametrize("level", [0, 1, 254, 255])
def test_a_flat_colour_stays(level):
    pixels = np.full((20, 50, 3), level, np.uint8)
    assert (convolved(pixels, np.ones(301), np.hanning(23)) == level).all()


@every_channel_count
@pytest.mark.parametrize("radius", [0.0, 0.1, 0.5, 1.0, 1.42, 2.0, 7.3, 100.0])
def test_box_gaussian_is_pillows_blur(channels, radius):
    for size in SIZES:
        pixels = noise(*size, channels)
        wanted = by_channel(
            lambda plane: Image.fromarray(plane).filter(ImageFilter.GaussianBlur(radius)), pixels
        )
        got = in_place(blur.box_gaussian, pixels, radius, SCRATCH.address)
        assert np.array_equal(got, wanted)


@every_channel_count
@pytest.mark.parametrize("taps", [3, 151])
def test_blurs_stay_within_their_memory(channels, taps):
    for size in SIZES:
        pixels = noise(*size, channels)
        assert stays_within_working(partial(convolved, pixels, np.ones(taps), np.ones(taps)))
        assert stays_within_working(partial(in_place, blur.box_gaussian, pixels, taps / 2))
