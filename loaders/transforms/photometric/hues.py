"""Transforms that change colours, with albumentations' meanings and OpenCV's arithmetic."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from loaders.errors import checked_float
from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import hues
from loaders.transforms.native import PixelFormat
from loaders.transforms.photometric.occasional import MAX_AMOUNT, Occasional

_MAX_HUE_TURNS = 0.5


@dataclass(frozen=True)
class HueSaturationValue(Occasional):
    """With probability `p`, adds to the hue, the saturation and the value.

    Each limit is the largest change in either direction, or else (low, high). A turn of the hue is
    180, and the others run to 255. A grey pixel stays grey.
    """

    hue_shift_limit: float | Sequence[float] = (-20, 20)
    sat_shift_limit: float | Sequence[float] = (-30, 30)
    val_shift_limit: float | Sequence[float] = (-20, 20)
    p: float = 0.5

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("hue_shift_limit", "sat_shift_limit", "val_shift_limit"):
            self._check_limits(name, -MAX_AMOUNT, MAX_AMOUNT)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        self._refuse_alpha(pixels)
        step = hues.shift_hsv.step(
            probability=self.p,
            hue=self.hue_shift_limit,
            saturation=self.sat_shift_limit,
            value=self.val_shift_limit,
        )
        return [step]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomApply([v2.ColorJitter(hue=0.1)], self.p)]


@dataclass(frozen=True)
class RGBShift(Occasional):
    """With probability `p`, adds an amount of its own to each channel. Grey takes that of red.

    Each limit is the largest change in either direction, or else (low, high). It is in levels,
    unless it stays within 1: then it is a share of 255.
    """

    r_shift_limit: float | Sequence[float] = (-20, 20)
    g_shift_limit: float | Sequence[float] = (-20, 20)
    b_shift_limit: float | Sequence[float] = (-20, 20)
    p: float = 0.5

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for channel in "rgb":
            self._check_limits(f"{channel}_shift_limit", -255, 255)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        self._refuse_alpha(pixels)
        limits = np.array([self.r_shift_limit, self.g_shift_limit, self.b_shift_limit])
        is_in_levels = np.abs(limits).max(axis=1, keepdims=True) > 1
        shares = np.where(is_in_levels, limits / 255, limits)
        return [hues.shift_channels.step(probability=self.p, shares=shares)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomApply([v2.ColorJitter(brightness=0.1)], self.p)]


@dataclass(frozen=True)
class OpenCVColorJitter(Occasional):
    """With probability `p`, changes these four in a random order, as albumentations' ColorJitter.

    Each is the largest change in either direction, or else (low, high).
    """

    brightness: float | Sequence[float] = (0.8, 1.2)
    contrast: float | Sequence[float] = (0.8, 1.2)
    saturation: float | Sequence[float] = (0.8, 1.2)
    hue: float | Sequence[float] = (-0.5, 0.5)
    p: float = 0.5

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("brightness", "contrast", "saturation"):
            if len(values := self._values(name, 1, 2)) == 1:
                change = checked_float(self._label(name), values[0], 0)
                self._set(**{name: (max(1 - change, 0), 1 + change)})
            self._check_range(name, 0)
        self._check_limits("hue", -_MAX_HUE_TURNS, _MAX_HUE_TURNS)

    def _draws_amounts(self) -> bool:
        return True  # It draws the order, if nothing else.

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        self._refuse_alpha(pixels)
        ranges = [self.brightness, self.contrast, self.saturation, self.hue]
        return [hues.jitter.step(probability=self.p, ranges=ranges)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        jitter = v2.ColorJitter(self.brightness, self.contrast, self.saturation, self.hue)
        return [v2.RandomApply([jitter], self.p)]


@dataclass(frozen=True)
class ToGray(Occasional):
    """With probability `p`, takes the colour out. The image keeps its channels."""

    _: KW_ONLY
    p: float = 0.5

    is_measured_in_pixels = False

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        self._refuse_alpha(pixels)
        return [hues.take_colour_out.step(probability=self.p)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomGrayscale(self.p)]


@dataclass(frozen=True)
class ChannelShuffle(Occasional):
    """With probability `p`, puts the channels in a random order, a fourth one included."""

    p: float = 0.5

    is_measured_in_pixels = False

    def _draws_amounts(self) -> bool:
        return True

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [hues.shuffle_channels.step(probability=self.p)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomApply([v2.RandomChannelPermutation()], self.p)]
