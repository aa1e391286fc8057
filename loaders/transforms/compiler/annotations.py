"""Which steps a mask or boxes must follow, and which they cannot."""

from collections.abc import Iterable
from typing import Any

import torch

from loaders import fields
from loaders.errors import LoaderError
from loaders.transforms.base import Transform
from loaders.transforms.photometric import Policy
from loaders.transforms.spatial import Spatial
from loaders.transforms.steps import ALBUMENTATIONS, Function

_KEEP_PLACES = (
    *("ColorJitter", "GaussianBlur", "GaussianNoise", "Grayscale", "JPEG", "Normalize", "RGB"),
    *("RandomAdjustSharpness", "RandomAutocontrast", "RandomChannelPermutation", "RandomEqualize"),
    *("RandomErasing", "RandomGrayscale", "RandomInvert", "RandomPhotometricDistort", "Lambda"),
    *("RandomPosterize", "RandomSolarize", "ConvertImageDtype", "ToDtype", "ToTensor", "ToImage"),
    *("PILToTensor", "ToPureTensor", "ToPILImage", "Identity"),
    *("Compose", "RandomApply", "RandomChoice", "RandomOrder"),
)
"""torchvision's steps that move no pixel themselves."""


def is_followed(step: Transform, name: str, field: fields.Annotation) -> bool:
    is_albumentations = isinstance(step, Function) and step.takes == ALBUMENTATIONS
    moves = _may_move(step.function) if isinstance(step, Function) else isinstance(step, Policy)
    if moves and not (is_albumentations and isinstance(field, fields.Mask)):
        raise LoaderError(
            f"The field {name!r} cannot follow {getattr(step, 'label', type(step).__name__)}, "
            "which may move pixels."
        )
    return moves or isinstance(step, Spatial)


def _may_move(step: Any) -> bool:
    """By the library's class that it derives from, and by the steps that it holds."""
    kinds = [(kind.__module__.partition(".")[0], kind.__name__) for kind in type(step).__mro__]
    nearest = next((name for library, name in kinds if library == "torchvision"), None)
    if (ALBUMENTATIONS, "DualTransform") in kinds or nearest not in (None, *_KEEP_PLACES):
        return True
    held = getattr(step, "transforms", ())
    parts = list(held) if isinstance(held, Iterable) else [held]
    parts += step.children() if isinstance(step, torch.nn.Module) else ()
    return any(map(_may_move, parts))
