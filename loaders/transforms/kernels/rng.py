"""Random numbers as a function of where they are used, so that threads cannot change them.

The mixing function is SplitMix64's.
"""

import numpy as np

from loaders.native import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
ORDER_STREAM, SAMPLE_STREAM = 0, 1


@kernel
def derive_key(key: int, number: int) -> int:
    """A new key, unrelated to that of any other number."""
    bits = np.uint64(key) + (np.uint64(number) + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@kernel
def uniform(key: int, number: int) -> float:
    """From 0 up to 1."""
    return (derive_key(key, number) >> 10) / 2.0**53


def epoch_key(seed: int, epoch: int, stream: int) -> int:
    with np.errstate(over="ignore"):
        return int(derive_key(derive_key(derive_key(0, seed), epoch), stream))
