"""Translating a user's list, or a Compose of torchvision's v1 or v2, as timm also makes them.

A transform that has no translation is called as it is, on what it would have been given: a PIL
image, a uint8 tensor, or a float tensor.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from PIL import Image

from loaders.errors import LoaderError
from loaders.transforms.adapters import libraries, probing
from loaders.transforms.adapters.libraries import TIMM, TORCHVISION, library_of
from loaders.transforms.base import Transform
from loaders.transforms.choosing import RandomChoice, as_one, with_chance, works_on_batches
from loaders.transforms.forms import (
    ARRAY,
    FLOATS,
    PIL,
    PREVIOUS,
    TENSOR,
    entry_for_image,
    entry_for_mask,
)
from loaders.transforms.function import Function
from loaders.transforms.masks import MaskDtype
from loaders.transforms.normalize import Normalize
from loaders.transforms.photometric import AlsoOnFloats
from loaders.transforms.photometric.erasing import Erasing
from loaders.transforms.translations.pipelines import translate_pipeline
from loaders.transforms.translations.registry import counterparts

_FORM_AFTER = {
    "ToImage": TENSOR,
    "PILToTensor": TENSOR,
    "ToPureTensor": None,
    "ToPILImage": PIL,
    "Identity": None,
}
"""torchvision's classes that change no level, with the form that they give, if it is a new one."""
_MAKE_TENSORS = {"ToImage", "PILToTensor", "ToTensor"}
_CONTAINERS = {"Compose", "RandomApply", "RandomChoice"}
_CASTS = {"ToDtype", "ConvertImageDtype"}
_LEAVE_FLOATS_ALONE = {"ToPureTensor", "ToImage", "Identity"}
_LEAVE_IMAGES_ALONE = {"SanitizeBoundingBoxes", "ClampBoundingBoxes"}
_NEED_BOXES = {"RandomIoUCrop", *_LEAVE_IMAGES_ALONE}
_MIXES = {"Mixup", "FastCollateMixup", "MixUp", "CutMix"}
_TIMM_CONVERSIONS = {"MaybeToTensor": "ToTensor", "MaybePILToTensor": "PILToTensor"}
"""The classes of torchvision that timm's do the same as, to a PIL image."""
_FLOAT_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_PROBE_SIDE = 256


def translate(given: Any) -> list[Any]:
    """The transforms of a list or a Compose, with ours in place of other libraries'."""
    flattened = list(_flatten(given, is_composed=False))
    transforms = [transform for transform, _ in flattened]
    for transform in transforms:
        _check_mix_has_counterpart(transform)
    form = _first_form(transforms)
    result: list[Any] = []
    for index, (transform, is_composed) in enumerate(flattened):
        name = _torchvision_name(transform)
        # A plain function inside a Compose expects the form that torchvision would give it.
        takes_form = library_of(transform) in (TORCHVISION, TIMM) or (
            is_composed and callable(transform)
        )
        is_normalised = any(isinstance(ours, Normalize) for ours in result)
        if libraries.is_called_as_albumentations(transform):
            result += translate_pipeline(transform)
        elif isinstance(transform, Transform) or not takes_form:
            result.append(transform)
        elif name in _FORM_AFTER and getattr(transform, "mode", None) is None:
            form = _FORM_AFTER[name] or form
        elif _changes_no_level(transform, form, is_last=index == len(transforms) - 1):
            continue
        elif is_normalised:
            result += _late_counterparts(transform) or [transform]
        elif _scaled_dtype(transform):
            return result + _translate_on_floats(transforms[index:], form)
        elif _draws_channels(transform, form):
            reason = "The number of channels depends on what it draws."
            return result + _keep_in_python(transforms[index:], form, reason)
        else:
            try:
                result += _translate_on_uint8(transform, form)
            except LoaderError as error:
                return result + _keep_in_python(transforms[index:], form, error)
    return result


def flatten_compose(given: Any) -> list[Any]:
    """The transforms of a list or a Compose, with each Compose replaced by what it holds."""
    return [transform for transform, _ in _flatten(given, is_composed=False)]


