"""Pixel ops that blur, sharpen or add noise. Draw 0 decides whether each acts."""

import math
from collections.abc import Sequence

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture
from loaders.imaging.pixels import blur, filters, tones
from loaders.native import Struct, array_at, fill_bytes, kernel, reserve, store_f32
from loaders.transforms.kernels.pixel_op import Workspace, pixel_op
from loaders.transforms.kernels.rng import derive_key, uniform, uniform_in

MAX_TAPS = 255
"""The most weights along one axis. Those of both axes fit in a workspace's `spare`."""
REACH_SIGMAS = 3.5
"""How far a Gaussian reaches. All that lies beyond adds up to an eighth of a level at most."""
_TINY_SIGMA = 1e-9
_QUANTILE_BITS = 15
_QUANTILES = 1 << _QUANTILE_BITS
_QUANTILES_PER_KEY = 4


@pixel_op(probability="f8", across="i8", down="i8", sigma=("f8", 2))
def gaussian(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Blurs with a Gaussian of a random sigma, which is cut off at a fixed size."""
    if uniform(key, 0) < arguments.probability:
        sigma = uniform_in(arguments.sigma, key, 1)
        _blur_with_gaussian(image, sigma, arguments.across, arguments.down, workspace)
    return image


@pixel_op(probability="f8", sizes=("i8", 2), sigma=("f8", 2))
def sized_gaussian(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Blurs with a Gaussian of a random sigma and size. A size of 0 follows from the sigma."""
    if uniform(key, 0) < arguments.probability:
        sigma = uniform_in(arguments.sigma, key, 1)
        smallest, largest = arguments.sizes[0], arguments.sizes[1]
        size = smallest + int(uniform(key, 2) * (largest - smallest + 1))
        taps = (size if size else 2 * int(REACH_SIGMAS * sigma)) | 1
        _blur_with_gaussian(image, sigma, taps, taps, workspace)
    return image


@kernel
def _blur_with_gaussian(
    image: Picture, sigma: float, across_taps: int, down_taps: int, workspace: Workspace
) -> None:
    useful_taps = 2 * int(REACH_SIGMAS * sigma + 0.5) + 1
    across_taps, down_taps = min(across_taps, useful_taps), min(down_taps, useful_taps)
    if across_taps * down_taps > 1:
        across, down = workspace.spare, workspace.spare + 4 * MAX_TAPS
        _write_gaussian(across, across_taps, sigma)
        _write_gaussian(down, down_taps, sigma)
        blur.convolve(image, across, across_taps, down, down_taps, workspace.scratch)


@kernel
def _write_gaussian(address: int, taps: int, sigma: float) -> None:
    weights = array_at(address, taps, np.float32)
    total = 0.0
    for n in range(taps):
        weights[n] = math.exp(-0.5 * ((n - taps // 2) / sigma) ** 2)
        total += weights[n]
    for n in range(taps):
        weights[n] /= total


@kernel
def _odd_size(sizes: Sequence[int], key: int) -> int:
    """Draw 1, as one of the odd numbers from one odd size to another."""
    return sizes[0] + 2 * int(uniform(key, 1) * ((sizes[1] - sizes[0]) // 2 + 1))


@pixel_op(probability="f8", sizes=("i8", 2))
def box(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Blurs with the mean of a square of a random size."""
    if uniform(key, 0) < arguments.probability:
        size = _odd_size(arguments.sizes, key)
        weights = workspace.spare
        for n in range(size):
            store_f32(weights + 4 * n, 1 / size)
        blur.convolve(image, weights, size, weights, size, workspace.scratch)
    return image


@pixel_op(probability="f8", sizes=("i8", 2))
def median(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Blurs with the median of a square of a random size."""
    if uniform(key, 0) < arguments.probability:
        filters.median(image, _odd_size(arguments.sizes, key), workspace.scratch)
    return image


@pixel_op(probability="f8", sizes=("i8", 2), shifts="?", degrees=("f8", 2), direction=("f8", 2))
def motion(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Blurs with the mean of the pixels on a random line through a square of a random size."""
    if uniform(key, 0) >= arguments.probability:
        return image
    size = _odd_size(arguments.sizes, key)
    radius = size // 2
    angle = math.radians(uniform_in(arguments.degrees, key, 2))
    direction = uniform_in(arguments.direction, key, 3)
    start = -radius * (1 - max(direction, 0.0))
    end = radius * (1 + min(direction, 0.0))
    shift_x = (uniform(key, 4) - 0.5) * radius * arguments.shifts
    shift_y = (uniform(key, 5) - 0.5) * radius * arguments.shifts

    address = reserve(workspace.scratch, buffers.HELD, 4 * size * size)
    fill_bytes(address, 0, 4 * size * size)
    weights = array_at(address, size * size, np.float32)
    points = 0
    for n in range(size):
        along = n * ((end - start) / (size - 1)) + start
        x = min(max(int(np.rint(radius + math.cos(angle) * along + shift_x)), 0), size - 1)
        y = min(max(int(np.rint(radius + math.sin(angle) * along + shift_y)), 0), size - 1)
        points += weights[y * size + x] == 0  # A pixel that is hit twice counts once.
        weights[y * size + x] = 1
    for n in range(size * size):
        weights[n] /= points
    filters.correlate(image, address, size, workspace.scratch)
    return image


@pixel_op(probability="f8", alpha=("f8", 2), lightness=("f8", 2))
def sharpen(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Mixes the image with a sharpened one, by a random share."""
    if uniform(key, 0) < arguments.probability:
        alpha = uniform_in(arguments.alpha, key, 1)
        centre = 1 - alpha + alpha * (8 + uniform_in(arguments.lightness, key, 2))
        for n in range(9):
            store_f32(workspace.spare + 4 * n, centre if n == 4 else -alpha)
        filters.correlate(image, workspace.spare, 3, workspace.scratch)
    return image


@pixel_op(probability="f8", deviation=("f8", 2), mean=("f8", 2), per_channel="?")
def add_noise(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
    """Adds Gaussian noise, whose mean and standard deviation are random shares of 255."""
    if uniform(key, 0) >= arguments.probability:
        return image
    levels = array_at(image.address, tones.level_count(image), np.uint8)
    count = len(levels) if arguments.per_channel else image.height * image.width
    keys = -(-count // _QUANTILES_PER_KEY)
    address = reserve(workspace.scratch, buffers.WORKING, 2 * _QUANTILES + 8 * keys)
    quantiles = array_at(address, _QUANTILES, np.int16)
    deviation = 255 * uniform_in(arguments.deviation, key, 1)
    _write_quantiles(quantiles, 255 * uniform_in(arguments.mean, key, 2), deviation)

    noise = array_at(address + 2 * _QUANTILES, _QUANTILES_PER_KEY * keys, np.int16)
    for n in range(keys):
        bits = derive_key(key, 3 + n)
        for part in range(_QUANTILES_PER_KEY):
            rank = (bits >> (_QUANTILE_BITS * part)) & (_QUANTILES - 1)
            noise[np.uint64(_QUANTILES_PER_KEY * n + part)] = quantiles[rank]
    if count == len(levels):
        for n in range(count):
            levels[n] = tones.to_level(np.float32(levels[n]) + np.float32(noise[n]))
    else:
        for c in range(image.channels):
            for n in range(count):
                at = np.uint64(n * image.channels + c)
                levels[at] = min(max(np.int64(levels[at]) + noise[n], 0), 255)
    return image


@kernel
def _write_quantiles(quantiles: np.ndarray, mean: float, deviation: float) -> None:
    """Lists the quantiles of a Gaussian that is rounded towards 0, and kept within 255 of it."""
    first = 0
    for amount in range(-255, 256):
        # The margin puts a whole number that has no deviation on the right side of its bound.
        bound = amount + 1 - 1e-6 if amount >= 0 else amount + 1e-6
        share = 0.5 * math.erfc((mean - bound) / (max(deviation, _TINY_SIGMA) * math.sqrt(2)))
        end = _QUANTILES if amount == 255 else int(share * _QUANTILES + 0.5)
        for n in range(first, end):
            quantiles[np.uint64(n)] = amount
        first = end
