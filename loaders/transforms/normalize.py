"""Normalize, as a table for the workers and as a factor and an offset for a device."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch

from loaders.errors import LoaderError, check_choice, checked_float, checked_positive
from loaders.fields import MAX_BANDS, Raster
from loaders.transforms.base import Transform

FLOAT_DTYPES = ("float32", "float16", "bfloat16")
# Values above these were surely meant for the 0 to 255 scale.
_MAX_MEAN = 2
_MAX_STD = 10
_MAX_LENIENT_CHANNELS = 4


@dataclass(frozen=True, repr=False)
class Normalize(Transform):
    """Turns uint8 into `(pixel / 255 - mean) / std`, as float32, float16 or bfloat16.

    A Raster is divided by its dtype's largest value instead, and floats by 1, as in torchvision.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    _: KW_ONLY
    dtype: Any = "float32"
    """A torch dtype, or its name."""
    max_value: float | None = None
    """What to divide by in its place. With 1, `mean` and `std` are in the data's own units."""

    is_random = False
    moves_pixels = False
    resizes = False
    fixes_size = False
    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        counts = range(1, MAX_BANDS + 1)
        mean = tuple(checked_float(self._label("mean"), n) for n in self._values("mean", *counts))
        std = tuple(checked_positive(self._label("std"), n) for n in self._values("std", *counts))
        if self.max_value is not None:
            self._set(max_value=checked_positive(self._label("max_value"), self.max_value))
        elif max(mean) > _MAX_MEAN or max(std) > _MAX_STD:
            raise LoaderError(
                f"Normalize takes mean and std on the 0 to 1 scale, but got mean={mean} and "
                f"std={std}. Divide them by 255, or pass max_value=1 to use the data's own units."
            )
        dtype = str(getattr(self.dtype, "__name__", self.dtype)).removeprefix("torch.")
        check_choice(self._label("dtype"), dtype, FLOAT_DTYPES)
        self._set(mean=mean, std=std, dtype=dtype)

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    def per_channel(self, values: Any, channels: int) -> Sequence[float]:
        """The mean or the std, with one value for each channel."""
        if len(values) not in (1, channels):
            raise LoaderError(f"{self!r} does not fit images of {channels} channel(s).")
        return tuple(np.broadcast_to(values, channels))

    def divisor(self, dtype: str) -> float:
        """What values of this dtype are divided by first."""
        return self.max_value or (1 if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max)

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        if self.max_value:
            mean, std = (np.multiply(row, self.max_value).tolist() for row in (self.mean, self.std))
            return [v2.ToDtype(getattr(torch, self.dtype)), v2.Normalize(mean, std)]
        to_floats = v2.ToDtype(getattr(torch, self.dtype), scale=True)
        return [to_floats, v2.Normalize(self.mean, self.std)]


@dataclass(frozen=True, repr=False)
class LenientNormalize(Normalize):
    """Normalize as albumentations has it, whose values need not be as many as the channels.

    It takes the first values if there are too many, and the first for all if there are too few.
    """

    def per_channel(self, values: Any, channels: int) -> Sequence[float]:
        if channels <= _MAX_LENIENT_CHANNELS:
            values = values[: channels if len(values) >= channels else 1]
        return super().per_channel(values, channels)

    def divisor(self, dtype: str) -> float:
        return self.max_value or 255


def lookup_table(normalize: Normalize | None, channels: int) -> torch.Tensor:
    """The output for each channel's 256 levels. With no Normalize, it is the levels themselves.

    Each value is computed as torchvision computes it, and then rounded to the dtype.
    """
    if normalize is None:
        return torch.from_numpy(np.tile(np.arange(256, dtype=np.uint8), (channels, 1)))
    mean, std = _mean_and_std(normalize, channels)[..., None]
    levels = np.arange(256, dtype=np.float32) / np.float32(normalize.divisor("uint8"))
    dtype: torch.dtype = getattr(torch, normalize.dtype)
    return torch.from_numpy((levels - mean) / std).to(dtype)


def factors_and_offsets(normalize: Normalize | None, channels: int) -> torch.Tensor:
    """Two rows with a value per channel: what to multiply a level by, and what to add then."""
    if normalize is None:
        return torch.from_numpy(np.array([[1] * channels, [0] * channels], np.float32))
    mean, std = _mean_and_std(normalize, channels)
    divisor = normalize.divisor("uint8")
    return torch.from_numpy(np.array([1 / (divisor * std), -mean / std], np.float32))


def raster_factors_and_offsets(normalize: Normalize, field: Raster) -> np.ndarray:
    """Those two rows for a raster, in float64, since its values may be far larger than its std."""
    rows = (normalize.mean, normalize.std)
    mean, std = np.array([normalize.per_channel(row, field.bands) for row in rows])
    return np.array([1 / (normalize.divisor(field.dtype) * std), -mean / std])


def _mean_and_std(normalize: Normalize, channels: int) -> np.ndarray:
    rows = (normalize.mean, normalize.std)
    return np.array([normalize.per_channel(row, channels) for row in rows], np.float32)
