"""Cutting an epoch's order into batches, and sharing each step's samples among the ranks.

A step takes the next run of the order, and the ranks take its samples in turn. So after any step,
what has been used is a prefix of the order, and another number of ranks can go on from there.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RankBatches:
    """One rank's batches, from place `start` of an order of `length` samples."""

    length: int
    start: int
    batch_size: int
    drop_last: bool
    rank: int
    world: int
    may_repeat: bool
    """Whether a rank that has no sample for the last step takes one again, or skips the step."""

    @property
    def _count(self) -> int:
        whole, rest = divmod(self.length - self.start, self.batch_size * self.world)
        return whole + (rest > 0 and not self.drop_last)

    def __len__(self) -> int:
        count = self._count
        is_left_out = count and self.used_before(count - 1) + self.rank >= self.length
        return count - bool(is_left_out and not self.may_repeat)

    def used_before(self, step: int) -> int:
        if step >= self._count:
            return self.length
        used = self.start + step * self.batch_size * self.world
        # If the last step would leave a rank out, each rank saves it a sample from the one before.
        if step and self.length - used < self.world and self.batch_size > 1:
            return used - self.world
        return used

    def places(self, step: int) -> np.ndarray:
        first = self.used_before(step)
        end = min(self.used_before(step + 1), first + self.batch_size * self.world)
        if first + self.rank >= end:
            return np.array([(first + self.rank) % self.length])
        return np.arange(first + self.rank, end, self.world)
