"""Which transforms size an image, and what follows from that for storing it smaller."""

from collections.abc import Sequence

from loaders.transforms.adapters.behaviour import Behaviours
from loaders.transforms.base import Transform
from loaders.transforms.choosing import Choosing
from loaders.transforms.compiler.views import NumberedTransforms, views_of
from loaders.transforms.function import Function
from loaders.transforms.spatial.flips import Turn


def sizing_transforms(transforms: Sequence[Transform], behaviours: Behaviours) -> list[Transform]:
    """The transforms of the first view that change an image's size."""
    return [
        t for _, t in views_of(transforms)[0] if resizes(t, behaviours) and not isinstance(t, Turn)
    ]


def cap_changes_crops(transforms: Sequence[Transform], behaviours: Behaviours) -> bool:
    """Whether storing smaller images would change what the model sees, beyond their sharpness.

    It would, unless every view resizes before it does anything that is measured in pixels.
    """
    return not all(_resizes_first(view, behaviours) for view in views_of(transforms))


def _resizes_first(view: NumberedTransforms, behaviours: Behaviours) -> bool:
    for _, transform in view:
        if _is_measured_in_pixels(transform, behaviours):
            return False
        # A turn changes no scale, and what only sometimes resizes leaves the next step as it is.
        is_sure = transform.fixes_size or not isinstance(transform, Choosing | Turn)
        if is_sure and resizes(transform, behaviours):
            return True
    return False


def resizes(transform: Transform, behaviours: Behaviours) -> bool:
    """Whether a transform may change the size. A function goes by what it was seen to do."""
    if isinstance(transform, Function) and transform.label in behaviours:
        return not behaviours[transform.label].keeps_size
    if isinstance(transform, Choosing):
        return any(resizes(part, behaviours) for part in transform.transforms)
    return transform.resizes


def _is_measured_in_pixels(transform: Transform, behaviours: Behaviours) -> bool:
    if isinstance(transform, Function) and transform.label in behaviours:
        return behaviours[transform.label].cuts_pixels
    if isinstance(transform, Choosing):
        return any(_is_measured_in_pixels(part, behaviours) for part in transform.transforms)
    return transform.is_measured_in_pixels
