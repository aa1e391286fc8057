"""Calling an albumentations pipeline from many threads. The library itself is not imported."""

import copy
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from loaders.errors import LoaderError


def steps_of(pipeline: Any) -> list[Any]:
    """The steps inside a pipeline. ColorJitter has plain functions under the same attribute."""
    return [step for step in getattr(pipeline, "transforms", ()) if hasattr(step, "p")]


def _parts(pipeline: Any) -> Iterator[Any]:
    yield pipeline
    for step in steps_of(pipeline):
        yield from _parts(step)


def has_chances(pipeline: Any) -> bool:
    """Whether some part of it acts only now and then."""
    return any(0 < getattr(part, "p", 1) < 1 for part in _parts(pipeline))


def certain_steps(pipeline: Any) -> list[str]:
    """The names of the steps that act on every image."""
    name = type(pipeline).__name__
    if getattr(pipeline, "p", 1) < 1 or name in ("OneOf", "SomeOf", "OneOrOther", "RandomOrder"):
        return []
    inner = steps_of(pipeline)
    return [found for step in inner for found in certain_steps(step)] if inner else [name]


class Seeded:
    """Each thread has its own copy.

    With `image_channels`, it moves a mask as it would its image.
    """

    def __init__(
        self, pipeline: Any, mask_dtype: str | None = None, image_channels: int = 3
    ) -> None:
        if not hasattr(pipeline, "set_random_seed"):
            raise LoaderError("Seeding an albumentations pipeline needs its version 2 or later.")
        self._pipeline, self._copies = pipeline, threading.local()
        self._mask_dtype, self._image_channels = mask_dtype, image_channels

    def __call__(self, pixels: np.ndarray, key: int) -> Any:
        if not hasattr(self._copies, "parts"):
            self._copies.parts = list(_parts(copy.deepcopy(self._pipeline)))
        # The library would give all parts one seed, so that all would act or none.
        for n, part in enumerate(self._copies.parts):
            part.set_random_seed(key + n)
        pipeline = self._copies.parts[0]
        if self._mask_dtype is None:
            return pipeline(image=pixels)["image"]
        blank = np.zeros((*pixels.shape[:2], self._image_channels), np.uint8)
        mask = pipeline(image=blank, mask=pixels.view(self._mask_dtype)[..., 0])["mask"]
        return np.ascontiguousarray(np.asarray(mask), self._mask_dtype)[..., None].view(np.uint8)