def untranslated_parts(recipes: Sequence[Any]) -> list[Transform]:
    """What each of these translates to, among which are the parts that stay in Python."""
    return [ours for recipe in recipes for ours in translate(recipe) if isinstance(ours, Transform)]


def _flatten(given: Any, is_composed: bool) -> Iterator[tuple[Any, bool]]:
    """Yields each transform, and whether it was inside a Compose."""
    transforms = given if isinstance(given, list | tuple) else [given]
    for transform in transforms:
        if _torchvision_name(transform) == "Compose":
            yield from _flatten(transform.transforms, is_composed=True)
        else:
            yield transform, is_composed


def _torchvision_name(transform: Any) -> str:
    """The name of its class if that is torchvision's own or as good, and else an empty string."""
    name = type(transform).__name__
    if library_of(transform) == TIMM:
        return _TIMM_CONVERSIONS.get(name, "")
    return name if library_of(transform) == TORCHVISION else ""


def _check_mix_has_counterpart(transform: Any) -> None:
    """Refuses a mix that has no translation, since Python steps get one image at a time."""
    base = libraries.library_base_of(transform)
    if base and base.__name__ in _MIXES:
        try:
            counterparts(transform, FLOATS)
        except LoaderError as error:
            raise LoaderError(
                f"The Loader cannot run this {type(transform).__name__}. {error} Call it on each "
                "batch instead, in the training loop or in a collate_fn."
            ) from error


def _first_form(transforms: list[Any]) -> str:
    """What a list was written to take. One that casts tensors and makes none must be given them."""
    names = set(map(_torchvision_name, transforms))
    return TENSOR if names & _CASTS and not names & _MAKE_TENSORS else PIL


def _changes_no_level(transform: Any, form: str, is_last: bool) -> bool:
    """Whether it is a conversion that leaves the batch as it would be without it."""
    if library_of(transform) == TIMM:
        name = type(transform).__name__
        return (name == "MaybeToTensor" and form == TENSOR) or (name == "ToNumpy" and is_last)
    return _torchvision_name(transform) in _CASTS and _dtype_of(transform) == torch.uint8


def _dtype_of(cast: Any) -> Any:
    """The dtype that a cast gives an image."""
    return entry_for_image(cast.dtype, TENSOR) if isinstance(cast.dtype, Mapping) else cast.dtype


def _scaled_dtype(transform: Any) -> torch.dtype | None:
    """The dtype of a transform that scales levels to floats from 0 to 1. Others give None."""
    name = _torchvision_name(transform)
    if name == "ToTensor":
        return torch.float32
    scales = name == "ConvertImageDtype" or (name == "ToDtype" and transform.scale)
    return _dtype_of(transform) if scales and _dtype_of(transform) in _FLOAT_DTYPES else None


def _mask_casts(cast: Any) -> list[Transform]:
    """What a ToDtype with a dict does to masks."""
    by_class = getattr(cast, "dtype", None)
    dtype = entry_for_mask(by_class) if isinstance(by_class, Mapping) else None
    return [] if dtype in (None, torch.uint8) else [MaskDtype(dtype)]


def _translate_on_uint8(theirs: Any, form: str) -> list[Transform]:
    """Ours, or else a Function. A LoaderError means that ours could not follow that Function."""
    if isinstance(theirs, Transform):
        return [theirs]
    try:
        ours = _counterparts(theirs, form)
        if any(isinstance(t, Erasing) and t.fills_with_noise() for t in ours):
            raise LoaderError("Erasing with noise is native only after Normalize.")
    except LoaderError as error:
        if not _keeps_form(theirs, form):
            raise
        return [_in_python(theirs, form, error)]
    return ours


def _counterparts(theirs: Any, form: str) -> list[Transform]:
    """Our transforms that mean the same, or a LoaderError. A container may keep parts in Python."""
    if isinstance(theirs, Transform):
        return [theirs]
    name = _torchvision_name(theirs)
    if name not in _CONTAINERS:
        return counterparts(theirs, form)
    translate_part = _counterparts if form == FLOATS else _translate_on_uint8
    parts = [translate_part(part, form) for part in theirs.transforms]
    if name == "RandomChoice":
        return [RandomChoice([as_one(part) for part in parts], theirs.p)]
    in_a_row = [ours for part in parts for ours in part]
    return in_a_row if name == "Compose" else with_chance(in_a_row, theirs.p)


