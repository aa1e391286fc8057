"""What custom orders are written against."""

from collections.abc import Sequence
from typing import Any


class TraversalOrder:
    def __init__(self, loader: Any) -> None:
        self.loader, self.indices, self.seed = loader, loader.indices, loader.seed
        self.distributed, self.sampler = loader.distributed, None

    def sample_order(self, epoch: int) -> Sequence[int]:
        """This rank's samples."""
        raise NotImplementedError
