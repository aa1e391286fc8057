"""Translating torchvision's transforms, v1 or v2, to ours. torchvision itself is not imported.

Each of our classes says whether it stands for its namesake. A transform that has no translation is
called as it is, on what it would have been given: a PIL image, a uint8 tensor, or a float tensor.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from PIL import Image

from loaders.errors import LoaderError
from loaders.transforms.adapters import probing
from loaders.transforms.adapters.libraries import TORCHVISION, library_of
from loaders.transforms.base import Transform
from loaders.transforms.batchwise import Batchwise, RandomChoice
from loaders.transforms.forms import PIL, PREVIOUS, TENSOR
from loaders.transforms.function import Function
from loaders.transforms.normalize import Normalize
from loaders.transforms.photometric import AlsoOnFloats, RandomErasing
from loaders.transforms.spatial import Spatial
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
_CASTS = {"ToDtype", "ConvertImageDtype"}
_LEAVE_FLOATS_ALONE = {"ToPureTensor", "ToImage", "Identity"}
_FLOAT_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_PROBE_SIDE = 256


def translate(given: Any) -> list[Any]:
    """The transforms of a list or a Compose, with ours in place of torchvision's."""
    flattened = list(_flatten(given, is_composed=False))
    transforms = [transform for transform, _ in flattened]
    form = _first_form(transforms)
    result: list[Any] = []
    for index, (transform, is_composed) in enumerate(flattened):
        name = _torchvision_name(transform)
        # A plain function inside a Compose expects the form that torchvision would give it.
        is_torchvisions = bool(name) or (is_composed and callable(transform))
        if isinstance(transform, Transform) or not is_torchvisions:
            result.append(transform)
        elif name in _FORM_AFTER and getattr(transform, "mode", None) is None:
            form = _FORM_AFTER[name] or form
        elif name in _CASTS and transform.dtype == torch.uint8:
            continue  # It is uint8 already.
        elif _scaled_dtype(transform):
            rest = transforms[index:]
            return result + (_translate_on_floats(rest) or _keep_in_python(rest, form))
        elif ours := _counterpart_on_uint8(transform, form):
            result.append(ours)
        elif _keeps_form(transform, form):
            result.append(Function.of(transform, form))
        else:
            return result + _keep_in_python(transforms[index:], form)
    return result


def flatten_compose(given: Any) -> list[Any]:
    """The transforms of a list or a Compose, with each Compose replaced by what it holds."""
    return [transform for transform, _ in _flatten(given, is_composed=False)]


def _flatten(given: Any, is_composed: bool) -> Iterator[tuple[Any, bool]]:
    """Yields each transform, and whether it was inside a Compose."""
    transforms = given if isinstance(given, list | tuple) else [given]
    for transform in transforms:
        if _torchvision_name(transform) == "Compose":
            yield from _flatten(transform.transforms, is_composed=True)
        else:
            yield transform, is_composed


def _torchvision_name(transform: Any) -> str:
    """The name of its class if that is torchvision's own, and else an empty string."""
    return type(transform).__name__ if library_of(transform) == TORCHVISION else ""


def _first_form(transforms: list[Any]) -> str:
    """What a list was written to take. One that casts tensors and makes none must be given them."""
    names = set(map(_torchvision_name, transforms))
    return TENSOR if names & _CASTS and not names & _MAKE_TENSORS else PIL


def _scaled_dtype(transform: Any) -> torch.dtype | None:
    """The dtype of a transform that scales levels to floats from 0 to 1. Others give None."""
    name = _torchvision_name(transform)
    if name == "ToTensor":
        return torch.float32
    scales = name == "ConvertImageDtype" or (name == "ToDtype" and transform.scale)
    return transform.dtype if scales and transform.dtype in _FLOAT_DTYPES else None


def _translate_on_floats(transforms: list[Any]) -> list[Transform] | None:
    """Translates a scaling to floats and all that follows it, or gives None if some part cannot be.

    The scaling commutes with plain geometry, rounding apart, so it is put off until Normalize.
    """
    scaling, *rest = transforms
    before: list[Transform] = []
    normalize = Normalize(0, 1, dtype=_scaled_dtype(scaling))
    after: list[Transform] = []
    can_put_off = True
    for transform in rest:
        name = _torchvision_name(transform)
        ours = transform if isinstance(transform, Transform) else _counterpart(transform, TENSOR)
        if name == "Normalize":
            with contextlib.suppress(LoaderError):
                ours = Normalize(transform.mean, transform.std, dtype=normalize.dtype)
        if can_put_off and isinstance(ours, Normalize):
            normalize = ours
            can_put_off = False
        elif can_put_off and isinstance(ours, Spatial) and _commutes_with_scaling(ours):
            before.append(ours)
        elif isinstance(ours, AlsoOnFloats | Batchwise):
            after.append(ours)
            can_put_off = False
        elif name not in _LEAVE_FLOATS_ALONE:
            return None
    return [*before, normalize, *after]


def _commutes_with_scaling(transform: Spatial) -> bool:
    """Whether it means the same on uint8. A fill would not, and bicubic overshoot is clipped."""
    has_fill = getattr(transform, "fill", (0,)) != (0,)
    return not has_fill and getattr(transform, "interpolation", None) != "bicubic"


def _keep_in_python(transforms: list[Any], form: str) -> list[Transform]:
    """Wraps each as a Function that takes the last one's result. Batchwise ones become ours."""
    result: list[Transform] = []
    for transform in transforms:
        if isinstance(transform, Transform):
            result.append(transform)
        elif isinstance(ours := _counterpart(transform, TENSOR), Batchwise):
            result.append(ours)
        else:
            result.append(Function.of(transform, PREVIOUS if result else form))
    return result


def _keeps_form(transform: Any, form: str) -> bool:
    """Whether it returns a uint8 image in the form that it takes, so that ours can follow it."""
    with contextlib.suppress(Exception), probing.preserving_global_rng():
        result = transform(probing.in_form(probing.noise(_PROBE_SIDE, _PROBE_SIDE, 3), form))
        is_image = probing.pixels_of(result) is not None
        return is_image and isinstance(result, Image.Image if form == PIL else torch.Tensor)
    return False


def _counterpart_on_uint8(theirs: Any, form: str) -> Transform | None:
    """The counterpart, if it can run before Normalize. Ours erases with noise only after it."""
    ours = _counterpart(theirs, form)
    return None if isinstance(ours, RandomErasing) and ours.fills_with_noise() else ours


def _counterpart(theirs: Any, form: str) -> Transform | None:
    """Our transform that means the same, or None if there is none for these arguments."""
    name = _torchvision_name(theirs)
    with contextlib.suppress(LoaderError):
        if name == "RandomChoice":
            choices: list[Any] = [_counterpart(part, form) for part in theirs.transforms]
            return RandomChoice(choices, theirs.p)
        if name == "RandomApply" and len(theirs.transforms) == 1:
            inner = _counterpart(next(iter(theirs.transforms)), form)
            return inner.with_chance(theirs.p) if inner else None
        if name:
            [ours] = counterparts(theirs, form)
            return ours
    return None
