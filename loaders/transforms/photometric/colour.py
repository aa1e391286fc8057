"""Transforms that change colours, with torchvision's meanings."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from loaders.errors import LoaderError, checked_float
from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import colour_ops, hues
from loaders.transforms.native import PixelFormat
from loaders.transforms.photometric.base import Photometric

_MAX_HUE_TURNS = 0.5


@dataclass(frozen=True)
class ColorJitter(Photometric):
    """With probability `p`, changes these four in a random order.

    Each is the largest change in either direction, or else (low, high).
    """

    brightness: float | Sequence[float] = 0
    contrast: float | Sequence[float] = 0
    saturation: float | Sequence[float] = 0
    hue: float | Sequence[float] = 0
    _: KW_ONLY
    p: float = 1.0

    is_random = True
    moves_pixels = False
    is_measured_in_pixels = False
    commutes_with_scaling = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)
        for name in ("brightness", "contrast", "saturation"):
            self._check_change(name, unchanged=1, lowest=0)
        self._check_change("hue", unchanged=0, lowest=-_MAX_HUE_TURNS)
        _, highest_hue = self._values("hue", 2)
        if highest_hue > _MAX_HUE_TURNS:
            raise LoaderError(
                f"ColorJitter's hue must stay within {_MAX_HUE_TURNS}, not {self.hue}."
            )

    def _check_change(self, name: str, unchanged: float, lowest: float) -> None:
        """Makes an argument a range. One number gives the range around `unchanged`."""
        values = self._values(name, 1, 2)
        if len(values) == 1:
            change = checked_float(self._label(name), values[0], 0)
            self._set(**{name: (max(unchanged - change, lowest), unchanged + change)})
        self._check_range(name, lowest)

    def is_certain(self) -> bool:
        return self.p == 0

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = colour_ops.jitter.step(
            probability=self.p,
            brightness=self.brightness,
            contrast=self.contrast,
            saturation=self.saturation,
            hue=self.hue,
        )
        return [step]

    def with_chance(self, probability: float) -> Self:
        return dataclasses.replace(self, p=self.p * probability)

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        jitter = v2.ColorJitter(self.brightness, self.contrast, self.saturation, self.hue)
        return [v2.RandomApply([jitter], self.p)]


@dataclass(frozen=True)
class RandomPhotometricDistort(Photometric):
    """Changes each of these four with probability `p`, and with that also reorders the channels."""

    brightness: Sequence[float] = (0.875, 1.125)
    contrast: Sequence[float] = (0.5, 1.5)
    saturation: Sequence[float] = (0.5, 1.5)
    hue: Sequence[float] = (-0.05, 0.05)
    p: float = 0.5

    is_random = True
    moves_pixels = False
    is_measured_in_pixels = False
    commutes_with_scaling = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)
        for name in ("brightness", "contrast", "saturation"):
            self._check_range(name, 0)
        self._check_range("hue", -_MAX_HUE_TURNS)
        checked_float(self._label("hue"), self.hue[1], -_MAX_HUE_TURNS, _MAX_HUE_TURNS)

    def is_certain(self) -> bool:
        return self.p == 0

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = colour_ops.distort.step(
            probability=self.p,
            brightness=self.brightness,
            contrast=self.contrast,
            saturation=self.saturation,
            hue=self.hue,
        )
        return [step, hues.shuffle_channels.step(probability=self.p)]


@dataclass(frozen=True)
class RandomChannelPermutation(Photometric):
    """Puts the channels in a random order, alpha among them."""

    is_random = True
    moves_pixels = False
    is_measured_in_pixels = False
    commutes_with_scaling = True
    has_torchvision_namesake = True

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [hues.shuffle_channels.step(probability=1)]


@dataclass(frozen=True)
class Grayscale(Photometric):
    """Converts to one channel, or to three that are equal."""

    num_output_channels: int = 1

    is_random = False
    moves_pixels = False
    is_measured_in_pixels = False
    commutes_with_scaling = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_int("num_output_channels", 1, 3)
        if self.num_output_channels == 2:
            raise LoaderError("Grayscale's num_output_channels must be 1 or 3, not 2.")

    def output_channels(self, input_channels: int) -> int:
        return self.num_output_channels

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [colour_ops.grayscale.step(probability=1)]


@dataclass(frozen=True)
class RandomGrayscale(Photometric):
    """With probability `p`, takes the colour out."""

    p: float = 0.1

    is_random = True
    moves_pixels = False
    is_measured_in_pixels = False
    commutes_with_scaling = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)

    def is_certain(self) -> bool:
        return self.p in (0, 1)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [colour_ops.grayscale.step(probability=self.p)]

    def with_chance(self, probability: float) -> Self:
        return dataclasses.replace(self, p=self.p * probability)
