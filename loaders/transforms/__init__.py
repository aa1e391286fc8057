"""Transforms, with torchvision's names, defaults and meanings.

They are frozen data, not functions. The Loader compiles a list of them into one pass that decodes
only the crop.
"""

from loaders.transforms.base import Transform
from loaders.transforms.batchwise import CutMix, MixUp, OneHot, RandomChoice
from loaders.transforms.multiview import FiveCrop, TenCrop, Views
from loaders.transforms.normalize import Normalize
from loaders.transforms.photometric import (
    ColorJitter,
    Cutout,
    Grayscale,
    RandAugment,
    RandomErasing,
    RandomGrayscale,
    TrivialAugmentWide,
)
from loaders.transforms.photometric.levels import (
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from loaders.transforms.spatial import (
    CenterCrop,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomTranslate,
    RandomVerticalFlip,
    Resize,
)

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "CutMix",
    "Cutout",
    "FiveCrop",
    "Grayscale",
    "MixUp",
    "Normalize",
    "OneHot",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomSolarize",
    "RandomTranslate",
    "RandomVerticalFlip",
    "Resize",
    "TenCrop",
    "Transform",
    "TrivialAugmentWide",
    "Views",
]
