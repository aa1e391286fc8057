"""What a user can say of a source, where its path does not tell all."""

import os
from dataclasses import dataclass, fields
from typing import Any

from loaders.errors import LoaderError, check_choice, check_flag, checked_int, did_you_mean
from loaders.storage.locations import as_location

LABEL_TYPES = ("class", "multi", "int", "float", "text")
_FOR_ANY = ("classes", "class_order", "label_offset", "upright")


@dataclass(frozen=True)
class SourceOptions:
    """`loaders.Dataset` describes each. None leaves it to be recognised."""

    split: str | None = None
    root: Any = None
    image: str | None = None
    label: Any = None
    name: str | None = None
    extra: Any = None
    label_type: str | None = None
    label_offset: int | None = None
    classes: Any = None
    class_order: str | None = None
    encoding: str | None = None
    upright: bool | None = None

    @classmethod
    def of(cls, given: dict[str, Any]) -> "SourceOptions":
        known = [field.name for field in fields(cls)]
        for name in given.keys() - set(known):
            raise LoaderError(f"A source has no option {name!r}. {did_you_mean(name, known)}")
        return cls(**given)

    def __post_init__(self) -> None:
        for name in ("split", "image", "name", "encoding"):
            if not isinstance(getattr(self, name), str | None):
                raise LoaderError(f"{name} must be text, not {getattr(self, name)!r}.")
        for name in ("label", "extra"):
            value = getattr(self, name)
            if value is not None and not (name == "label" and value is False):
                names = [value] if isinstance(value, str) else value
                if not hasattr(names, "__iter__") or not all(isinstance(n, str) for n in names):
                    raise LoaderError(f"{name} must be a name or a list of names, not {value!r}.")
                object.__setattr__(self, name, list(names))
        if self.label_type is not None:
            check_choice("label_type", self.label_type, LABEL_TYPES)
        if self.class_order is not None:
            check_choice("class_order", self.class_order, ("text", "numeric"))
        if self.label_offset is not None:
            offset = checked_int("label_offset", self.label_offset, -(2**31), 2**31)
            object.__setattr__(self, "label_offset", offset)
        if self.upright is not None:
            check_flag("upright", self.upright)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def allow_only(self, kind: str, *names: str, is_tree: bool = False) -> None:
        """A tree has no label to name, though it takes label=False."""
        for name in self.given().keys() - {*names, *_FOR_ANY}:
            if not (is_tree and name == "label" and self.label is False):
                raise LoaderError(f"The option {name} does not apply to {kind}.")

    def label_key(self) -> str | None:
        if self.label and len(self.label) > 1:
            raise LoaderError("Only a table takes several names as its label.")
        return self.label[0] if self.label else None

    def as_json(self) -> dict[str, Any] | None:
        """None if some option is an object that a file cannot hold."""
        plain = self.given()
        for name in plain.keys() & {"root", "classes"}:
            if isinstance(plain[name], str | os.PathLike):
                plain[name] = str(as_location(name, plain[name]).absolute())
            elif isinstance(plain[name], list | tuple | range):
                plain[name] = list(map(str, plain[name]))
            elif (
                origin := getattr(getattr(plain[name], "_source", None), "origin", None)
            ) and not origin.options:
                plain[name] = origin.path
            elif name == "classes" and getattr(plain[name], "classes", None):
                plain[name] = list(map(str, plain[name].classes))
            else:
                return None
        return plain
