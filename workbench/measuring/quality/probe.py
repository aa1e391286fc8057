"""A cross-validated linear probe, and the interval of a difference between two of them."""

import math

import numpy as np
from scipy import linalg

from workbench.results.base import Estimate

_FOLDS = 5
_REPEATS = 6
_RIDGE = 0.3
"""The penalty on the weights, for features that are centred and of about unit length."""
_Z_95 = 1.96


def correct_shares(
    fitted_on: np.ndarray, scored_on: list[np.ndarray], labels: np.ndarray, seed: int
) -> np.ndarray:
    """Gives, for each array to score on, the share of the repeats in which each image was right.

    An image is scored only by probes that were fitted without it. The folds depend on the labels
    and the seed alone, so two ways of storing can be compared image by image.
    """
    _, classes = np.unique(labels, return_inverse=True)
    targets = np.eye(classes.max() + 1)[classes]
    rng = np.random.default_rng(seed)
    correct = np.zeros((len(scored_on), len(labels)))
    training, *scored = (_unit_rows(features) for features in (fitted_on, *scored_on))
    # Ridge regression needs only these products, however many features there are.
    fitted = _centred(training, training)
    gram, *products = (_centred(rows, training) @ fitted.T for rows in (training, *scored))
    for _ in range(_REPEATS):
        shuffled = rng.permutation(len(labels))
        by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
        folds = np.argsort(by_class) % _FOLDS
        for fold in range(_FOLDS):
            held, used = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            prior = targets[used].mean(0)
            system = gram[np.ix_(used, used)] + _RIDGE * np.eye(len(used))
            weights = linalg.solve(system, targets[used] - prior, assume_a="pos")
            for row, product in zip(correct, products, strict=True):
                scores = product[np.ix_(held, used)] @ weights + prior
                row[held] += scores.argmax(1) == classes[held]
    return correct / _REPEATS


def _unit_rows(features: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return np.asarray(features / np.maximum(lengths, 1e-12), np.float64)


def _centred(rows: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Centres and scales rows as the training rows would be, to a mean square length of 1."""
    mean = training.mean(0)
    length = math.sqrt(np.square(training - mean).sum(1).mean())
    return np.asarray((rows - mean) / max(length, 1e-12))


def paired_change(correct: np.ndarray, reference: np.ndarray) -> Estimate:
    """Estimates the change in accuracy from the same images' results under two probes.

    As in Agresti and Min's interval, half an image is added that only each probe gets right. So a
    few images on which the two happen to agree give no false certainty.
    """
    differences = correct - reference
    count = len(differences)
    change = float(differences.mean())
    margin = _Z_95 * math.sqrt(np.square(differences - change).sum() + 1) / count
    return Estimate(value=change, low=change - margin, high=change + margin)
