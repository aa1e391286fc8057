"""The base of the transforms that act with a probability, by amounts that they draw from ranges."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from loaders.errors import LoaderError, checked_float, checked_int
from loaders.transforms.native import PixelFormat
from loaders.transforms.photometric.base import Photometric

MAX_AMOUNT = 1e6


@dataclass(frozen=True)
class Occasional(Photometric, abstract=True):
    """A transform that acts with probability `p`, which each subclass lists as its last field.

    One that always does the same is preparation rather than augmentation, and stays in validation.
    """

    if TYPE_CHECKING:
        p: float = dataclasses.field(init=False)

    is_random = True
    moves_pixels = False

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)

    def _draws_amounts(self) -> bool:
        """Whether what it does varies. By default, each pair among its arguments is a range."""
        return any(isinstance(pair, tuple) and pair[0] != pair[1] for pair in vars(self).values())

    def is_certain(self) -> bool:
        return self.p == 0 or (self.p == 1 and not self._draws_amounts())

    def with_chance(self, probability: float) -> Self:
        changes: dict[str, Any] = {"p": self.p * probability}
        return dataclasses.replace(self, **changes)

    def _check_limits(self, name: str, low: float, high: float, start: float | None = None) -> None:
        """Makes an argument a range, within these bounds.

        One number gives the range from `start` to it, or from its negative if there is no `start`.
        """
        ends = [checked_float(self._label(name), n, low, high) for n in self._values(name, 1, 2)]
        if len(ends) == 1:
            ends = sorted([-ends[0] + 0.0 if start is None else float(start), ends[0]])
        self._set(**{name: ends})
        self._check_range(name, low)

    def _check_pair(self, name: str, low: float, high: float) -> None:
        """Makes an argument a range within these bounds. One number is both of its ends."""
        ends = self._values(name, 1, 2)
        self._set(**{name: (ends[0], ends[-1])})
        self._check_limits(name, low, high)

    def _check_whole_limits(self, name: str, low: int, high: int, start: int | None = None) -> None:
        """Makes an argument a range of whole numbers. One number runs from `start`, or is both."""
        ends = [checked_int(self._label(name), n, low, high) for n in self._values(name, 1, 2)]
        first = ends[0] if len(ends) == 2 or start is None else start
        if first > ends[-1]:
            raise LoaderError(f"{self._label(name)} must be (low, high), not {tuple(ends)}.")
        self._set(**{name: (first, ends[-1])})

    def _refuse_alpha(self, pixels: PixelFormat) -> None:
        if pixels.channels not in (1, 3):
            raise LoaderError(
                f"{type(self).__name__} takes images of 1 or 3 channels, not {pixels.channels}."
            )
