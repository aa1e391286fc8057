"""rocAL's `fn.random`."""

from typing import Any

from loaders.errors import checked_float
from loaders.rocal.graph import CoinFlip, raise_unsupported, reports_bad_arguments


@reports_bad_arguments
def coin_flip(*inputs: Any, probability: float = 0.5) -> CoinFlip:
    """Makes a random choice per image, for the `mirror` of `crop_mirror_normalize`."""
    return CoinFlip(checked_float("probability", inputs[0] if inputs else probability, 0, 1))


def __getattr__(name: str) -> Any:
    raise_unsupported(f"fn.random.{name}")
