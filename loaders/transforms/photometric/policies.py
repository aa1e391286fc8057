"""Transforms that draw from torchvision's set of operations."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from loaders.errors import check_flag
from loaders.imaging.pixels import warp
from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import listed_policies as listed
from loaders.transforms.kernels.ops import policies
from loaders.transforms.native import MIN_RATIO, PixelFormat
from loaders.transforms.photometric import scales, sub_policies
from loaders.transforms.photometric.base import Photometric
from loaders.transforms.photometric.scales import TORCHVISION_FULL_MAGNITUDE, Row
from loaders.transforms.photometric.sub_policies import OF_TORCHVISION, SubPolicies

MAX_OPERATIONS = 100
MAX_ALPHA = 1e6
_SHIFT_SHARE = 150 / 331
_AUTO_AUGMENT_SCALES = scales.of_torchvision(_SHIFT_SHARE, most_bits=8)
_AUG_MIX_SCALES = scales.of_torchvision(1 / 3, most_bits=4)


@dataclass(frozen=True)
class Policy(Photometric, abstract=True):
    """Draws from torchvision's operations.

    Some of those move pixels, in ways that masks and boxes cannot follow.
    """

    is_random = True
    moves_pixels = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_choice("interpolation", ("nearest", "bilinear", "bicubic"))
        if vars(self)["fill"] is None:
            self._set(fill=0)
        self._check_fill()

    def _arguments_for_torchvision(self, v2: Any) -> dict[str, Any]:
        arguments = super()._arguments_for_torchvision(v2)
        if vars(self)["interpolation"] == "bicubic":  # It has that only for PIL images.
            arguments["interpolation"] = v2.InterpolationMode.BILINEAR
        return arguments

    def _table(self, pixels: PixelFormat, rows: Sequence[Row]) -> dict[str, Any]:
        """Most of the arguments of a pixel op that takes a list of operations."""
        return scales.packed_rows(rows) | {
            "magnitude_std": 0,
            "magnitude_max": TORCHVISION_FULL_MAGNITUDE,
            "full_magnitude": TORCHVISION_FULL_MAGNITUDE,
            "filter": pixels.filter_number(vars(self)["interpolation"]),
            "fill": self._packed_fill(pixels, vars(self)["fill"] or (0,)),
        }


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
        self._check_int("num_magnitude_bins", 2)
        self._check_int("num_ops", 0, MAX_OPERATIONS)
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
            max_shift_share=_SHIFT_SHARE,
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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_int("num_magnitude_bins", 2)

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


@dataclass(frozen=True)
class AutoAugment(Policy):
    """Applies a random one of a policy's sub-policies.

    `policy` is "imagenet", "cifar10" or "svhn". It may also be a list of sub-policies, each a list
    of (name, probability, magnitude), with magnitudes from 0 to 9.
    """

    policy: str | SubPolicies = "imagenet"
    interpolation: Any = "nearest"
    fill: int | Sequence[int] | None = None

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        super().__post_init__()
        label = self._label("policy")
        policy = sub_policies.checked_policy(
            label, self.policy, OF_TORCHVISION, _AUTO_AUGMENT_SCALES, TORCHVISION_FULL_MAGNITUDE
        )
        self._set(policy=policy)

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        # It runs this list, which users do replace, and never looks at its `policy` again.
        in_use = vars(theirs).get("_policies", vars(theirs).get("policies"))
        return super().arguments_from_torchvision(theirs, form) | {"policy": in_use}

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        parts = sub_policies.rows_of(self.policy, OF_TORCHVISION, _AUTO_AUGMENT_SCALES)
        step = listed.apply_sub_policy.step(
            **self._table(pixels, list(itertools.chain(*parts))),
            **sub_policies.packed_starts(parts),
            distribution=listed.NORMAL,
            border=warp.CLIPPED,
        )
        return [step]

    def _arguments_for_torchvision(self, v2: Any) -> dict[str, Any]:
        policy = v2.AutoAugmentPolicy(self.policy if isinstance(self.policy, str) else "imagenet")
        return super()._arguments_for_torchvision(v2) | {"policy": policy}


@dataclass(frozen=True)
class AugMix(Policy):
    """Blends the image with `mixture_width` copies that each got `chain_depth` random operations.

    A depth of -1 draws one from 1 to 3 for each copy. Without `all_ops`, no operation changes the
    brightness, colour, contrast or sharpness.
    """

    severity: int = 3
    mixture_width: int = 3
    chain_depth: int = listed.RANDOM_DEPTH
    alpha: float = 1.0
    all_ops: bool = True
    interpolation: Any = "bilinear"
    fill: int | Sequence[int] | None = None

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        self._check_int("severity", 1, TORCHVISION_FULL_MAGNITUDE + 1)
        self._check_int("mixture_width", 1, MAX_OPERATIONS)
        self._check_int("chain_depth", listed.RANDOM_DEPTH, MAX_OPERATIONS)
        self._check_float("alpha", MIN_RATIO, MAX_ALPHA)
        check_flag(self._label("all_ops"), self.all_ops)
        self._check_choice("interpolation", ("nearest", "bilinear"))
        if self.fill is not None:  # torchvision fades an edge to no fill otherwise than to 0.
            self._check_fill()

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        left_out = ["Invert"] if self.all_ops else ["Invert", *scales.ENHANCEMENTS]
        used = [scale for name, scale in _AUG_MIX_SCALES.items() if name not in left_out]
        step = listed.mix_chains.step(
            **self._table(pixels, [Row(1, self.severity, scale) for scale in used]),
            distribution=listed.UNIFORM_WHOLE,
            # torchvision makes a tensor of a PIL image first.
            border=warp.CONSTANT if self.fill is None else warp.FADED,
            chains=self.mixture_width,
            depth=self.chain_depth or listed.RANDOM_DEPTH,
            alpha=self.alpha,
        )
        return [step]
