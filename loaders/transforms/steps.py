"""The transforms that users list. Each checks its arguments when it is made."""

import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Number
from typing import Any

from loaders.errors import (
    LoaderError,
    check_choice,
    check_flag,
    checked_float,
    checked_int,
    checked_positive,
)

MAX_SIDE = 32_768
FLOAT_DTYPES = ("float32", "float16", "bfloat16")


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


@dataclass(frozen=True)
class RandomResizedCrop(Transform):
    """Crops a random share (`scale`) of the area at a random aspect `ratio`, and resizes it."""

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)

    def __post_init__(self) -> None:
        scale, ratio = self._range("scale", 0), self._range("ratio", 1e-6)
        self._set(size=self._height_and_width(), scale=scale, ratio=ratio)


@dataclass(frozen=True)
class Resize(Transform):
    """Resizes to (height, width), or the shorter side to `size` and the longer in `max_size`."""

    size: int | Sequence[int]
    _: KW_ONLY
    max_size: int | None = None

    def __post_init__(self) -> None:
        sides = self._sides()
        self._set(size=sides[0] if len(sides) == 1 else tuple(sides))
        if self.max_size is not None:
            if len(sides) == 2:
                raise LoaderError("Resize takes max_size only when size is one number.")
            label = self._label("max_size")
            self._set(max_size=checked_int(label, self.max_size, sides[0] + 1, MAX_SIDE))


@dataclass(frozen=True)
class CenterCrop(Transform):
    """Crops the middle. A smaller image is padded with zeros."""

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        self._set(size=self._height_and_width())


@dataclass(frozen=True)
class RandomHorizontalFlip(Transform):
    """Mirrors left and right with probability `p`."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(p=checked_float(self._label("p"), self.p, 0, 1))


@dataclass(frozen=True)
class Normalize(Transform):
    """Turns uint8 into `(pixel / 255 - mean) / std`, as float32, float16 or bfloat16."""

    mean: float | Sequence[float]
    std: float | Sequence[float]
    _: KW_ONLY
    dtype: Any = "float32"
    """A torch dtype, or its name."""

    def __post_init__(self) -> None:
        mean = tuple(checked_float(self._label("mean"), n) for n in self._values("mean", 1, 3, 4))
        std = tuple(checked_positive(self._label("std"), n) for n in self._values("std", 1, 3, 4))
        if max(mean) > 2 or max(std) > 10:
            raise LoaderError(
                f"Normalize takes mean and std on the 0 to 1 scale, but got mean={mean} and "
                f"std={std}. Divide them by 255."
            )
        dtype = str(getattr(self.dtype, "__name__", self.dtype)).removeprefix("torch.")
        check_choice(self._label("dtype"), dtype, FLOAT_DTYPES)
        self._set(mean=mean, std=std, dtype=dtype)


@dataclass(frozen=True)
class Function(Transform):
    """A user's Python function. One that was read from a file has only its label."""

    label: str
    takes_rng: bool = False
    function: Callable[..., Any] | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_flag(self._label("takes_rng"), self.takes_rng)
        if not isinstance(self.label, str) or not (
            self.function is None or callable(self.function)
        ):
            raise LoaderError(f"A Function has a name as its label, not {self.label!r}.")

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Function":
        # A partial or an instance has state that its function's or its class's name lacks.
        inner = getattr(function, "func", function)
        label = getattr(
            function, "__name__", f"{getattr(inner, '__name__', type(inner).__name__)}(...)"
        )
        try:
            takes_rng = "rng" in inspect.signature(function).parameters
        except (TypeError, ValueError):
            takes_rng = False
        return cls(label, takes_rng, function)


BY_NAME: dict[str, type[Transform]] = {
    step.__name__: step
    for step in (RandomResizedCrop, Resize, CenterCrop, RandomHorizontalFlip, Normalize, Function)
}
Steps = Sequence[Transform | Callable[..., Any]]
Transforms = Steps | Mapping[str, Steps]
"""A list for the image, or a list per field."""


def checked_steps(steps: Any) -> tuple[Transform, ...]:
    if not isinstance(steps, list | tuple):
        raise LoaderError(f"transforms must be a list from loaders.transforms, not {steps!r}.")
    checked = tuple(map(_checked_step, steps))
    for step, following in itertools.pairwise(checked):
        if isinstance(step, Normalize):
            raise LoaderError(f"Normalize must come last, but {following!r} follows it.")
    return checked


def _checked_step(step: Any) -> Transform:
    if isinstance(step, Transform) and type(step) in BY_NAME.values():
        return step
    if not callable(step) or isinstance(step, type):
        raise LoaderError(
            f"The loader cannot run the transform {step!r}. It runs instances from "
            "loaders.transforms, and functions from one uint8 array to another."
        )
    return Function.of(step)


def to_json(step: Transform) -> dict[str, Any]:
    given = {k: v for k, v in vars(step).items() if v is not None and not callable(v)}
    listed = {k: list(v) if isinstance(v, tuple) else v for k, v in given.items()}
    return {"name": type(step).__name__} | listed
