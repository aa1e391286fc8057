"""Transforms that blur, sharpen or add noise. A fourth channel changes too.

GaussianBlur has torchvision's meaning, and the others have albumentations'.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch

from loaders.errors import LoaderError, check_flag, checked_int
from loaders.imaging.pixels.filters import MAX_MEDIAN_SIZE
from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import filters
from loaders.transforms.native import MIN_RATIO, PixelFormat
from loaders.transforms.photometric.occasional import MAX_AMOUNT, Occasional

_MAX_FREE_SIGMA = filters.MAX_TAPS // 2 // filters.REACH_SIGMAS
"""The largest sigma that may choose its own size."""


@dataclass(frozen=True)
class GaussianBlur(Occasional):
    """With probability `p`, blurs with a Gaussian, as torchvision does.

    `kernel_size` is an odd side, or else (width, height). `sigma` is fixed, or else (low, high).
    """

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)
    _: KW_ONLY
    p: float = 1.0

    is_measured_in_pixels = True
    commutes_with_scaling = True
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        super().__post_init__()
        label = self._label("kernel_size")
        given = self._values("kernel_size", 1, 2)
        sides = [checked_int(label, side, 1, filters.MAX_TAPS) for side in given]
        if not all(side % 2 for side in sides):
            raise LoaderError(f"{label} must be odd, not {self.kernel_size!r}.")
        self._set(kernel_size=(sides[0], sides[-1]))
        self._check_pair("sigma", MIN_RATIO, MAX_AMOUNT)

    def _draws_amounts(self) -> bool:
        return len(set(self._values("sigma", 2))) > 1

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        across, down = self._values("kernel_size", 2)
        step = filters.gaussian.step(probability=self.p, across=across, down=down, sigma=self.sigma)
        return [step]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        blur = v2.GaussianBlur(self.kernel_size, self.sigma)
        return [blur if self.p == 1 else v2.RandomApply([blur], self.p)]


@dataclass(frozen=True)
class OpenCVGaussianBlur(Occasional):
    """With probability `p`, blurs with a Gaussian, as albumentations' GaussianBlur does.

    The kernel's size and sigma are each drawn from (low, high), or from 0 up to one number. An even
    size is rounded up, and a size of 0 reaches 3.5 sigmas each way.
    """

    blur_limit: int | Sequence[int] = 0
    sigma_limit: float | Sequence[float] = (0.5, 3.0)
    p: float = 0.5

    is_measured_in_pixels = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole_limits("blur_limit", 0, filters.MAX_TAPS, start=0)
        is_sized = self._values("blur_limit", 2)[0] > 0
        self._check_limits("sigma_limit", 0, MAX_AMOUNT if is_sized else _MAX_FREE_SIGMA, start=0)
        if self.sigma_limit == (0, 0):
            raise LoaderError(f"{self._label('sigma_limit')} must reach above 0.")

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = filters.sized_gaussian.step(
            probability=self.p, sizes=self.blur_limit, sigma=self.sigma_limit
        )
        return [step]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        size = sum(self._values("blur_limit", 2)) // 2
        size = size or int(filters.REACH_SIGMAS * sum(self._values("sigma_limit", 2)))
        return [v2.RandomApply([v2.GaussianBlur(size | 1)], self.p)]


@dataclass(frozen=True)
class SquareBlur(Occasional, abstract=True):
    """A blur within a square, whose odd side is drawn from the range `blur_limit`."""

    blur_limit: int | Sequence[int] = (3, 7)

    is_measured_in_pixels = True
    _max_size = filters.MAX_TAPS

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole_limits("blur_limit", 3, self._max_size, start=3)
        self._set(blur_limit=tuple(side | 1 for side in self._values("blur_limit", 2)))

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        size = sum(self._values("blur_limit", 2)) // 2
        return [v2.RandomApply([v2.GaussianBlur(size | 1)], self.p)]


@dataclass(frozen=True)
class Blur(SquareBlur):
    """With probability `p`, replaces each pixel by the mean of a square.

    Its side is an odd number from (low, high), or from 3 up to one number. It may be 31 at most.
    """

    p: float = 0.5

    _max_size = 31  # The time grows with the side, whereas OpenCV's does not.

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [filters.box.step(probability=self.p, sizes=self.blur_limit)]


@dataclass(frozen=True)
class MedianBlur(SquareBlur):
    """With probability `p`, replaces each level by the median of a square.

    Its side is an odd number from (low, high), or from 3 up to one number. It may be 15 at most.
    """

    p: float = 0.5

    _max_size = MAX_MEDIAN_SIZE

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [filters.median.step(probability=self.p, sizes=self.blur_limit)]


@dataclass(frozen=True)
class MotionBlur(SquareBlur):
    """With probability `p`, replaces each pixel by the mean of a line through a square.

    The square is drawn as Blur's is, and the line's angle from `angle_range`, in degrees. A
    direction of 1 or -1 keeps one half of the line, and 0 both. With `allow_shifted`, the line may
    miss the centre. Masks and boxes stay where they are.
    """

    allow_shifted: bool = True
    angle_range: float | Sequence[float] = (0, 360)
    direction_range: float | Sequence[float] = (-1.0, 1.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag(self._label("allow_shifted"), self.allow_shifted)
        self._check_pair("angle_range", 0, 360)
        self._check_pair("direction_range", -1, 1)

    def _draws_amounts(self) -> bool:
        return self.allow_shifted or super()._draws_amounts()

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = filters.motion.step(
            probability=self.p,
            sizes=self.blur_limit,
            shifts=self.allow_shifted,
            degrees=self.angle_range,
            direction=self.direction_range,
        )
        return [step]


@dataclass(frozen=True)
class Sharpen(Occasional):
    """With probability `p`, mixes in the share `alpha` of a sharpened image.

    That is the image times `lightness`, plus each pixel's differences from its eight neighbours.
    """

    alpha: float | Sequence[float] = (0.2, 0.5)
    lightness: float | Sequence[float] = (0.5, 1.0)
    _: KW_ONLY
    p: float = 0.5

    is_measured_in_pixels = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_pair("alpha", 0, 1)
        self._check_pair("lightness", 0, MAX_AMOUNT)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = filters.sharpen.step(probability=self.p, alpha=self.alpha, lightness=self.lightness)
        return [step]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomAdjustSharpness(2, self.p)]


@dataclass(frozen=True)
class GaussNoise(Occasional):
    """With probability `p`, adds Gaussian noise, whose deviation and mean are shares of 255.

    Without `per_channel`, all the channels of a pixel get the same noise.
    """

    std_range: float | Sequence[float] = (0.2, 0.44)
    mean_range: float | Sequence[float] = (0.0, 0.0)
    per_channel: bool = True
    _: KW_ONLY
    p: float = 0.5

    is_measured_in_pixels = True  # Its grain is one pixel.

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_pair("std_range", 0, 1)
        self._check_pair("mean_range", -1, 1)
        check_flag(self._label("per_channel"), self.per_channel)

    def _draws_amounts(self) -> bool:
        return True

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = filters.add_noise.step(
            probability=self.p,
            deviation=self.std_range,
            mean=self.mean_range,
            per_channel=self.per_channel,
        )
        return [step]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        # Older versions add noise only to floats.
        noisy = [v2.ToDtype(torch.float32, True), v2.GaussianNoise(), v2.ToDtype(torch.uint8, True)]
        return [v2.RandomApply(noisy, self.p)]
