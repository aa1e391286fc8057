"""What the tests of translations share."""

import random

import numpy as np
import torch
from scipy import stats

from loaders import Loader, fields
from loaders.introspection import Function, every_transform
from loaders.transforms.compiler.checking import checked_chain
from tests.support import write

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def python_steps(recipe):
    return [t for t in every_transform(checked_chain(recipe)) if isinstance(t, Function)]


def loaded(tmp_path, pixels, recipe, count=1, mask=None, boxes=None):
    """One batch of `count` draws for one sample, from a recipe that must be wholly native."""
    assert python_steps(recipe) == []
    sample = {"image": (pixels, fields.Image()), "mask": (mask, fields.Mask())}
    sample["boxes"] = (boxes, fields.Boxes())
    given = {name: pair for name, pair in sample.items() if pair[0] is not None}
    path = write(
        [tuple(value for value, _ in given.values())],
        tmp_path / "one.records",
        fields={name: field for name, (_, field) in given.items()},
        write_mode="raw",
    )
    [batch] = Loader(path, count, transforms=recipe, sampler=[0] * count, num_workers=0)
    return batch if len(given) > 1 else batch[0]


def coordinates(height, width):
    """An image whose red is each pixel's column, and whose green is its row. Blue marks it all."""
    rows, columns = np.indices((height, width))
    red, green = 255 * columns / (width - 1), 255 * rows / (height - 1)
    return np.dstack([red, green, np.full_like(red, 255)]).round().astype(np.uint8)


def seed_everything(seed=0):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def assert_same_distribution(ours, theirs, tolerance=1.0):
    """Compares each column of two samples. Values within `tolerance` count as the same."""
    ours, theirs = (np.asarray(v, float).reshape(len(v), -1) for v in (ours, theirs))
    for column, (left, right) in enumerate(zip(ours.T, theirs.T, strict=True)):
        is_lower = stats.ks_2samp(left + tolerance, right, "greater", "asymp").pvalue < 1e-4
        is_higher = stats.ks_2samp(left - tolerance, right, "less", "asymp").pvalue < 1e-4
        assert is_lower + is_higher == 0, (column, left.mean(), right.mean())


def probes(images):
    """The levels of a few pixels of each image, and its mean levels. They tell where it was cut."""
    images = np.asarray(images, float)
    height, width = images.shape[-2:]
    rows = [0, height // 3, height // 2, height - 1]
    columns = [width - 1, width // 4, width // 2, 0]
    points = images[..., rows, columns]
    spans = points[..., 1:] - points[..., :1]
    parts = [points, spans, images.mean((2, 3))[..., None], images.std((2, 3))[..., None]]
    return np.concatenate(parts, -1)
