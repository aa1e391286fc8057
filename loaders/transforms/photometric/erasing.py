"""Transforms that fill random rectangles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from loaders.errors import checked_float
from loaders.native import address_of
from loaders.transforms.kernels.layout import Step
from loaders.transforms.kernels.ops import erasing
from loaders.transforms.native import MIN_RATIO, PixelFormat
from loaders.transforms.photometric.base import AlsoOnFloats, Photometric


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
    def arguments_from_torchvision(cls, theirs: Any, form: str) -> dict[str, Any]:
        arguments = super().arguments_from_torchvision(theirs, form)
        arguments.setdefault("value", "random")  # v2 holds "random" as None.
        return arguments
