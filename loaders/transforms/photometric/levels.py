"""Simple changes of an image's levels that are made by chance, with torchvision's meanings."""

from dataclasses import dataclass
from typing import Any, Self

from loaders.transforms import forms
from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import colour_ops
from loaders.transforms.native import PixelFormat
from loaders.transforms.photometric.base import Photometric

_ALL_BITS = 8
_ABOVE_ALL_LEVELS = 256
_MAX_SHARPNESS_FACTOR = 1e6


@dataclass(frozen=True)
class LevelChange(Photometric, abstract=True):
    """A change that is always the same, and is made with the probability `p`."""

    is_random = True
    moves_pixels = False
    is_measured_in_pixels = False
    commutes_with_scaling = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)

    def is_certain(self) -> bool:
        return vars(self)["p"] in (0, 1)

    def with_chance(self, probability: float) -> Self:
        return type(self)(**vars(self) | {"p": vars(self)["p"] * probability})


@dataclass(frozen=True)
class RandomSolarize(LevelChange):
    """With probability `p`, inverts the levels from `threshold` up, on the scale of 0 to 255."""

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_float("threshold", 0, _ABOVE_ALL_LEVELS)

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        arguments = super().arguments_from_torchvision(theirs, form)
        if form == forms.FLOATS:
            # Rounding keeps a threshold such as 128 / 255 on its level.
            arguments["threshold"] = round(float(theirs.threshold) * 255, 4)
        return arguments

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        op = colour_ops.posterize_and_solarize
        return [op.step(probability=self.p, bits=_ALL_BITS, threshold=self.threshold)]

    def _arguments_for_torchvision(self, v2: Any) -> dict[str, Any]:
        return {"threshold": min(self.threshold, 255), "p": self.p}


@dataclass(frozen=True)
class RandomInvert(LevelChange):
    """With probability `p`, makes the image its negative."""

    p: float = 0.5

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        op = colour_ops.posterize_and_solarize
        return [op.step(probability=self.p, bits=_ALL_BITS, threshold=0)]


@dataclass(frozen=True)
class RandomPosterize(LevelChange):
    """With probability `p`, keeps only the highest `bits` of each level."""

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_int("bits", 0, _ALL_BITS)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        op = colour_ops.posterize_and_solarize
        return [op.step(probability=self.p, bits=self.bits, threshold=_ABOVE_ALL_LEVELS)]


@dataclass(frozen=True)
class RandomAutocontrast(LevelChange):
    """With probability `p`, stretches each channel's levels to cover 0 to 255."""

    p: float = 0.5

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [colour_ops.spread_levels.step(probability=self.p, equalizes=False)]


@dataclass(frozen=True)
class RandomEqualize(LevelChange):
    """With probability `p`, equalizes each channel's histogram."""

    p: float = 0.5

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [colour_ops.spread_levels.step(probability=self.p, equalizes=True)]


@dataclass(frozen=True)
class RandomAdjustSharpness(LevelChange):
    """With probability `p`, sharpens. A factor of 1 changes nothing, and 0 blurs a little."""

    sharpness_factor: float
    p: float = 0.5

    is_measured_in_pixels = True  # It compares each pixel with its eight neighbours.

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_float("sharpness_factor", 0, _MAX_SHARPNESS_FACTOR)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [colour_ops.sharpen.step(probability=self.p, factor=self.sharpness_factor)]
