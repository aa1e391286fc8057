"""Sharing samples between ranks as rocAL does, without a process group.

rocAL calls a rank's share of the samples a shard, and so does this file.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loaders.loading.order.sampling import Sampling
from loaders.rocal import types


@dataclass
class ShardSampler:
    """The sampler of one shard's indices in each epoch. Its settings have rocAL's names."""

    samples: int
    batch_size: int
    seed: int
    shard_id: int
    num_shards: int
    random_shuffle: bool
    last_batch_policy: str
    pad_last_batch: bool
    stick_to_shard: bool
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def _positions(self) -> range:
        """The part of the epoch's whole order that this shard takes."""
        shard = self.shard_id
        if not self.stick_to_shard:
            shard = (shard + self.epoch) % self.num_shards
        start = shard * self.samples // self.num_shards
        end = (shard + 1) * self.samples // self.num_shards
        return range(start, end)

    def __len__(self) -> int:
        """The samples in an epoch, padding included. With FILL and DROP, all shards agree."""
        if self.last_batch_policy == types.LAST_BATCH_PARTIAL:
            return len(self._positions())
        batches, rest = divmod(self.samples, self.num_shards * self.batch_size)
        if rest and self.last_batch_policy == types.LAST_BATCH_FILL:
            batches += 1
        return batches * self.batch_size

    @property
    def padding(self) -> int:
        """The number of repeated samples that fill the last batch."""
        return max(len(self) - len(self._positions()), 0)

    def __iter__(self) -> Iterator[int]:
        order = "random" if self.random_shuffle else "sequential"
        # All samples are shuffled and then shared, so the shards must agree on the order. Scripts
        # give each shard another seed, so with several shards the seed is not used.
        seed = self.seed if self.num_shards == 1 else 0
        sampling = Sampling(self.samples, order, seed, indices=None, weights=None, sampler=None)
        own = sampling.of_epoch(self.epoch).at(np.array(self._positions())).indices
        padded = np.pad(own, (0, self.padding), "edge" if self.pad_last_batch else "wrap")
        yield from padded[: len(self)].tolist()
