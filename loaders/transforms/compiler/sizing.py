"""Which step of the transforms sizes an image, and what follows for caps and for fidelity."""

from collections.abc import Sequence
from typing import Any

from loaders import transforms as T
from loaders.transforms.adapters.behaviour import Behaviours
from loaders.transforms.compiler.chains import NumberedSteps, views_of
from loaders.transforms.spatial import PlacedCrop, Spatial
from loaders.transforms.steps import Function

_FLIPS = (T.RandomHorizontalFlip, T.RandomVerticalFlip)
_MEASURED_IN_PIXELS = (T.CenterCrop, T.RandomCrop, PlacedCrop, T.RandomTranslate, T.Cutout)


def _changes_size(step: T.Transform, behaviours: Behaviours) -> bool:
    if isinstance(step, Function):
        return step.label in behaviours and not behaviours[step.label].keeps_size
    return isinstance(step, Spatial) and not isinstance(step, (*_FLIPS, T.RandomTranslate))


def sizing_steps(transforms: Sequence[Any], behaviours: Behaviours) -> list[Any]:
    """The steps of the first view that change an image's size."""
    return [step for _, step in views_of(transforms)[0] if _changes_size(step, behaviours)]


def cap_changes_crops(transforms: Sequence[Any], behaviours: Behaviours) -> bool:
    """Whether storing smaller images would change what the model sees, beyond their sharpness.

    It would, unless every view resizes before it does anything that is measured in pixels.
    """
    return not all(_resizes_first(view, behaviours) for view in views_of(transforms))


def _resizes_first(view: NumberedSteps, behaviours: Behaviours) -> bool:
    for _, step in view:
        if isinstance(step, _MEASURED_IN_PIXELS):
            return False
        if _changes_size(step, behaviours):
            return not (isinstance(step, Function) and behaviours[step.label].cuts_pixels)
    return False
