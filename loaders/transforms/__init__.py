"""Transforms, with torchvision's names, defaults and meanings.

They are frozen data, not functions. The Loader compiles a list of them into one pass that decodes
only the crop.
"""

from loaders.transforms.steps import (
    CenterCrop,
    Normalize,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    Transform,
)

__all__ = [
    "CenterCrop",
    "Normalize",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "Resize",
    "Transform",
]
