"""The steps that shape a whole chain: normalising, Python functions, and several views."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import torch

from loaders.errors import LoaderError, check_choice, check_flag, checked_float, checked_positive
from loaders.transforms.adapters.albumentations import steps_of
from loaders.transforms.base import Transform
from loaders.transforms.spatial import PlacedCrop, RandomHorizontalFlip

FLOAT_DTYPES = ("float32", "float16", "bfloat16")
ARRAY, PIL, TENSOR, PREVIOUS, ALBUMENTATIONS = FORMS = (
    "array",
    "pil",
    "tensor",
    "previous",
    "albumentations",
)
"""What a Python function takes. "previous" is whatever the function before it gave."""
_FIVE_PLACES = ((0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5))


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
    takes: str = ARRAY
    function: Callable[..., Any] | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_flag(self._label("takes_rng"), self.takes_rng)
        self._check_choice("takes", FORMS)
        if not isinstance(self.label, str) or not (
            self.function is None or callable(self.function)
        ):
            raise LoaderError(f"A Function has a name as its label, not {self.label!r}.")

    @classmethod
    def of(cls, function: Any, takes: str | None = None) -> "Function":
        if library_of(function) == ALBUMENTATIONS:
            names = (type(step).__name__ for step in steps_of(function) or [function])
            return cls(f"albumentations({', '.join(names)})", False, ALBUMENTATIONS, function)
        if library_of(function) == "torchvision":
            inner = getattr(function, "lambd", None)
            label = f"Lambda({cls.of(inner).label})" if inner else " ".join(repr(function).split())
            return cls(label, False, takes or PIL, function)
        # A partial or an instance has state that its function's or its class's name lacks.
        inner = getattr(function, "func", function)
        label = getattr(
            function, "__name__", f"{getattr(inner, '__name__', type(inner).__name__)}(...)"
        )
        try:
            takes_rng = "rng" in inspect.signature(function).parameters
        except (TypeError, ValueError):
            takes_rng = False
        usual = TENSOR if isinstance(function, torch.nn.Module) else ARRAY
        return cls(label, takes_rng, takes or usual, function)


def library_of(step: Any) -> str:
    return type(step).__module__.partition(".")[0]


@dataclass(frozen=True)
class Branching(Transform):
    """The batch gets a list with a tensor per view. Each image is still read once."""

    def branches(self) -> Sequence[Sequence[Transform]]:
        raise NotImplementedError


@dataclass(frozen=True)
class Views(Branching):
    """A view for each list of transforms. The steps before it draw once, and the rest for each."""

    chains: Sequence[Any]

    def __post_init__(self) -> None:
        from loaders.transforms.compiler.chains import (
            checked_chain,  # Which is made of all the steps.
        )

        if not (isinstance(self.chains, list | tuple) and self.chains):
            raise LoaderError(f"Views takes a list of lists of transforms, not {self.chains!r}.")
        self._set(chains=tuple(map(checked_chain, self.chains)))

    def branches(self) -> Sequence[Sequence[Transform]]:
        return self.chains


@dataclass(frozen=True)
class FiveCrop(Branching):
    """Views of the top left, top right, bottom left, bottom right and middle."""

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        self._set(size=self._height_and_width())

    def branches(self) -> Sequence[Sequence[Transform]]:
        return [[PlacedCrop(self.size, place)] for place in _FIVE_PLACES]


@dataclass(frozen=True)
class TenCrop(FiveCrop):
    """FiveCrop's views, and then those of the mirrored image."""

    def branches(self) -> Sequence[Sequence[Transform]]:
        five = super().branches()
        return [*five, *([RandomHorizontalFlip(1), *crop] for crop in five)]
