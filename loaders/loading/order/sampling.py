"""Which samples make up an epoch, and in what order, before it is shared among ranks."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from torch.utils import data

from loaders.errors import LoaderError, check_index_range, check_length
from loaders.loading.order.epoch_order import EpochOrder
from loaders.loading.order.quasi_random import BlockSizes, quasi_random
from loaders.loading.order.rank_batches import RankBatches
from loaders.loading.order.ranks import Share
from loaders.loading.order.whole_batches import WholeBatches
from loaders.native import Entry, address_of, load_u32, store_u32
from loaders.settings import LoadSettings
from loaders.storage.checksum import digest
from loaders.transforms.kernels.rng import ORDER_STREAM, derive_key, epoch_key, uniform

PURE_SAMPLERS = (list, tuple, range, np.ndarray, data.SequentialSampler, data.DistributedSampler)
"""Going through one of these has no side effect. That is not known of their subclasses."""


class Sampling:
    """Gives each epoch's order, from a Loader's `order`, `indices`, `weights` and `sampler`.

    The quasi-random order also needs `block_sizes`.
    """

    seen_length: tuple[int, int] | None = None
    """An epoch, and how long its sampler turned out to be. A sampler's `len` may be an estimate."""
    bucket_digest = ""
    """A digest of which sample is in which bucket, if there are buckets."""

    def __init__(
        self,
        samples: int,
        order: str,
        seed: int,
        indices: Any = None,
        weights: Any = None,
        sampler: Any = None,
        block_sizes: BlockSizes | None = None,
    ) -> None:
        self._samples = samples
        self._seed = seed
        self.sampler = sampler
        self.block_sizes = block_sizes
        self.is_random = order != "sequential" or weights is not None
        if order == "quasi_random" and weights is not None:
            raise LoaderError(
                "weights draw samples from anywhere, so the order cannot be quasi_random."
            )
        if sampler is not None:
            self._check_sampler(has_indices=indices is not None)
        check_index_range("indices", indices, samples)
        self._indices = None if indices is None else self._checked_indices("indices", indices)
        self._cumulative: np.ndarray | None = None
        """The running sum of the weights."""
        if weights is not None:
            self._cumulative = _checked_weights(weights, len(self)).cumsum()

    def _check_sampler(self, has_indices: bool) -> None:
        if self.is_random or has_indices:
            raise LoaderError(
                "A sampler decides the order, so it takes no order, indices or weights."
            )
        if not (hasattr(self.sampler, "__iter__") and hasattr(self.sampler, "__len__")):
            raise LoaderError(
                f"sampler must have a length and yield indices, not {self.sampler!r:.60}."
            )
        check_index_range("The sampler's indices", self.sampler, self._samples)

    def _checked_indices(self, setting: str, given: Any) -> np.ndarray:
        indices = _as_array(setting, given)
        if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
            raise LoaderError(
                f"{setting} must be a flat list of whole numbers, not {indices.dtype} "
                f"{indices.shape}."
            )
        outside = indices[(indices < 0) | (indices >= self._samples)]
        if len(outside):
            raise LoaderError(
                f"{setting} include {outside[0]}, and the data has {self._samples:,} samples."
            )
        return indices.astype(np.int64)

    @functools.cached_property
    def selection(self) -> str:
        """A digest of the indices and the weights, or an empty string if there are neither."""
        if self._indices is None and self._cumulative is None:
            return ""
        return digest(self._indices, self._cumulative)

    @property
    def is_ascending(self) -> bool:
        """Whether every epoch goes through the data from its start towards its end."""
        is_sorted = self._indices is None or bool((np.diff(self._indices) >= 0).all())
        return is_sorted and not self.is_random and self.sampler is None

    def __len__(self) -> int:
        if self.sampler is not None:
            return len(self.sampler)
        return self._samples if self._indices is None else len(self._indices)

    def length_of(self, epoch: int) -> int:
        """The position at this epoch's end, which only a sampler can vary."""
        self._set_sampler_epoch(epoch)
        return len(self)

    @property
    def source_of_chance(self) -> Any:
        """The sampler that would have to be told the epoch, for an order that can be repeated."""
        return self.sampler

    def unrepeatable(self) -> list[str]:
        """The name of the sampler, if a resumed run may get another order from it."""
        source = self.source_of_chance
        repeats = source is None or hasattr(source, "set_epoch") or isinstance(source, Sequence)
        return [] if repeats else [type(source).__name__]

    def _set_sampler_epoch(self, epoch: int) -> None:
        if hasattr(self.source_of_chance, "set_epoch"):
            self.source_of_chance.set_epoch(epoch)

    def facts(self) -> dict[str, Any]:
        """What a saved state must agree on, beyond what every Loader's must."""
        return {}

    def bucket_of(self, index: int) -> int:
        """The number of the sample's bucket. Without buckets, that is 0."""
        return 0

    def for_looking_ahead(self) -> Self | None:
        """Gives a twin that can tell a later epoch's order without any side effect, or None."""
        if self.sampler is None:
            return self
        if type(self.sampler) not in PURE_SAMPLERS:
            return None
        twin = copy.copy(self)
        twin.sampler = copy.copy(self.sampler)
        return twin

    def of_epoch(self, epoch: int, shares: Sequence[Sequence[int]] = ((0, 1),)) -> EpochOrder:
        """Gives an epoch's order. The quasi-random one also depends on its position's `shares`."""
        if self.sampler is not None:
            self._set_sampler_epoch(epoch)
            indices = self._checked_indices("The sampler's indices", list(self.sampler))
            self.seen_length = epoch, len(indices)
            return EpochOrder.with_repeats(indices)

        key = epoch_key(self._seed, epoch, ORDER_STREAM)
        if self.block_sizes:
            order = self._quasi_random_order(self.block_sizes, shares, key)
        else:
            order = self._plain_order(key)
        may_have_repeats = self._indices is not None or self._cumulative is not None
        if order is not None and may_have_repeats:
            return EpochOrder.with_repeats(order)
        return EpochOrder(len(self), order)

    def has_a_batch(self, settings: LoadSettings, share: Share) -> bool:
        return len(self) >= (settings.batch_size * share.world if settings.drop_last else 1)

    def count_batches(self, settings: LoadSettings, share: Share) -> int:
        """The number of batches that a rank has in a whole epoch."""
        return len(self.batches_of(EpochOrder(len(self), None), 0, settings, share))

    def batches_of(
        self, order: EpochOrder, used: int, settings: LoadSettings, share: Share
    ) -> RankBatches | WholeBatches:
        """Cuts a rank's batches from what is left of an epoch's order."""
        return RankBatches(
            length=order.length,
            start=min(used, order.length),
            batch_size=settings.batch_size,
            drop_last=settings.drop_last,
            rank=share.rank,
            world=share.world,
            may_repeat=self.is_random,
        )

    def _plain_order(self, key: int) -> np.ndarray | None:
        """The indices in weighted, random or sequential order. None stands for all, in order."""
        if self._cumulative is not None:
            numbers: Any = np.arange(len(self))
            draws = uniform(key, numbers) * self._cumulative[-1]
            chosen: np.ndarray = np.asarray(self._cumulative.searchsorted(draws, "right"))
        elif self.is_random:
            chosen = np.arange(len(self), dtype=np.uint32)
            _shuffle(address_of(chosen), len(self), key)
        else:
            return self._indices
        return chosen if self._indices is None else self._indices[chosen]

    def _quasi_random_order(
        self, sizes: BlockSizes, shares: Sequence[Sequence[int]], key: int
    ) -> np.ndarray | None:
        """Orders what is left anew wherever the number of ranks changed, as each has its blocks."""
        order = self._indices
        for start, world in shares:
            members = None if order is None else np.sort(order[start:])
            rest = quasi_random(members, len(self) - start, sizes, world=world, key=key)
            order = np.concatenate([order[:start], rest]) if start and order is not None else rest
        return order


