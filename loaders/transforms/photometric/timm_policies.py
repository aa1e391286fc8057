"""timm's augmentation policies. Their operations and magnitudes differ from torchvision's."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from loaders.errors import LoaderError, check_choice, checked_float
from loaders.imaging.pixels import warp
from loaders.transforms.base import MAX_SIDE
from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import listed_policies as listed
from loaders.transforms.kernels.ops import operations as ops
from loaders.transforms.native import FILTER_NUMBERS, MIN_RATIO, PixelFormat
from loaders.transforms.photometric import scales, sub_policies
from loaders.transforms.photometric.base import Photometric
from loaders.transforms.photometric.policies import MAX_ALPHA, MAX_OPERATIONS
from loaders.transforms.photometric.scales import Row, Scale
from loaders.transforms.photometric.sub_policies import SubPolicies

_MAX_MAGNITUDE = 1000
_GRADED = ("Brightness", "Color", "Contrast", "Posterize", "Sharpness", "Solarize")
_INCREASING = tuple(f"{name}Increasing" for name in _GRADED)
_COMMON = ("AutoContrast", "Equalize", "Rotate", "ShearX", "ShearY")
_COMMON_AND_SHIFTS = (*_COMMON, "TranslateXRel", "TranslateYRel")
_OPERATION_SETS = {
    "plain": (*_COMMON_AND_SHIFTS, *_GRADED, "Invert", "SolarizeAdd"),
    "increasing": (*_COMMON_AND_SHIFTS, *_INCREASING, "Invert", "SolarizeAdd"),
    "augmix": (*_COMMON_AND_SHIFTS, *_INCREASING),
}


@dataclass(frozen=True)
class TimmPolicy(Photometric, abstract=True):
    """Draws from timm's operations, whose magnitudes are out of 10."""

    _: KW_ONLY
    magnitude_std: float | str = 0
    """The deviation of normal noise on each magnitude, or "uniform" for any from 0 up to it."""
    magnitude_max: float = 10
    interpolation: Any = "random"
    """It is "nearest", "bilinear", "bicubic", or "random" for either of the last two."""
    fill: int | Sequence[int] = 128
    shift_share: float = 0.45
    """How far TranslateXRel and TranslateYRel go at a magnitude of 10."""
    shift_pixels: float = 250
    """How far TranslateX and TranslateY do."""

    is_random = True

    def __post_init__(self) -> None:
        if self.magnitude_std in ("uniform", math.inf):
            self._set(magnitude_std="uniform")
        else:
            self._check_float("magnitude_std", 0, _MAX_MAGNITUDE)
        self._check_float("magnitude_max", 0, _MAX_MAGNITUDE)
        self._check_choice("interpolation", ("nearest", "bilinear", "bicubic", "random"))
        self._check_fill()
        self._check_float("shift_share", 0, 1)
        self._check_float("shift_pixels", 0, MAX_SIDE)

    @abstractmethod
    def _rows(self) -> list[Row]:
        """All the operations that it may draw."""

    @property
    def moves_pixels(self) -> bool:
        return any(row.scale.operation in ops.WARPS for row in self._rows())

    @property
    def is_measured_in_pixels(self) -> bool:
        in_pixels = (listed.BLUR, listed.RANDOM_BLUR, ops.TRANSLATE_X, ops.TRANSLATE_Y)
        return any(s.operation in in_pixels and not s.is_share for _, _, s in self._rows())

    def _scales(self) -> dict[str, Scale]:
        return scales.of_timm(self.shift_share, self.shift_pixels)

    def _table(self, pixels: PixelFormat) -> dict[str, Any]:
        """The arguments that the pixel ops of all three policies take."""
        is_uniform = self.magnitude_std == "uniform"
        fill = vars(self)["fill"]
        if pixels.channels == 1 or not self.moves_pixels:
            fill = fill[:1]
        return scales.packed_rows(self._rows()) | {
            "distribution": listed.UNIFORM if is_uniform else listed.NORMAL,
            "magnitude_std": 0 if is_uniform else self.magnitude_std,
            "magnitude_max": self.magnitude_max,
            "full_magnitude": scales.TIMM_FULL_MAGNITUDE,
            "filter": FILTER_NUMBERS.get(self.interpolation, listed.RANDOM_FILTER),
            "border": warp.CLIPPED,
            "fill": self._packed_fill(pixels, fill),
        }

    def _checked_operations(self, given: Any) -> str | tuple[str, ...]:
        """Gives a set of operations as its name, or else as a tuple of their names."""
        label = self._label("operations")
        if not isinstance(given, list | tuple):
            check_choice(label, given, _OPERATION_SETS)
            return str(given)
        if not 0 < len(given) <= listed.MAX_ROWS:
            raise LoaderError(f"{label} takes 1 to {listed.MAX_ROWS} names, not {len(given)}.")
        for name in given:
            check_choice(f"One of {label}", name, self._scales())
        return tuple(given)

    def _rows_at(self, operations: str | Sequence[str], p: float, magnitude: float) -> list[Row]:
        names = _OPERATION_SETS[operations] if isinstance(operations, str) else operations
        known = self._scales()
        return [Row(p, magnitude, known[name]) for name in names]

    def _torchvision_filter(self, v2: Any) -> Any:
        """The nearest that torchvision has for tensors."""
        return v2.InterpolationMode("nearest" if self.interpolation == "nearest" else "bilinear")

    def _like_work(self, row: Row, v2: Any) -> Any:
        """A transform of torchvision's that costs about what a row does."""
        operation = row.scale.operation
        blur = v2.GaussianBlur(9)
        by_operation = {
            **dict.fromkeys(ops.WARPS, v2.RandomRotation(30, self._torchvision_filter(v2))),
            ops.BRIGHTNESS: v2.ColorJitter(brightness=0.5),
            ops.SATURATION: v2.ColorJitter(saturation=0.5),
            ops.CONTRAST: v2.ColorJitter(contrast=0.5),
            ops.SHARPNESS: v2.RandomAdjustSharpness(2, p=1),
            ops.POSTERIZE: v2.RandomPosterize(4, p=1),
            ops.AUTOCONTRAST: v2.RandomAutocontrast(p=1),
            ops.EQUALIZE: v2.RandomEqualize(p=1),
            listed.BLUR: blur,
            listed.RANDOM_BLUR: blur,
        }
        like = by_operation.get(operation, v2.RandomSolarize(128, p=1))
        return v2.RandomApply([like], row.probability)


