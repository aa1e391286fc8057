"""Finding our counterpart of one transform from another library.

    @translates(ALBUMENTATIONS, "HorizontalFlip", arguments="p")
    def _horizontal_flip(theirs: Any, form: str) -> Transform:
        return RandomHorizontalFlip(theirs.p)

`form` is what the transform would have been given: PIL, TENSOR or ARRAY for a uint8 image, and
FLOATS for a tensor from 0 to 1. A translation gives a transform or a list of them. For arguments
that it cannot honour, it raises a LoaderError. The transform then runs in Python, and `explain()`
shows the message as the reason.
"""

import inspect
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from loaders.errors import LoaderError
from loaders.transforms.adapters import libraries
from loaders.transforms.adapters.libraries import ALBUMENTATIONS, TIMM, TORCHVISION
from loaders.transforms.base import BY_NAME, Transform

Translate = Callable[[Any, str], Transform | list[Transform]]
Registered = TypeVar("Registered", bound=Translate)

_KNOWN_VERSIONS = {ALBUMENTATIONS: ((2, 0), (2, 0)), TIMM: ((0, 9), (1, 0))}
"""The first and last minor versions whose meanings the translations follow."""


class _Translation(NamedTuple):
    translate: Translate
    arguments: frozenset[str]


_BY_CLASS: dict[tuple[str, str], _Translation] = {}


def translates(library: str, class_name: str, arguments: str) -> Callable[[Registered], Registered]:
    """Registers the translation of a class, but not of its subclasses.

    `arguments` are those of the constructor that it understands, separated by spaces. An instance
    for which any other was set stays in Python.
    """

    def register(translate: Registered) -> Registered:
        _BY_CLASS[library, class_name] = _Translation(translate, frozenset(arguments.split()))
        return translate

    return register


def counterparts(theirs: Any, form: str) -> list[Transform]:
    """Our transforms that mean the same. If there are none, a LoaderError says why."""
    library = libraries.library_of(theirs)
    name = type(theirs).__name__
    namesake = BY_NAME.get(name) if library == TORCHVISION else None
    try:
        if translation := _BY_CLASS.get((library, name)):
            check_version(library)
            _check_arguments(theirs, translation.arguments)
            ours = translation.translate(theirs, form)
            return ours if isinstance(ours, list) else [ours]
        if namesake and namesake.has_torchvision_namesake:
            return [namesake(**namesake.arguments_from_torchvision(theirs, form))]
    except AttributeError as error:
        raise LoaderError(f"This version of {library} is not understood: {error}.") from error
    if base := libraries.library_base_of(theirs):
        if base is not type(theirs):
            raise LoaderError(f"It is a subclass of {base.__name__}, and may mean something else.")
        raise LoaderError("It has no native counterpart.")
    raise LoaderError("It is not from torchvision, timm or albumentations.")


def check_version(library: str) -> None:
    """Refuses a version of a library in which its classes may mean something else."""
    if library not in _KNOWN_VERSIONS:
        return
    version = str(sys.modules[library].__version__)
    first, last = _KNOWN_VERSIONS[library]
    if not first <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= last:
        raise LoaderError(f"The translations were not written for {library} {version}.")


def _check_arguments(theirs: Any, understood: frozenset[str]) -> None:
    """Refuses an instance that has set an argument which its translation does not know."""
    for name, parameter in inspect.signature(type(theirs)).parameters.items():
        value = getattr(theirs, name, parameter.default)
        if name not in understood and repr(value) != repr(parameter.default):
            raise LoaderError(f"Its argument {name}={value!r} is not understood.")
