"""Turning what a user gives into a chain: a tuple of our transforms, in an order that can run."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from loaders.errors import LoaderError
from loaders.transforms.base import BY_NAME, Branching, Transform
from loaders.transforms.batchwise import Batchwise
from loaders.transforms.choosing import (
    Choosing,
    RandomApply,
    RandomChoice,
    as_one,
    works_on_batches,
)
from loaders.transforms.compiler.views import views_of
from loaders.transforms.function import Function, name_of
from loaders.transforms.masks import MaskDtype
from loaders.transforms.normalize import Normalize
from loaders.transforms.photometric import AlsoOnFloats
from loaders.transforms.translations.composing import translate

TransformList = Sequence[Transform | Callable[..., Any]] | Callable[..., Any]
Transforms = TransformList | Mapping[str, TransformList]
"""A list or a Compose for the image, or one per field."""
_LATE = (Batchwise, AlsoOnFloats, MaskDtype)
"""What may follow Normalize."""


def checked_chain(given: Any) -> tuple[Transform, ...]:
    """Makes a chain of a list or a Compose. What has no translation becomes a Function."""
    if not (isinstance(given, list | tuple) or callable(given)):
        raise LoaderError(f"transforms must be a list from loaders.transforms, not {given!r}.")
    chain = tuple(map(_as_transform, translate(given)))
    for view in views_of(chain):
        transforms = [transform for _, transform in view]
        # views_of has expanded the first branching, so any that is left is a second one.
        if any(isinstance(transform, Branching) for transform in transforms):
            raise LoaderError("A list of transforms can branch into views only once.")
        _check_order(transforms)
    return chain


def _as_transform(given: Any) -> Transform:
    if type(given) in (RandomApply, RandomChoice):
        return _with_checked_parts(given)
    if isinstance(given, Transform) and type(given) in BY_NAME.values():
        return given
    # A class such as int converts a value. One whose instances transform was meant to be called.
    is_class = isinstance(given, type) and given.__module__ not in ("builtins", "numpy")
    if not callable(given) or is_class:
        raise LoaderError(
            f"The loader cannot run the transform {given!r}. It runs instances from "
            "loaders.transforms, torchvision and albumentations, and functions of a uint8 array."
        )
    return Function.of(given)


def _with_checked_parts(choosing: Choosing) -> Choosing:
    """Translates and checks what a RandomApply or a RandomChoice holds."""
    parts: Sequence[Transform]
    if isinstance(choosing, RandomChoice):
        parts = [
            as_one(checked_chain(p if isinstance(p, list | tuple) else [p]))
            for p in choosing.transforms
        ]
    else:
        parts = checked_chain(choosing.transforms) or [as_one([])]
    for part in parts:
        for held in part.transforms if isinstance(part, Choosing) else [part]:
            if isinstance(held, Normalize | Branching):
                raise LoaderError(
                    f"{name_of(held)} cannot be inside a {name_of(choosing)}, since it decides "
                    "what the batch looks like. Put it after that."
                )
    return dataclasses.replace(choosing, transforms=parts)


def _check_order(view: list[Transform]) -> None:
    is_normalised = False
    for transform, following in itertools.pairwise(view):
        if works_on_batches(transform) and not works_on_batches(following):
            raise LoaderError(
                f"{name_of(transform)} must come last, because it works on the whole batch. Move "
                f"{following!r} before it."
            )
        if (
            isinstance(transform, MaskDtype)
            and not is_normalised
            and not works_on_batches(following)
        ):
            raise LoaderError(f"MaskDtype must come last. Move {following!r} before it.")
        if isinstance(transform, Normalize):
            is_normalised = True
        if is_normalised and not (works_on_batches(following) or isinstance(following, _LATE)):
            allowed = sorted(name for name, kind in BY_NAME.items() if issubclass(kind, _LATE))
            raise LoaderError(
                f"Normalize must come last, but {following!r} comes after it. Only these can: "
                f"{', '.join(allowed)}."
            )
