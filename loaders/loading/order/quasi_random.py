"""An order that is close to random, and yet reads long runs of neighbouring samples.

The runs take turns in a queue, and each run's samples are scattered over the time that it is open.
So only so many are open at once, and new ones are needed at an even pace. The queue takes a run
from each part of the data in turn, so the open ones span a file that is in class order.
"""

from typing import Any, NamedTuple

import numpy as np

from loaders.records.base import Reader
from loaders.transforms.kernels.rng import derive_key, uniform

_WANTED_RUNS, _SHORTEST_BYTES, _LONGEST_BYTES, _MOST_SAMPLES = 1024, 1 << 17, 1 << 23, 256
_IN_ORDER_BYTES, _IN_ORDER_RUNS = 1 << 26, 32
_OPEN_SHARE = 0.75
"""Of the memory. The rest is for reading ahead."""


class BlockSizes(NamedTuple):
    samples: int
    """Run n is the samples from n * samples on."""
    open_runs: int
    held_bytes: int

    @classmethod
    def of(cls, reader: Reader, budget_bytes: int) -> "BlockSizes":
        sample_bytes = _mean_bytes(reader)
        wanted_bytes = min(max(budget_bytes / _WANTED_RUNS, _SHORTEST_BYTES), _LONGEST_BYTES)
        samples = min(max(round(wanted_bytes / sample_bytes), 1), _MOST_SAMPLES)
        runs = min(int(_OPEN_SHARE * budget_bytes / (samples * sample_bytes)), 4 * _WANTED_RUNS)
        return cls(samples, max(runs, 1), budget_bytes)

    @classmethod
    def in_order(cls, reader: Reader, budget_bytes: int) -> "BlockSizes":
        """For reading ahead of a sequential order."""
        held_bytes = min(budget_bytes, _IN_ORDER_BYTES)
        return cls(max(int(held_bytes / _IN_ORDER_RUNS / _mean_bytes(reader)), 1), 1, held_bytes)


def _mean_bytes(reader: Reader) -> float:
    examples = np.unique(np.linspace(0, len(reader) - 1, 64).astype(np.int64))
    return max(float(reader.sample_bytes(examples).mean()), 1)


def quasi_random(
    members: np.ndarray | None, length: int, sizes: BlockSizes, world: int, key: int
) -> np.ndarray:
    """`members` are sorted indices, or None for all.

    Ranks take places in turn, and have their own runs.
    """
    if members is None:
        starts = np.arange(0, length, sizes.samples)
    else:
        starts = np.flatnonzero(np.diff(members // sizes.samples, prepend=-1))
    with np.errstate(over="ignore"):
        queue = _stratified(len(starts), sizes.open_runs, derive_key(key, 0))
        key = derive_key(key, 1)
    starts, counts = starts[queue], np.diff(starts, append=length)[queue]
    ends, low = counts.cumsum(), 0
    order = np.empty(length, np.uint32)
    for share in (order[rank::world] for rank in range(world)):
        firsts, lasts = (np.clip(edge, low, low + len(share)) for edge in (ends - counts, ends))
        used = firsts < lasts
        _scatter(
            (starts + firsts - ends + counts)[used],
            (lasts - firsts)[used],
            sizes.open_runs,
            key,
            share,
        )
        low += len(share)
    return order if members is None else np.asarray(members[order])


def _uniform(key: int, numbers: Any) -> Any:
    return uniform(key, numbers)


def _stratified(count: int, strata: int, key: int) -> np.ndarray:
    stratum = np.arange(count) * min(strata, count) // max(count, 1)
    shuffled = np.argsort(stratum + _uniform(key, np.arange(count)) / 2, kind="stable")
    turn = np.arange(count) - stratum.searchsorted(stratum) + _uniform(key, count + stratum)
    return np.asarray(shuffled[np.argsort(turn / np.bincount(stratum)[stratum], kind="stable")])


def _scatter(starts: np.ndarray, counts: np.ndarray, width: int, key: int, out: np.ndarray) -> None:
    """A slab of time at a time, so that memory does not grow with the data."""
    total, done = len(starts), 0
    reach = width / 2 if total > width else total
    for begin in range(0, total, width):
        runs = np.arange(max(begin - width, 0), min(begin + 2 * width, total))
        of_sample = np.repeat(runs, counts[runs])
        places = np.arange(len(of_sample)) + np.repeat(
            starts[runs] - counts[runs].cumsum() + counts[runs], counts[runs]
        )
        opens, closes = (
            np.maximum(of_sample + 0.5 - reach, 0),
            np.minimum(of_sample + 0.5 + reach, total),
        )
        times = np.minimum(opens + _uniform(key, places) * (closes - opens), np.nextafter(total, 0))
        inside = np.flatnonzero((begin <= times) & (times < begin + width))
        out[done : done + len(inside)] = places[inside[times[inside].argsort(kind="stable")]]
        done += len(inside)
