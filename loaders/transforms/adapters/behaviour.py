"""Learning what a user's Python transforms do by running them, since their names prove nothing."""

import contextlib
import copy
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging.formats import MODES
from loaders.transforms.adapters import probing
from loaders.transforms.adapters.albumentations import has_chances
from loaders.transforms.adapters.functions import FunctionChain
from loaders.transforms.base import Transform
from loaders.transforms.choosing import Choosing
from loaders.transforms.compiler.chains import every_transform
from loaders.transforms.compiler.plan import Plan, Size
from loaders.transforms.compiler.views import (
    NumberedTransforms,
    alternatives_of,
    split_view,
    views_of,
)
from loaders.transforms.forms import ALBUMENTATIONS
from loaders.transforms.function import Function, name_of

_MIN_CALLS = 4
_MAX_CALLS = 64
_CALLS_BUDGET_S = 1.0
"""A slow function gets fewer calls."""
_KEY_SPACING = 1 << 20
"""Keeps the seeds of one call apart from those of the next."""
_RAMP_CALLS = 9
_RAMP_GROWTH = 4
_MAX_RAMP_SIDE = 2048


@dataclass(frozen=True)
class Behaviour:
    """What one Python function was seen to do."""

    is_random: bool
    can_do_nothing: bool
    """Whether it ever gave its input back unchanged, as a mere augmentation does."""
    keeps_size: bool
    keeps_form: bool
    """Whether it gives what it was given: the same class, dtype and channels."""
    gives_pixels: bool
    """Whether it gives a uint8 image."""
    fixed_size: Size | None
    """The height and width that it brings any image to, if it does."""
    cuts_pixels: bool
    """Whether it gets to that size by cutting so many pixels out, rather than by resizing."""


Behaviours = Mapping[str, Behaviour]
"""What each function was seen to do, by its label."""


def observe(chain: Sequence[Transform], field: fields.AnyImage, size: Size) -> dict[str, Behaviour]:
    """Runs each Python function of a chain on what it would get of an image of this size."""
    found: dict[str, Behaviour] = {}
    with probing.preserving_global_rng():
        for view in views_of(chain):
            transforms, _ = split_view(view)
            every = every_transform([transform for _, transform in transforms])
            if any(isinstance(t, Function) and t.function is None for t in every):
                continue  # One that was read from a file has only its name.
            for path in _paths_to_functions([], transforms):
                label = name_of(path[-1][1])
                # One that needs boxes, such as RandomIoUCrop, cannot be run on an image alone.
                if label not in found:
                    with contextlib.suppress(LoaderError):
                        found[label] = _Observer(path, field, size).behaviour()
    return found


def _paths_to_functions(
    before: NumberedTransforms, transforms: NumberedTransforms
) -> Iterator[NumberedTransforms]:
    """For each Python function, the transforms that run up to and including it."""
    for index, (stream, transform) in enumerate(transforms):
        if isinstance(transform, Function):
            yield [*before, *transforms[: index + 1]]
        elif isinstance(transform, Choosing):
            for parts in alternatives_of(stream, transform):
                yield from _paths_to_functions([*before, *transforms[:index]], parts)


def image_size_of(shape: Sequence[int]) -> Size | None:
    """The height and width of a tensor of this shape, if it is an image or a stack of them."""
    return (shape[-2], shape[-1]) if len(shape) >= 3 and shape[-3] in MODES else None


