"""Transforms of a whole batch and its labels. They run last, with torch, on the batch's device."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch

from loaders.errors import LoaderError, checked_float, checked_positive
from loaders.transforms.base import Transform


@dataclass(frozen=True)
class Batchwise(Transform):
    def apply(
        self, images: Any, labels: torch.Tensor, classes: int | None, rng: np.random.Generator
    ) -> tuple[Any, torch.Tensor]:
        """`classes` is the data's count. Whole-number labels have been checked against it."""
        raise NotImplementedError

    def class_count(self, of_data: int | None) -> int | None:
        return vars(self)["num_classes"] or of_data

    def _check_classes(self) -> None:
        if vars(self)["num_classes"] is not None:
            self._check_int("num_classes", 1, 2**31)

    def _as_vectors(self, labels: torch.Tensor, classes: int | None) -> torch.Tensor:
        if labels.ndim > 1 or labels.is_floating_point():
            return labels.float()
        shape = len(labels), self.class_count(classes) or 0
        return torch.zeros(shape, dtype=torch.float32, device=labels.device).scatter_(
            1, labels[:, None], 1
        )


@dataclass(frozen=True)
class OneHot(Batchwise):
    """Makes the labels float32 rows. `num_classes` is by default the data's."""

    num_classes: int | None = None

    def __post_init__(self) -> None:
        self._check_classes()

    def apply(
        self, images: Any, labels: torch.Tensor, classes: int | None, rng: np.random.Generator
    ) -> tuple[Any, torch.Tensor]:
        return images, self._as_vectors(labels, classes)


@dataclass(frozen=True)
class Mix(Batchwise):
    """Each sample's partner is the one before it.

    A batch has one weight, from Beta(alpha, alpha).
    """

    _: KW_ONLY
    alpha: float = 1.0
    num_classes: int | None = None

    def __post_init__(self) -> None:
        self._set(alpha=checked_positive(self._label("alpha"), self.alpha))
        self._check_classes()

    def apply(
        self, images: Any, labels: torch.Tensor, classes: int | None, rng: np.random.Generator
    ) -> tuple[Any, torch.Tensor]:
        images, partners_share = self._mixed(images, 1 - rng.beta(self.alpha, self.alpha), rng)
        labels = self._as_vectors(labels, classes)
        return images, labels.lerp(labels.roll(1, 0), partners_share)

    def _mixed(
        self, images: torch.Tensor, share: float, rng: np.random.Generator
    ) -> tuple[torch.Tensor, float]:
        raise NotImplementedError


@dataclass(frozen=True)
class MixUp(Mix):
    """Blends each image with another of the batch, and their labels, which become rows."""

    def _mixed(
        self, images: torch.Tensor, share: float, rng: np.random.Generator
    ) -> tuple[torch.Tensor, float]:
        values = images if images.is_floating_point() else images.float()
        mixed = torch.empty_like(values)  # roll would lose the memory layout.
        torch.lerp(values[1:], values[:-1], share, out=mixed[1:])
        torch.lerp(values[:1], values[-1:], share, out=mixed[:1])
        return (mixed if values is images else mixed.round_().to(images.dtype)), share


@dataclass(frozen=True)
class CutMix(Mix):
    """Pastes a rectangle of another image of the batch into each, and blends the labels by area."""

    def _mixed(
        self, images: torch.Tensor, share: float, rng: np.random.Generator
    ) -> tuple[torch.Tensor, float]:
        spans = []
        for side in images.shape[-2:]:
            middle, reach = int(rng.integers(side)), int(math.sqrt(share) / 2 * side)
            spans.append(slice(max(middle - reach, 0), middle + reach))
        patch = images[..., spans[0], spans[1]]
        patch.copy_(patch.roll(1, 0))
        return images, patch.numel() / images.numel()


@dataclass(frozen=True)
class RandomChoice(Batchwise):
    """For each batch, picks one of some MixUp, CutMix and OneHot steps, by the weights `p`."""

    transforms: Sequence[Batchwise]
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        steps = self.transforms
        if not (
            isinstance(steps, list | tuple)
            and steps
            and all(isinstance(s, Mix | OneHot) for s in steps)
        ):
            raise LoaderError(
                f"RandomChoice takes a list of MixUp, CutMix and OneHot, not {steps!r}."
            )
        if len({vars(step)["num_classes"] for step in steps}) > 1:
            raise LoaderError("The steps of a RandomChoice must have the same num_classes.")
        weights = [1.0] * len(steps) if self.p is None else self._values("p", len(steps))
        self._set(
            transforms=tuple(steps), p=tuple(checked_float(self._label("p"), n, 0) for n in weights)
        )
        checked_positive("The sum of RandomChoice's p", sum(weights))

    def class_count(self, of_data: int | None) -> int | None:
        return self.transforms[0].class_count(of_data)

    def apply(
        self, images: Any, labels: torch.Tensor, classes: int | None, rng: np.random.Generator
    ) -> tuple[Any, torch.Tensor]:
        ends = np.cumsum(np.array(self.p))
        step = self.transforms[int(ends.searchsorted(rng.random() * ends[-1], "right"))]
        return step.apply(images, labels, classes, rng)
