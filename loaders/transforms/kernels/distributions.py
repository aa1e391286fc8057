"""Random numbers that are not uniform. Each uses up all the draws of the key that it is given."""

import math

from loaders.native import kernel
from loaders.transforms.kernels.rng import derive_key, uniform

_MAX_TRIES = 32
"""A try fails less than once in twenty times."""


@kernel
def exponential(key: int) -> float:
    """A draw from the exponential distribution whose mean is 1."""
    return -math.log(1 - uniform(key, 0))


@kernel
def normal(key: int) -> float:
    """A draw from the standard normal distribution, by Box and Muller's method."""
    return math.sqrt(2 * exponential(key)) * math.cos(2 * math.pi * uniform(key, 1))


@kernel
def log_of_gamma(shape: float, key: int) -> float:
    """The logarithm of a draw from the gamma distribution, by Marsaglia and Tsang's method.

    The draw itself can be too near 0 for a float if `shape` is small.
    """
    middle = shape + 2 / 3  # The method needs a shape of 1 or more, so this draws for shape + 1.
    log_scale = 0.0
    for attempt in range(_MAX_TRIES):
        x = normal(derive_key(key, 1 + 2 * attempt))
        scale = (1 + x / math.sqrt(9 * middle)) ** 3
        if scale > 0:
            log_scale = math.log(scale)
            log_chance = x * x / 2 + middle * (1 - scale + log_scale)
            if -exponential(derive_key(key, 2 + 2 * attempt)) < log_chance:
                break
    return math.log(middle) + log_scale - exponential(derive_key(key, 0)) / shape


@kernel
def dirichlet(alpha: float, count: int, index: int, key: int) -> float:
    """One of `count` shares that add up to 1. With a count of 2, it is from Beta(alpha, alpha)."""
    own = log_of_gamma(alpha, derive_key(key, index))
    total = 0.0
    for other in range(count):
        total += math.exp(min(log_of_gamma(alpha, derive_key(key, other)) - own, 700.0))
    return 1 / total
