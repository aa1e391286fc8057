"""Turning what a user gives into a chain: a tuple of our transforms, in an order that can run."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from loaders.errors import LoaderError
from loaders.transforms.base import BY_NAME, Branching, Transform
from loaders.transforms.batchwise import Batchwise
from loaders.transforms.compiler.views import views_of
from loaders.transforms.function import Function, name_of
from loaders.transforms.normalize import Normalize
from loaders.transforms.photometric import AlsoOnFloats
from loaders.transforms.translations.composing import translate

TransformList = Sequence[Transform | Callable[..., Any]] | Callable[..., Any]
Transforms = TransformList | Mapping[str, TransformList]
"""A list or a Compose for the image, or one per field."""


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
    if isinstance(given, Transform) and type(given) in BY_NAME.values():
        return given
    if not callable(given) or isinstance(given, type):
        raise LoaderError(
            f"The loader cannot run the transform {given!r}. It runs instances from "
            "loaders.transforms, torchvision and albumentations, and functions of a uint8 array."
        )
    return Function.of(given)


def _check_order(view: list[Transform]) -> None:
    is_normalised = False
    for transform, following in itertools.pairwise(view):
        if isinstance(transform, Batchwise) and not isinstance(following, Batchwise):
            raise LoaderError(
                f"{name_of(transform)} must come last, because it works on the whole batch. Move "
                f"{following!r} before it."
            )
        if isinstance(transform, Normalize):
            is_normalised = True
        if is_normalised and not _can_follow_normalize(type(following)):
            allowed = sorted(name for name, kind in BY_NAME.items() if _can_follow_normalize(kind))
            raise LoaderError(
                f"Normalize must come last, but {following!r} comes after it. Only these can: "
                f"{', '.join(allowed)}."
            )


def _can_follow_normalize(kind: type) -> bool:
    return issubclass(kind, Batchwise | AlsoOnFloats)
