"""The transforms that users list. Each checks its arguments when it is made."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from numbers import Number
from typing import Any

from loaders.errors import LoaderError, check_choice, checked_float, checked_int, checked_positive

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
        return [checked_int(self._label("size"), n, 1, MAX_SIDE) for n in self._values("size", 1, 2)]

    def _height_and_width(self) -> tuple[int, int]:
        sides = self._sides()
        return sides[0], sides[-1]

    def _range(self, name: str, lowest: float) -> tuple[float, float]:
        low, high = (checked_float(self._label(name), n, lowest, 1e6) for n in self._values(name, 2))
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
    """Resizes to (height, width), or the shorter side to `size` with the longer within `max_size`."""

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


BY_NAME: dict[str, type[Transform]] = {
    step.__name__: step
    for step in (RandomResizedCrop, Resize, CenterCrop, RandomHorizontalFlip, Normalize)
}
Transforms = Sequence[Transform] | Mapping[str, Sequence[Transform]]
"""A list for the image, or a list per field."""


def checked_steps(steps: Any) -> tuple[Transform, ...]:
    if not isinstance(steps, list | tuple):
        raise LoaderError(f"transforms must be a list from loaders.transforms, not {steps!r}.")
    for n, step in enumerate(steps):
        if type(step) not in BY_NAME.values():
            raise LoaderError(
                f"The loader cannot run the transform {step!r}, of type {type(step).__module__}."
                f"{type(step).__name__}. It runs those of loaders.transforms: {', '.join(BY_NAME)}."
            )
        if isinstance(step, Normalize) and n < len(steps) - 1:
            raise LoaderError(f"Normalize must come last, but {steps[n + 1]!r} follows it.")
    return tuple(steps)


def to_json(step: Transform) -> dict[str, Any]:
    arguments = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(step).items()}
    return {"name": type(step).__name__} | {k: v for k, v in arguments.items() if v is not None}
