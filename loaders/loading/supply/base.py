"""Where a batch's bytes come from: a reader, or memory or a local disk in front of one."""

from typing import Any, Protocol

import numpy as np


class Supply(Protocol):
    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> Any:
        """As a Reader's, once per field and batch. The extents are valid while the result lives."""

    def read(self, field: str, index: int) -> Any:
        """As a Reader's, from any thread."""
