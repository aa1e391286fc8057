"""Translating torchvision's transforms, v1 or v2, to ours. torchvision itself is not imported.

A step that has no translation is called as it is, on what it would have been given: a PIL image,
a uint8 tensor, or a float tensor.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from PIL import Image

from loaders.errors import LoaderError
from loaders.transforms import batchwise, photometric, spatial
from loaders.transforms.adapters import probing
from loaders.transforms.base import Transform
from loaders.transforms.steps import PIL, PREVIOUS, TENSOR, Function, Normalize, library_of

_FORM_AFTER = {
    "ToImage": TENSOR,
    "PILToTensor": TENSOR,
    "ToPureTensor": None,
    "ToPILImage": PIL,
    "Identity": None,
}
_SAME_ARGUMENTS = {
    step.__name__: step
    for step in (
        *(spatial.RandomResizedCrop, spatial.Resize, spatial.CenterCrop, spatial.RandomCrop),
        *(spatial.RandomHorizontalFlip, spatial.RandomVerticalFlip, photometric.RandomErasing),
        *(photometric.ColorJitter, photometric.Grayscale, photometric.RandomGrayscale),
        *(
            photometric.RandAugment,
            photometric.TrivialAugmentWide,
            batchwise.MixUp,
            batchwise.CutMix,
        ),
    )
}
_CASTS = {"ToDtype", "ConvertImageDtype"}
_PROBE_SIDE = 256


def translated(given: Any) -> list[Any]:
    """The steps of a list or a Compose, with ours in place of torchvision's."""
    steps = list(_flattened(given, False))
    names = [_name(step) for step, _ in steps]
    makes_tensors = {"ToImage", "PILToTensor", "ToTensor"} & set(names)
    form = TENSOR if _CASTS & set(names) and not makes_tensors else PIL
    result: list[Any] = []
    for n, (step, is_composed) in enumerate(steps):
        rest = [step for step, _ in steps[n:]]
        if isinstance(step, Transform) or not (names[n] or (is_composed and callable(step))):
            result.append(step)
        elif names[n] in _FORM_AFTER and getattr(step, "mode", None) is None:
            form = _FORM_AFTER[names[n]] or form
        elif names[n] in _CASTS and step.dtype == torch.uint8:
            continue  # It is uint8 already.
        elif _float_dtype(step):
            return result + (_on_floats(rest) or _in_python(rest, form))
        elif (ours := _ours(step, form)) and getattr(ours, "value", None) != "random":
            result.append(ours)
        elif _keeps_form(step, form):
            result.append(Function.of(step, form))
        else:
            return result + _in_python(rest, form)
    return result


def _name(step: Any) -> str:
    return type(step).__name__ if library_of(step) == "torchvision" else ""


def flatten_compose(given: Any) -> list[Any]:
    return [step for step, _ in _flattened(given, False)]


def _flattened(given: Any, is_composed: bool) -> Iterator[tuple[Any, bool]]:
    for step in given if isinstance(given, list | tuple) else [given]:
        if _name(step) == "Compose":
            yield from _flattened(step.transforms, True)
        else:
            yield step, is_composed


def _float_dtype(step: Any) -> Any:
    """That of a step that scales to 0..1."""
    if _name(step) == "ToTensor":
        return torch.float32
    scales = _name(step) == "ConvertImageDtype" or (_name(step) == "ToDtype" and step.scale)
    return (
        step.dtype
        if scales and step.dtype in (torch.float32, torch.float16, torch.bfloat16)
        else None
    )


def _on_floats(steps: list[Any]) -> list[Any] | None:
    """Scaling to 0..1 commutes with plain geometry, rounding apart, so it can be put off."""
    before: list[Any] = []
    after: list[Any] = []
    normalize, is_unit_range = Normalize(0, 1, dtype=_float_dtype(steps[0])), True
    for step in steps[1:]:
        ours = step if isinstance(step, Transform) else _ours(step, TENSOR)
        is_plain = (
            getattr(ours, "fill", (0,)) == (0,) and getattr(ours, "interpolation", "") != "bicubic"
        )
        if _name(step) == "Normalize":
            with contextlib.suppress(LoaderError):
                ours = Normalize(step.mean, step.std, dtype=normalize.dtype)
        if isinstance(ours, Normalize) and is_unit_range and not after:
            normalize, is_unit_range = ours, False
        elif isinstance(ours, spatial.Spatial) and is_plain and is_unit_range and not after:
            before.append(ours)
        elif isinstance(ours, photometric.RandomErasing | batchwise.Batchwise):
            after.append(ours)
        elif _name(step) not in ("ToPureTensor", "ToImage", "Identity"):
            return None
    return [*before, normalize, *after]


def _in_python(steps: list[Any], form: str) -> list[Any]:
    result: list[Any] = []
    for step in steps:
        ours = step if isinstance(step, Transform) else _ours(step, TENSOR)
        is_ours = ours is step or isinstance(ours, batchwise.Batchwise)
        result.append(ours if is_ours else Function.of(step, PREVIOUS if result else form))
    return result


def _keeps_form(step: Any, form: str) -> bool:
    with contextlib.suppress(Exception), probing.preserving_global_rng():
        result = step(probing.in_form(probing.noise(_PROBE_SIDE, _PROBE_SIDE, 3), form))
        is_image = probing.pixels_of(result) is not None
        return is_image and isinstance(result, Image.Image if form == PIL else torch.Tensor)
    return False


def _ours(step: Any, form: str) -> Transform | None:
    """None if it has none, or has an argument that ours does not take."""
    inner = (
        [_ours(part, form) for part in step.transforms]
        if _name(step) in ("RandomApply", "RandomChoice")
        else []
    )
    with contextlib.suppress(LoaderError):
        if _name(step) == "RandomChoice":
            return batchwise.RandomChoice(inner, step.p)  # type: ignore[arg-type]
        if len(inner) == 1 and isinstance(inner[0], photometric.ColorJitter):
            return dataclasses.replace(inner[0], p=inner[0].p * step.p)
        if kind := _SAME_ARGUMENTS.get(_name(step)):
            arguments = _arguments(step, kind, form)
            return None if arguments is None else kind(**arguments)
    return None


def _arguments(step: Any, kind: Any, form: str) -> dict[str, Any] | None:
    names = [field.name for field in dataclasses.fields(kind)]
    given = {name: value for name in names if (value := getattr(step, name, None)) is not None}
    is_v2 = ".v2." in type(step).__module__
    if kind is spatial.RandomCrop and is_v2 and step.padding:
        left, right, top, bottom = step.padding
        given["padding"] = left, top, right, bottom
    if kind is spatial.RandomCrop and is_v2 and isinstance(step.fill, int):
        given["mask_fill"] = step.fill
    if kind is photometric.RandomErasing and step.value is None:
        given["value"] = "random"
    if kind in (spatial.Resize, spatial.RandomResizedCrop):
        name = getattr(step.interpolation, "value", step.interpolation)
        # On tensors, "nearest" is half a pixel off, and antialiasing is optional.
        if "size" not in given or (
            form == TENSOR and name != "nearest-exact" and (name == "nearest" or not step.antialias)
        ):
            return None
        given["interpolation"] = "nearest" if name == "nearest-exact" else name
    return given
