"""Transforms that hold others, and draw which of those to run."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from loaders import fields
from loaders.errors import LoaderError, checked_float, checked_positive
from loaders.transforms.base import Transform
from loaders.transforms.batchwise import Batchwise, OneHot
from loaders.transforms.spatial import RandomHorizontalFlip


class Alternative(NamedTuple):
    """Some transforms that run together, and the weight with which they are drawn."""

    transforms: Sequence[Transform]
    weight: float


@dataclass(frozen=True)
class Choosing(Transform, abstract=True):
    """Runs one of its alternatives: for each image, or for each batch if they work on batches.

    It may be given all that a list of transforms may hold. The Loader translates those.
    """

    transforms: Sequence[Any]

    def __post_init__(self) -> None:
        given = self.transforms
        is_list = isinstance(given, list | tuple | torch.nn.ModuleList) and len(given) > 0
        if not (is_list and all(map(_can_be_held, given))):
            raise LoaderError(f"{type(self).__name__} takes a list of transforms, not {given!r}.")
        self._set(transforms=tuple(given))
        ours = [t for t in given if isinstance(t, Transform)]
        if len({works_on_batches(t) for t in ours}) > 1:
            raise LoaderError(
                f"The transforms in a {type(self).__name__} must all work on single images, or all "
                "on whole batches, as MixUp does."
            )
        if len({as_batchwise(t).class_count(None) for t in ours if works_on_batches(t)}) > 1:
            raise LoaderError(
                f"The transforms in a {type(self).__name__} must have the same num_classes."
            )

    @abstractmethod
    def _weighted(self) -> list[Alternative]:
        """All of its alternatives, even those that are never drawn."""

    def alternatives(self) -> list[Alternative]:
        """The alternatives that can be drawn."""
        return [alternative for alternative in self._weighted() if alternative.weight > 0]

    def _parts(self) -> Iterator[Transform]:
        for alternative in self.alternatives():
            yield from alternative.transforms

    @property
    def is_random(self) -> bool:
        return len(self.alternatives()) > 1 or any(part.is_random for part in self._parts())

    @property
    def moves_pixels(self) -> bool:
        return any(part.moves_pixels for part in self._parts())

    @property
    def resizes(self) -> bool:
        return any(part.resizes for part in self._parts())

    @property
    def fixes_size(self) -> bool:
        return all(any(t.fixes_size for t in parts) for parts, _ in self.alternatives())

    @property
    def is_measured_in_pixels(self) -> bool:
        return any(part.is_measured_in_pixels for part in self._parts())

    @property
    def followed_by(self) -> tuple[type[fields.Annotation], ...]:
        moving = [part for part in self._parts() if part.moves_pixels]
        kinds = (fields.Mask, fields.Boxes)
        return tuple(kind for kind in kinds if all(kind in part.followed_by for part in moving))

    @property
    def commutes_with_scaling(self) -> bool:
        return all(part.commutes_with_scaling for part in self._parts())

    def is_certain(self) -> bool:
        is_fixed = all(not part.is_random or part.is_certain() for part in self._parts())
        return is_fixed and len(self.alternatives()) == 1


@dataclass(frozen=True)
class RandomApply(Choosing):
    """With probability `p`, runs all of some transforms."""

    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_float("p", 0, 1)

    def _weighted(self) -> list[Alternative]:
        return [Alternative(self.transforms, self.p), Alternative((), 1 - self.p)]


@dataclass(frozen=True)
class RandomChoice(Choosing):
    """Runs one of some transforms, which is drawn by the weights `p`. One may be a list."""

    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        count = len(self.transforms)
        weights = [1.0] * count if self.p is None else self._values("p", count)
        self._set(p=tuple(checked_float(self._label("p"), weight, 0) for weight in weights))
        checked_positive("The sum of RandomChoice's p", sum(weights))

    def _weighted(self) -> list[Alternative]:
        return [Alternative([t], p) for t, p in zip(self.transforms, self.p or (), strict=True)]


def as_one(transforms: Sequence[Transform]) -> Transform:
    """One transform that runs all of these, of which there may be none."""
    if not transforms:
        return RandomHorizontalFlip(0)
    return transforms[0] if len(transforms) == 1 else RandomApply(transforms, 1)


def with_chance(transforms: Sequence[Transform], probability: float) -> list[Transform]:
    """Transforms that run these with a probability, in the simplest form that says so."""
    if len(transforms) == 1 and (own_form := transforms[0].with_chance(probability)):
        return [own_form]
    if probability == 1 or not transforms:
        return list(transforms)
    return [RandomApply(transforms, probability)]


def _can_be_held(given: Any) -> bool:
    return isinstance(given, Transform | list | tuple) or callable(given)


@dataclass(frozen=True)
class BatchChoice(Batchwise, abstract=True):
    """What a Choosing of batch transforms runs as. The labels become rows whichever is drawn."""

    choosing: Choosing

    is_random = True
    moves_pixels = True

    @property
    def label(self) -> str:
        return type(self.choosing).__name__

    def class_count(self, of_data: int | None) -> int | None:
        return as_batchwise(self.choosing.transforms[0]).class_count(of_data)

    def apply(
        self, images: Any, labels: torch.Tensor, classes: int | None, rng: np.random.Generator
    ) -> tuple[Any, torch.Tensor]:
        alternatives = self.choosing.alternatives()
        ends = np.cumsum([weight for _, weight in alternatives])
        chosen, _ = alternatives[int(ends.searchsorted(rng.random() * ends[-1], "right"))]
        for transform in chosen or [OneHot(self.class_count(None))]:
            images, labels = as_batchwise(transform).apply(images, labels, classes, rng)
        return images, labels


def works_on_batches(transform: Any) -> bool:
    if isinstance(transform, Choosing):
        return any(map(works_on_batches, transform.transforms))
    return isinstance(transform, Batchwise)


def as_batchwise(transform: Any) -> Batchwise:
    """A transform that works on batches, in the form in which it can be applied."""
    return BatchChoice(transform) if isinstance(transform, Choosing) else transform
