"""The validation form of training transforms, and finding the steps that are still random."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from loaders import transforms as T
from loaders.transforms.adapters.albumentations import certain_steps
from loaders.transforms.adapters.behaviour import Behaviour, Behaviours
from loaders.transforms.base import MAX_SIDE
from loaders.transforms.batchwise import Batchwise
from loaders.transforms.compiler.chains import every_step
from loaders.transforms.photometric import Photometric
from loaders.transforms.steps import ALBUMENTATIONS, PREVIOUS, Function

_IMAGENET_CROP_SHARE = 224 / 256
_AUGMENTATION = re.compile(
    r"(Random(?!\w*(Crop|Resize|Size|Zoom))\w+|\w*Augment\w*|AugMix|ColorJitter|Gaussian\w+|ElasticTransform|JPEG)\("
)
"""torchvision's random steps that keep the size. It is all that a file can tell of a function."""
_FLIPS = (T.RandomHorizontalFlip, T.RandomVerticalFlip)


def without_randomness(transforms: Any, behaviours: Behaviours) -> Any:
    """A chain, or a dict of chains, with each random step left out or replaced by a fixed one.

    A random Python function stays if it also does something that cannot be left out, such as
    turning the image into floats. `random_steps` finds those.
    """
    if isinstance(transforms, Mapping):
        return {name: without_randomness(chain, behaviours) for name, chain in transforms.items()}
    fixed: list[T.Transform] = []
    form = None  # What the functions that were just left out took, which the next one now gets.
    for step in transforms:
        if isinstance(step, Function):
            if form and step.takes == PREVIOUS:
                step = dataclasses.replace(step, takes=form)
            stand_in = _fixed_function(step, behaviours.get(step.label))
            form = None if stand_in == [step] else step.takes
            fixed += stand_in
        elif isinstance(step, T.Views):
            fixed += without_randomness(step.chains[0], behaviours)
        else:
            fixed += _fixed_native(step)
    return fixed


def random_steps(chain: Sequence[T.Transform], behaviours: Behaviours) -> list[str]:
    """The names of the steps that would give another result in each epoch."""
    names = []
    for step in every_step(chain):
        if isinstance(step, Function):
            if step.label in behaviours and behaviours[step.label].is_random:
                names.append(step.label)
        elif _fixed_native(step) != [step] and not _is_certain(step):
            names.append(type(step).__name__)
    return list(dict.fromkeys(names))


def _is_certain(step: Any) -> bool:
    """Whether its chance leaves nothing to draw."""
    chance = getattr(step, "p", None)
    return chance == 0 or (chance == 1 and isinstance(step, (*_FLIPS, T.RandomGrayscale)))


def _fixed_native(step: T.Transform) -> list[T.Transform]:
    match step:
        case T.RandomResizedCrop(size, interpolation=interpolation):
            return _resize_and_centre_crop(size, interpolation)
        case T.RandomCrop(size):
            return [T.CenterCrop(size)]
        case T.Grayscale() | T.OneHot():
            return [step]
    return [] if isinstance(step, (Photometric, Batchwise, T.RandomTranslate, *_FLIPS)) else [step]


def _fixed_function(step: Function, seen: Behaviour | None) -> list[T.Transform]:
    if seen is None:
        return [] if step.takes_rng or _AUGMENTATION.match(step.label) else [step]
    if not (seen.is_random and seen.keeps_form and _only_augments(step, seen)):
        return [step]
    if seen.keeps_size:
        return []
    if not (seen.fixed_size and seen.gives_pixels):
        return [step]
    if seen.cuts_pixels:
        return [T.CenterCrop(seen.fixed_size)]
    return _resize_and_centre_crop(seen.fixed_size)


def _only_augments(step: Function, seen: Behaviour) -> bool:
    """Whether a random function does nothing that validation needs, but for any crop.

    One that also swaps the channels, say, must not be left out.
    """
    if step.takes == ALBUMENTATIONS:
        needed = [n for n in certain_steps(step.function) if not _AUGMENTATION.match(f"{n}(")]
        is_one_crop = len(needed) == 1 and bool(re.fullmatch(r"Random\w*Crop", needed[0]))
        return not needed if seen.keeps_size else is_one_crop
    if not seen.keeps_size:
        return "crop" in step.label.lower()
    return seen.can_do_nothing or step.takes_rng or bool(_AUGMENTATION.match(step.label))


def _resize_and_centre_crop(size: Any, interpolation: Any = "bilinear") -> list[T.Transform]:
    side = min(round(max(size) / _IMAGENET_CROP_SHARE), MAX_SIDE)
    return [T.Resize(side, interpolation), T.CenterCrop(size)]
