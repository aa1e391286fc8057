"""Transforms that fill random rectangles."""

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from loaders.errors import checked_float
from loaders.native import address_of
from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import erasing
from loaders.transforms.native import MIN_RATIO, PixelFormat
from loaders.transforms.photometric.base import AlsoOnFloats, Photometric

_MAX_RECTANGLES = 1000
_NATIVE_NOISES = {"rand": erasing.RANDOM_PER_BOX, "pixel": erasing.RANDOM_PER_PIXEL}
"""RandomErasing's "random" is not among them, since a seed must keep the noise that torch gave."""


@dataclass(frozen=True)
class Cutout(Photometric):
    """Fills one square, which lies wholly inside the image."""

    size: int
    fill: int | Sequence[int] = 0

    is_random = True
    moves_pixels = False
    is_measured_in_pixels = True

    def __post_init__(self) -> None:
        self._check_int("size", 1)
        self._check_fill()

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [erasing.cutout.step(side=self.size, fill=self._packed_fill(pixels, self.fill))]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomErasing(p=1)]


@dataclass(frozen=True)
class Erasing(AlsoOnFloats, abstract=True):
    """With probability `p`, fills random rectangles, on the scale that the image has there."""

    is_random = True

    @abstractmethod
    def _measures(self) -> dict[str, Any]:
        """Those arguments of the kernel that say how many rectangles there are, and how large."""

    @abstractmethod
    def _values_or_noise(self) -> Sequence[float] | str:
        """One value for all channels or one for each, or else the name of a kind of noise."""

    def fills_with_noise(self) -> bool:
        """Whether it does, and so can only come after Normalize."""
        return isinstance(self._values_or_noise(), str)

    def is_certain(self) -> bool:
        return bool(vars(self)["p"] == 0)

    def with_chance(self, probability: float) -> Self:
        changes = {"p": vars(self)["p"] * probability}
        return dataclasses.replace(self, **changes)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        fill = self._packed_fill(pixels, self._values_or_noise())
        return [erasing.erase.step(**self._kernel_arguments(fill))]

    def _kernel_arguments(self, fill: int) -> dict[str, Any]:
        unused = dict.fromkeys(erasing.erase.dtype.names or (), 0)
        return unused | self._measures() | {"probability": vars(self)["p"], "fill": fill}

    def fits_channels(self, channels: int) -> bool:
        return self.fills_with_noise() or len(self._values_or_noise()) in (1, channels)

    def apply_in_place(
        self, images: torch.Tensor, epoch_key: int, stream: int, draws: np.ndarray
    ) -> None:
        arguments = erasing.erase.pack(**self._kernel_arguments(0))
        draws = np.ascontiguousarray(draws, np.int64)
        boxes = np.zeros(len(draws) * arguments["count_range"].max(), erasing.ERASED_BOX)
        count = erasing.draw_erased_boxes(
            address_of(arguments),
            tuple(images.shape[-2:]),
            epoch_key,
            stream,
            (address_of(draws), len(draws)),
            address_of(boxes),
        )
        is_native = not self.fills_with_noise() or self._values_or_noise() in _NATIVE_NOISES
        if is_native and images.is_cpu and images.element_size() in (2, 4):
            self._fill_natively(images, boxes[:count])
        else:
            self._fill_with_torch(images, boxes[:count])

    def _fill_natively(self, images: torch.Tensor, boxes: np.ndarray) -> None:
        """Fills all in one call, where torch would hold the GIL for each rectangle."""
        values = self._values_or_noise()
        channels = images.shape[1]
        if isinstance(values, str):
            table, choice = _normal_quantiles(images.dtype), _NATIVE_NOISES[values]
        else:
            table = torch.from_numpy(np.resize(values, channels)).to(images.dtype)
            choice = erasing.OF_CHANNEL
        erasing.fill_erased_boxes(
            (address_of(boxes), len(boxes)),
            (images.data_ptr(), channels, images.element_size()),
            images.stride(),
            table.data_ptr(),
            choice,
        )

    def _fill_with_torch(self, images: torch.Tensor, boxes: np.ndarray) -> None:
        values = self._values_or_noise()
        generator = torch.Generator(images.device) if self.fills_with_noise() else None
        for n, key, top, left, height, width in boxes.tolist():
            patch = images[n, :, top : top + height, left : left + width]
            if generator:
                self._fill_with_noise(patch, generator.manual_seed(key))
            elif len(set(values)) == 1:
                patch.fill_(values[0])  # type: ignore[arg-type]
            else:
                for plane, value in zip(patch, values, strict=True):
                    plane.fill_(value)

    def _fill_with_noise(self, patch: torch.Tensor, generator: torch.Generator) -> None:
        patch.normal_(generator=generator)

    def _check_values(self, name: str) -> None:
        values = self._values(name, 1, 3, 4)
        self._set(**{name: tuple(checked_float(self._label(name), n) for n in values)})


