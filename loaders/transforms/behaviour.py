"""Learning what a user's Python transforms do by running them, since their names prove nothing."""

import contextlib
import copy
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging.formats import MODES
from loaders.transforms import probing
from loaders.transforms.albumentations import has_chances
from loaders.transforms.base import Transform
from loaders.transforms.chains import Numbered, views_of
from loaders.transforms.functions import FunctionChain
from loaders.transforms.plan import Plan, Size
from loaders.transforms.program import split_view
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
    with probing.sparing_global_generators():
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

    def __init__(self, steps: Numbered, field: fields.Image, size: Size) -> None:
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
        """On a copy, since a function may change its input."""
        return self._chain.call(len(self._chain.steps) - 1, copy.deepcopy(given), key)

    def behaviour(self) -> Behaviour:
        height, width = self._size
        given = self._input_from(probing.noise(height, width, self._channels))
        result = self._run(given)
        sizes = [(_size_of(given), _size_of(result))]
        with contextlib.suppress(LoaderError):  # It may take only the data's own size.
            larger = self._input_from(probing.noise(height + 17, width + 40, self._channels))
            sizes.append((_size_of(larger), _size_of(self._run(larger))))
        keeps_size = all(before == after for before, after in sizes)
        is_fixed = not keeps_size and len({after for _, after in sizes}) == 1
        fixed_size = _size_of(result) if is_fixed else None
        return Behaviour(
            is_random=self._is_random(functools.partial(self._run, given), result),
            keeps_size=keeps_size,
            keeps_form=_form_of(given) == _form_of(result),
            gives_pixels=probing.pixels_of(result) is not None,
            fixed_size=fixed_size,
            cuts_pixels=fixed_size is not None and self._cuts_pixels(max(fixed_size)),
        )

    def _is_random(self, run: Callable[[int], Any], first: Any) -> bool:
        """A step that seldom acts shows by its draws, even if all of these runs agree."""
        step = self._step
        if step.takes_rng or (step.takes == ALBUMENTATIONS and has_chances(step.function)):
            return True
        first, deadline_s = _as_array(first).copy(), time.monotonic() + _RUNS_S
        with probing.sparing_global_generators() as used:
            for key in range(1, _MOST_RUNS):
                if not np.array_equal(first, _as_array(run(key << 20)), equal_nan=True):
                    return True
                if key >= _FEWEST_RUNS and time.monotonic() > deadline_s:
                    break
        return any(used)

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
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().float().numpy()
    if isinstance(value, list | tuple):  # Such as FiveCrop's, on their way to being stacked.
        return np.concatenate([_as_array(part).ravel() for part in value])
    is_numeric = isinstance(value, Image.Image | np.ndarray)
    return np.asarray(value) if is_numeric else np.zeros(0)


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
