"""Transforms that change the pixels of one image, and keep its size.

Pickles of the first release look for these classes here.
"""

from loaders.transforms.photometric.base import AlsoOnFloats, Photometric
from loaders.transforms.photometric.colour import ColorJitter, Grayscale, RandomGrayscale
from loaders.transforms.photometric.erasing import Cutout, RandomErasing
from loaders.transforms.photometric.policies import RandAugment, TrivialAugmentWide

__all__ = [
    "AlsoOnFloats",
    "ColorJitter",
    "Cutout",
    "Grayscale",
    "Photometric",
    "RandAugment",
    "RandomErasing",
    "RandomGrayscale",
    "TrivialAugmentWide",
]