@functools.cache
def _normal_quantiles(dtype: torch.dtype) -> torch.Tensor:
    """Evenly spaced quantiles, so that a random one is a draw from the standard Gaussian."""
    shares = (np.arange(erasing.RANDOM_ENTRIES) + 0.5) / erasing.RANDOM_ENTRIES
    quantiles: torch.Tensor = torch.special.ndtri(torch.from_numpy(shares))
    return quantiles.to(dtype)


@dataclass(frozen=True)
class RandomErasing(Erasing):
    """With probability `p`, fills a random rectangle.

    `value` is on the scale that the image has there. After Normalize it may be "random".
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Any = 0

    is_measured_in_pixels = False
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)
        self._check_range("scale", 0)
        self._check_range("ratio", MIN_RATIO)
        if not (isinstance(self.value, str) and self.value == "random"):
            self._check_values("value")

    def _measures(self) -> dict[str, Any]:
        ranges = {"count_range": 1, "area_range": self.scale, "aspect_range": self.ratio}
        return ranges | {"measure": erasing.BY_AREA}

    def _values_or_noise(self) -> Sequence[float] | str:
        return self.value  # type: ignore[no-any-return]

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        arguments = super().arguments_from_torchvision(theirs, form)
        arguments.setdefault("value", "random")  # v2 holds "random" as None.
        return arguments


@dataclass(frozen=True)
class TimmErasing(Erasing):
    """With probability `p`, fills `count` rectangles that share an area, as timm's erasing does.

    The `mode` "const" fills with zeros. After Normalize, "pixel" fills with Gaussian noise, and
    "rand" with one colour from that.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 1 / 3)
    ratio: Sequence[float] = (0.3, 1 / 0.3)
    mode: str = "const"
    count: Sequence[int] = (1, 1)

    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)
        self._check_range("scale", 0)
        self._check_range("ratio", MIN_RATIO)
        self._check_choice("mode", ("const", "pixel", "rand"))
        self._check_whole_range("count", 1, _MAX_RECTANGLES)

    def _measures(self) -> dict[str, Any]:
        ranges = {"count_range": self.count, "area_range": self.scale, "aspect_range": self.ratio}
        return ranges | {"measure": erasing.BY_AREA}

    def _values_or_noise(self) -> Sequence[float] | str:
        return (0,) if self.mode == "const" else self.mode

    def _fill_with_noise(self, patch: torch.Tensor, generator: torch.Generator) -> None:
        channels, height, width = patch.shape
        shape = (height, width, channels) if self.mode == "pixel" else (1, 1, channels)
        patch.copy_(torch.randn(shape, generator=generator, device=patch.device).permute(2, 0, 1))

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        value = "random" if self.fills_with_noise() else 0
        return [v2.RandomErasing(self.p, self.scale, self.ratio, value)]


@dataclass(frozen=True)
class CoarseDropout(Erasing):
    """With probability `p`, fills some holes, as albumentations does.

    Their sides are shares of the image's if `hole_height_range` stays under 1, and else in pixels.
    """

    num_holes_range: Sequence[int] = (1, 2)
    hole_height_range: Sequence[float] = (0.1, 0.2)
    hole_width_range: Sequence[float] = (0.1, 0.2)
    fill: float | Sequence[float] = 0
    p: float = 0.5

    @property
    def is_measured_in_pixels(self) -> bool:
        return self.hole_height_range[1] >= 1

    def __post_init__(self) -> None:
        self._check_whole_range("num_holes_range", 1, _MAX_RECTANGLES)
        self._check_range("hole_height_range", 0)
        self._check_range("hole_width_range", 0)
        self._check_values("fill")
        self._check_float("p", 0, 1)

    def _measures(self) -> dict[str, Any]:
        return {
            "count_range": self.num_holes_range,
            "measure": erasing.BY_PIXELS if self.is_measured_in_pixels else erasing.BY_SHARES,
            "height_range": self.hole_height_range,
            "width_range": self.hole_width_range,
        }

    def _values_or_noise(self) -> Sequence[float] | str:
        return vars(self)["fill"]  # type: ignore[no-any-return]

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return [v2.RandomErasing(self.p)]
