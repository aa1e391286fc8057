"""One shard's samples in each epoch, without a process group."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loaders.loading.order.sampling import Sampling
from loaders.rocal import types


@dataclass
class ShardSampler:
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

    def _range(self) -> range:
        shard = (self.shard_id + self.epoch * (not self.stick_to_shard)) % self.num_shards
        return range(
            shard * self.samples // self.num_shards, (shard + 1) * self.samples // self.num_shards
        )

    def __len__(self) -> int:
        """With FILL and DROP it is the same for all shards."""
        if self.last_batch_policy == types.LAST_BATCH_PARTIAL:
            return len(self._range())
        steps, rest = divmod(self.samples, self.num_shards * self.batch_size)
        return (
            steps + bool(rest and self.last_batch_policy == types.LAST_BATCH_FILL)
        ) * self.batch_size

    @property
    def padding(self) -> int:
        return max(len(self) - len(self._range()), 0)

    def __iter__(self) -> Iterator[int]:
        # All is shuffled, then shared. Scripts seed each shard otherwise, yet all must agree.
        order, seed = (
            "random" if self.random_shuffle else "sequential",
            self.seed if self.num_shards == 1 else 0,
        )
        own = (
            Sampling(self.samples, order, seed, None, None, None)
            .of_epoch(self.epoch)
            .at(np.array(self._range()))[0]
        )
        padded = np.pad(own, (0, self.padding), "edge" if self.pad_last_batch else "wrap")
        yield from padded[: len(self)].tolist()
