"""Calling an albumentations pipeline from many threads. The library itself is not imported."""

import copy
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError

_CHOOSERS = ("OneOf", "SomeOf", "OneOrOther", "RandomOrder")
"""The containers that run only some of their parts."""


class MaskFormat(NamedTuple):
    """What it takes to move a mask in place of its image."""

    dtype: str
    image_channels: int


def parts_of(pipeline: Any) -> list[Any]:
    """The transforms directly inside a pipeline.

    ColorJitter has plain functions under the same attribute, and those do not count.
    """
    return [part for part in getattr(pipeline, "transforms", ()) if hasattr(part, "p")]


def _walk(pipeline: Any) -> Iterator[Any]:
    """Yields a pipeline and all that is inside it, at any depth."""
    yield pipeline
    for part in parts_of(pipeline):
        yield from _walk(part)


def has_chances(pipeline: Any) -> bool:
    """Whether some part of a pipeline acts only now and then."""
    return any(0 < getattr(part, "p", 1) < 1 for part in _walk(pipeline))


def certain_parts(pipeline: Any) -> list[str]:
    """The class names of the transforms in a pipeline that act on every image."""
    name = type(pipeline).__name__
    if getattr(pipeline, "p", 1) < 1 or name in _CHOOSERS:
        return []
    parts = parts_of(pipeline)
    if not parts:
        return [name]
    return [found for part in parts for found in certain_parts(part)]


class SeededPipeline:
    """Runs a pipeline with a seed for each call. Each thread has its own copy of it.

    With a `mask`, it takes the bytes of a mask, and moves that as it would move its image.
    """

    def __init__(self, pipeline: Any, mask: MaskFormat | None) -> None:
        if not hasattr(pipeline, "set_random_seed"):
            raise LoaderError(
                "The loader cannot seed this albumentations pipeline. Install albumentations 2 or "
                "later."
            )
        self._pipeline = pipeline
        self._mask = mask
        self._copies = threading.local()

    def __call__(self, pixels: np.ndarray, key: int) -> Any:
        if not hasattr(self._copies, "parts"):
            self._copies.parts = list(_walk(copy.deepcopy(self._pipeline)))
        # The library would give all parts one seed, so that all would act or none.
        for n, part in enumerate(self._copies.parts):
            part.set_random_seed(key + n)
        pipeline = self._copies.parts[0]
        if self._mask is None:
            return pipeline(image=pixels)["image"]
        dtype, image_channels = self._mask
        blank = np.zeros((*pixels.shape[:2], image_channels), np.uint8)
        moved = pipeline(image=blank, mask=pixels.view(dtype)[..., 0])["mask"]
        return np.ascontiguousarray(np.asarray(moved), dtype)[..., None].view(np.uint8)
