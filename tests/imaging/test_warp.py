"""Warps, padding and transposing, against Pillow, OpenCV, torchvision and NumPy."""

import functools
import itertools
import math

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from loaders.imaging.pixels import warp
from loaders.imaging.resampling import axis
from tests.imaging.kernels import (
    SCRATCH,
    SIZES,
    Guarded,
    by_channel,
    compiled,
    errors,
    noise,
    stays_within_working,
)

FILL = (200, 30, 90, 255)
FILTERS = [axis.NEAREST, axis.BILINEAR, axis.BICUBIC, axis.LINEAR, axis.CUBIC]
OPENCV_BORDERS = {
    warp.CONSTANT: cv2.BORDER_CONSTANT,
    warp.EDGE: cv2.BORDER_REPLICATE,
    warp.REFLECT: cv2.BORDER_REFLECT_101,
    warp.SYMMETRIC: cv2.BORDER_REFLECT,
    warp.WRAP: cv2.BORDER_WRAP,
}
BORDERS = [*OPENCV_BORDERS, warp.CLIPPED, warp.FADED]
every_channel_count = pytest.mark.parametrize("channels", [1, 2, 3, 4])


def warped(pixels, size, matrix, filter, border, scratch=SCRATCH.address):
    source, target = Guarded(pixels), Guarded(noise(*size, pixels.shape[2], seed=1))
    to_x, to_y = (tuple(map(float, row)) for row in matrix)
    fill = int.from_bytes(bytes(FILL), "little")
    compiled(warp.warp)(source.picture, target.picture, to_x, to_y, filter, border, fill, scratch)
    assert np.array_equal(source.checked(), pixels)
    return target.checked()


def cases(channels, spread=1):
    """Images, with the size of an output and a matrix that shows them and their surroundings."""
    random = np.random.default_rng(channels)
    for size, output in itertools.product(SIZES, [(1, 1), (40, 53)]):
        linear = random.normal(0, spread, (2, 2))
        shift = np.flip(size) / 2 - linear @ np.flip(output) / 2 + random.normal(size=2)
        yield noise(*size, channels), output, np.column_stack([linear, shift])


def assert_agree(pairs, filter):
    wrong = np.concatenate([errors(*pair).ravel() for pair in pairs])
    assert np.mean(wrong != 0) < 0.005
    if filter != axis.NEAREST:  # There, rounding can pick a neighbour.
        assert abs(wrong).max() <= 1


@every_channel_count
@pytest.mark.parametrize(
    ("filter", "resample"),
    [(axis.NEAREST, Image.NEAREST), (axis.BILINEAR, Image.BILINEAR), (axis.BICUBIC, Image.BICUBIC)],
)
def test_clipped_warps_are_pillows(channels, filter, resample):
    def pillows(pixels, size, matrix):
        fills = iter(FILL)
        return by_channel(
            lambda plane: Image.fromarray(plane).transform(
                size[::-1], Image.AFFINE, matrix.ravel(), resample, fillcolor=next(fills)
            ),
            pixels,
        )

    pairs = [(warped(*case, filter, warp.CLIPPED), pillows(*case)) for case in cases(channels)]
    assert_agree(pairs, filter)


@every_channel_count
@pytest.mark.parametrize("border", OPENCV_BORDERS)
@pytest.mark.parametrize(
    ("filter", "flag"),
    [
        (axis.NEAREST, cv2.INTER_NEAREST),
        (axis.LINEAR, cv2.INTER_LINEAR),
        (axis.CUBIC, cv2.INTER_CUBIC),
    ],
)
def test_other_borders_are_opencvs(channels, border, filter, flag):
    def opencvs(pixels, size, matrix):
        between_centres = matrix.copy()
        between_centres[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5
        flags, fills = flag | cv2.WARP_INVERSE_MAP, iter(FILL)
        return by_channel(  # OpenCV is less exact with two channels.
            lambda plane: cv2.warpAffine(
                plane, between_centres, size[::-1], None, flags, OPENCV_BORDERS[border], next(fills)
            ),
            pixels,
        )

    # OpenCV's cubic stops repeating the image some way outside it.
    spread = 0.15 if filter == axis.CUBIC else 1
    pairs = [(warped(*case, filter, border), opencvs(*case)) for case in cases(channels, spread)]
    assert_agree(pairs, filter)


@every_channel_count
@pytest.mark.parametrize(
    ("filter", "mode"),
    [(axis.NEAREST, InterpolationMode.NEAREST), (axis.BILINEAR, InterpolationMode.BILINEAR)],
)
def test_faded_warps_are_torchvisions(channels, filter, mode):
    pairs = []
    for size, degrees in itertools.product(SIZES, [11.0, -127.0]):
        pixels = noise(*size, channels)
        tensor = torch.from_numpy(pixels).permute(2, 0, 1)
        wanted = functional.affine(tensor, degrees, [0, 0], 0.8, [0, 0], mode, FILL[:channels])
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        linear, centre = np.array([[cos, sin], [-sin, cos]]) / 0.8, np.flip(size) / 2
        matrix = np.column_stack([linear, centre - linear @ centre])
        got = warped(pixels, size, matrix, filter, warp.FADED)
        pairs.append((got, wanted.permute(1, 2, 0).numpy()))
    assert_agree(pairs, filter)


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("border", BORDERS)
def test_the_identity_changes_nothing(filter, border):
    pixels = noise(17, 33, 3)
    assert np.array_equal(warped(pixels, (17, 33), np.eye(2, 3), filter, border), pixels)


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("border", BORDERS)
def test_wild_matrices_show_only_the_image_and_the_fill(filter, border):
    random = np.random.default_rng(0)
    entries = [0, 0, 1, -0.3, 2.0**31, -(2.0**63), 1e18, 1e300, math.inf, -math.inf, math.nan]
    for size in SIZES * 10:
        pixels = np.full((*size, 3), FILL[:3], np.uint8)
        got = warped(pixels, (5, 19), random.choice(entries, (2, 3)), filter, border)
        if border != warp.FADED:  # That darkens the edge.
            assert (got == FILL[:3]).all()


@every_channel_count
@pytest.mark.parametrize("filter", FILTERS[:3])
def test_warps_stay_within_their_memory(channels, filter):
    for case, border in itertools.product(cases(channels), BORDERS):
        assert stays_within_working(functools.partial(warped, *case, filter, border))


@every_channel_count
@pytest.mark.parametrize("size", [*SIZES, (8, 8), (131, 75)])
def test_transposing(channels, size):
    pixels = noise(*size, channels)
    source, target = Guarded(pixels), Guarded(noise(*size[::-1], channels, seed=1))
    compiled(warp.transpose)(source.picture, target.picture)
    assert np.array_equal(target.checked(), pixels.swapaxes(0, 1))


@every_channel_count
@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("margins", [((0, 0), (0, 0)), ((1, 2), (3, 0)), ((20, 7), (11, 40))])
def test_padding_is_numpys(channels, mode, margins):
    (top, _), (left, _) = margins
    for size in SIZES:
        pixels = noise(*size, channels)
        wanted = np.pad(pixels, (*margins, (0, 0)), mode)
        source, target = Guarded(pixels), Guarded(np.zeros_like(wanted))
        compiled(warp.pad)(source.picture, top, left, getattr(warp, mode.upper()), target.picture)
        assert np.array_equal(target.checked(), wanted)
