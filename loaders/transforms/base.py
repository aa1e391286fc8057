"""What all transforms share: the traits that each declares, and the checks of its arguments."""

import dataclasses
import inspect
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, ClassVar, Self

from loaders import fields
from loaders.errors import LoaderError, check_choice, checked_float, checked_int

MAX_SIDE = 32_768
_MAX_RANGE_END = 1e6
_PILLOW_INTERPOLATIONS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
_TORCHVISION_INTERPOLATIONS = {
    "area": "bilinear",
    "linear": "bilinear",
    "cubic": "bicubic",
    "random": "bicubic",
    "nearest-corner": "nearest",
}
"""What comes closest there to those of ours that it lacks."""
BY_NAME: dict[str, type["Transform"]] = {}
"""The transforms that the Loader runs and that a file can name. Defining one here adds it."""


@dataclass(frozen=True)
class Transform:
    """The base of every transform: frozen data, which checks its arguments when it is made.

    All that the rest of the package knows of a transform, it asks of the class. A subclass sets
    each abstract trait as a plain attribute with no annotation, as in `is_random = True`, or as a
    property if it depends on the arguments. Leaving one out is an error when the class is defined.
    A base for other transforms is exempt if it is defined with `abstract=True`.
    """

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__()
        # A user's subclass has no kernel. It runs as a Python function, and needs no traits.
        if abstract or not cls.__module__.startswith(f"{__package__}."):
            return
        if missing := cls._undeclared():
            raise TypeError(f"The transform {cls.__name__} must declare {', '.join(missing)}.")
        if annotated := [name for name in inspect.get_annotations(cls) if hasattr(Transform, name)]:
            raise TypeError(
                f"{cls.__name__} must set the trait {annotated[0]} without an annotation, which "
                "would make it an argument."
            )
        BY_NAME[cls.__name__] = cls

    @classmethod
    def _undeclared(cls) -> list[str]:
        """The traits and methods that the class must still define."""
        members: dict[str, Any] = {name: getattr(cls, name, None) for name in dir(cls)}
        missing = [n for n, m in members.items() if getattr(m, "__isabstractmethod__", False)]
        is_sized_at_random = members["is_random"] is True and members["resizes"] is True
        if is_sized_at_random and cls.for_validation is Transform.for_validation:
            missing.append("for_validation")
        return missing

    # Traits that have no default, because a wrong one would spoil training without an error.

    @property
    @abstractmethod
    def is_random(self) -> bool:
        """Whether it draws random numbers."""

    @property
    @abstractmethod
    def moves_pixels(self) -> bool:
        """Whether anything in the image may end up elsewhere, so that annotations must follow."""

    @property
    @abstractmethod
    def resizes(self) -> bool:
        """Whether it may change the height or the width, by scaling, cropping or padding."""

    @property
    @abstractmethod
    def fixes_size(self) -> bool:
        """Whether its output has the same height and width for any input."""

    @property
    @abstractmethod
    def is_measured_in_pixels(self) -> bool:
        """Whether it takes a length in the input's pixels, such as a crop's side or a radius.

        Such a transform does something else to an image that was stored smaller.
        """

    # Traits whose default is safe.

    @property
    def followed_by(self) -> tuple[type[fields.Annotation], ...]:
        """The annotations that its steps can move. With any other, moving pixels is refused."""
        return ()

    @property
    def commutes_with_scaling(self) -> bool:
        """Whether it means the same, rounding apart, after the levels are scaled to floats.

        If so, it stays native where a torchvision recipe lists it after that scaling.
        """
        return False

    def is_certain(self) -> bool:
        """Whether its arguments leave a random transform nothing to draw, as p=0 does."""
        return False

    def for_validation(self) -> list["Transform"]:
        """The transforms, none of them random, that stand in for it in validation.

        A random one is left out, unless it always acts and does the same. One that also resizes
        cannot be left out, and must define this.
        """
        is_preparation = self.is_certain() and vars(self).get("p", 1) == 1
        return [self] if is_preparation or not self.is_random else []

    # Its counterpart in torchvision.

    has_torchvision_namesake: ClassVar[bool] = False
    """Whether torchvision's class of this name means the same, and so is translated to this."""

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        """The arguments that match an instance of the namesake: its attributes of the same names.

        A LoaderError means that none match, so the instance is run in Python. `form` is what it
        would have been given: `forms.PIL`, `forms.TENSOR` or `forms.FLOATS`.
        """
        values = {f.name: getattr(theirs, f.name, None) for f in dataclasses.fields(cls)}
        if "interpolation" in values:  # It may be an enum, a name, or one of Pillow's numbers.
            given: Any = getattr(values["interpolation"], "value", values["interpolation"])
            values["interpolation"] = _PILLOW_INTERPOLATIONS.get(given, given)
        return {name: value for name, value in values.items() if value is not None}

    def with_chance(self, probability: float) -> Self | None:
        """This transform as RandomApply would run it, or None if it has no way to say that."""
        return None

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        """Does the same amount of work on a tensor, with the module torchvision.transforms.v2."""
        return [getattr(v2, type(self).__name__)(**self._arguments_for_torchvision(v2))]

    def _arguments_for_torchvision(self, v2: Any) -> dict[str, Any]:
        arguments = dict(vars(self))
        arguments.pop("mask_fill", None)
        for name in ("fill", "padding"):
            if isinstance(arguments.get(name), tuple):
                arguments[name] = list(arguments[name])
        if interpolation := arguments.get("interpolation"):
            name = _TORCHVISION_INTERPOLATIONS.get(interpolation, interpolation)
            arguments["interpolation"] = v2.InterpolationMode(name)
        return arguments

    # Checks of arguments, for __post_init__. They store each argument in one form, so that equal
    # transforms compare equal.

    def _set(self, **checked: Any) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def _label(self, name: str) -> str:
        """What an error calls an argument."""
        return f"{type(self).__name__}'s {name}"

    def _values(self, name: str, *counts: int) -> list[Any]:
        """An argument as a list, whose length is one of `counts`."""
        value = getattr(self, name)
        if hasattr(value, "tolist"):
            value = value.tolist()
        values = [value] if isinstance(value, Number) else value
        if not isinstance(values, list | tuple) or len(values) not in counts:
            wanted = " or ".join(map(str, counts)) if len(counts) < 4 else f"up to {max(counts)}"
            raise LoaderError(f"{self._label(name)} takes {wanted} numbers, not {value!r}.")
        return list(values)

    def _sides(self) -> list[int]:
        """The one or two numbers of the argument `size`."""
        label = self._label("size")
        return [checked_int(label, side, 1, MAX_SIDE) for side in self._values("size", 1, 2)]

    def _check_size(self) -> None:
        """Makes `size` a height and a width."""
        sides = self._sides()
        self._set(size=(sides[0], sides[-1]))

    def _check_range(self, name: str, lowest: float) -> None:
        label = self._label(name)
        low, high = (checked_float(label, n, lowest, _MAX_RANGE_END) for n in self._values(name, 2))
        if low > high:
            raise LoaderError(f"{label} must be (low, high), not {(low, high)}.")
        self._set(**{name: (low, high)})

    def _check_whole_range(self, name: str, lowest: int, highest: int = MAX_SIDE) -> None:
        label = self._label(name)
        low, high = (checked_int(label, n, lowest, highest) for n in self._values(name, 2))
        if low > high:
            raise LoaderError(f"{label} must be (low, high), not {(low, high)}.")
        self._set(**{name: (low, high)})

    def _check_limit(self, name: str, lowest: float) -> None:
        """Makes an argument a range. One number gives the range from its negative to itself."""
        values = self._values(name, 1, 2)
        if len(values) == 1:
            limit = checked_float(self._label(name), values[0], 0)
            self._set(**{name: (-limit, limit)})
        self._check_range(name, lowest)

    def _check_float(self, name: str, low: float, high: float) -> None:
        self._set(**{name: checked_float(self._label(name), getattr(self, name), low, high)})

    def _check_int(self, name: str, low: int, high: int = MAX_SIDE) -> None:
        self._set(**{name: checked_int(self._label(name), getattr(self, name), low, high)})

    def _check_choice(self, name: str, choices: Collection[str]) -> None:
        value = getattr(self, name)
        value = getattr(value, "value", value)  # Such as torchvision's InterpolationMode.
        check_choice(self._label(name), value, choices)
        self._set(**{name: value})

    def _check_fill(self) -> None:
        """Makes `fill` a tuple with one level, or one per channel."""
        levels = self._values("fill", 1, 3, 4)
        self._set(fill=tuple(checked_int(self._label("fill"), n, 0, 255) for n in levels))


@dataclass(frozen=True)
class Branching(Transform, abstract=True):
    """A transform that makes the field a list with a tensor per view. Each image is read once."""

    @abstractmethod
    def branches(self) -> Sequence[Sequence[Transform]]:
        """The transforms of each view."""
