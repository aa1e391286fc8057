"""Many names as one array of C strings, which kernels can open and which a fork does not copy."""

import os
from collections.abc import Iterable

import numpy as np

from loaders.native import address_of

_SPLIT_ALL_SHARE = 1 / 16
"""To take more than this share of the strings, it is faster to split all of them at once."""


class Strings:
    """An immutable list of strings, stored end to end with a NUL after each."""

    def __init__(self, terminated: str) -> None:
        """Each string in `terminated` ends in a NUL."""
        self._bytes = np.frombuffer(os.fsencode(terminated), np.uint8)
        self._starts = np.append(0, np.flatnonzero(self._bytes == 0) + 1)

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        """Packs the strings. A NUL within one becomes a space."""
        return cls("".join(string.replace("\0", " ") + "\0" for string in strings))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> str:
        start = self._starts[index]
        end = self._starts[index + 1] - 1
        return os.fsdecode(self._bytes[start:end].tobytes())

    def tobytes(self) -> bytes:
        return self._bytes.tobytes()

    def tolist(self) -> list[str]:
        return os.fsdecode(self._bytes.tobytes()).split("\0")[:-1]

    def take(self, indices: np.ndarray) -> "Strings":
        """Returns the strings at these indices, as a copy."""
        strings = self.tolist() if len(indices) > _SPLIT_ALL_SHARE * len(self) else self
        return Strings.of(strings[index] for index in indices.tolist())

    def addresses(self, indices: np.ndarray) -> np.ndarray:
        """Returns the addresses of these strings, which are valid while this object lives."""
        return np.asarray(address_of(self._bytes) + self._starts[indices])
