"""What all transforms share. Each is frozen data, and checks its arguments when it is made."""

from dataclasses import dataclass
from numbers import Number
from typing import Any

from loaders.errors import LoaderError, check_choice, checked_float, checked_int

MAX_SIDE = 32_768


@dataclass(frozen=True)
class Transform:
    """The base of every transform."""

    def _set(self, **checked: Any) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def _values(self, name: str, *counts: int) -> list[Any]:
        value = getattr(self, name)
        value = value.tolist() if hasattr(value, "tolist") else value
        values = [value] if isinstance(value, Number) else value
        if not isinstance(values, list | tuple) or len(values) not in counts:
            wanted = " or ".join(map(str, counts))
            raise LoaderError(f"{self._label(name)} takes {wanted} numbers, not {value!r}.")
        return list(values)

    def _label(self, name: str) -> str:
        return f"{type(self).__name__}'s {name}"

    def _sides(self) -> list[int]:
        return [
            checked_int(self._label("size"), n, 1, MAX_SIDE) for n in self._values("size", 1, 2)
        ]

    def _height_and_width(self) -> tuple[int, int]:
        sides = self._sides()
        return sides[0], sides[-1]

    def _range(self, name: str, lowest: float) -> tuple[float, float]:
        low, high = (
            checked_float(self._label(name), n, lowest, 1e6) for n in self._values(name, 2)
        )
        if low > high:
            raise LoaderError(f"{self._label(name)} must be (low, high), not {(low, high)}.")
        return low, high

    def _check_chance(self) -> None:
        self._set(p=checked_float(self._label("p"), vars(self)["p"], 0, 1))

    def _check_int(self, name: str, low: int, high: int = MAX_SIDE) -> None:
        self._set(**{name: checked_int(self._label(name), getattr(self, name), low, high)})

    def _check_choice(self, name: str, choices: tuple[str, ...]) -> None:
        value = getattr(self, name)
        value = getattr(value, "value", value)  # Such as torchvision's InterpolationMode.
        check_choice(self._label(name), value, choices)
        self._set(**{name: value})

    def _check_fill(self) -> None:
        levels = self._values("fill", 1, 3, 4)
        self._set(fill=tuple(checked_int(self._label("fill"), n, 0, 255) for n in levels))
