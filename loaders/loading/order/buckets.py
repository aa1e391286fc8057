"""The order of a Loader with aspect-ratio buckets, in which a batch holds samples of one bucket."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loaders.errors import warn
from loaders.loading.order.epoch_order import EpochOrder
from loaders.loading.order.image_sizes import image_sizes
from loaders.loading.order.ranks import Share
from loaders.loading.order.sampling import Sampling
from loaders.loading.order.whole_batches import WholeBatches, count_steps
from loaders.records.base import Reader
from loaders.settings import LoadSettings
from loaders.storage.checksum import digest
from loaders.transforms.kernels.rng import ORDER_STREAM, epoch_key, uniform


class BucketSampling(Sampling):
    """Puts each sample in the bucket whose aspect ratio is nearest to that of its image `field`."""

    def __init__(self, reader: Reader, field: str, settings: LoadSettings, indices: Any) -> None:
        super().__init__(len(reader), settings.order, settings.seed, indices)
        assert settings.buckets
        self._sizes = settings.buckets
        self._batch_size = settings.batch_size
        self._drop_last = settings.drop_last
        in_use = np.arange(len(reader)) if self._indices is None else self._indices
        self._buckets = np.zeros(len(reader), np.uint16)
        self._buckets[in_use] = _nearest(image_sizes(reader, field, in_use), np.array(self._sizes))
        self.bucket_digest = digest(self._buckets)
        counts = np.bincount(self._buckets[in_use])
        whole, rest = np.divmod(counts, self._batch_size)
        self._batch_count = int(whole.sum() + (0 if self._drop_last else np.count_nonzero(rest)))
        if self._drop_last and self._batch_count and (unused := rest[whole == 0].sum()):
            warn(
                f"{unused:,} samples are never loaded, since drop_last is set and their buckets "
                f"hold fewer than batch_size={self._batch_size}. Give fewer buckets."
            )

    def bucket_of(self, index: int) -> int:
        return int(self._buckets[index])

    @property
    def is_ascending(self) -> bool:
        return False

    def length_of(self, epoch: int) -> int:
        return self._batch_count

    def facts(self) -> dict[str, Any]:
        return {
            "order": f"{'random' if self.is_random else 'sequential'} in buckets",
            "buckets": str(list(self._sizes)),
            "images": len(self),
            "batch_size": self._batch_size,
            "drop_last": self._drop_last,
        }

    def of_epoch(self, epoch: int, shares: Sequence[Sequence[int]] = ((0, 1),)) -> EpochOrder:
        plain = super().of_epoch(epoch)
        indices = plain.at(np.arange(plain.length)).indices
        by_bucket = self._buckets[indices].argsort(kind="stable")
        starts, lengths = self._cut_into_batches(np.bincount(self._buckets[indices]))
        turns: Any = by_bucket[starts]
        if self.is_random:  # Or the short batches would all come last.
            numbers: Any = plain.length + np.arange(len(starts))
            turns = uniform(epoch_key(self._seed, epoch, ORDER_STREAM), numbers)
        queue = turns.argsort(kind="stable")
        # The last batch is one of the largest, so that several ranks can divide it.
        last = len(queue) - 1 - lengths[queue][::-1].argmax()
        queue = np.append(np.delete(queue, last), queue[last])

        edges = np.append(0, lengths[queue].cumsum())
        places = np.arange(edges[-1]) + np.repeat(starts[queue] - edges[:-1], lengths[queue])
        return EpochOrder.with_repeats(indices[by_bucket[places]])._replace(edges=edges)

    def _cut_into_batches(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives each batch's start and length, among samples that are sorted by their buckets."""
        ends = counts.cumsum()
        spans = zip(ends - counts, ends, strict=True)
        starts = np.concatenate([np.arange(start, end, self._batch_size) for start, end in spans])
        lengths = np.diff(starts, append=ends[-1])
        is_kept = lengths >= (self._batch_size if self._drop_last else 1)
        return starts[is_kept], lengths[is_kept]

    def has_a_batch(self, settings: LoadSettings, share: Share) -> bool:
        return self.count_batches(settings, share) > 0

    def count_batches(self, settings: LoadSettings, share: Share) -> int:
        return count_steps(self._batch_count, share.world, self._drop_last)

    def batches_of(
        self, order: EpochOrder, used: int, settings: LoadSettings, share: Share
    ) -> WholeBatches:
        assert order.edges is not None
        return WholeBatches(order.edges, used, self._drop_last, share.rank, share.world)


def _nearest(sizes: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """For each height and width, the bucket to whose shape the least must be cropped away."""
    ratios = buckets[:, 0] / buckets[:, 1]
    by_ratio = ratios.argsort()
    borders = np.sqrt(ratios[by_ratio][:-1] * ratios[by_ratio][1:])
    return np.asarray(by_ratio[borders.searchsorted(sizes[:, 0] / sizes[:, 1])])
