"""The cubic filters and those of OpenCV, on raw pixels and on a JPEG's planes."""

import io

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from loaders.imaging.resampling import axis
from loaders.imaging.resampling.resizing import empty_pixels, resize_image
from tests.imaging.baseline import SUBSAMPLINGS, jpeg
from tests.imaging.kernels import SIZES, Renderer, errors, noise
from tests.support import psnr_db

OUTPUTS = [(1, 1), (5, 3), (32, 33), (150, 97)]
OPENCV_FLAGS = {axis.LINEAR: cv2.INTER_LINEAR, axis.CUBIC: cv2.INTER_CUBIC}


def resized(pixels, size, filter):
    source = empty_pixels(*pixels.shape)
    source[...] = pixels
    return resize_image(source, size, pixels.shape[:2], filter)


def by_library(pixels, size, filter):
    if filter == axis.BICUBIC:
        return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.BICUBIC))
    return cv2.resize(pixels, size[::-1], interpolation=OPENCV_FLAGS[filter])


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("filter", OPENCV_FLAGS)
@pytest.mark.parametrize("output", OUTPUTS)
def test_raw_pixels_are_resized_as_by_opencv(channels, filter, output):
    for size in SIZES:
        pixels = noise(*size, channels)
        if filter == axis.CUBIC:  # OpenCV does not clip the overshoot between its two passes.
            pixels = pixels // 2 + 64
        wrong = errors(resized(pixels, output, filter), by_library(pixels, output, filter))
        assert abs(wrong).max() <= 1


@pytest.mark.parametrize("output", OUTPUTS)
def test_linear_is_torchs_bilinear_without_antialiasing(output):
    pixels = noise(75, 131, 3)
    batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].float()
    wanted = torch.nn.functional.interpolate(batch, output, mode="bilinear", antialias=False)
    got = resized(pixels, output, axis.LINEAR)
    assert abs(errors(got, wanted[0].permute(1, 2, 0).numpy())).max() < 1.05


def crop_scores_db(data, filter, output, crops):
    """The PSNR of random resized crops of a JPEG, against Pillow's pixels resized by a library."""
    pixels = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    random, renderer = np.random.default_rng(len(data)), Renderer()
    for _ in range(crops):
        sides = random.integers(np.add(pixels.shape[:2], 2) // 3, pixels.shape[:2], endpoint=True)
        top, left = random.integers(pixels.shape[:2] - sides, endpoint=True)
        wanted = by_library(pixels[top : top + sides[0], left : left + sides[1]], output, filter)
        yield psnr_db(renderer.crop(data, (top, left, *sides), output, filter), wanted)


@pytest.mark.parametrize("filter", [axis.BICUBIC, *OPENCV_FLAGS])
@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
@pytest.mark.parametrize("size", [(1, 5), (7, 6), (75, 131), (401, 300)])
def test_planes_give_nearly_the_pixels_of_rgb(filter, subsampling, size):
    for output in [(9, 8), (64, 65)]:
        assert min(crop_scores_db(jpeg(size, subsampling), filter, output, 8)) > 40


@pytest.mark.parametrize("filter", [axis.BICUBIC, *OPENCV_FLAGS])
def test_crops_of_imagenet_meet_the_fidelity_target(reference_data, filter):
    scores = [
        score
        for path in sorted((reference_data / "photos").glob("*/*"))
        if Renderer().takes(data := path.read_bytes())
        for score in crop_scores_db(data, filter, (224, 224), 1)
    ]
    assert len(scores) > 150
    assert np.median(scores) >= 48
    assert np.percentile(scores, 1) >= 41
