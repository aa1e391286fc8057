"""Transforms that draw from torchvision's set of operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import policies
from loaders.transforms.native import PixelFormat
from loaders.transforms.photometric.base import Photometric

_MAX_POLICY_OPERATIONS = 100


@dataclass(frozen=True)
class Policy(Photometric, abstract=True):
    """Draws from torchvision's fourteen operations.

    Some of those move pixels, in ways that masks and boxes cannot follow.
    """

    is_random = True
    moves_pixels = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_int("num_magnitude_bins", 2)
        self._check_choice("interpolation", ("nearest", "bilinear"))
        if vars(self)["fill"] is None:
            self._set(fill=0)
        self._check_fill()


@dataclass(frozen=True)
class RandAugment(Policy):
    """Applies `num_ops` random operations, at a strength of `magnitude` in `num_magnitude_bins`."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: int | Sequence[int] | None = None

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_int("num_ops", 0, _MAX_POLICY_OPERATIONS)
        self._check_int("magnitude", 0, self.num_magnitude_bins - 1)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = policies.apply_policy.step(
            operations=self.num_ops,
            magnitude=self.magnitude,
            bins=self.num_magnitude_bins,
            filter=pixels.filter_number(self.interpolation),
            fill=self._packed_fill(pixels, self.fill),
            max_shear=0.3,
            max_shift_pixels=0,
            max_shift_share=150 / 331,
            max_degrees=30,
            max_enhancement=0.9,
            max_bits_lost=4,
        )
        return [step]


@dataclass(frozen=True)
class TrivialAugmentWide(Policy):
    """Applies one random operation at a random strength."""

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: int | Sequence[int] | None = None

    # Its shifts are, by up to 32. They are two operations in fourteen, so a cap is still allowed.
    is_measured_in_pixels = False

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = policies.apply_policy.step(
            operations=1,
            magnitude=policies.RANDOM_MAGNITUDE,
            bins=self.num_magnitude_bins,
            filter=pixels.filter_number(self.interpolation),
            fill=self._packed_fill(pixels, self.fill),
            max_shear=0.99,
            max_shift_pixels=32,
            max_shift_share=0,
            max_degrees=135,
            max_enhancement=0.99,
            max_bits_lost=6,
        )
        return [step]
