"""The options of a source, for all that its path does not tell."""

import dataclasses
import os
from collections.abc import Collection
from typing import Any

from loaders.errors import LoaderError, check_choice, check_flag, checked_int, did_you_mean
from loaders.sources.holder import SourceHolder
from loaders.storage.locations import as_location

LABEL_TYPES = ("class", "multi", "int", "float", "text")
_MAX_LABEL_OFFSET = 2**31


@dataclasses.dataclass(frozen=True)
class SourceOptions:
    """The options that `loaders.Dataset` documents. None means that one was not given."""

    split: str | None = None
    root: Any = None
    image: str | None = None
    label: Any = None
    """A list of names, False for no label, or True for the labels that lie beside the images.

    A single name is put in a list.
    """
    mask: str | None = None
    name: str | None = None
    extra: Any = None
    """A list of names. A single name is put in a list."""
    label_type: str | None = None
    label_offset: int | None = None
    classes: Any = None
    class_order: str | None = None
    encoding: str | None = None
    upright: bool | None = None
    exact: bool | None = None
    background: Any = None

    @classmethod
    def of(cls, given: dict[str, Any]) -> "SourceOptions":
        """Checks a user's keywords, and suggests the right name for a misspelt one."""
        known = [field.name for field in dataclasses.fields(cls)]
        for name in given:
            if name not in known:
                raise LoaderError(f"A source has no option {name!r}. {did_you_mean(name, known)}")
        return cls(**given)

    def __post_init__(self) -> None:
        for name in ("split", "image", "mask", "name", "encoding"):
            value = getattr(self, name)
            if not isinstance(value, str | None):
                raise LoaderError(f"{name} must be text, not {value!r}.")
        if not isinstance(self.label, bool | None):
            object.__setattr__(self, "label", _checked_names("label", self.label))
        if self.extra is not None:
            object.__setattr__(self, "extra", _checked_names("extra", self.extra))
        if self.label_type is not None:
            check_choice("label_type", self.label_type, LABEL_TYPES)
        if self.class_order is not None:
            check_choice("class_order", self.class_order, ("text", "numeric"))
        if self.label_offset is not None:
            limit = _MAX_LABEL_OFFSET
            offset = checked_int("label_offset", self.label_offset, -limit, limit)
            object.__setattr__(self, "label_offset", offset)
        for name in self.given().keys() & {"upright", "exact"}:
            check_flag(name, getattr(self, name))

    def given(self) -> dict[str, Any]:
        """Returns the options that were given, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def allow_only(self, description: str, names: Collection[str] = ()) -> None:
        """Refuses any option that was given and is neither among `names` nor a common one."""
        allowed = {*names, *COMMON_OPTIONS}
        if isinstance(self.label, bool) and LABEL_FLAG in allowed:
            allowed.add("label")
        if self.extra == []:  # It asks for nothing, and ends the notices about more.
            allowed.add("extra")
        for name in self.given():
            if name not in allowed:
                raise LoaderError(f"The option {name} does not apply to {description}.")

    @property
    def label_names(self) -> list[str]:
        """The columns or keys that were named as the label."""
        return self.label if isinstance(self.label, list) else []

    def label_key(self) -> str | None:
        """Returns the one name given as the label, for formats that cannot take several."""
        if len(self.label_names) > 1:
            raise LoaderError("Only a table takes several names as its label.")
        return next(iter(self.label_names), None)

    def asks_for_values(self) -> bool:
        return self.label is True or bool(self.given_keys())

    def wants_all_images(self) -> bool:
        """Whether every image of a folder is wanted, without labels, whatever its layout is."""
        return self.label is False and not (self.split or self.given_keys())

    def given_keys(self) -> list[str]:
        """Lists all the columns or keys that the options name."""
        keys = (self.image, *self.label_names, self.mask, self.name, *(self.extra or ()))
        return [key for key in keys if key]

    def as_json(self) -> dict[str, Any] | None:
        """Returns the given options as plain data, or None if one cannot be saved in a file."""
        plain = self.given()
        for name in plain.keys() & {"root", "classes"}:
            plain[name] = _data_as_json(name, plain[name])
            if plain[name] is None:
                return None
        return plain


ALL_OPTIONS = tuple(field.name for field in dataclasses.fields(SourceOptions))
"""The options of a format that only hands its contents on to another format."""
COMMON_OPTIONS = ("classes", "class_order", "label_offset", "upright", "exact", "background")
"""The options that `adapting.py` applies to a source of any format."""
COLUMN_OPTIONS = ("image", "label", "name", "extra", "label_type")
"""The options of a format whose samples have named columns or keys."""
LABEL_FLAG = "label=True or False"
"""Stands for "label" among the options of a format that has no label column to name."""


def _checked_names(option: str, value: Any) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not hasattr(names, "__iter__") or not all(isinstance(name, str) for name in names):
        raise LoaderError(f"{option} must be a name or a list of names, not {value!r}.")
    return list(names)


def _data_as_json(option: str, value: Any) -> str | list[str] | None:
    """Turns `root` or `classes` into a path or a list of names, where that loses nothing."""
    if isinstance(value, str | os.PathLike):
        return str(as_location(option, value).absolute())
    if isinstance(value, list | tuple | range):
        return list(map(str, value))
    if isinstance(value, SourceHolder):
        origin = value.__source__().origin
        if origin and not origin.options:
            return origin.path
    if option == "classes" and getattr(value, "classes", None):
        return list(map(str, value.classes))
    return None
