"""Transforms that rotate, shear, scale and shift an image by any amount."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from loaders.errors import LoaderError, check_flag, checked_float
from loaders.imaging.pixels import warp
from loaders.transforms.base import MAX_SIDE
from loaders.transforms.forms import PIL
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.branching import sometimes
from loaders.transforms.kernels.layout import Step, new_step
from loaders.transforms.kernels.ops import moving
from loaders.transforms.native import MIN_RATIO, PixelFormat
from loaders.transforms.spatial.base import BORDER_NUMBERS, Filling

_MAX_DEGREES = 1e6
_MAX_SHEAR_DEGREES = 89.9
_MAX_SCALE = 1e3
_DRAWN_RANGES = ("degrees_range", "shear_ranges", "scale_ranges", "shift_ranges")
PerAxis = float | Sequence[float] | Mapping[str, float | Sequence[float]]
"""A number or a range for both axes, or a dict with one for "x" and one for "y"."""


@dataclass(frozen=True)
class Warping(Filling, abstract=True):
    """A transform that draws an affine matrix, and takes a pass of its own to apply it."""

    is_random = True
    fixes_size = False

    def _warp_step(self, kind: int, pixels: PixelFormat, border: int, **ranges: Any) -> Step:
        filter = pixels.filter_number(vars(self)["interpolation"])
        fill = self._fill_levels(pixels)
        looks: dict[str, Any] = {"filter": filter, "fill_levels": fill, "padding_mode": border}
        return new_step(kind, moving.warp, **looks, **ranges)

    def is_certain(self) -> bool:
        steps = self.to_steps(PixelFormat(len(vars(self)["fill"])))
        ranges = [step.row[name] for step in steps for name in _DRAWN_RANGES]
        # A chance to act adds a branch to the steps.
        return len(steps) <= 1 and not any(np.ptp(ends, axis=-1).any() for ends in ranges)


@dataclass(frozen=True)
class TorchvisionWarping(Warping, abstract=True):
    """A warp with torchvision's arguments `degrees`, `interpolation` and `center`.

    With `fades_edges`, the image's edge fades into the fill, as that of a tensor does there.
    """

    has_torchvision_namesake = True

    @property
    def is_measured_in_pixels(self) -> bool:
        return vars(self)["center"] is not None

    def __post_init__(self) -> None:
        self._check_limit("degrees", -_MAX_DEGREES)
        self._check_choice("interpolation", ("nearest", "bilinear", "bicubic"))
        if vars(self)["center"] is not None:
            label = self._label("center")
            x, y = (checked_float(label, n, -MAX_SIDE, MAX_SIDE) for n in self._values("center", 2))
            self._set(center=(x, y))
        check_flag(self._label("fades_edges"), vars(self)["fades_edges"])
        self._check_filling()

    def _steps_with(self, pixels: PixelFormat, **ranges: Any) -> list[Step]:
        centre = vars(self)["center"]
        fades = vars(self)["fades_edges"] and not pixels.mask_dtype
        step = self._warp_step(
            layout.TORCHVISION_WARP,
            pixels,
            warp.FADED if fades else warp.CLIPPED,
            keeps_ratio=True,
            has_centre=centre is not None,
            centre=centre or 0,
            **ranges,
        )
        return [step]

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        arguments = super().arguments_from_torchvision(theirs, form)
        fades_edges = form != PIL and arguments["interpolation"] == "bilinear"
        if fades_edges and theirs.fill is None:
            raise LoaderError("On tensors, fill=None has other edges than any fill.")
        return arguments | {"fades_edges": fades_edges}

    def _arguments_for_torchvision(self, v2: Any) -> dict[str, Any]:
        arguments = super()._arguments_for_torchvision(v2)
        del arguments["fades_edges"]
        if vars(self)["interpolation"] == "bicubic":  # It has none for tensors.
            arguments["interpolation"] = v2.InterpolationMode.BILINEAR
        return arguments


@dataclass(frozen=True)
class RandomRotation(TorchvisionWarping):
    """Turns counter-clockwise by a random angle. With `expand`, the output holds all of it."""

    degrees: float | Sequence[float]
    interpolation: Any = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: int | Sequence[int] = 0
    _: KW_ONLY
    mask_fill: int = 0
    fades_edges: bool = False

    @property
    def resizes(self) -> bool:
        return self.expand

    @property
    def is_measured_in_pixels(self) -> bool:
        return self.expand or self.center is not None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag(self._label("expand"), self.expand)
        if self.expand and self.center is not None:
            raise LoaderError("RandomRotation takes either expand or a center.")

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        clockwise = np.negative(self.degrees)
        return self._steps_with(
            pixels,
            degrees_range=clockwise,
            scale_ranges=1,
            expands=self.expand,
            draws_size=self.expand and clockwise[0] != clockwise[1],
        )


@dataclass(frozen=True)
class RandomAffine(TorchvisionWarping):
    """Turns clockwise, shifts, scales and shears by random amounts, as torchvision does.

    `translate` has the largest shifts, as shares of the width and the height. `shear` is in
    degrees: the largest along x, a range along x, or that and then a range along y.
    """

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: Any = "nearest"
    fill: int | Sequence[int] = 0
    center: Sequence[float] | None = None
    _: KW_ONLY
    mask_fill: int = 0
    fades_edges: bool = False

    resizes = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.translate is not None:
            shares = self._values("translate", 2)
            self._set(
                translate=tuple(checked_float(self._label("translate"), n, 0, 1) for n in shares)
            )
        if self.scale is not None:
            self._check_range("scale", MIN_RATIO)
        if self.shear is not None:
            limits = (-_MAX_SHEAR_DEGREES, _MAX_SHEAR_DEGREES)
            ends = [
                checked_float(self._label("shear"), n, *limits)
                for n in self._values("shear", 1, 2, 4)
            ]
            if len(ends) == 1:
                ends = [-abs(ends[0]), abs(ends[0])]
            self._set(shear=(*ends, 0.0, 0.0)[:4])

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return self._steps_with(
            pixels,
            degrees_range=self.degrees,
            shift_ranges=np.outer(self.translate or (0, 0), (-1, 1)),
            scale_ranges=self.scale or 1,
            shear_ranges=np.reshape(self.shear or (0,) * 4, (2, 2)),
        )


@dataclass(frozen=True)
class Affine(Warping):
    """With probability `p`, scales, turns, shears and shifts, as albumentations does.

    A number is the exact amount, and a pair a range. The turn is counter-clockwise, and like the
    shear in degrees. `balanced_scale` makes shrinking and enlarging equally likely.
    """

    scale: PerAxis = 1.0
    translate_percent: PerAxis | None = None
    """The shift as a share of the side, where 1 is all of it."""
    translate_px: PerAxis | None = None
    rotate: float | Sequence[float] = 0.0
    shear: PerAxis = 0.0
    interpolation: Any = "linear"
    _: KW_ONLY
    keep_ratio: bool = False
    balanced_scale: bool = False
    padding_mode: str = "constant"
    fill: int | Sequence[int] = 0
    mask_fill: int = 0
    p: float = 0.5

    resizes = False

    @property
    def is_measured_in_pixels(self) -> bool:
        return any(vars(self)["translate_px"] or ())

    def __post_init__(self) -> None:
        if self.translate_percent is not None and self.translate_px is not None:
            raise LoaderError("Affine takes either translate_percent or translate_px.")
        self._check_per_axis("scale", 1, MIN_RATIO, _MAX_SCALE)
        self._check_per_axis("shear", 0, -_MAX_SHEAR_DEGREES, _MAX_SHEAR_DEGREES)
        for name in ("translate_percent", "translate_px"):
            if getattr(self, name) is not None:
                self._check_per_axis(name, 0, -MAX_SIDE, MAX_SIDE)
        self._set(rotate=self._ends("rotate", self.rotate, -_MAX_DEGREES, _MAX_DEGREES))
        self._check_choice("interpolation", ("nearest", "linear", "cubic"))
        for name in ("keep_ratio", "balanced_scale"):
            check_flag(self._label(name), getattr(self, name))
        self._check_filling()
        self._check_float("p", 0, 1)

    def _check_per_axis(self, name: str, unchanged: float, low: float, high: float) -> None:
        """Makes an argument four numbers: the ends of its range for x, and then for y."""
        given = getattr(self, name)
        if isinstance(given, Mapping):
            if not given or not given.keys() <= {"x", "y"}:
                raise LoaderError(f'{self._label(name)} takes the keys "x" and "y", not {given!r}.')
            x, y = (given.get(key, unchanged) for key in "xy")
        else:
            values = self._values(name, 1, 2, 4)
            x, y = values[:2], values[-2:]
        self._set(**{name: self._ends(name, x, low, high) + self._ends(name, y, low, high)})

    def _ends(self, name: str, given: Any, low: float, high: float) -> tuple[float, ...]:
        """A number or a pair as the two ends of a range."""
        ends = given if isinstance(given, list | tuple) else [given]
        if len(ends) not in (1, 2):
            raise LoaderError(f"{self._label(name)} takes a number or a range, not {given!r}.")
        return tuple(sorted(checked_float(self._label(name), ends[n], low, high) for n in (0, -1)))

    def with_chance(self, probability: float) -> Self:
        return dataclasses.replace(self, p=self.p * probability)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        arguments = vars(self)
        shifts = (
            np.trunc(arguments["translate_px"] or ()).tolist() or arguments["translate_percent"]
        )
        step = self._warp_step(
            layout.ALBUMENTATIONS_WARP,
            pixels,
            BORDER_NUMBERS[self.padding_mode],
            degrees_range=self.rotate,
            scale_ranges=np.reshape(arguments["scale"], (2, 2)),
            shear_ranges=np.reshape(arguments["shear"], (2, 2)),
            shift_ranges=np.reshape(shifts or (0,) * 4, (2, 2)),
            shifts_in_pixels=self.translate_px is not None,
            keeps_ratio=self.keep_ratio,
            balances_scale=self.balanced_scale,
        )
        return sometimes([step], self.p)

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        turn = v2.RandomAffine(self.rotate, interpolation=v2.InterpolationMode.BILINEAR)
        return [v2.RandomApply([turn], self.p)]
