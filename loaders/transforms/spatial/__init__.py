"""Transforms that move pixels. Masks and boxes follow them.

Pickles of the first release look for these classes here.
"""

from loaders.transforms.spatial.base import Spatial
from loaders.transforms.spatial.crops import (
    CenterCrop,
    CenterResizedCrop,
    PlacedCrop,
    RandomCrop,
    RandomResizedCrop,
)
from loaders.transforms.spatial.flips import RandomHorizontalFlip, RandomVerticalFlip
from loaders.transforms.spatial.padding import RandomTranslate
from loaders.transforms.spatial.resizes import FittedResize, Resize

__all__ = [
    "CenterCrop",
    "CenterResizedCrop",
    "FittedResize",
    "PlacedCrop",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomTranslate",
    "RandomVerticalFlip",
    "Resize",
    "Spatial",
]
