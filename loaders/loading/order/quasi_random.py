"""An order that is close to random, and yet reads long blocks of neighbouring samples.

The blocks take turns in a queue, and each block's samples are scattered over the time that it is
open. So only so many are open at once, and new ones are needed at an even pace. The queue takes a
block from each part of the data in turn, so the open ones span a file that is in class order.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from loaders.records.base import Reader
from loaders.transforms.kernels.rng import derive_key, uniform

# A seed's order follows from these, so they cannot change.
_WANTED_OPEN_BLOCKS = 1024
_MAX_OPEN_BLOCKS = 4096
_MIN_BLOCK_BYTES = 1 << 17
_MAX_BLOCK_BYTES = 1 << 23
_MAX_BLOCK_SAMPLES = 256
_MEASURED_SAMPLES = 64
_OPEN_SHARE = 0.75
"""The share of the memory that open blocks take. The rest is for reading ahead."""

_SEQUENTIAL_HELD_BYTES = 1 << 26
_SEQUENTIAL_BLOCKS = 32


class BlockSizes(NamedTuple):
    """How long blocks are, and how many are in memory."""

    samples: int
    """The samples in a block. Block n starts at sample `n * samples`."""
    open_blocks: int
    """How many blocks a batch draws from."""
    held_bytes: int
    """The memory for open blocks and those that are read ahead."""

    @classmethod
    def for_quasi_random(cls, reader: Reader, budget_bytes: int) -> Self:
        sample_bytes = _mean_sample_bytes(reader)
        block_bytes = budget_bytes / _WANTED_OPEN_BLOCKS
        block_bytes = min(max(block_bytes, _MIN_BLOCK_BYTES), _MAX_BLOCK_BYTES)
        samples = min(max(round(block_bytes / sample_bytes), 1), _MAX_BLOCK_SAMPLES)
        fitting = int(_OPEN_SHARE * budget_bytes / (samples * sample_bytes))
        return cls(samples, min(max(fitting, 1), _MAX_OPEN_BLOCKS), budget_bytes)

    @classmethod
    def for_sequential(cls, reader: Reader, budget_bytes: int) -> Self:
        held_bytes = min(budget_bytes, _SEQUENTIAL_HELD_BYTES)
        samples = int(held_bytes / _SEQUENTIAL_BLOCKS / _mean_sample_bytes(reader))
        return cls(max(samples, 1), 1, held_bytes)


def _mean_sample_bytes(reader: Reader) -> float:
    examples = np.unique(np.linspace(0, len(reader) - 1, _MEASURED_SAMPLES).astype(np.int64))
    return max(float(reader.sample_bytes(examples).mean()), 1)


def quasi_random(
    members: np.ndarray | None, length: int, sizes: BlockSizes, world: int, key: int
) -> np.ndarray:
    """Puts `members`, which are sorted indices, in quasi-random order. None stands for all.

    The ranks take the order's positions in turn, and each gets its samples from blocks of its own.
    """
    if members is None:
        starts = np.arange(0, length, sizes.samples)
    else:
        starts = np.flatnonzero(np.diff(members // sizes.samples, prepend=-1))
    with np.errstate(over="ignore"):
        queue = _stratified_queue(len(starts), sizes.open_blocks, derive_key(key, 0))
        scatter_key = derive_key(key, 1)
    counts = np.diff(starts, append=length)[queue]
    starts = starts[queue]

    # Lay the queue's blocks end to end, and cut that line into a stretch for each rank.
    block_ends = counts.cumsum()
    block_begins = block_ends - counts
    order = np.empty(length, np.uint32)
    stretch_begin = 0
    for rank in range(world):
        of_rank = order[rank::world]
        stretch_end = stretch_begin + len(of_rank)
        begins = np.clip(block_begins, stretch_begin, stretch_end)
        ends = np.clip(block_ends, stretch_begin, stretch_end)
        is_used = begins < ends
        _scatter(
            starts=(starts + begins - block_begins)[is_used],
            counts=(ends - begins)[is_used],
            open_blocks=sizes.open_blocks,
            key=scatter_key,
            out=of_rank,
        )
        stretch_begin = stretch_end
    return order if members is None else np.asarray(members[order])


def _uniform(key: int, numbers: Any) -> Any:
    """Draws for an array of numbers at once, which the kernel's annotations do not foresee."""
    return uniform(key, numbers)


def _stratified_queue(count: int, strata: int, key: int) -> np.ndarray:
    """Orders blocks by taking a random one from each of `strata` parts of the data in turn."""
    blocks = np.arange(count)
    stratum = blocks * min(strata, count) // max(count, 1)
    shuffled_in_strata = np.argsort(stratum + _uniform(key, blocks) / 2, kind="stable")
    turn = blocks - stratum.searchsorted(stratum) + _uniform(key, count + stratum)
    time = turn / np.bincount(stratum)[stratum]
    return np.asarray(shuffled_in_strata[np.argsort(time, kind="stable")])


def _scatter(
    *, starts: np.ndarray, counts: np.ndarray, open_blocks: int, key: int, out: np.ndarray
) -> None:
    """Gives each sample a random time at which its block is open, and writes them in that order.

    Block n is open around time n. Time is gone through in windows, so that memory does not grow
    with the data.
    """
    total = len(starts)
    reach = open_blocks / 2 if total > open_blocks else total
    written = 0
    for begin in range(0, total, open_blocks):
        near = np.arange(max(begin - open_blocks, 0), min(begin + 2 * open_blocks, total))
        block_of_sample = np.repeat(near, counts[near])
        samples_before = counts[near].cumsum() - counts[near]
        shifts = np.repeat(starts[near] - samples_before, counts[near])
        samples = np.arange(len(block_of_sample)) + shifts
        opens = np.maximum(block_of_sample + 0.5 - reach, 0)
        closes = np.minimum(block_of_sample + 0.5 + reach, total)
        times = opens + _uniform(key, samples) * (closes - opens)
        times = np.minimum(times, np.nextafter(total, 0))
        in_window = np.flatnonzero((begin <= times) & (times < begin + open_blocks))
        by_time = in_window[times[in_window].argsort(kind="stable")]
        out[written : written + len(by_time)] = samples[by_time]
        written += len(by_time)
