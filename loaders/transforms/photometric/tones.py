"""Transforms that change levels, with albumentations' meanings. A fourth channel changes too."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from loaders.errors import check_flag, checked_int
from loaders.transforms.base import Transform
from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import tones
from loaders.transforms.native import PixelFormat
from loaders.transforms.photometric.occasional import MAX_AMOUNT, Occasional

_MAX_TILES = 64


@dataclass(frozen=True)
class RandomBrightnessContrast(Occasional):
    """With probability `p`, multiplies the levels by 1 + a contrast, and adds a brightness.

    Each limit is the largest change in either direction, or else (low, high). The brightness is a
    share of 255 with `brightness_by_max`, and else of the mean level. `ensure_safe_range` holds
    both back so that no level is clipped.
    """

    brightness_limit: float | Sequence[float] = (-0.2, 0.2)
    contrast_limit: float | Sequence[float] = (-0.2, 0.2)
    brightness_by_max: bool = True
    ensure_safe_range: bool = False
    p: float = 0.5

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("brightness_limit", "contrast_limit"):
            self._check_limits(name, -MAX_AMOUNT, MAX_AMOUNT)
        for name in ("brightness_by_max", "ensure_safe_range"):
            check_flag(self._label(name), getattr(self, name))

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = tones.brighten.step(
            probability=self.p,
            brightness=self.brightness_limit,
            contrast=self.contrast_limit,
            by_max=self.brightness_by_max,
            is_safe=self.ensure_safe_range,
        )
        return [step]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomApply([v2.ColorJitter(brightness=0.2)], self.p)]


@dataclass(frozen=True)
class RandomGamma(Occasional):
    """With probability `p`, raises the levels to a power, whose range is given in percent."""

    gamma_limit: float | Sequence[float] = (80, 120)
    p: float = 0.5

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_limits("gamma_limit", 1, MAX_AMOUNT, start=1)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [tones.adjust_gamma.step(probability=self.p, percent=self.gamma_limit)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        adjust = functools.partial(v2.functional.adjust_gamma, gamma=1.1)
        return [v2.RandomApply([adjust], self.p)]


@dataclass(frozen=True)
class InvertImg(Occasional):
    """With probability `p`, takes each level from 255."""

    p: float = 0.5

    is_measured_in_pixels = False

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [tones.solarize.step(probability=self.p, threshold=(0, 0))]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomInvert(self.p)]


@dataclass(frozen=True)
class Solarize(Occasional):
    """With probability `p`, inverts the levels from a threshold up, which is a share of 255."""

    threshold_range: float | Sequence[float] = (0.5, 0.5)
    p: float = 0.5

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_pair("threshold_range", 0, 1)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [tones.solarize.step(probability=self.p, threshold=self.threshold_range)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomSolarize(128, self.p)]


@dataclass(frozen=True)
class Posterize(Occasional):
    """With probability `p`, keeps the highest `num_bits` of each level. That may be (low, high)."""

    num_bits: int | Sequence[int] = 4
    p: float = 0.5

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole_limits("num_bits", 1, 8)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [tones.posterize.step(probability=self.p, bits=self.num_bits)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomPosterize(4, self.p)]


@dataclass(frozen=True)
class Equalize(Occasional):
    """With probability `p`, equalizes each channel's histogram, as OpenCV does."""

    _: KW_ONLY
    p: float = 0.5

    is_measured_in_pixels = False

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        self._refuse_alpha(pixels)
        return [tones.equalize.step(probability=self.p)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomEqualize(self.p)]


@dataclass(frozen=True)
class CLAHE(Occasional):
    """With probability `p`, equalizes the lightness in each of a grid of tiles.

    `clip_limit` bounds the gain in contrast. It is drawn from (low, high), or from 1 up to one
    number. `tile_grid_size` counts the tiles across and down.
    """

    clip_limit: float | Sequence[float] = 4.0
    tile_grid_size: Sequence[int] = (8, 8)
    p: float = 0.5

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_limits("clip_limit", 1, MAX_AMOUNT, start=1)
        label = self._label("tile_grid_size")
        counts = [checked_int(label, n, 1, _MAX_TILES) for n in self._values("tile_grid_size", 2)]
        self._set(tile_grid_size=tuple(counts))

    def _draws_amounts(self) -> bool:
        return len(set(self._values("clip_limit", 2))) > 1

    def for_validation(self) -> list[Transform]:
        """A model that saw only equalized images is validated on such, at the middle limit."""
        middle = sum(self._values("clip_limit", 2)) / 2
        return [dataclasses.replace(self, clip_limit=(middle, middle))] if self.p == 1 else []

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        self._refuse_alpha(pixels)
        across, down = self.tile_grid_size
        step = tones.equalize_tiles.step(
            probability=self.p, clip_limit=self.clip_limit, across=across, down=down
        )
        return [step]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomEqualize(self.p)]
