"""The base of the transforms that compile to steps, which the workers run without the GIL."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError
from loaders.imaging.resampling import axis
from loaders.transforms.base import Transform
from loaders.transforms.kernels.layout import Step

FILTER_NUMBERS = {
    "bilinear": axis.BILINEAR,
    "bicubic": axis.BICUBIC,
    "area": axis.AREA,
    "nearest": axis.NEAREST,
    # OpenCV's:
    "linear": axis.LINEAR,
    "cubic": axis.CUBIC,
    "nearest-corner": axis.NEAREST,
}
MIN_RATIO = 1e-6
"""The lowest value of an argument that must be above 0."""
_FILL_BYTES = 4


class PixelFormat(NamedTuple):
    """What a transform is compiled for: an image or a raster with so many channels, or a mask."""

    channels: int
    mask_dtype: str | None = None
    is_raster: bool = False

    def filter_number(self, interpolation: str) -> int:
        """The kernels' number for a filter. A mask always takes the nearest value."""
        return axis.NEAREST if self.mask_dtype else FILTER_NUMBERS[interpolation]


@dataclass(frozen=True)
class Native(Transform, abstract=True):
    """A transform of one image that has a kernel."""

    @classmethod
    def _undeclared(cls) -> list[str]:
        missing = super()._undeclared()
        if not cls.has_torchvision_namesake and cls.to_torchvision is Transform.to_torchvision:
            missing.append("either has_torchvision_namesake = True or to_torchvision")
        return missing

    @abstractmethod
    def to_steps(self, pixels: PixelFormat) -> list[Step]:
        """The steps that it compiles to. They share one stream of random draws."""

    def output_channels(self, input_channels: int) -> int:
        """The channel count of its result."""
        return input_channels

    def _packed_fill(self, pixels: PixelFormat, levels: Any, mask_fill: int = 0) -> int:
        """A fill as kernels take it, with a byte per channel. A mask gets `mask_fill` instead."""
        if pixels.mask_dtype:
            limits = np.iinfo(pixels.mask_dtype)
            if not limits.min <= mask_fill <= limits.max:
                raise LoaderError(
                    f"A mask of {pixels.mask_dtype} cannot hold mask_fill={mask_fill}."
                )
            return int(mask_fill % 256**_FILL_BYTES)
        if isinstance(levels, str) or not all(0 <= level <= 255 for level in levels):
            raise LoaderError(f"Before Normalize, {self!r} needs values from 0 to 255.")
        if pixels.is_raster:
            if len(set(levels)) > 1:
                raise LoaderError(f"On a Raster, {self!r} takes one fill for all bands.")
            return int(levels[0])
        if len(levels) not in (1, pixels.channels):
            raise LoaderError(f"{self!r} does not fit images of {pixels.channels} channel(s).")
        repeated = np.resize(np.array(levels, np.uint8), _FILL_BYTES)
        return int.from_bytes(bytes(repeated), "little")
