"""Transforms that resize the whole image."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders.errors import LoaderError, check_flag, checked_int
from loaders.transforms.base import MAX_SIDE, Transform
from loaders.transforms.kernels import layout
from loaders.transforms.kernels.branching import one_of, sometimes
from loaders.transforms.kernels.layout import Step, new_step
from loaders.transforms.native import MIN_RATIO
from loaders.transforms.spatial.base import Resampling, sized_step

_MAX_SIZE_CHOICES = 256


@dataclass(frozen=True)
class Resize(Resampling):
    """Resizes to (height, width), or the shorter side to `size` and the longer in `max_size`."""

    size: int | Sequence[int]
    interpolation: Any = "bilinear"
    max_size: int | None = None

    is_random = False
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    @property
    def fixes_size(self) -> bool:
        return not isinstance(self.size, int)

    def __post_init__(self) -> None:
        self._check_interpolation()
        sides = self._sides()
        self._set(size=sides[0] if len(sides) == 1 else tuple(sides))
        if self.max_size is not None:
            if len(sides) == 2:
                raise LoaderError("Resize takes max_size only when size is one number.")
            self._check_int("max_size", sides[0] + 1)

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        if self.fixes_size:
            return [sized_step(layout.RESIZE, self.size, **filter_fields)]
        sides: dict[str, Any] = {"side_range": self.size, "max_long_side": self.max_size or 0}
        return [new_step(layout.RESIZE_SHORT_SIDE, **sides, **filter_fields)]

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        if theirs.size is None:
            raise LoaderError("Resize needs a size as well as a max_size.")
        return super().arguments_from_torchvision(theirs, form)


@dataclass(frozen=True)
class KeepingRatio(Resampling, abstract=True):
    """A resize whose output has about the shape of its input."""

    fixes_size = False
    is_measured_in_pixels = False

    def _check_size_choices(self, name: str) -> None:
        """Makes an argument a tuple of sides, of which one is drawn."""
        given = self._values(name, *range(1, _MAX_SIZE_CHOICES + 1))
        self._set(**{name: tuple(checked_int(self._label(name), n, 1, MAX_SIDE) for n in given)})


@dataclass(frozen=True)
class FittedResize(KeepingRatio):
    """Keeps the shape, and fits inside a box or else `covers` it. A side of 0 sets no bound."""

    height: int
    width: int
    covers: bool = False
    interpolation: Any = "bilinear"

    is_random = False

    def __post_init__(self) -> None:
        self._check_int("height", 0)
        self._check_int("width", 0 if self.height else 1)
        check_flag(self._label("covers"), self.covers)
        self._check_interpolation()

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        box = (self.height, self.width)
        return [sized_step(layout.FITTED_RESIZE, box, covers=self.covers, **filter_fields)]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.Resize(max(self.height, self.width))]


@dataclass(frozen=True)
class MaxSize(KeepingRatio, abstract=True):
    """Resizes one side to `max_size`, or to a random one of several, as albumentations does."""

    max_size: int | Sequence[int]
    interpolation: Any = "linear"

    @property
    def is_random(self) -> bool:
        return len(self._sizes()) > 1

    def __post_init__(self) -> None:
        self._check_size_choices("max_size")
        self._check_interpolation()

    def _sizes(self) -> list[int]:
        return [int(side) for side in np.ravel(self.max_size)]

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        shared = filter_fields | {"covers": isinstance(self, SmallestMaxSize), "rounds_to_even": 1}
        steps = [[sized_step(layout.FITTED_RESIZE, (n, n), **shared)] for n in self._sizes()]
        return one_of(steps, [1] * len(steps))

    def for_validation(self) -> list[Transform]:
        return [dataclasses.replace(self, max_size=max(self._sizes()))]


@dataclass(frozen=True)
class LongestMaxSize(MaxSize):
    """Resizes the longer side to `max_size`, or to a random one of a list."""

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.Resize(None, max_size=max(self._sizes()))]


@dataclass(frozen=True)
class SmallestMaxSize(MaxSize):
    """Resizes the shorter side to `max_size`, or to a random one of a list."""

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.Resize(max(self._sizes()))]


@dataclass(frozen=True)
class RandomResize(KeepingRatio):
    """Resizes the shorter side to a random length, from `min_size` up to but not `max_size`."""

    min_size: int
    max_size: int
    interpolation: Any = "bilinear"

    is_random = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_int("min_size", 1)
        self._check_int("max_size", self.min_size + 1)
        self._check_interpolation()

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        sides = (self.min_size, self.max_size - 1)
        kind = layout.RESIZE_SHORT_SIDE
        return [new_step(kind, draws_size=sides[0] < sides[1], side_range=sides, **filter_fields)]

    def for_validation(self) -> list[Transform]:
        # Recipes train at a half to twice the size at which they validate.
        return [Resize(round(math.sqrt(self.min_size * self.max_size)), self.interpolation)]


@dataclass(frozen=True)
class RandomShortestSize(KeepingRatio):
    """Resizes the shorter side to a random one of `min_size`, keeping the longer in `max_size`."""

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: Any = "bilinear"

    has_torchvision_namesake = True

    @property
    def is_random(self) -> bool:
        return np.size(self.min_size) > 1

    def __post_init__(self) -> None:
        self._check_size_choices("min_size")
        if self.max_size is not None:
            self._check_int("max_size", 1)
        self._check_interpolation()

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        shared = {"covers": 1, "max_long_side": self.max_size or 0, "scale_range": 1}
        sides = np.ravel(self.min_size)
        steps = [[sized_step(layout.SCALE, (n, n), **shared, **filter_fields)] for n in sides]
        return one_of(steps, [1] * len(steps))

    def for_validation(self) -> list[Transform]:
        return [dataclasses.replace(self, min_size=int(np.max(self.min_size)))]


@dataclass(frozen=True)
class ScaleJitter(KeepingRatio):
    """Fits the image inside `target_size`, times a random factor from `scale_range`.

    As in torchvision, `target_size` is a width and then a height.
    """

    target_size: Sequence[int]
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: Any = "bilinear"

    is_random = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        label = self._label("target_size")
        sides = [checked_int(label, n, 1, MAX_SIDE) for n in self._values("target_size", 2)]
        self._set(target_size=tuple(sides))
        self._check_range("scale_range", MIN_RATIO)
        self._check_interpolation()

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        scale = {"scale_range": self.scale_range, "draws_size": len(set(self.scale_range)) > 1}
        return [sized_step(layout.SCALE, self.target_size[::-1], **scale, **filter_fields)]

    def for_validation(self) -> list[Transform]:
        width, height = self.target_size
        return [FittedResize(height, width, interpolation=self.interpolation)]


@dataclass(frozen=True)
class RandomScale(KeepingRatio):
    """With probability `p`, resizes by 1 plus a random number from `scale_limit`."""

    scale_limit: float | Sequence[float] = (-0.1, 0.1)
    interpolation: Any = "linear"
    p: float = 0.5

    is_random = True
    is_measured_in_pixels = True  # The size of its output follows from that of its input.

    def __post_init__(self) -> None:
        self._check_limit("scale_limit", MIN_RATIO - 1)
        self._check_interpolation()
        self._check_float("p", 0, 1)

    def is_certain(self) -> bool:
        return self.p == 0

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        factors = np.add(self.scale_limit, 1)
        draws_size = factors[0] < factors[1]
        step = new_step(layout.SCALE, draws_size=draws_size, scale_range=factors, **filter_fields)
        return sometimes([step], self.p)

    def for_validation(self) -> list[Transform]:
        return []

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        factors = np.add(self.scale_limit, 1).tolist()

        def scale(image: Any) -> Any:
            return v2.ScaleJitter(image.shape[:0:-1], factors)(image)

        return [v2.RandomApply([scale], self.p)]


@dataclass(frozen=True)
class ResizeKeepRatio(KeepingRatio):
    """Resizes to cover `size` if `longest` is 0, and to fit inside it if that is 1, as timm does.

    The random arguments each have a chance to change the scale, and to stretch the image. With
    `random_scale_area`, the scale is the share of the area that a crop of `size` will then show.
    """

    size: int | Sequence[int]
    longest: float = 0.0
    interpolation: Any = "bilinear"
    random_scale_prob: float = 0.0
    random_scale_range: Sequence[float] = (0.85, 1.05)
    random_scale_area: bool = False
    random_aspect_prob: float = 0.0
    random_aspect_range: Sequence[float] = (0.9, 1.11)

    @property
    def is_random(self) -> bool:
        return self._draws_size() or self.interpolation == "random"

    def __post_init__(self) -> None:
        self._check_size()
        for name in ("longest", "random_scale_prob", "random_aspect_prob"):
            self._check_float(name, 0, 1)
        self._check_interpolation(may_be_random=True)
        self._check_range("random_scale_range", MIN_RATIO)
        self._check_range("random_aspect_range", MIN_RATIO)
        check_flag(self._label("random_scale_area"), self.random_scale_area)

    def _draws_size(self) -> bool:
        return self.random_scale_prob > 0 or self.random_aspect_prob > 0

    def _resizing_steps(self, **filter_fields: Any) -> list[Step]:
        step = sized_step(
            layout.KEEP_RATIO_RESIZE,
            self.size,
            draws_size=self._draws_size(),
            covers=1 - self.longest,
            scale_probability=self.random_scale_prob,
            scale_range=self.random_scale_range,
            scales_area=self.random_scale_area,
            aspect_probability=self.random_aspect_prob,
            aspect_range=self.random_aspect_range,
            **filter_fields,
        )
        return [step]

    def for_validation(self) -> list[Transform]:
        return [ResizeKeepRatio(self.size, self.longest, self._fixed_interpolation())]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.Resize(int(np.max(self.size)))]
