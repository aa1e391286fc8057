"""Choosing the supply for an epoch."""

import numpy as np

from loaders.loading.epoch_plan import EpochPlan
from loaders.loading.order.epoch_order import EpochOrder
from loaders.loading.order.quasi_random import BlockSizes
from loaders.loading.order.rank_batches import RankBatches
from loaders.loading.order.whole_batches import WholeBatches
from loaders.loading.supply.base import Supply
from loaders.loading.supply.disk_cache import CachedSupply, DiskCache
from loaders.loading.supply.read_ahead import ReadAhead


def open_supply(plan: EpochPlan, order: EpochOrder, batches: RankBatches | WholeBatches) -> Supply:
    """Gives the data itself, behind read-ahead and a disk cache where the plan calls for them."""
    reader = plan.reader
    is_sequential = order.indices is None and plan.share.world == 1
    reader.expect(is_sequential=is_sequential and plan.settings.os_cache)
    supply = Supply(reader)
    if not plan.blob_fields:
        return supply

    cache = DiskCache(reader, plan.stage_to, plan.stage_bytes) if plan.stage_to else None
    if isinstance(batches, RankBatches) and (block_sizes := _block_sizes(plan)):
        indices = (
            np.arange(len(reader), dtype=np.uint32) if order.indices is None else order.indices
        )
        wanted = indices[batches.start + batches.rank :: batches.world]
        supply = ReadAhead(
            reader,
            fields=plan.blob_fields,
            wanted=cache.missing(plan.blob_fields, wanted) if cache else wanted,
            sizes=block_sizes,
            threads=plan.read_concurrency,
            os_cache=plan.settings.os_cache,
        )
    return CachedSupply(reader, cache, supply) if cache else supply


def _block_sizes(plan: EpochPlan) -> BlockSizes | None:
    """The blocks in which to read ahead, or None if samples are better read one by one."""
    sizes = plan.sampling.block_sizes
    if plan.reader.is_remote and plan.sampling.is_ascending:
        sizes = BlockSizes.for_sequential(plan.reader, plan.settings.shuffle_bytes)
    if sizes and plan.reader.container(np.zeros(1, np.int64)):  # Else each has a file of its own.
        return sizes
    return None