def _translate_on_floats(transforms: list[Any], form: str) -> list[Transform]:
    """Translates a scaling to floats and all that follows it. If some part cannot be, none is.

    The scaling is put off until Normalize, past the transforms that commute with it.
    """
    scaling, *rest = transforms
    before: list[Transform] = []
    normalize = Normalize(0, 1, dtype=_scaled_dtype(scaling))
    after = _mask_casts(scaling)
    can_put_off = True
    for transform in rest:
        name = _torchvision_name(transform)
        if name in _LEAVE_FLOATS_ALONE:
            continue
        if name in _LEAVE_IMAGES_ALONE:
            before += _translate_on_uint8(transform, form)
            continue
        try:
            if name == "Normalize":
                transform = Normalize(transform.mean, transform.std, dtype=normalize.dtype)
            for ours in _counterparts(transform, FLOATS):
                if can_put_off and isinstance(ours, Normalize):
                    normalize = ours
                    can_put_off = False
                elif can_put_off and ours.commutes_with_scaling:
                    before.append(ours)
                elif _is_late(ours):
                    after.append(ours)
                    can_put_off = False
                else:
                    raise LoaderError("It is native only on uint8, so list it earlier.")
        except LoaderError as error:
            reason = f"{type(transform).__name__} gets floats, and stays in Python. {error}"
            return _keep_in_python(transforms, form, reason)
    return [*before, normalize, *after]


def _is_late(ours: Transform) -> bool:
    return isinstance(ours, AlsoOnFloats | MaskDtype) or works_on_batches(ours)


def _late_counterparts(theirs: Any) -> list[Transform]:
    """Our transforms for one that follows Normalize. It is empty if there are none."""
    with contextlib.suppress(LoaderError):
        ours = _counterparts(theirs, FLOATS)
        return ours if all(map(_is_late, ours)) else []
    return []


def _keep_in_python(transforms: list[Any], form: str, reason: object) -> list[Transform]:
    """Wraps each as a Function that takes the last one's result. Batchwise ones become ours."""
    result: list[Transform] = []
    for transform in transforms:
        if isinstance(transform, Transform):
            result.append(transform)
        elif (ours := _late_counterparts(transform)) and all(map(works_on_batches, ours)):
            result += ours
        elif result:
            result.append(Function.of(transform, PREVIOUS))
        else:
            result.append(_in_python(transform, form, reason))
    return result


def _in_python(theirs: Any, form: str, reason: object) -> Function:
    """Wraps a transform. Why a user's own function is not translated goes without saying."""
    function = Function.of(theirs, form)
    return function.because(reason) if libraries.library_base_of(theirs) else function


def _keeps_form(transform: Any, form: str) -> bool:
    """Whether it returns a uint8 image in the form that it takes, so that ours can follow it."""
    if _torchvision_name(transform) in _NEED_BOXES:
        return True
    with contextlib.suppress(Exception), probing.preserving_global_rng():
        result = transform(probing.in_form(probing.noise(_PROBE_SIDE, _PROBE_SIDE, 3), form))
        is_image = probing.pixels_of(result) is not None
        return is_image and isinstance(result, Image.Image if form == PIL else torch.Tensor)
    return False


def _draws_channels(theirs: Any, form: str) -> bool:
    """Whether a container gives an RGB image more or fewer channels, by what it draws."""
    name = _torchvision_name(theirs)
    if name not in _CONTAINERS:
        return False
    parts = list(theirs.transforms)
    if name == "RandomChoice":
        alternatives = [[part] for part in parts]
    else:
        alternatives = [parts, []] if getattr(theirs, "p", 1) < 1 else [parts]
    counts = set()
    for alternative in alternatives:
        # One that raises is a transform of ours, or needs boxes or a larger image.
        with contextlib.suppress(Exception), probing.preserving_global_rng():
            image = probing.in_form(probing.noise(_PROBE_SIDE, _PROBE_SIDE, 3), form)
            for part in alternative:
                image = part(image)
            counts.add(probing.in_form(image, ARRAY).shape[2])
    return len(counts) > 1 or any(_draws_channels(part, form) for part in parts)
