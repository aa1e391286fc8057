"""Transforms that change the pixels of one image, and keep its size."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import torch

from loaders.errors import LoaderError, checked_float
from loaders.native import address_of
from loaders.transforms.kernels import colour_ops, erasing, policies
from loaders.transforms.kernels.layout import Step
from loaders.transforms.native import MIN_RATIO, Native, PixelFormat

_MAX_HUE_TURNS = 0.5
_MAX_POLICY_OPERATIONS = 100


@dataclass(frozen=True)
class Photometric(Native, abstract=True):
    """A transform that compiles to pixel ops, and so keeps the image's size."""

    resizes = False
    fixes_size = False


@dataclass(frozen=True)
class AlsoOnFloats(Photometric, abstract=True):
    """A transform that may also come after Normalize. There it runs with torch, on the batch.

    It must move no pixels, since masks and boxes are finished by then.
    """

    moves_pixels = False

    @abstractmethod
    def fits_channels(self, channels: int) -> bool:
        """Whether it can run on a batch of images with so many channels."""

    @abstractmethod
    def apply_in_place(
        self, images: torch.Tensor, epoch_key: int, stream: int, draws: np.ndarray
    ) -> None:
        """Changes a batch, with the draws that its pixel op would make for each sample."""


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
class RandomErasing(AlsoOnFloats):
    """With probability `p`, fills a random rectangle.

    `value` is on the scale that the image has there. After Normalize it may be "random".
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Any = 0

    is_random = True
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)
        self._check_range("scale", 0)
        self._check_range("ratio", MIN_RATIO)
        if not self.fills_with_noise():
            values = self._values("value", 1, 3, 4)
            self._set(value=tuple(checked_float(self._label("value"), n) for n in values))

    def fills_with_noise(self) -> bool:
        return isinstance(self.value, str) and self.value == "random"

    def is_certain(self) -> bool:
        return self.p == 0

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        fill = self._packed_fill(pixels, self.value)
        return [erasing.erase.step(fill=fill, **self._box_arguments())]

    def _box_arguments(self) -> dict[str, Any]:
        return {"probability": self.p, "area_range": self.scale, "aspect_range": self.ratio}

    def fits_channels(self, channels: int) -> bool:
        return self.fills_with_noise() or len(self.value) in (1, channels)

    def apply_in_place(
        self, images: torch.Tensor, epoch_key: int, stream: int, draws: np.ndarray
    ) -> None:
        arguments = erasing.erase.pack(fill=0, **self._box_arguments())
        boxes = np.zeros(len(draws), erasing.ERASED_BOX)
        boxes["draw"] = draws
        size = tuple(images.shape[-2:])
        erasing.draw_erased_boxes(
            address_of(arguments), size, epoch_key, stream, address_of(boxes), len(boxes)
        )
        generator = torch.Generator(images.device) if self.fills_with_noise() else None
        for n in np.flatnonzero(boxes["height"] * boxes["width"]).tolist():
            _, key, top, left, height, width = boxes.item(n)
            patch = images[n, :, top : top + height, left : left + width]
            if generator:
                patch.normal_(generator=generator.manual_seed(key))
            elif len(self.value) == 1:
                patch.fill_(self.value[0])
            else:
                for plane, value in zip(patch, self.value, strict=True):
                    plane.fill_(value)

    @classmethod
    def arguments_from_torchvision(cls, theirs: Any, takes_tensors: bool) -> dict[str, Any]:
        arguments = super().arguments_from_torchvision(theirs, takes_tensors)
        arguments.setdefault("value", "random")  # v2 holds "random" as None.
        return arguments


@dataclass(frozen=True)
class ColorJitter(Photometric):
    """With probability `p`, changes these four in a random order.

    Each is the largest change in either direction, or else (low, high).
    """

    brightness: float | Sequence[float] = 0
    contrast: float | Sequence[float] = 0
    saturation: float | Sequence[float] = 0
    hue: float | Sequence[float] = 0
    _: KW_ONLY
    p: float = 1.0

    is_random = True
    moves_pixels = False
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)
        for name in ("brightness", "contrast", "saturation"):
            self._check_change(name, unchanged=1, lowest=0)
        self._check_change("hue", unchanged=0, lowest=-_MAX_HUE_TURNS)
        _, highest_hue = self._values("hue", 2)
        if highest_hue > _MAX_HUE_TURNS:
            raise LoaderError(
                f"ColorJitter's hue must stay within {_MAX_HUE_TURNS}, not {self.hue}."
            )

    def _check_change(self, name: str, unchanged: float, lowest: float) -> None:
        """Makes an argument a range. One number gives the range around `unchanged`."""
        values = self._values(name, 1, 2)
        if len(values) == 1:
            change = checked_float(self._label(name), values[0], 0)
            self._set(**{name: (max(unchanged - change, lowest), unchanged + change)})
        self._check_range(name, lowest)

    def is_certain(self) -> bool:
        return self.p == 0

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        step = colour_ops.jitter.step(
            probability=self.p,
            brightness=self.brightness,
            contrast=self.contrast,
            saturation=self.saturation,
            hue=self.hue,
        )
        return [step]

    def with_chance(self, probability: float) -> Self:
        return dataclasses.replace(self, p=self.p * probability)

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        jitter = v2.ColorJitter(self.brightness, self.contrast, self.saturation, self.hue)
        return [v2.RandomApply([jitter], self.p)]


@dataclass(frozen=True)
class Grayscale(Photometric):
    """Converts to one channel, or to three that are equal."""

    num_output_channels: int = 1

    is_random = False
    moves_pixels = False
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_int("num_output_channels", 1, 3)
        if self.num_output_channels == 2:
            raise LoaderError("Grayscale's num_output_channels must be 1 or 3, not 2.")

    def output_channels(self, input_channels: int) -> int:
        return self.num_output_channels

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [colour_ops.grayscale.step(probability=1)]


@dataclass(frozen=True)
class RandomGrayscale(Photometric):
    """With probability `p`, takes the colour out."""

    p: float = 0.1

    is_random = True
    moves_pixels = False
    is_measured_in_pixels = False
    has_torchvision_namesake = True

    def __post_init__(self) -> None:
        self._check_float("p", 0, 1)

    def is_certain(self) -> bool:
        return self.p in (0, 1)

    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        return [colour_ops.grayscale.step(probability=self.p)]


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
