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
from loaders.transforms.compiler.chains import NumberedSteps, views_of
from loaders.transforms.compiler.plan import Plan, Size
from loaders.transforms.compiler.program import split_view
from loaders.transforms.steps import ALBUMENTATIONS, Function

_FEWEST_RUNS, _MOST_RUNS = 4, 64
_RUNS_S = 1.0
"""A slow function gets fewer runs."""
_RAMP_RUNS = 9
_RAMP_GROWTH = 4
_LARGEST_RAMP_SIDE = 2048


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
"""By the functions' labels."""


def observe(chain: Sequence[Transform], field: fields.Image, size: Size) -> dict[str, Behaviour]:
    """Runs each Python function of a chain on what it would get of an image of this size."""
    found: dict[str, Behaviour] = {}
    with probing.preserving_global_rng():
        for view in views_of(chain):
            steps, _ = split_view(view)
            if any(isinstance(step, Function) and step.function is None for _, step in steps):
                continue  # One that was read from a file has only its name.
            for place, (_, step) in enumerate(steps):
                if isinstance(step, Function) and step.label not in found:
                    found[step.label] = _Subject(steps[: place + 1], field, size).behaviour()
    return found


def image_size_of(shape: Sequence[int]) -> Size | None:
    """The height and width of a tensor of this shape, if it is an image or a stack of them."""
    return (shape[-2], shape[-1]) if len(shape) >= 3 and shape[-3] in MODES else None


class _Subject:
    """The function that ends some steps, with the Python functions that come just before it."""

    def __init__(self, steps: NumberedSteps, field: fields.Image, size: Size) -> None:
        start = len(steps)
        while start and isinstance(steps[start - 1][1], Function):
            start -= 1
        before = Plan(steps[:start], field, lambda: size)
        functions: Any = dict(steps[start:])
        self._chain = FunctionChain(functions, None)
        self._step = self._chain.steps[-1]
        self._size = before.output_size(*size)
        self._channels = before.channels

    def _input_from(self, pixels: np.ndarray, key: int = 0) -> Any:
        value: Any = pixels
        for n in range(len(self._chain.steps) - 1):
            value = self._chain.call(n, value, key)
        return probing.in_form(value, self._step.takes)

    def _run(self, given: Any, key: int = 0) -> Any:
        return self._chain.call(len(self._chain.steps) - 1, given, key)

    def _inputs(self, height: int, width: int) -> Iterator[Any]:
        """The same input again and again, each a copy, since a function may change it."""
        pixels = probing.noise(height, width, self._channels)
        given = self._input_from(pixels.copy())
        while True:
            try:
                again = copy.deepcopy(given)
            except Exception:  # Such as a generator. The functions before it then count with it.
                again = self._input_from(pixels.copy())
            yield again

    def behaviour(self) -> Behaviour:
        height, width = self._size
        inputs = self._inputs(height, width)
        given, result = next(inputs), self._run(next(inputs))
        sizes = [(_size_of(given), _size_of(result))]
        with contextlib.suppress(LoaderError):  # It may take only the data's own size.
            larger = self._inputs(height + 17, width + 40)
            sizes.append((_size_of(next(larger)), _size_of(self._run(next(larger)))))
        keeps_size = all(before == after for before, after in sizes)
        is_fixed = not keeps_size and len({after for _, after in sizes}) == 1
        fixed_size = _size_of(result) if is_fixed else None
        is_random, can_do_nothing = self._repeat(inputs)
        if fixed_size and not is_random:  # A crop of a small image may have had no room to move.
            with contextlib.suppress(LoaderError):
                is_random, _ = self._repeat(self._inputs(2 * fixed_size[0], 3 * fixed_size[1]))
        return Behaviour(
            is_random=is_random,
            can_do_nothing=can_do_nothing,
            keeps_size=keeps_size,
            keeps_form=_form_of(given) == _form_of(result),
            gives_pixels=probing.pixels_of(result) is not None,
            fixed_size=fixed_size,
            cuts_pixels=fixed_size is not None and self._cuts_pixels(max(fixed_size)),
        )

    def _repeat(self, inputs: Iterator[Any]) -> tuple[bool, bool]:
        """Whether it is random, and whether it can do nothing, from many runs on one input."""
        step = self._step
        is_random = step.takes_rng or (step.takes == ALBUMENTATIONS and has_chances(step.function))
        given, first = _as_array(next(inputs)), _as_array(self._run(next(inputs))).copy()
        can_do_nothing, deadline_s = _is_same(first, given), time.monotonic() + _RUNS_S
        with probing.preserving_global_rng() as used:
            for run in range(1, _MOST_RUNS):
                try:
                    result = _as_array(self._run(next(inputs), run << 20))
                except LoaderError:  # It took the same input before, so it took another path now.
                    result = np.zeros(0)
                is_random |= not _is_same(result, first)
                can_do_nothing |= _is_same(result, given)
                is_late = run >= _FEWEST_RUNS and time.monotonic() > deadline_s
                if is_late or (is_random and can_do_nothing):
                    break
        # A step that seldom acts shows by its draws, even if all of these runs agree.
        return is_random or any(used), can_do_nothing

    def _cuts_pixels(self, side: int) -> bool:
        """A resize shows as much of a ramp at any scale. A cut shows less of a larger one."""
        small = min(2 * side, _LARGEST_RAMP_SIDE // _RAMP_GROWTH)
        try:
            spreads = [self._spread_of_ramp(n) for n in (small, _RAMP_GROWTH * small)]
        except LoaderError:  # Only a cut can find an image too small.
            return True
        return spreads[0] > _RAMP_GROWTH / 2 * spreads[1]

    def _spread_of_ramp(self, side: int) -> float:
        levels = np.linspace(0, 127, side)
        ramp = np.add.outer(levels, levels).astype(np.uint8)[..., None].repeat(self._channels, 2)
        spreads = []
        for key in range(0, _RAMP_RUNS << 20, 1 << 20):
            plane = _planes(self._run(self._input_from(ramp.copy(), key), key))[0]
            spreads.append(np.subtract(*np.percentile(plane, [75, 25])))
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


def _planes(value: Any) -> np.ndarray:
    """An image in any form, with its channels first."""
    array = _as_array(value)
    if array.ndim == 2:
        return array[None]
    is_channels_last = array.ndim == 3 and not isinstance(value, torch.Tensor)
    return np.moveaxis(array, 2, 0) if is_channels_last and array.shape[2] in MODES else array


def _size_of(value: Any) -> Size | None:
    return image_size_of(_planes(value).shape)


def _form_of(value: Any) -> tuple[Any, ...]:
    kind = next((k for k in (Image.Image, torch.Tensor) if isinstance(value, k)), type(value))
    return kind, getattr(value, "dtype", None), _planes(value).shape[:-2]
