"""The validation form of training transforms, and finding those that are still random."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from loaders.transforms.adapters import libraries
from loaders.transforms.adapters.albumentations import certain_parts
from loaders.transforms.adapters.behaviour import Behaviour, Behaviours
from loaders.transforms.base import Transform
from loaders.transforms.choosing import Choosing
from loaders.transforms.compiler.chains import every_transform
from loaders.transforms.compiler.sizing import resizes
from loaders.transforms.forms import ALBUMENTATIONS, PREVIOUS
from loaders.transforms.function import Function, name_of
from loaders.transforms.multiview import Views
from loaders.transforms.spatial.crops import CenterCrop, resize_and_center_crop


def without_randomness(transforms: Any, behaviours: Behaviours) -> Any:
    """Replaces each transform of a chain, or of a dict of chains, by its validation form.

    Only the first branch of Views is kept. A random Python function stays if it also does something
    that cannot be left out, such as turning the image into floats. `random_transforms` finds those.
    """
    if isinstance(transforms, Mapping):
        return {name: without_randomness(chain, behaviours) for name, chain in transforms.items()}
    fixed: list[Transform] = []
    form = None  # What the functions that were just left out took, which the next one now gets.
    for transform in transforms:
        if isinstance(transform, Function):
            if form and transform.takes == PREVIOUS:
                transform = dataclasses.replace(transform, takes=form)
            stand_ins = _function_for_validation(transform, behaviours.get(transform.label))
            form = None if stand_ins == [transform] else transform.takes
            fixed += stand_ins
        elif isinstance(transform, Views):
            fixed += without_randomness(transform.chains[0], behaviours)
        elif isinstance(transform, Choosing):
            fixed += without_randomness(_usual_alternative(transform, behaviours), behaviours)
        else:
            fixed += transform.for_validation()
    return fixed


def _usual_alternative(choosing: Choosing, behaviours: Behaviours) -> Sequence[Transform]:
    """What stands in for a choice: nothing, unless it has no choice or always resizes."""
    alternatives = choosing.alternatives()
    sets_size = all(any(resizes(t, behaviours) for t in parts) for parts, _ in alternatives)
    if sets_size or len(alternatives) == 1:
        return max(alternatives, key=lambda alternative: alternative.weight).transforms
    return []


def random_transforms(chain: Sequence[Transform], behaviours: Behaviours) -> list[str]:
    """The names of the transforms that would give another result in each epoch."""
    names = [name_of(t) for t in every_transform(chain) if _varies(t, behaviours)]
    return list(dict.fromkeys(names))


def _varies(transform: Transform, behaviours: Behaviours) -> bool:
    if isinstance(transform, Function):
        return transform.label in behaviours and behaviours[transform.label].is_random
    return transform.is_random and not transform.is_certain()


def _function_for_validation(function: Function, seen: Behaviour | None) -> list[Transform]:
    """A function's validation form, by what it was seen to do if it has been run."""
    if seen is None:
        return function.for_validation()
    if not (seen.is_random and seen.keeps_form and _only_augments(function, seen)):
        return [function]
    if seen.keeps_size:
        return []
    if not (seen.fixed_size and seen.gives_pixels):
        return [function]
    if seen.cuts_pixels:
        return [CenterCrop(seen.fixed_size)]
    return resize_and_center_crop(seen.fixed_size)


def _only_augments(function: Function, seen: Behaviour) -> bool:
    """Whether a random function does nothing that validation needs, but for any crop.

    One that also swaps the channels, say, must not be left out.
    """
    if function.takes == ALBUMENTATIONS:
        names = certain_parts(function.function)
        needed = [name for name in names if not libraries.is_augmentation(f"{name}(...)")]
        if seen.keeps_size:
            return not needed
        return len(needed) == 1 and libraries.is_random_crop(needed[0])
    if not seen.keeps_size:
        return "crop" in function.label.lower()
    return seen.can_do_nothing or function.is_random
