"""What the names of other libraries' classes tell. None of the libraries is imported."""

import re
from collections.abc import Iterable
from typing import Any

import torch

TORCHVISION = "torchvision"
TIMM = "timm"
ALBUMENTATIONS = "albumentations"

_AUGMENTATION = re.compile(
    r"(Random(?!\w*(Crop|Resize|Size|Zoom))\w+|\w*Augment\w*|AugMix|ColorJitter|Gaussian\w+"
    r"|ElasticTransform|JPEG)\("
)
_MOVES_NO_PIXELS = {
    # Colours and levels.
    *("ColorJitter", "GaussianBlur", "GaussianNoise", "Grayscale", "JPEG", "Normalize", "RGB"),
    *("RandomAdjustSharpness", "RandomAutocontrast", "RandomChannelPermutation", "RandomEqualize"),
    *("RandomErasing", "RandomGrayscale", "RandomInvert", "RandomPhotometricDistort"),
    *("RandomPosterize", "RandomSolarize"),
    # Conversions.
    *("ConvertImageDtype", "ToDtype", "ToTensor", "ToImage", "PILToTensor", "ToPureTensor"),
    *("ToPILImage", "Identity"),
    # Containers.
    *("Compose", "Lambda", "RandomApply", "RandomChoice", "RandomOrder"),
}
"""torchvision's classes that move no pixel themselves."""
_TIMM_MOVES_NO_PIXELS = {
    "MaybePILToTensor",
    "MaybeToTensor",
    "RandomErasing",
    "ToNumpy",
    "ToTensor",
}


def library_of(transform: object) -> str:
    """The top-level package that an object's class comes from."""
    return _package_of(type(transform))


def library_base_of(transform: object) -> type | None:
    """The class of torchvision, timm or albumentations that is nearest to an object's own."""
    known = (TORCHVISION, TIMM, ALBUMENTATIONS)
    return next((kind for kind in type(transform).__mro__ if _package_of(kind) in known), None)


def is_v2(transform: object) -> bool:
    """Whether it derives from a class of torchvision's v2, and so takes masks and boxes."""
    modules = (kind.__module__ for kind in type(transform).__mro__)
    return any(module.startswith("torchvision.transforms.v2") for module in modules)


def is_called_as_albumentations(transform: object) -> bool:
    """Whether it takes keywords as albumentations does. A subclass may have made itself plain."""
    owner = next((kind for kind in type(transform).__mro__ if "__call__" in vars(kind)), object)
    return _package_of(owner) == ALBUMENTATIONS


def _package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_augmentation(label: str) -> bool:
    """Whether a label, such as "GaussianBlur(...)", names a random transform that keeps the size.

    It is all that a file can tell of a function.
    """
    return bool(_AUGMENTATION.match(label))


def is_random_crop(class_name: str) -> bool:
    return bool(re.fullmatch(r"Random\w*Crop", class_name))


def may_move_pixels(transform: Any) -> bool:
    """Judges a callable by the library's class that it derives from, and by those that it holds.

    A plain function is trusted not to move any.
    """
    bases = [(_package_of(kind), kind.__name__) for kind in type(transform).__mro__]
    if (ALBUMENTATIONS, "DualTransform") in bases:
        return True
    if any(package == TIMM and name not in _TIMM_MOVES_NO_PIXELS for package, name in bases):
        return True
    torchvision_bases = [name for package, name in bases if package == TORCHVISION]
    if torchvision_bases and torchvision_bases[0] not in _MOVES_NO_PIXELS:
        return True
    held = getattr(transform, "transforms", ())
    parts = list(held) if isinstance(held, Iterable) else [held]
    if isinstance(transform, torch.nn.Module):
        parts += transform.children()
    return any(map(may_move_pixels, parts))
