"""Cutting an epoch's order into batches, and sharing those among the ranks.

Each training step takes the next stretch of the order, and the ranks take its samples in turn. So
what has been used is always a prefix of the order, and another number of ranks can go on from it.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RankBatches:
    """One rank's batches, from position `start` of an order of `length` samples."""

    length: int
    start: int
    batch_size: int
    drop_last: bool
    rank: int
    world: int
    may_repeat: bool
    """Whether a rank that has no sample left for the last batch repeats one, or else skips it."""

    @property
    def _training_steps(self) -> int:
        whole, rest = divmod(self.length - self.start, self.batch_size * self.world)
        return whole + 1 if rest and not self.drop_last else whole

    def __len__(self) -> int:
        count = self._training_steps
        lacks_last = count > 0 and self.used_before(count - 1) + self.rank >= self.length
        return count - 1 if lacks_last and not self.may_repeat else count

    def used_before(self, number: int) -> int:
        """How many samples all ranks together have used before their batch of this number."""
        if number >= self._training_steps:
            return self.length
        used = self.start + number * self.batch_size * self.world
        # If the last batch would leave a rank out, each rank saves it a sample from the one before.
        if number and self.length - used < self.world and self.batch_size > 1:
            return used - self.world
        return used

    def positions(self, number: int) -> np.ndarray:
        """The positions in the order that make up this rank's batch of this number."""
        first = self.used_before(number)
        end = min(self.used_before(number + 1), first + self.batch_size * self.world)
        if first + self.rank >= end:
            return np.array([(first + self.rank) % self.length])
        return np.arange(first + self.rank, end, self.world)