class _Observer:
    """Calls the function that ends some transforms, on what those before it would give it."""

    def __init__(self, transforms: NumberedTransforms, field: fields.AnyImage, size: Size) -> None:
        start = len(transforms)
        while start and isinstance(transforms[start - 1][1], Function):
            start -= 1
        before = Plan(transforms[:start], field, lambda: size)
        functions: Any = dict(transforms[start:])
        self._chain = FunctionChain(functions)
        self._function = self._chain.functions[-1]
        self._size = before.output_size(*size)
        self._channels = before.channels

    def behaviour(self) -> Behaviour:
        """Tries the function at two sizes, and then many times on one input."""
        inputs = self._inputs(*self._size)
        given = next(inputs)
        result = self._call(next(inputs))
        sizes = [(_size_of(given), _size_of(result))]
        with contextlib.suppress(LoaderError):  # It may take only the data's own size.
            larger = self._inputs(*probing.another_size(*self._size))
            sizes.append((_size_of(next(larger)), _size_of(self._call(next(larger)))))
        keeps_size = all(before == after for before, after in sizes)
        is_fixed = not keeps_size and len({after for _, after in sizes}) == 1
        fixed_size = _size_of(result) if is_fixed else None
        is_random, can_do_nothing = self._repeat(inputs)
        if fixed_size and not is_random:  # A crop of a small image may have had no room to move.
            height, width = fixed_size
            with contextlib.suppress(LoaderError):
                is_random, _ = self._repeat(self._inputs(2 * height, 3 * width))
        return Behaviour(
            is_random=is_random,
            can_do_nothing=can_do_nothing,
            keeps_size=keeps_size,
            keeps_form=_form_of(given) == _form_of(result),
            gives_pixels=probing.pixels_of(result) is not None,
            fixed_size=fixed_size,
            cuts_pixels=fixed_size is not None and self._cuts_pixels(max(fixed_size)),
        )

    def _input_from(self, pixels: np.ndarray, key: int = 0) -> Any:
        """What the function gets when the functions just before it get these pixels."""
        value: Any = pixels
        for n in range(len(self._chain.functions) - 1):
            value = self._chain.call(n, value, key)
        return probing.in_form(value, self._function.takes)

    def _call(self, given: Any, key: int = 0) -> Any:
        return self._chain.call(len(self._chain.functions) - 1, given, key)

    def _inputs(self, height: int, width: int) -> Iterator[Any]:
        """Yields the same input again and again, each a copy, since a function may change it."""
        pixels = probing.noise(height, width, self._channels)
        given = self._input_from(pixels.copy())
        while True:
            try:
                again = copy.deepcopy(given)
            except Exception:  # Such as a generator. The functions before it then count with it.
                again = self._input_from(pixels.copy())
            yield again

    def _repeat(self, inputs: Iterator[Any]) -> tuple[bool, bool]:
        """Learns whether it is random, and whether it can do nothing, from calls on one input."""
        function = self._function
        is_random = function.takes_rng
        if function.takes == ALBUMENTATIONS:
            is_random |= has_chances(function.function)
        given = _as_array(next(inputs))
        first = _as_array(self._call(next(inputs))).copy()
        can_do_nothing = _is_same(first, given)
        deadline_s = time.monotonic() + _CALLS_BUDGET_S
        with probing.preserving_global_rng() as used:
            for calls in range(1, _MAX_CALLS):
                try:
                    result = _as_array(self._call(next(inputs), calls * _KEY_SPACING))
                except LoaderError:  # It took the same input before, so it took another path now.
                    result = np.zeros(0)
                is_random |= not _is_same(result, first)
                can_do_nothing |= _is_same(result, given)
                is_late = calls >= _MIN_CALLS and time.monotonic() > deadline_s
                if is_late or (is_random and can_do_nothing):
                    break
        # A function that seldom acts shows by its draws, even if all of these results agree.
        return is_random or any(used), can_do_nothing

    def _cuts_pixels(self, side: int) -> bool:
        """Whether it cuts a fixed number of pixels out, rather than resizes.

        A resize shows as much of a ramp at any scale. A cut shows less of a larger one.
        """
        small_side = min(2 * side, _MAX_RAMP_SIDE // _RAMP_GROWTH)
        try:
            small_spread = self._spread_of_ramp(small_side)
            large_spread = self._spread_of_ramp(_RAMP_GROWTH * small_side)
        except LoaderError:  # Only a cut can find an image too small.
            return True
        return small_spread > _RAMP_GROWTH / 2 * large_spread

    def _spread_of_ramp(self, side: int) -> float:
        """The usual interquartile range of the levels that it leaves of a diagonal ramp."""
        levels = np.linspace(0, 127, side)
        ramp = np.add.outer(levels, levels).astype(np.uint8)[..., None].repeat(self._channels, 2)
        spreads = []
        for n in range(_RAMP_CALLS):
            key = n * _KEY_SPACING
            result = self._call(self._input_from(ramp.copy(), key), key)
            upper, lower = np.percentile(planes_of(result)[0], [75, 25])
            spreads.append(upper - lower)
        return float(np.median(spreads))


def _as_array(value: Any) -> np.ndarray:
    """The numbers in whatever one function may pass to the next."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().float().numpy()
    if isinstance(value, list | tuple | Mapping):  # Such as crops, on their way to being stacked.
        parts = value.values() if isinstance(value, Mapping) else value
        return np.concatenate([np.zeros(0), *(_as_array(part).ravel() for part in parts)])
    array = np.asarray(value) if isinstance(value, Image.Image | np.ndarray) else np.zeros(0)
    return array if array.dtype.kind in "biuf" else np.zeros(0)


def _is_same(left: np.ndarray, right: np.ndarray) -> bool:
    return np.array_equal(left, right, equal_nan=True)


def planes_of(value: Any) -> np.ndarray:
    """An image in any form, with its channels first."""
    array = _as_array(value)
    if array.ndim == 2:
        return array[None]
    is_channels_last = array.ndim == 3 and not isinstance(value, torch.Tensor)
    return np.moveaxis(array, 2, 0) if is_channels_last and array.shape[2] in MODES else array


def _size_of(value: Any) -> Size | None:
    return image_size_of(planes_of(value).shape)


def _form_of(value: Any) -> tuple[Any, ...]:
    """The class, dtype and channels of an image."""
    kind = next((k for k in (Image.Image, torch.Tensor) if isinstance(value, k)), type(value))
    return kind, getattr(value, "dtype", None), planes_of(value).shape[:-2]
