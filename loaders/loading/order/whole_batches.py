"""Sharing among the ranks an order that is cut into batches already.

The ranks take the batches in turn. A position in such an epoch counts batches, and not samples.
"""

from dataclasses import dataclass

import numpy as np


def count_steps(batches: int, world: int, drop_last: bool) -> int:
    """The number of training steps in which this many ranks use up the batches."""
    return batches // world if drop_last else -(-batches // world)


@dataclass(frozen=True)
class WholeBatches:
    """One rank's batches, from batch number `start`. Batch n lies between edges n and n + 1."""

    edges: np.ndarray
    start: int
    drop_last: bool
    rank: int
    world: int

    @property
    def _count(self) -> int:
        return len(self.edges) - 1

    def __len__(self) -> int:
        return count_steps(max(self._count - self.start, 0), self.world, self.drop_last)

    def used_before(self, number: int) -> int:
        """How many batches all ranks together have used before their batch of this number."""
        return self.start + number * self.world if number < len(self) else self._count

    def positions(self, number: int) -> np.ndarray:
        """The positions in the order that make up this rank's batch of this number."""
        first = self.used_before(number)
        edges = self.edges[first : first + self.world + 1]
        # If the last step has too few batches, the largest are halved. Only single samples repeat.
        while len(edges) <= self.world and np.diff(edges).max() > 1:
            largest = int(np.diff(edges).argmax())
            edges = np.insert(edges, largest + 1, edges[largest : largest + 2].sum() // 2)
        own = self.rank % (len(edges) - 1)
        return np.arange(edges[own], edges[own + 1])
