"""Numbers as people type them into a box, and the sliders that go with the boxes."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from loaders import LoaderError
from workbench.results.units import bytes_text

SLIDER_STEPS = 100
_NUMBER = re.compile(r"((?:[1-9]\d{0,2}(?:[, ]\d{3})+|\d*)(?:\.\d*)?(?:e[+-]?\d+)?)\s*(.*)")
_BITS_PER_S = re.compile(r"[KMGT]b ?/s")
_MAX_VALUE = 1e18
BYTES = {"b": 1.0} | {
    prefix + ending: float(base**power)
    for power, prefix in enumerate("kmgtp", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
COUNT = {"": 1.0, "k": 1e3, "m": 1e6}


@dataclass(frozen=True)
class Entry:
    """A box for one positive number. An empty box means None."""

    label: str
    unset: str
    """What an empty box means, in words."""
    example: str
    units: Mapping[str, float]
    """What may follow the number, in lower case, and what that multiplies it by."""
    text: Callable[[float], str]
    help: str = ""
    slider: tuple[float, float] | None = None
    """The ends of its slider, which is on a log scale."""
    is_whole: bool = False

    def read(self, typed: str) -> float | None:
        """Reads what was typed, or raises a LoaderError."""
        text = typed.strip().lower()
        if text in ("", "none", self.unset.lower()):
            return None
        match = _NUMBER.fullmatch(text)
        try:
            assert match
            value = float(re.sub("[, ]", "", match[1])) * self.units[match[2]]
        except (AssertionError, KeyError, ValueError):
            value = math.nan
        if _BITS_PER_S.search(typed):
            value /= 8
        if not 0 < value < _MAX_VALUE or (self.is_whole and not math.isclose(value, round(value))):
            kind = "whole number" if self.is_whole else "value"
            raise LoaderError(f"{self.label} takes a {kind} such as {self.example}, not {typed!r}.")
        return round(value) if self.is_whole else value

    def value_at(self, position: float) -> float:
        """The round value at a position of the slider."""
        assert self.slider
        low, high = self.slider
        value = float(f"{low * (high / low) ** (position / SLIDER_STEPS):.2g}")
        return round(value) if self.is_whole else value

    def position_of(self, value: float) -> int:
        assert self.slider
        low, high = self.slider
        share = math.log(max(value, low) / low) / math.log(high / low)
        return min(round(SLIDER_STEPS * share), SLIDER_STEPS)


def with_unit(unit: str) -> Callable[[float], str]:
    """Makes a function that writes a value in full, so that a box shows just what applies."""
    return lambda value: f"{round(value, 2 if value >= 1 else 12):,.12g} {unit}".strip()


def size_text(size_bytes: float) -> str:
    """Writes a size as `bytes_text` does, but with all the digits that were typed."""
    unit = bytes_text(size_bytes).split()[1]
    return with_unit(unit)(size_bytes / BYTES[unit.lower()])


def followed_by(units: Mapping[str, float], ending: str) -> dict[str, float]:
    """Lets any of the units have this ending too."""
    spelt = (
        (f"{unit}{gap}{ending}".strip(), by) for unit, by in units.items() for gap in ("", " ")
    )
    return {**units, **dict(spelt)}
