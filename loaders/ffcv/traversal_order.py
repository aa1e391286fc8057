"""FFCV's base class for custom orders."""

from collections.abc import Sequence
from typing import Any


class TraversalOrder:
    """The base of a custom order. Pass the subclass itself as a Loader's `order`."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader
        self.indices = loader.indices
        self.seed = loader.seed
        self.distributed = loader.distributed
        self.sampler = None

    def sample_order(self, epoch: int) -> Sequence[int]:
        """Gives the indices of this rank's samples, in the epoch's order."""
        raise NotImplementedError
