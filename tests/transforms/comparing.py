"""Comparing the results of a random transform with those of the library that it comes from."""

import random

import numpy as np
import torch
from scipy import stats

from loaders.loading.single import transform_batch


def our_results(transforms, image, count):
    """The results for `count` samples that all are this PIL image, as rows of levels."""
    batch = transform_batch([np.asarray(image)] * count, transforms, 0, len(image.getbands()))
    return batch.permute(0, 2, 3, 1).reshape(count, -1).numpy().astype(float)


def their_results(function, image, count):
    """The same for a function of a PIL image, with the global generators seeded."""
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    return np.stack([np.asarray(function(image), float).ravel() for _ in range(count)])


def assert_same_outcomes(ours, theirs, levels=1, stray_share=0.0):
    """Each result of either must be one of the other's.

    They may differ by `levels`, and in a `stray_share` of the values by more.
    """
    ours, theirs = np.unique(ours, axis=0), np.unique(theirs, axis=0)
    strays = np.array([(np.abs(theirs - one) > levels).mean(1) for one in ours])
    assert max(strays.min(0).max(), strays.min(1).max()) <= stray_share


def likeness(ours, theirs, image, levels=0.5):
    """The lowest p-value of Kolmogorov and Smirnov's test over several measures of the results.

    A measure may be off by `levels`, since rounding would otherwise part equal outcomes.
    """
    lowest = 1.0
    for first, second in zip(_measures(ours, image), _measures(theirs, image), strict=True):
        above = stats.ks_2samp(first + levels, second, alternative="greater", method="asymp")
        below = stats.ks_2samp(first - levels, second, alternative="less", method="asymp")
        lowest = min(lowest, above.pvalue, below.pvalue)
    return lowest


def _measures(results, image):
    """Levels, sharpness, distance from the original, and the means of parts that warps empty."""
    original = np.asarray(image, float)
    results = results.reshape(-1, *original.shape)
    across = (results[:, :, 1:] - results[:, :, :-1], results - original)
    parts = (results, results[:, :3], results[:, :, :3], results[:, -4:, -4:], results[..., 0])
    for values in (*parts, *map(np.abs, across)):
        yield values.reshape(len(results), -1).mean(1)
    yield results.reshape(len(results), -1).std(1)
