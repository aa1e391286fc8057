"""What a sweep needs to know about the user's transforms, found by running them."""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from loaders import LoaderError, fields, introspection
from loaders import transforms as T
from loaders.settings import LoadSettings
from workbench.measuring.quality.fidelity import seen_size
from workbench.results.study import USUAL_CROP, Recipe, Survey

Chain = tuple[T.Transform, ...]


class ExaminedTransforms(NamedTuple):
    """The training transforms, and what follows from them for the sweep."""

    transforms: Chain
    """Checked, and with any Python functions still in them. The recipe has only their labels."""
    recipe: Recipe
    crop: int
    """The longest side of any image that the model sees."""
    cap_changes_crops: bool
    """Whether a cap on the stored size would make each crop show more of its picture."""
    stand_in_note: str | None
    """Says what fidelity is measured on, if that is not the crop that the model sees."""


def examine_transforms(
    train: Any, val: Any, *, crop_size: int | None, image_type: fields.AnyImage, pilot: Survey
) -> ExaminedTransforms:
    """Checks the user's transforms against the pilot's images, and describes them.

    If `train` is None, a random crop and a flip are assumed. If `val` is None, it is derived.
    """
    transforms = _checked_chain(_usual_transforms(crop_size, pilot) if train is None else train)
    # This refuses two functions with one label, which a saved study could not tell apart.
    introspection.functions_by_label([*transforms, *_checked_chain(val or ())])
    outputs = _output_shapes(transforms, image_type, pilot)
    behaviours = introspection.observe(transforms, image_type, pilot.sizes[0])
    sizing = introspection.sizing_transforms(transforms, behaviours)
    is_sized_in_python = bool(sizing) and isinstance(sizing[0], introspection.Function)
    recipe = Recipe(
        transforms=introspection.to_json(transforms),
        output_bytes=sum(math.prod(shape) * dtype.itemsize for shape, dtype in outputs),
        is_assumed=train is None,
        python_size=seen_size(outputs[0].shape) if is_sized_in_python else None,
    )
    if val is None:
        val_transforms = introspection.without_randomness(transforms, behaviours)
        val_behaviours = behaviours
        recipe.derived_val_transforms = introspection.to_json(val_transforms)
    else:
        val_transforms = _checked_chain(val)
        val_behaviours = introspection.observe(val_transforms, image_type, pilot.sizes[0])
        recipe.val_transforms = introspection.to_json(val_transforms)
    recipe.random_val_steps = introspection.random_transforms(val_transforms, val_behaviours)
    sizes = [s[-2:] if pilot.raster_dtype else seen_size(s) for s, _ in outputs]
    return ExaminedTransforms(
        transforms=transforms,
        recipe=recipe,
        crop=max(map(max, sizes)),
        cap_changes_crops=introspection.cap_changes_crops(transforms, behaviours),
        stand_in_note=_stand_in_note(sizing, recipe),
    )


def _usual_transforms(crop_size: int | None, pilot: Survey) -> list[T.Transform]:
    median_short_side = int(np.median(np.min(pilot.sizes, axis=1)))
    crop = crop_size or min(USUAL_CROP, median_short_side)
    return [T.RandomResizedCrop(crop), T.RandomHorizontalFlip()]


def _checked_chain(transforms: Any) -> Chain:
    checked = LoadSettings(transforms=transforms).transforms
    if isinstance(checked, dict):
        raise LoaderError("Tuning takes the image's transforms as a list, not a dict.")
    return cast(Chain, checked)


def _output_shapes(transforms: Chain, image_type: fields.AnyImage, pilot: Survey) -> list[Any]:
    """Returns the shape and dtype of each view, which must not depend on the image's size."""
    plans = introspection.plans_of(transforms, image_type, pilot.sizes[0])
    for plan in plans:
        if len({plan.output_size(*size) for size in pilot.sizes}) > 1:
            raise LoaderError(
                "The transforms must bring all images to one size, as RandomResizedCrop does."
            )
    return [plan.output_shape(*pilot.sizes[0]) for plan in plans]


def _stand_in_note(sizing: list[Any], recipe: Recipe) -> str | None:
    if recipe.python_size:
        height, width = recipe.python_size
        return (
            "A Python function sets the images' size, and where it crops is not known. So "
            f"fidelity is measured on a stand-in: a random resized crop to {width} x {height}."
        )
    if any(isinstance(transform, introspection.Function) for transform in sizing):
        return (
            "A Python function changes the images' size after the native steps. So fidelity is "
            "measured on a stand-in: the crop that the native steps make."
        )
    return None
