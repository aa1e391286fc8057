"""Transforms of a whole batch and its labels. They run last, with torch, on the batch's device."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import torch

from loaders.errors import LoaderError, checked_positive
from loaders.transforms.base import Transform

_MAX_CLASSES = 2**31


@dataclass(frozen=True)
class Batchwise(Transform, abstract=True):
    """A transform of a batch's images and labels together."""

    resizes = False
    fixes_size = False
    is_measured_in_pixels = False

    @abstractmethod
    def apply(
        self, images: Any, labels: torch.Tensor, classes: int | None, rng: np.random.Generator
    ) -> tuple[Any, torch.Tensor]:
        """Returns the new images and labels.

        `classes` is the data's class count. Whole-number labels have been checked against it.
        """

    def class_count(self, of_data: int | None) -> int | None:
        """The length of a label's row: `num_classes`, or else the data's class count."""
        return vars(self)["num_classes"] or of_data

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return []  # The baseline sees one image at a time.

    def _check_classes(self) -> None:
        if vars(self)["num_classes"] is not None:
            self._check_int("num_classes", 1, _MAX_CLASSES)

    def _as_rows(self, labels: torch.Tensor, classes: int | None) -> torch.Tensor:
        """The labels as floats, with each class number turned into a one-hot row."""
        if labels.ndim > 1 or labels.is_floating_point():
            return labels.float()
        shape = (len(labels), self.class_count(classes) or 0)
        rows = torch.zeros(shape, dtype=torch.float32, device=labels.device)
        return rows.scatter_(1, labels[:, None], 1)


def smoothed(rows: torch.Tensor, smoothing: float, outcomes: int | None = None) -> torch.Tensor:
    """Spreads a share of each label evenly over the outcomes, by default those of its row."""
    if not smoothing:
        return rows
    if outcomes is None and (rows.ndim < 2 or rows.shape[-1] < 2):
        raise LoaderError("label_smoothing needs labels with a value per class, not one number.")
    return rows * (1 - smoothing) + smoothing / (outcomes or rows.shape[-1])


@dataclass(frozen=True, repr=False)
class Smoothing(Batchwise, abstract=True):
    """A transform that spreads the share `label_smoothing` of each label over all the classes.

    A share of 0 is neither kept nor shown, so a transform is described as the first release did.
    """

    label_smoothing: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        self._check_classes()
        self._check_float("label_smoothing", 0, 1)
        smoothing = vars(self).pop("label_smoothing")
        if smoothing:
            self._set(label_smoothing=smoothing)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"

    def _as_rows(self, labels: torch.Tensor, classes: int | None) -> torch.Tensor:
        return smoothed(super()._as_rows(labels, classes), self.label_smoothing)


@dataclass(frozen=True, repr=False)
class OneHot(Smoothing):
    """Makes the labels float32 rows. `num_classes` is by default the data's."""

    num_classes: int | None = None

    is_random = False
    moves_pixels = False

    def for_validation(self) -> list[Transform]:
        return [OneHot(self.num_classes)]  # Smoothing is for training alone.

    def apply(
        self, images: Any, labels: torch.Tensor, classes: int | None, rng: np.random.Generator
    ) -> tuple[Any, torch.Tensor]:
        return images, self._as_rows(labels, classes)


@dataclass(frozen=True, repr=False)
class Mix(Smoothing, abstract=True):
    """Mixes each sample with the one before it. A batch has one weight, from Beta(alpha, alpha)."""

    _: KW_ONLY
    alpha: float = 1.0
    num_classes: int | None = None

    is_random = True
    moves_pixels = True  # From one image to another.
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._set(alpha=checked_positive(self._label("alpha"), self.alpha))
        super().__post_init__()

    def apply(
        self, images: Any, labels: torch.Tensor, classes: int | None, rng: np.random.Generator
    ) -> tuple[Any, torch.Tensor]:
        drawn_share = 1 - rng.beta(self.alpha, self.alpha)
        images, actual_share = self._mix(images, drawn_share, rng)
        labels = self._as_rows(labels, classes)
        return images, labels.lerp(labels.roll(1, 0), actual_share)

    @abstractmethod
    def _mix(
        self, images: torch.Tensor, share: float, rng: np.random.Generator
    ) -> tuple[torch.Tensor, float]:
        """Mixes about `share` of its partner into each image. Also returns the exact share."""


@dataclass(frozen=True, repr=False)
class MixUp(Mix):
    """Blends each image with another of the batch, and their labels, which become rows."""

    def _mix(
        self, images: torch.Tensor, share: float, rng: np.random.Generator
    ) -> tuple[torch.Tensor, float]:
        values = images if images.is_floating_point() else images.float()
        mixed = torch.empty_like(values)  # roll would lose the memory layout.
        torch.lerp(values[1:], values[:-1], share, out=mixed[1:])
        torch.lerp(values[:1], values[-1:], share, out=mixed[:1])
        if not images.is_floating_point():
            mixed = mixed.round_().to(images.dtype)
        return mixed, share


@dataclass(frozen=True, repr=False)
class CutMix(Mix):
    """Pastes a rectangle of another image of the batch into each, and blends the labels by area."""

    def _mix(
        self, images: torch.Tensor, share: float, rng: np.random.Generator
    ) -> tuple[torch.Tensor, float]:
        spans = []
        for side in images.shape[-2:]:
            middle = int(rng.integers(side))
            half_length = int(math.sqrt(share) / 2 * side)
            spans.append(slice(max(middle - half_length, 0), middle + half_length))
        rows, columns = spans
        patch = images[..., rows, columns]
        patch.copy_(patch.roll(1, 0))
        return images, patch.numel() / images.numel()