def name_of_set(names: Sequence[str]) -> str | Sequence[str]:
    """The name of the set that has just these operations. If there is none, it gives them back."""
    matches = (name for name, known in _OPERATION_SETS.items() if sorted(known) == sorted(names))
    return next(matches, names)


@dataclass(frozen=True)
class TimmRandAugment(TimmPolicy):
    """Draws `num_layers` operations, and applies each with probability `p`, as timm does.

    "rand-m9-mstd0.5-inc1" is `TimmRandAugment(9, operations="increasing", magnitude_std=0.5)`.
    `operations` is "plain", "increasing", or a list of timm's names. Such a list may have
    `weights`, and then no operation is drawn twice.
    """

    magnitude: float = 10
    num_layers: int = 2
    p: float = 0.5
    operations: str | Sequence[str] = "plain"
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_float("magnitude", 0, _MAX_MAGNITUDE)
        self._check_int("num_layers", 0, MAX_OPERATIONS)
        self._check_float("p", 0, 1)
        self._set(operations=self._checked_operations(self.operations))
        if self.weights is not None:
            self._check_weights()

    def _check_weights(self) -> None:
        label = self._label("weights")
        if isinstance(self.operations, str):
            raise LoaderError(f"{label} need the operations as a list of names.")
        given = self._values("weights", len(self.operations))
        weights = tuple(checked_float(label, weight, 0) for weight in given)
        if np.count_nonzero(weights) < max(self.num_layers, 1):
            raise LoaderError(
                f"{label} have too few above 0 for {self.num_layers} layers, since no operation "
                "is drawn twice."
            )
        self._set(weights=weights)

    def is_certain(self) -> bool:
        return self.p == 0 or self.num_layers == 0

    def _rows(self) -> list[Row]:
        return self._rows_at(self.operations, self.p, self.magnitude)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        weights = np.zeros(listed.MAX_ROWS)
        if self.weights:
            weights[: len(self.weights)] = np.divide(self.weights, max(self.weights))
        step = listed.apply_layers.step(
            **self._table(pixels),
            layers=self.num_layers,
            weights=weights,
            is_weighted=self.weights is not None,
        )
        return [step]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        weights = list(self.weights) if self.weights else None
        layer = v2.RandomChoice([self._like_work(row, v2) for row in self._rows()], weights)
        return [layer] * self.num_layers


@dataclass(frozen=True)
class TimmAutoAugment(TimmPolicy):
    """Applies a random one of a policy's sub-policies, as timm does.

    `policy` is "v0", "v0r", "original", "originalr", or "3a" for DeiT III's 3-Augment. It may also
    be a list of sub-policies, each a list of (name, probability, magnitude).
    """

    policy: str | SubPolicies = "v0"

    def __post_init__(self) -> None:
        super().__post_init__()
        policy = sub_policies.checked_policy(
            self._label("policy"), self.policy, sub_policies.OF_TIMM, self._scales(), _MAX_MAGNITUDE
        )
        self._set(policy=policy)

    def _sub_policies(self) -> list[list[Row]]:
        return sub_policies.rows_of(self.policy, sub_policies.OF_TIMM, self._scales())

    def _rows(self) -> list[Row]:
        return list(itertools.chain(*self._sub_policies()))

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        starts = sub_policies.packed_starts(self._sub_policies())
        return [listed.apply_sub_policy.step(**self._table(pixels), **starts)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        choices = [[self._like_work(row, v2) for row in rows] for rows in self._sub_policies()]
        return [v2.RandomChoice([v2.Compose(calls or [v2.Identity()]) for calls in choices])]


@dataclass(frozen=True)
class TimmAugMix(TimmPolicy):
    """Blends the image with `width` copies that each got `depth` operations, as timm does.

    A depth of -1 draws one from 1 to 3 for each copy. The lower `alpha` is, the more uneven are the
    shares. `operations` is as for TimmRandAugment.
    """

    magnitude: float = 3
    width: int = 3
    depth: int = listed.RANDOM_DEPTH
    alpha: float = 1.0
    operations: str | Sequence[str] = "augmix"
    magnitude_std: float | str = field(default="uniform", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_float("magnitude", 0, _MAX_MAGNITUDE)
        self._check_int("width", 1, MAX_OPERATIONS)
        self._check_int("depth", listed.RANDOM_DEPTH, MAX_OPERATIONS)
        self._check_float("alpha", MIN_RATIO, MAX_ALPHA)
        self._set(operations=self._checked_operations(self.operations))

    def _rows(self) -> list[Row]:
        return self._rows_at(self.operations, 1, self.magnitude)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        depth = self.depth or listed.RANDOM_DEPTH
        table = self._table(pixels)
        return [listed.mix_chains.step(**table, chains=self.width, depth=depth, alpha=self.alpha)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        filter = self._torchvision_filter(v2)
        return [v2.AugMix(3, self.width, self.depth, self.alpha, interpolation=filter)]
