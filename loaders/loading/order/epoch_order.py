"""The samples of one epoch, in order, and those of one batch."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from loaders.transforms.kernels.rng import derive_key

_OCCURRENCE_SHIFT = 40
_STAND_IN_OCCURRENCE = 1 << 22
"""Keeps the draws of a stand-in apart from those that its sample has in its own batch."""
_MAX_STAND_INS = 64


class Samples(NamedTuple):
    """The samples of one batch."""

    indices: np.ndarray
    draw_numbers: np.ndarray
    """What each one's random transforms follow from.

    That is its index, with its occurrence in the high bits, so that a sample that comes twice is
    transformed differently.
    """

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(indices=self.indices[rows], draw_numbers=self.draw_numbers[rows])


class EpochOrder(NamedTuple):
    """The samples of one epoch, in order."""

    length: int
    indices: np.ndarray | None
    """The index at each position. None stands for 0, 1, 2 and so on."""
    occurrences: np.ndarray | None = None
    """How often each position's sample has come before. It is None if none comes twice."""
    edges: np.ndarray | None = None
    """If the order is cut into batches already: where each starts, and where the last ends."""

    @classmethod
    def with_repeats(cls, indices: np.ndarray) -> Self:
        """Makes the order of indices in which a sample may come more than once."""
        by_index = indices.argsort(kind="stable")
        ordered = indices[by_index]
        occurrences = np.empty(len(indices), np.int64)
        occurrences[by_index] = np.arange(len(indices)) - ordered.searchsorted(ordered)
        return cls(len(indices), indices, occurrences if occurrences.any() else None)

    def equals(self, other: Self) -> bool:
        return all(map(np.array_equal, self, other))  # type: ignore[arg-type]

    def at(self, positions: np.ndarray) -> Samples:
        """Gives the samples at these positions."""
        indices = positions if self.indices is None else self.indices[positions].astype(np.int64)
        if self.occurrences is None:
            return Samples(indices, indices)
        return Samples(indices, indices + (self.occurrences[positions] << _OCCURRENCE_SHIFT))

    def stand_ins(self, position: int, key: int) -> Iterator[Samples]:
        """Yields single samples to try in place of the batch that starts at this position.

        They come from all over the order, since damage often lies together.
        """
        for attempt in range(_MAX_STAND_INS):
            with np.errstate(over="ignore"):
                drawn = int(derive_key(derive_key(key, position), attempt)) % self.length
            one = self.at(np.array([drawn]))
            own_draws = one.draw_numbers + (_STAND_IN_OCCURRENCE << _OCCURRENCE_SHIFT)
            yield one._replace(draw_numbers=own_draws)
