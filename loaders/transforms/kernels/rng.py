"""Random numbers as a function of where they are used, so that threads cannot change them.

The mixing function is SplitMix64's.
"""

from collections.abc import Sequence

import numpy as np

from loaders.native import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
ORDER_STREAM = 0
"""The draws that decide an epoch's order."""
SAMPLE_STREAM = 1
"""The draws of the transforms."""


@kernel
def derive_key(key: int, number: int) -> int:
    """A new key, unrelated to that of any other number."""
    bits = np.uint64(key) + (np.uint64(number) + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@kernel
def uniform(key: int, number: int) -> float:
    """A key's draw of this number, from 0 up to but not including 1."""
    return (derive_key(key, number) >> 10) / 2.0**53


@kernel
def uniform_in(bounds: Sequence[float], key: int, number: int) -> float:
    """A key's draw of this number, scaled to lie between two bounds."""
    return bounds[0] + uniform(key, number) * (bounds[1] - bounds[0])


@kernel
def integer_in(bounds: Sequence[int], key: int, number: int) -> int:
    """A key's draw of this number, as a whole number from one bound to the other, both included."""
    return int(bounds[0] + int(uniform(key, number) * (bounds[1] - bounds[0] + 1)))


@kernel
def log_uniform_in(bounds: Sequence[float], key: int, number: int) -> float:
    """A key's draw of this number between two positive bounds, uniform in its logarithm."""
    return float(bounds[0] * (bounds[1] / bounds[0]) ** uniform(key, number))


def epoch_key(seed: int, epoch: int, stream: int) -> int:
    """The key from which all of an epoch's draws in one stream follow."""
    with np.errstate(over="ignore"):
        return int(derive_key(derive_key(derive_key(0, seed), epoch), stream))
