"""Transforms that make several views of each image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from loaders.errors import LoaderError
from loaders.transforms.base import Branching, Transform
from loaders.transforms.compiler.checking import checked_chain
from loaders.transforms.spatial import PlacedCrop, RandomHorizontalFlip

_FIVE_POSITIONS = ((0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5))


@dataclass(frozen=True)
class Views(Branching):
    """Makes a view for each list of transforms.

    The transforms before it draw once for all views, and the rest draw for each.
    """

    chains: Sequence[Any]

    # It does nothing itself. The transforms inside it are asked one by one.
    is_random = False
    moves_pixels = False
    resizes = False
    fixes_size = False
    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        if not (isinstance(self.chains, list | tuple) and self.chains):
            raise LoaderError(f"Views takes a list of lists of transforms, not {self.chains!r}.")
        self._set(chains=tuple(map(checked_chain, self.chains)))

    def branches(self) -> Sequence[Sequence[Transform]]:
        return self.chains


@dataclass(frozen=True)
class FiveCrop(Branching):
    """Makes views of the top left, top right, bottom left, bottom right and middle."""

    size: int | Sequence[int]

    is_random = False
    moves_pixels = True
    resizes = True
    fixes_size = True
    is_measured_in_pixels = True

    def __post_init__(self) -> None:
        self._check_size()

    def branches(self) -> Sequence[Sequence[Transform]]:
        return [[PlacedCrop(self.size, position)] for position in _FIVE_POSITIONS]


@dataclass(frozen=True)
class TenCrop(FiveCrop):
    """Makes FiveCrop's views, and then those of the mirrored image."""

    def branches(self) -> Sequence[Sequence[Transform]]:
        crops = super().branches()
        mirrored = [[RandomHorizontalFlip(1), *crop] for crop in crops]
        return [*crops, *mirrored]
