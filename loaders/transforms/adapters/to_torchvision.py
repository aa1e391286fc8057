"""Running our transforms as torchvision would, for a baseline to time the Loader against."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders.transforms.adapters import probing
from loaders.transforms.base import Transform
from loaders.transforms.choosing import Choosing
from loaders.transforms.compiler.views import views_of
from loaders.transforms.forms import ALBUMENTATIONS, TENSOR
from loaders.transforms.function import Function


class TorchvisionBaseline:
    """Does the work of a list of transforms with torchvision, and gives a tensor per view.

    Transforms of whole batches are left out, which favours torchvision.
    """

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self._views = [
            [call for _, transform in view for call in _calls_for(transform)]
            for view in views_of(transforms)
        ]

    def __call__(self, decoded: Image.Image | torch.Tensor) -> list[torch.Tensor]:
        """Transforms a PIL image, or a raster as a tensor of floats."""
        views = []
        for calls in self._views:
            image = _as_tensor(decoded)
            for call in calls:
                image = call(image)
            views.append(_as_tensor(image))
        return views


def _calls_for(transform: Transform) -> list[Callable[..., Any]]:
    from torchvision.transforms import v2  # The Loader itself runs without torchvision.

    if isinstance(transform, Function):
        return [functools.partial(_call_function, transform)]
    if isinstance(transform, Choosing):
        alternatives = transform.alternatives()
        choices = [
            v2.Compose([_as_tensor, *(call for part in parts for call in _calls_for(part))])
            for parts, _ in alternatives
        ]
        return [v2.RandomChoice(choices, [weight for _, weight in alternatives])]
    return [_as_tensor, *transform.to_torchvision(v2)]


def _as_tensor(image: Any) -> Any:
    if isinstance(image, torch.Tensor):
        return image
    if probing.pixels_of(image) is None:
        return torch.as_tensor(image)
    return probing.in_form(image, TENSOR)


def _call_function(transform: Function, image: Any) -> Any:
    function: Any = transform.function
    image = probing.in_form(image, transform.takes)
    if transform.takes == ALBUMENTATIONS:
        return function(image=image)["image"]
    if transform.takes_rng:
        return function(image, rng=np.random.default_rng())
    return function(image)
