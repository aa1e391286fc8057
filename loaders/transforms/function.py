"""A user's Python function, or another library's transform, as one of the transforms."""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from loaders import fields
from loaders.errors import LoaderError, check_flag
from loaders.transforms.adapters import libraries
from loaders.transforms.adapters.albumentations import box_params_of, parts_of
from loaders.transforms.base import Transform
from loaders.transforms.forms import ALBUMENTATIONS, ARRAY, PIL, PREVIOUS, TENSOR

FORMS = (ARRAY, PIL, TENSOR, PREVIOUS, ALBUMENTATIONS)


@dataclass(frozen=True)
class Function(Transform):
    """A callable that the workers run in Python. One that was read from a file has only its label.

    Its traits are what can be told without running it. `adapters.behaviour` learns more.
    """

    label: str
    takes_rng: bool = False
    takes: str = ARRAY
    function: Callable[..., Any] | None = field(default=None, compare=False, repr=False)
    reason: str = field(default="", compare=False, repr=False)
    """Why another library's transform was not translated."""
    pipeline: Callable[..., Any] | None = field(default=None, compare=False, repr=False)
    """The albumentations pipeline that it is a part of, if its label cannot say all about it."""

    resizes = False
    fixes_size = False
    is_measured_in_pixels = False

    @property
    def is_random(self) -> bool:
        return self.takes_rng or libraries.is_augmentation(self.label)

    @property
    def moves_pixels(self) -> bool:
        # With bbox_params a pipeline clips and drops boxes, so it needs them whatever it holds.
        return libraries.may_move_pixels(self.function) or bool(box_params_of(self.function))

    @property
    def followed_by(self) -> tuple[type[fields.Annotation], ...]:
        if self.takes == ALBUMENTATIONS:
            return (fields.Mask, fields.Boxes) if box_params_of(self.function) else (fields.Mask,)
        return (fields.Mask, fields.Boxes) if libraries.is_v2(self.function) else ()

    def __post_init__(self) -> None:
        check_flag(self._label("takes_rng"), self.takes_rng)
        self._check_choice("takes", FORMS)
        if not isinstance(self.label, str):
            raise LoaderError(f"A Function's label must be a string, not {self.label!r}.")
        if self.function is not None and not callable(self.function):
            raise LoaderError(f"A Function's function must be callable, not {self.function!r}.")

    def because(self, reason: object) -> "Function":
        """This function, with the reason why it runs in Python."""
        return dataclasses.replace(self, reason=str(reason))

    @classmethod
    def of(cls, function: Any, takes: str | None = None) -> "Function":
        """Wraps any callable. By default it takes the form that is usual for its library."""
        library = libraries.library_of(function)
        if libraries.is_called_as_albumentations(function):
            names = ", ".join(type(part).__name__ for part in parts_of(function) or [function])
            return cls(f"albumentations({names})", takes=ALBUMENTATIONS, function=function)
        if library == libraries.TORCHVISION:
            inner = getattr(function, "lambd", None)
            label = f"Lambda({cls.of(inner).label})" if inner else " ".join(repr(function).split())
            return cls(label, takes=takes or PIL, function=function)
        usual_form = TENSOR if isinstance(function, torch.nn.Module) else ARRAY
        return cls(_label_of(function), _takes_rng(function), takes or usual_form, function)


def name_of(transform: Transform) -> str:
    """What messages call a transform: a function's label, or else the name of its class."""
    return getattr(transform, "label", type(transform).__name__)


def _label_of(function: Any) -> str:
    if hasattr(function, "__name__"):
        return function.__name__  # type: ignore[no-any-return]
    # A partial or an instance has state that its function's or its class's name lacks.
    inner = getattr(function, "func", function)
    return f"{getattr(inner, '__name__', type(inner).__name__)}(...)"


def _takes_rng(function: Any) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return False
