"""The order of a Loader that was given a `batch_sampler`."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from torch.utils import data

from loaders.errors import LoaderError
from loaders.loading.order.epoch_order import EpochOrder
from loaders.loading.order.ranks import Share
from loaders.loading.order.sampling import PURE_SAMPLERS, Sampling
from loaders.loading.order.whole_batches import WholeBatches
from loaders.settings import LoadSettings


class BatchSampling(Sampling):
    """Takes each epoch's batches from its `sampler`, whose length is in batches."""

    def __init__(self, samples: int, batch_sampler: Any) -> None:
        if not (hasattr(batch_sampler, "__iter__") and hasattr(batch_sampler, "__len__")):
            raise LoaderError(
                "batch_sampler must have a length and yield lists of indices, not "
                f"{batch_sampler!r:.60}."
            )
        super().__init__(samples, "sequential", seed=0)
        self.sampler = batch_sampler

    @property
    def source_of_chance(self) -> Any:
        is_wrapper = hasattr(self.sampler, "sampler") and not hasattr(self.sampler, "set_epoch")
        return self.sampler.sampler if is_wrapper else self.sampler

    def unrepeatable(self) -> list[str]:
        # One that holds a fixed list, and goes through it in its own way, may be shuffling it.
        source = self.source_of_chance
        holds_list = source is not self.sampler and isinstance(source, Sequence)
        if holds_list and type(self.sampler).__iter__ is not data.BatchSampler.__iter__:
            return [type(self.sampler).__name__]
        return super().unrepeatable()

    def facts(self) -> dict[str, Any]:
        batch_size = getattr(self.sampler, "batch_size", None)
        is_plain = isinstance(batch_size, int)
        return {"order": "batch_sampler", "batch_size": batch_size if is_plain else None}

    def for_looking_ahead(self) -> Self | None:
        is_wrapper = type(self.sampler) is data.BatchSampler
        if type(self.sampler.sampler if is_wrapper else self.sampler) not in PURE_SAMPLERS:
            return None
        twin = copy.copy(self)
        twin.sampler = copy.copy(self.sampler)
        if is_wrapper:
            twin.sampler.sampler = copy.copy(self.sampler.sampler)
        return twin

    def of_epoch(self, epoch: int, shares: Sequence[Sequence[int]] = ((0, 1),)) -> EpochOrder:
        self._set_sampler_epoch(epoch)
        batches = [self._checked_indices("A batch_sampler's batch", one) for one in self.sampler]
        if not all(map(len, batches)):
            raise LoaderError("The batch_sampler gave a batch with no samples.")
        self.seen_length = epoch, len(batches)
        indices = np.concatenate([np.zeros(0, np.int64), *batches])
        edges = np.cumsum([0, *map(len, batches)])
        return EpochOrder.with_repeats(indices)._replace(edges=edges)

    def count_batches(self, settings: LoadSettings, share: Share) -> int:
        return len(self.sampler)

    def batches_of(
        self, order: EpochOrder, used: int, settings: LoadSettings, share: Share
    ) -> WholeBatches:
        assert order.edges is not None
        return WholeBatches(order.edges, used, drop_last=False, rank=0, world=1)
