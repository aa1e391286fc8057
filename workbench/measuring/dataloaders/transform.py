"""Finding the transform that a torch dataset applies, and watching it work."""

import contextlib
import functools
import inspect
import random
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from workbench.measuring.dataloaders.roles import is_library_transform
from workbench.results.present import Form

_MAX_SEARCH_DEPTH = 6
_MAX_SEARCHED_ITEMS = 64
_SWAPPING = threading.RLock()


class Slot(NamedTuple):
    """An attribute or a global variable that holds something which may be the transform."""

    namespace: dict[str, Any]
    name: str
    code: str
    """An expression for its value, in which `loader` is the DataLoader."""
    module: str | None = None
    """The module to import that name from, if it is a global variable."""

    @property
    def value(self) -> Any:
        return self.namespace[self.name]


class Call(NamedTuple):
    """One call of a transform."""

    slot: Slot
    form: Form
    pixels: np.ndarray
    """A copy of the image that it was given, as (height, width, channels)."""
    result: Any
    has_more_inputs: bool
    """Whether it was also given something else, such as a label or a mask."""


def slots_of(dataset: Any, code: str = "loader.dataset") -> list[Slot]:
    """Lists the callables that a dataset holds, or that any dataset inside it holds."""
    slots = []
    attributes = getattr(dataset, "__dict__", {})
    for name, value in attributes.items():
        if not name.isidentifier():
            continue
        if isinstance(value, torch.utils.data.Dataset):
            slots += slots_of(value, f"{code}.{name}")
        elif isinstance(dataset, torch.utils.data.ConcatDataset) and name == "datasets":
            for number, part in enumerate(value):
                slots += slots_of(part, f"{code}.datasets[{number}]")
        elif callable(value) and not inspect.isclass(value):
            slots.append(Slot(attributes, name, f"{code}.{name}"))
    method = getattr(type(dataset), "__getitem__", None)
    if inspect.isfunction(method):
        for name, value in _globals_used_by(method).items():
            if is_library_transform(value):
                slots.append(Slot(method.__globals__, name, name, method.__module__))
    return list({(id(slot.namespace), slot.name): slot for slot in slots}.values())


def _globals_used_by(function: Any) -> dict[str, Any]:
    """The global variables that a function names, also inside its comprehensions and lambdas."""
    names: set[str] = set()
    codes = [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes += filter(inspect.iscode, code.co_consts)
    return {
        name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())
    }


class _Watched:
    """Stands in for a callable, and notes each outermost call that gives it an image."""

    def __init__(self, slot: Slot, calls: list[Call], running: list[Slot]) -> None:
        self._slot = slot
        self._function = slot.value
        self._calls = calls
        self._running = running

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        image = arguments[0] if arguments else keywords.get("image")
        if self._running or not is_image(image):
            return self._function(*arguments, **keywords)
        pixels = pixels_of(image)
        self._running.append(self._slot)
        try:
            result = self._function(*arguments, **keywords)
        finally:
            self._running.pop()
        form = _form_of(image) if arguments else "albumentations"
        self._calls.append(
            Call(self._slot, form, pixels, result, len(arguments) + len(keywords) > 1)
        )
        return result


def fetch_watching(dataset: Any, index: int, slots: list[Slot]) -> tuple[Any, list[Call]]:
    """Fetches an item, and gives it with the calls in which the slots' values got an image."""
    calls: list[Call] = []
    running: list[Slot] = []
    with _SWAPPING:
        originals = [slot.value for slot in slots]
        try:
            for slot in slots:
                slot.namespace[slot.name] = _Watched(slot, calls, running)
            return dataset[index], calls
        finally:
            for slot, original in zip(slots, originals, strict=True):
                slot.namespace[slot.name] = original


@contextlib.contextmanager
def keeping_random_state() -> Iterator[None]:
    """Undoes what the user's code draws from the global generators, so that seeds keep working."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def is_image(value: Any) -> bool:
    if isinstance(value, np.ndarray | torch.Tensor):
        return value.ndim == 3 or (value.ndim == 2 and min(value.shape) > 4)
    return isinstance(value, Image.Image)


def pixels_of(image: Any) -> np.ndarray:
    """Copies an image to an array of (height, width, channels)."""
    if isinstance(image, torch.Tensor) and image.ndim == 3:
        image = image.permute(1, 2, 0)
    return np.atleast_3d(np.asarray(image)).copy()


def _form_of(image: Any) -> Form:
    if isinstance(image, Image.Image):
        return "pil"
    return "tensor" if isinstance(image, torch.Tensor) else "array"


def as_given(transform: Callable[..., Any], form: Form, pixels: np.ndarray) -> Any:
    """Calls a transform on a (height, width, channels) array, in the form that it is used to."""
    if form == "albumentations":
        return transform(image=pixels)["image"]
    if form == "pil":
        return transform(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
    return transform(torch.from_numpy(pixels).permute(2, 0, 1) if form == "tensor" else pixels)


def library_transforms_in(value: Any, depth: int = _MAX_SEARCH_DEPTH) -> list[Any]:
    """Lists the transforms that a value refers to, such as a WebDataset's list of stages."""
    if is_library_transform(value):
        return [value]
    if not depth:
        return []
    found = (t for part in _parts_of(value) for t in library_transforms_in(part, depth - 1))
    return list({id(transform): transform for transform in found}.values())


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | dict):
        parts = list(value.values() if isinstance(value, dict) else value)
        return parts[:_MAX_SEARCHED_ITEMS]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.isfunction(value):
        return [
            *inspect.getclosurevars(value).nonlocals.values(),
            *_globals_used_by(value).values(),
        ]
    if callable(value) and not inspect.isclass(value):
        return list(getattr(value, "__dict__", {}).values())
    return []
