"""Translating an albumentations pipeline, step by step. A step without a counterpart runs alone."""

import copy
import dataclasses
import itertools
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.transforms.adapters import libraries, probing
from loaders.transforms.adapters.albumentations import (
    LEFT_OUT,
    box_params_of,
    certain_parts,
    label_of,
    parts_of,
    walk,
)
from loaders.transforms.base import Transform
from loaders.transforms.choosing import Choosing, RandomChoice, as_one, with_chance
from loaders.transforms.forms import ALBUMENTATIONS, ARRAY
from loaders.transforms.function import Function
from loaders.transforms.normalize import LenientNormalize, Normalize
from loaders.transforms.photometric import AlsoOnFloats
from loaders.transforms.translations.registry import check_version, counterparts, translates

_SEQUENCES = ("Compose", "Sequential")
_PROBE_SIDE = 256


@translates(libraries.ALBUMENTATIONS, "Normalize", "mean std max_pixel_value")
def _normalize(theirs: Any, form: str) -> Transform:
    to_our_scale = theirs.max_pixel_value / 255
    mean, std = (np.multiply(values, to_our_scale).tolist() for values in (theirs.mean, theirs.std))
    try:
        return LenientNormalize(mean, std)
    except LoaderError:  # They may be in the units of a raster.
        return LenientNormalize(theirs.mean, theirs.std, max_value=theirs.max_pixel_value)


def translate_pipeline(pipeline: Any) -> list[Transform]:
    """The transforms that do what a pipeline, or a single one of its steps, does."""
    try:
        check_version(libraries.ALBUMENTATIONS)
    except LoaderError as error:
        return [Function.of(pipeline).because(error)]
    numbers = itertools.count(1)

    def with_unique_labels(ours: Transform) -> Transform:
        """A config finds a function again by its label, and two Lambdas may look alike."""
        if isinstance(ours, Choosing):
            parts = [with_unique_labels(part) for part in ours.transforms]
            return dataclasses.replace(ours, transforms=parts)
        if not (isinstance(ours, Function) and LEFT_OUT in ours.label):
            return ours
        label = f"{ours.label} #{next(numbers)} of {Function.of(pipeline).label}"
        return dataclasses.replace(ours, label=label, pipeline=pipeline)

    return [with_unique_labels(ours) for ours in _translate(pipeline)]


def _translate(pipeline: Any) -> list[Transform]:
    if _name_of(pipeline) != "Compose":
        return _translate_steps([pipeline], pipeline)
    if not pipeline.processors or pipeline.p < 1:
        return _translate_steps(_flattened(pipeline), pipeline)

    # The library adds and drops boxes by its own rules, so all that touches them makes one call.
    steps = list(pipeline.transforms)
    moving = [n for n, step in enumerate(steps) if libraries.may_move_pixels(step)]
    if not (moving or box_params_of(pipeline)):
        return _translate_steps(steps, pipeline)
    start, end = (moving[0], moving[-1] + 1) if moving else (0, 0)
    if not all(map(_keeps_format, steps[:end])):
        start, end = 0, len(steps)
    reason = "With bbox_params or keypoint_params, the steps that move pixels make one call."
    return [
        *_translate_steps(steps[:start], pipeline),
        _in_python(_part_of(pipeline, steps[start:end])).because(reason),
        *_translate_steps(steps[end:], pipeline),
    ]


def _name_of(step: Any) -> str:
    """The name of its class if that is the library's own, and else an empty string."""
    return type(step).__name__ if libraries.library_of(step) == libraries.ALBUMENTATIONS else ""


def _flattened(step: Any) -> list[Any]:
    """The steps inside sequences that always run."""
    if _name_of(step) in _SEQUENCES and step.p == 1 and not step.processors:
        return [inner for part in step.transforms for inner in _flattened(part)]
    return [step]


def _translate_steps(steps: list[Any], pipeline: Any) -> list[Transform]:
    """Translates steps in a row, up to one that leaves uint8, and then those after that one."""
    result: list[Transform] = []
    for index, step in enumerate(steps):
        if _is_last_conversion(steps, index):
            break
        if _name_of(step) == "Normalize":
            return result + _translate_on_floats(steps[index:], pipeline)
        if not _keeps_format(step):
            reason = "From here on the image may be floats, or differ in its number of channels."
            return [*result, _in_one_call(steps[index:], pipeline).because(reason)]
        result += _translate_step(step, is_alone=step is pipeline)
    return result


def _is_last_conversion(steps: list[Any], index: int) -> bool:
    """Whether a step only makes a tensor at the end, as the Loader does anyway."""
    return _name_of(steps[index]) == "ToTensorV2" and index == len(steps) - 1


def _translate_step(step: Any, is_alone: bool = False) -> list[Transform]:
    """Translates a step that takes and gives uint8."""
    name = _name_of(step)
    if name in _SEQUENCES and not step.processors:
        return with_chance([t for part in step.transforms for t in _translate_step(part)], step.p)
    if name == "OneOf" and step.transforms:
        choices = [as_one(_translate_step(_forced(part))) for part in step.transforms]
        return with_chance([RandomChoice(choices, step.transforms_ps)], step.p)
    try:
        return counterparts(step, ARRAY)
    except LoaderError as error:
        return [(Function.of(step) if is_alone else _in_python(step)).because(error)]


def _forced(step: Any) -> Any:
    """A step as OneOf runs it, which takes its `p` as a weight alone."""
    forced = copy.copy(step)
    forced.p = 1.0
    return forced


def _translate_on_floats(steps: list[Any], pipeline: Any) -> list[Transform]:
    """Translates Normalize and any dropout after it. Otherwise these steps make one call."""
    try:
        first, *rest = (
            ours
            for index, step in enumerate(steps)
            if not (index and _is_last_conversion(steps, index))
            for ours in counterparts(step, ARRAY)
        )
        if isinstance(first, Normalize) and all(isinstance(t, AlsoOnFloats) for t in rest):
            return [first, *rest]
        reason = "Only dropout is native after the image has become floats."
    except LoaderError as error:
        reason = f"The image becomes floats here, and a step from there on stays in Python. {error}"
    return [_in_one_call(steps, pipeline).because(reason)]


def _in_one_call(steps: list[Any], pipeline: Any) -> Function:
    return Function.of(pipeline) if steps == [pipeline] else _in_python(_part_of(pipeline, steps))


def _part_of(pipeline: Any, steps: list[Any]) -> Any:
    """A Compose with the same settings, and only these steps."""
    part = copy.copy(pipeline)
    part.transforms = steps
    return part


def _in_python(step: Any) -> Function:
    return Function(label_of(step), takes=ALBUMENTATIONS, function=step)


def _keeps_format(step: Any) -> bool:
    """Whether a step gives uint8 with the same number of channels, whatever it draws."""
    for part in walk(step):
        if parts_of(part):
            continue
        try:
            with probing.preserving_global_rng():
                pixels = probing.noise(_PROBE_SIDE, _PROBE_SIDE, 3)
                result = copy.deepcopy(_forced(part))(image=pixels)["image"]
        except Exception:
            # The library's crops may need a mask, boxes or a larger image, and keep the format.
            if _name_of(part) not in ("", "Lambda") and libraries.may_move_pixels(part):
                continue
            return False
        if not isinstance(result, np.ndarray) or probing.pixels_of(result) is None:
            return False
        if result.shape[2:] != (3,) and type(part).__name__ not in certain_parts(step):
            return False
    return True
