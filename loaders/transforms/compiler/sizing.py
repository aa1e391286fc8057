"""Which transforms size an image, and what follows from that for storing it smaller."""

from collections.abc import Sequence

from loaders.transforms.adapters.behaviour import Behaviours
from loaders.transforms.base import Transform
from loaders.transforms.compiler.views import NumberedTransforms, views_of
from loaders.transforms.function import Function


def sizing_transforms(transforms: Sequence[Transform], behaviours: Behaviours) -> list[Transform]:
    """The transforms of the first view that change an image's size."""
    return [t for _, t in views_of(transforms)[0] if _resizes(t, behaviours)]


def cap_changes_crops(transforms: Sequence[Transform], behaviours: Behaviours) -> bool:
    """Whether storing smaller images would change what the model sees, beyond their sharpness.

    It would, unless every view resizes before it does anything that is measured in pixels.
    """
    return not all(_resizes_first(view, behaviours) for view in views_of(transforms))


def _resizes_first(view: NumberedTransforms, behaviours: Behaviours) -> bool:
    for _, transform in view:
        if _is_measured_in_pixels(transform, behaviours):
            return False
        if _resizes(transform, behaviours):
            return True
    return False


def _resizes(transform: Transform, behaviours: Behaviours) -> bool:
    if isinstance(transform, Function) and transform.label in behaviours:
        return not behaviours[transform.label].keeps_size
    return transform.resizes


def _is_measured_in_pixels(transform: Transform, behaviours: Behaviours) -> bool:
    if isinstance(transform, Function) and transform.label in behaviours:
        return behaviours[transform.label].cuts_pixels
    return transform.is_measured_in_pixels