def _as_array(setting: str, given: Any) -> np.ndarray:
    try:
        return np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:  # torch raises the last.
        raise LoaderError(f"{setting} must be a flat list of numbers: {error}") from error


def _checked_weights(given: Any, count: int) -> np.ndarray:
    if isinstance(given, range):
        check_length("weights", given, count)
    weights = _as_array("weights", given)
    if weights.shape != (count,) or weights.dtype.kind not in "biuf":
        raise LoaderError(
            f"weights must be {count:,} numbers, one per sample, not {weights.dtype} "
            f"{weights.shape}."
        )
    with np.errstate(all="ignore"):
        if not (0 < weights.sum(dtype=np.float64) < np.inf and (weights >= 0).all()):
            raise LoaderError("weights must be finite and not negative, and not all 0.")
    return weights.astype(np.float64)


@Entry
def _shuffle(address: int, length: int, key: int) -> None:
    """Shuffles uint32s in place, by Fisher and Yates's method.

    NumPy's own shuffle is not promised to give the same permutation in its next version.
    """
    for i in range(length - 1, 0, -1):
        here = address + 4 * i
        there = address + 4 * (derive_key(key, i) % (i + 1))
        moved = load_u32(here)
        store_u32(here, load_u32(there))
        store_u32(there, moved)
