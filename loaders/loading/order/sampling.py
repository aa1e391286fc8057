"""Which samples make up an epoch, and in what order, before it is shared among ranks."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError, check_index_range, check_length
from loaders.loading.order.quasi_random import BlockSizes, quasi_random
from loaders.native import Entry, address_of, load_u32, store_u32
from loaders.storage.checksum import digest
from loaders.transforms.kernels.rng import ORDER_STREAM, derive_key, epoch_key, uniform

_OCCURRENCE_SHIFT = 40


class EpochOrder(NamedTuple):
    length: int
    indices: np.ndarray | None
    """None is 0, 1, 2 and so on."""
    occurrences: np.ndarray | None = None
    """How often each one has come before, if any comes twice."""

    def at(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The samples at these places, and the numbers that their random draws follow from."""
        indices = places if self.indices is None else self.indices[places].astype(np.int64)
        if self.occurrences is None:
            return indices, indices
        return indices, indices + (self.occurrences[places] << _OCCURRENCE_SHIFT)


class Sampling:
    def __init__(
        self, samples: int, order: str, seed: int, indices: Any, weights: Any, sampler: Any
    ) -> None:
        self._samples, self._seed, self.sampler = samples, seed, sampler
        self.is_random = order != "sequential" or weights is not None
        self.run_sizes: BlockSizes | None = None
        """Set for the quasi-random order."""
        if order == "quasi_random" and weights is not None:
            raise LoaderError(
                "weights draw samples from anywhere, so the order cannot be quasi_random."
            )
        if sampler is not None and (self.is_random or indices is not None):
            raise LoaderError(
                "A sampler decides the order, so it takes no order, indices or weights."
            )
        if sampler is not None and not (
            hasattr(sampler, "__iter__") and hasattr(sampler, "__len__")
        ):
            raise LoaderError(f"sampler must have a length and yield indices, not {sampler!r:.60}.")
        check_index_range("The sampler's indices", sampler, samples)
        check_index_range("indices", indices, samples)
        self._indices = None if indices is None else self._checked("indices", indices)
        self._cumulative = (
            None if weights is None else _checked_weights(weights, len(self)).cumsum()
        )

    @functools.cached_property
    def selection(self) -> str:
        """A digest of the indices and the weights, or nothing if there are none."""
        parts = self._indices, self._cumulative
        return digest(*parts) if any(part is not None for part in parts) else ""

    @property
    def is_ascending(self) -> bool:
        is_sorted = self._indices is None or bool((np.diff(self._indices) >= 0).all())
        return is_sorted and not self.is_random and self.sampler is None

    def __len__(self) -> int:
        if self.sampler is not None:
            return len(self.sampler)
        return self._samples if self._indices is None else len(self._indices)

    def length_of(self, epoch: int) -> int:
        """A sampler's may differ by epoch."""
        self._tell_sampler(epoch)
        return len(self)

    def _tell_sampler(self, epoch: int) -> None:
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)

    def of_epoch(self, epoch: int, shares: Sequence[Sequence[int]] = ((0, 1),)) -> EpochOrder:
        """`shares` are a Place's."""
        key, places = epoch_key(self._seed, epoch, ORDER_STREAM), None
        if self.sampler is not None:
            self._tell_sampler(epoch)
            return _with_occurrences(self._checked("The sampler's indices", list(self.sampler)))
        if self.run_sizes:
            order = self._indices
            for start, world in shares:
                rest = None if order is None else np.sort(order[start:])
                rest = quasi_random(rest, len(self) - start, self.run_sizes, world, key)
                order = (
                    np.concatenate([order[:start], rest]) if start and order is not None else rest
                )
            return (
                EpochOrder(len(self), order)
                if self._indices is None or order is None
                else _with_occurrences(order)
            )
        if self._cumulative is not None:
            numbers: Any = np.arange(len(self))
            places = self._cumulative.searchsorted(
                uniform(key, numbers) * self._cumulative[-1], "right"
            )
        elif self.is_random:
            places = np.arange(len(self), dtype=np.uint32)
            _shuffle(address_of(places), len(self), key)
        if self._indices is not None:
            return _with_occurrences(self._indices if places is None else self._indices[places])
        if self._cumulative is not None and places is not None:
            return _with_occurrences(places)
        return EpochOrder(len(self), places)

    def _checked(self, setting: str, given: Any) -> np.ndarray:
        indices = _as_array(setting, given)
        if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
            raise LoaderError(
                f"{setting} must be a flat list of whole numbers, not {indices.dtype} "
                f"{indices.shape}."
            )
        for bad in indices[(indices < 0) | (indices >= self._samples)][:1]:
            raise LoaderError(
                f"{setting} include {bad}, and the data has {self._samples:,} samples."
            )
        return indices.astype(np.int64)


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


def _with_occurrences(indices: np.ndarray) -> EpochOrder:
    by_index = indices.argsort(kind="stable")
    ordered, occurrences = indices[by_index], np.empty(len(indices), np.int64)
    occurrences[by_index] = np.arange(len(indices)) - ordered.searchsorted(ordered)
    return EpochOrder(len(indices), indices, occurrences if occurrences.any() else None)


@Entry
def _shuffle(address: int, length: int, key: int) -> None:
    """Fisher and Yates's. NumPy does not promise the same permutation in its next version."""
    for i in range(length - 1, 0, -1):
        here, there = address + 4 * i, address + 4 * (derive_key(key, i) % (i + 1))
        moved = load_u32(here)
        store_u32(here, load_u32(there))
        store_u32(there, moved)
