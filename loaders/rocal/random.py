"""fn.random."""

from typing import Any

from loaders.errors import checked_float
from loaders.rocal.graph import CoinFlip, strict, unsupported


@strict
def coin_flip(*inputs: Any, probability: float = 0.5) -> CoinFlip:
    return CoinFlip(checked_float("probability", inputs[0] if inputs else probability, 0, 1))


def __getattr__(name: str) -> Any:
    unsupported(f"fn.random.{name}")
