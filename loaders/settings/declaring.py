"""How a setting is declared: its default, its check, its help text, and what sweeping it needs."""

import dataclasses
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from loaders.errors import check_choice, check_flag, checked_float, checked_int

Check = Callable[[str, Any], Any]
"""Takes a setting's name and a value. Returns the value to keep, or raises a LoaderError."""


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The declaration of a setting. One that is not a `Knob` cannot be swept."""

    default: Any
    check: Check
    help: str
    name: str = ""
    """Filled in from the field."""
    value_type: type = str
    """What one value is read as from text: bool, int, float or str. Filled in from the field."""

    def field(self) -> Any:
        """Makes the dataclass field that carries this declaration."""
        return dataclasses.field(default=self.default, metadata={"declaration": self})

    def checked(self, value: Any) -> Any:
        """Returns the value in the form that is kept, or raises a LoaderError."""
        return self.check(self.name, value)


@dataclass(frozen=True, kw_only=True)
class Knob(Setting):
    """The declaration of a setting that can be swept."""

    label: str
    example: str
    """Values to try, as a person would type them."""
    section: Literal["job", "main", "more"] = "more"
    """The group of the widget's boxes that it is in."""


@dataclass(frozen=True, kw_only=True)
class LoadKnob(Knob):
    """The declaration of a Loader's setting that can be swept."""

    sweep_default: Any = None
    """What a sweep tries if it is given no values. None leaves that to the grid or the Loader."""


@dataclass(frozen=True, kw_only=True)
class WriteKnob(Knob):
    """The declaration of a storage setting. Every storage setting can be swept."""

    modes: Collection[str]
    """The write modes in which it changes what is stored."""
    short_form: str
    """A format string for its part of a variant's name. Plain words do for a flag that is off by
    default."""
    is_named_at_default: bool = False
    """Whether files, configs and names state it even at its default. No new setting may, because
    those that users have stored do not state it."""

    def __post_init__(self) -> None:
        # Otherwise variants that differ only in this setting would get one name.
        if self.default is not False and "{" not in self.short_form:
            raise TypeError(f"The short_form of {self.label!r} must show the value, with {{}}.")


def whole_number(low: int, high: int = 2**31) -> Check:
    return lambda name, value: checked_int(name, value, low, high)


def number_between(low: float, high: float) -> Check:
    return lambda name, value: checked_float(name, value, low, high)


def byte_count(low: int, high: int) -> Check:
    """Makes a check for a whole number that may be written as a float, such as 2e9."""

    def check(name: str, value: Any) -> int:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return checked_int(name, value, low, high)

    return check


def one_of(choices: Collection[str]) -> Check:
    def check(name: str, value: Any) -> Any:
        check_choice(name, value, choices)
        return value

    return check


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def flag(name: str, value: Any) -> Any:
    check_flag(name, value)
    return value


def check_fields(settings: object, declarations: Mapping[str, Setting]) -> None:
    """Replaces each value of a frozen dataclass by its checked form."""
    for name, setting in declarations.items():
        object.__setattr__(settings, name, setting.checked(getattr(settings, name)))


_Declaration = TypeVar("_Declaration", bound=Setting)


def declarations_of(settings_class: type, kind: type[_Declaration]) -> dict[str, _Declaration]:
    """Collects the declaration of each field, with the field's name and type filled in."""
    declarations = {}
    for field in dataclasses.fields(settings_class):
        declared = field.metadata.get("declaration")
        if not isinstance(declared, kind):
            raise TypeError(f"Declare {field.name} with {kind.__name__}(...).field().")
        types = typing.get_args(field.type) or [field.type]
        value_type = next((t for t in (bool, int, float) if t in types), str)
        declarations[field.name] = dataclasses.replace(
            declared, name=field.name, value_type=value_type
        )
    return declarations


def ordered(
    declarations: Mapping[str, _Declaration], first: Sequence[str]
) -> dict[str, _Declaration]:
    """Puts the named ones first. The others, and so any new setting, follow in their own order."""
    return {name: declarations[name] for name in (*first, *declarations)}
