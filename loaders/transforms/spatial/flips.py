"""Transforms that mirror an image, or turn it by right angles."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from loaders.transforms.base import Transform
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.branching import one_of, sometimes
from loaders.transforms.kernels.layout import Step, new_step
from loaders.transforms.native import PixelFormat
from loaders.transforms.spatial.base import Spatial


@dataclass(frozen=True)
class Flip(Spatial, abstract=True):
    """Mirrors one axis with probability `p`."""

    p: float = 0.5

    is_random = True
    resizes = False
    fixes_size = False
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)

    def with_chance(self, probability: float) -> Self:
        return dataclasses.replace(self, p=self.p * probability)

    def is_certain(self) -> bool:
        return self.p in (0, 1)


@dataclass(frozen=True)
class RandomHorizontalFlip(Flip):
    """Mirrors left and right with probability `p`."""

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [new_step(layout.HORIZONTAL_FLIP, probability=self.p)]


@dataclass(frozen=True)
class RandomVerticalFlip(Flip):
    """Mirrors top and bottom with probability `p`."""

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [new_step(layout.VERTICAL_FLIP, probability=self.p)]


@dataclass(frozen=True)
class Turn(Spatial, abstract=True):
    """A transform that acts with probability `p`, and may swap the height and the width."""

    p: float = 0.5

    is_random = True
    resizes = True
    fixes_size = False
    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)

    def is_certain(self) -> bool:
        return self.p == 0

    def for_validation(self) -> list[Transform]:
        return super().for_validation()  # No other transform needs to stand in for its size.

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomApply([lambda image: image.transpose(1, 2).contiguous()], self.p)]


@dataclass(frozen=True)
class Transpose(Turn):
    """With probability `p`, swaps the rows and the columns."""

    def is_certain(self) -> bool:
        return self.p in (0, 1)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return sometimes([new_step(layout.TRANSPOSE)], self.p)


@dataclass(frozen=True)
class RandomRotate90(Turn):
    """With probability `p`, turns by none, one, two or three right angles."""

    p: float = 1.0

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        across, down, swap = layout.HORIZONTAL_FLIP, layout.VERTICAL_FLIP, layout.TRANSPOSE
        turns = [(across, swap), (across, down), (down, swap), ()]
        steps = [[new_step(kind, probability=1) for kind in kinds] for kinds in turns]
        return one_of(steps, [self.p / 4] * 3 + [1 - 3 * self.p / 4])
