"""Transforms, with torchvision's names, defaults and meanings.

They are frozen data, not functions. The Loader compiles a list of them into one pass that decodes
only the crop.
"""

from loaders.transforms.base import Transform
from loaders.transforms.batchwise import CutMix, MixUp, OneHot
from loaders.transforms.choosing import RandomApply, RandomChoice
from loaders.transforms.masks import MaskDtype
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
from loaders.transforms.photometric.colour import RandomChannelPermutation, RandomPhotometricDistort
from loaders.transforms.photometric.erasing import CoarseDropout, TimmErasing
from loaders.transforms.photometric.filters import (
    Blur,
    GaussianBlur,
    GaussNoise,
    MedianBlur,
    MotionBlur,
    OpenCVGaussianBlur,
    Sharpen,
)
from loaders.transforms.photometric.hues import (
    ChannelShuffle,
    HueSaturationValue,
    OpenCVColorJitter,
    RGBShift,
    ToGray,
)
from loaders.transforms.photometric.levels import (
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from loaders.transforms.photometric.policies import AugMix, AutoAugment
from loaders.transforms.photometric.timm_policies import (
    TimmAugMix,
    TimmAutoAugment,
    TimmRandAugment,
)
from loaders.transforms.photometric.tones import (
    CLAHE,
    Equalize,
    InvertImg,
    Posterize,
    RandomBrightnessContrast,
    RandomGamma,
    Solarize,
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
from loaders.transforms.spatial.crops import RandomSizedCrop
from loaders.transforms.spatial.flips import RandomRotate90, Transpose
from loaders.transforms.spatial.padding import Pad, PadIfNeeded
from loaders.transforms.spatial.resizes import (
    LongestMaxSize,
    RandomResize,
    RandomScale,
    RandomShortestSize,
    ResizeKeepRatio,
    ScaleJitter,
    SmallestMaxSize,
)
from loaders.transforms.spatial.warps import Affine, RandomAffine, RandomRotation
from loaders.transforms.timm_mixup import TimmMixup

__all__ = [
    "CLAHE",
    "Affine",
    "AugMix",
    "AutoAugment",
    "Blur",
    "CenterCrop",
    "ChannelShuffle",
    "CoarseDropout",
    "ColorJitter",
    "CutMix",
    "Cutout",
    "Equalize",
    "FiveCrop",
    "GaussNoise",
    "GaussianBlur",
    "Grayscale",
    "HueSaturationValue",
    "InvertImg",
    "LongestMaxSize",
    "MaskDtype",
    "MedianBlur",
    "MixUp",
    "MotionBlur",
    "Normalize",
    "OneHot",
    "OpenCVColorJitter",
    "OpenCVGaussianBlur",
    "Pad",
    "PadIfNeeded",
    "Posterize",
    "RGBShift",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomBrightnessContrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGamma",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomScale",
    "RandomShortestSize",
    "RandomSizedCrop",
    "RandomSolarize",
    "RandomTranslate",
    "RandomVerticalFlip",
    "Resize",
    "ResizeKeepRatio",
    "ScaleJitter",
    "Sharpen",
    "SmallestMaxSize",
    "Solarize",
    "TenCrop",
    "TimmAugMix",
    "TimmAutoAugment",
    "TimmErasing",
    "TimmMixup",
    "TimmRandAugment",
    "ToGray",
    "Transform",
    "Transpose",
    "TrivialAugmentWide",
    "Views",
]
