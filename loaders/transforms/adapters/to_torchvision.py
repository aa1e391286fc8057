"""Running our transforms as torchvision would, for a baseline to time the Loader against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders import transforms as T
from loaders.transforms.adapters import probing
from loaders.transforms.batchwise import Batchwise
from loaders.transforms.compiler.chains import views_of
from loaders.transforms.spatial import CenterResizedCrop, FittedResize, PlacedCrop
from loaders.transforms.steps import ALBUMENTATIONS, TENSOR, Function


class TorchvisionBaseline:
    """Does the work of a list of transforms with torchvision, and gives a tensor per view.

    Steps on whole batches are left out, which favours torchvision.
    """

    def __init__(self, transforms: Sequence[T.Transform]) -> None:
        self._views = [
            [part for _, step in view for part in _as_torchvision(step)]
            for view in views_of(transforms)
        ]

    def __call__(self, decoded: Image.Image) -> list[torch.Tensor]:
        views = []
        for steps in self._views:
            image = probing.in_form(decoded, TENSOR)
            for step in steps:
                image = step(image)
            views.append(_as_tensor(image))
        return views


def _as_tensor(image: Any) -> Any:
    if isinstance(image, torch.Tensor):
        return image
    return (
        torch.as_tensor(image)
        if probing.pixels_of(image) is None
        else probing.in_form(image, TENSOR)
    )


def _as_torchvision(step: Any) -> list[Any]:
    from torchvision.transforms import InterpolationMode, v2

    arguments = {
        name: list(v) if name in ("fill", "padding") and isinstance(v, tuple) else v
        for name, v in vars(step).items()
        if name != "mask_fill"
    }
    if name := arguments.get("interpolation"):
        arguments["interpolation"] = InterpolationMode("bilinear" if name == "area" else name)
    match step:
        case Function():
            return [lambda image: _call(step, image)]
        case T.Normalize(mean, std):
            return [
                _as_tensor,
                v2.ToDtype(getattr(torch, step.dtype), scale=True),
                v2.Normalize(mean, std),
            ]
        case Batchwise():
            return []
        case T.ColorJitter():
            chance = arguments.pop("p")
            theirs = v2.RandomApply([v2.ColorJitter(**arguments)], chance)
        case T.RandomTranslate(padding):
            return [_as_tensor, lambda image: v2.RandomCrop(image.shape[1:], padding)(image)]
        case T.Cutout():
            theirs = v2.RandomErasing(1)
        case FittedResize(height, width):
            theirs = v2.Resize(max(height, width))
        case PlacedCrop(size):
            theirs = v2.CenterCrop(size)
        case CenterResizedCrop(size):
            theirs = v2.RandomResizedCrop(size, (step.ratio**2,) * 2, (1, 1))
        case _:
            theirs = getattr(v2, type(step).__name__)(**arguments)
    return [_as_tensor, theirs]


def _call(step: Any, image: Any) -> Any:
    image = probing.in_form(image, step.takes)
    if step.takes == ALBUMENTATIONS:
        return step.function(image=image)["image"]
    return step.function(image, **{"rng": np.random.default_rng()} if step.takes_rng else {})
