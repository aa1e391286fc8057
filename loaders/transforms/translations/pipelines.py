"""Translating an albumentations pipeline, step by step. A step without a counterpart runs alone."""

import contextlib
import copy
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.transforms.adapters import libraries, probing
from loaders.transforms.adapters.albumentations import parts_of, walk
from loaders.transforms.base import Transform
from loaders.transforms.choosing import RandomChoice, as_one, with_chance
from loaders.transforms.forms import ALBUMENTATIONS, ARRAY
from loaders.transforms.function import Function, one_line_repr
from loaders.transforms.normalize import Normalize
from loaders.transforms.photometric import AlsoOnFloats
from loaders.transforms.translations.registry import check_version, counterparts, translates

_SEQUENCES = ("Compose", "Sequential")
_PROBE_SIDE = 256


@translates(libraries.ALBUMENTATIONS, "Normalize", "mean std max_pixel_value")
def _normalize(theirs: Any, form: str) -> Transform:
    to_our_scale = theirs.max_pixel_value / 255
    mean, std = (np.multiply(values, to_our_scale).tolist() for values in (theirs.mean, theirs.std))
    return Normalize(mean, std)


def translate_pipeline(pipeline: Any) -> list[Transform]:
    """The transforms that do what a pipeline, or a single one of its steps, does."""
    try:
        check_version(libraries.ALBUMENTATIONS)
    except LoaderError as error:
        return [Function.of(pipeline).because(error)]
    if _name_of(pipeline) != "Compose":
        return _translate_steps([pipeline], pipeline)
    if not pipeline.processors or pipeline.p < 1:
        return _translate_steps(_flattened(pipeline), pipeline)

    # The library adds and drops boxes by its own rules, so all that touches them makes one call.
    steps = list(pipeline.transforms)
    moving = [n for n, step in enumerate(steps) if libraries.may_move_pixels(step)]
    if not moving:
        return _translate_steps(steps, pipeline)
    before, after = steps[: moving[0]], steps[moving[-1] + 1 :]
    if not all(map(_keeps_uint8, steps[: moving[-1] + 1])):
        before, after = [], []
    joint = _in_python(_part_of(pipeline, steps[len(before) : len(steps) - len(after)]))
    reason = "With bbox_params or keypoint_params, the steps that move pixels make one call."
    return [
        *_translate_steps(before, pipeline),
        joint.because(reason),
        *_translate_steps(after, pipeline),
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
        if _name_of(step) == "Normalize" or not _keeps_uint8(step):
            return result + _translate_on_floats(steps[index:], pipeline)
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
    if steps == [pipeline]:
        return [Function.of(pipeline).because(reason)]
    return [_in_python(_part_of(pipeline, steps)).because(reason)]


def _part_of(pipeline: Any, steps: list[Any]) -> Any:
    """A Compose with the same settings, and only these steps."""
    part = copy.copy(pipeline)
    part.transforms = steps
    return part


def _in_python(step: Any) -> Function:
    return Function(one_line_repr(step), takes=ALBUMENTATIONS, function=step)


def _keeps_uint8(step: Any) -> bool:
    """Whether a step gives a uint8 array, whatever it draws. Any that is in doubt is tried."""
    for part in walk(step):
        if parts_of(part) or _is_native(part):
            continue
        # One that raises needs a mask, boxes or a larger image, as only a crop does.
        with contextlib.suppress(Exception), probing.preserving_global_rng():
            pixels = probing.noise(_PROBE_SIDE, _PROBE_SIDE, 3)
            result = copy.deepcopy(_forced(part))(image=pixels)["image"]
            if not isinstance(result, np.ndarray) or probing.pixels_of(result) is None:
                return False
    return True


def _is_native(step: Any) -> bool:
    """Whether a step has a counterpart that gives uint8."""
    with contextlib.suppress(LoaderError):
        return not any(isinstance(ours, Normalize) for ours in counterparts(step, ARRAY))
    return False
