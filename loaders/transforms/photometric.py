"""Transforms that change the pixels of one image, and keep its size."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from loaders.errors import LoaderError, checked_float
from loaders.transforms.base import Transform


@dataclass(frozen=True)
class Photometric(Transform):
    pass


@dataclass(frozen=True)
class Cutout(Photometric):
    """Fills one square, which lies wholly inside the image."""

    size: int
    fill: int | Sequence[int] = 0

    def __post_init__(self) -> None:
        self._check_int("size", 1)
        self._check_fill()


@dataclass(frozen=True)
class RandomErasing(Photometric):
    """With probability `p`, fills a random rectangle.

    `value` is on the scale that the image has there. After Normalize it may be "random".
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Any = 0

    def __post_init__(self) -> None:
        self._check_chance()
        self._set(scale=self._range("scale", 0), ratio=self._range("ratio", 1e-6))
        if not (isinstance(self.value, str) and self.value == "random"):
            values = self._values("value", 1, 3, 4)
            self._set(value=tuple(checked_float(self._label("value"), n) for n in values))


@dataclass(frozen=True)
class ColorJitter(Photometric):
    """With probability `p`, changes these four in a random order.

    Each is a reach or (low, high).
    """

    brightness: float | Sequence[float] = 0
    contrast: float | Sequence[float] = 0
    saturation: float | Sequence[float] = 0
    hue: float | Sequence[float] = 0
    _: KW_ONLY
    p: float = 1.0

    def __post_init__(self) -> None:
        self._check_chance()
        for name in ("brightness", "contrast", "saturation", "hue"):
            middle, lowest = (0, -0.5) if name == "hue" else (1, 0)
            if len(values := self._values(name, 1, 2)) == 1:
                reach = checked_float(self._label(name), values[0], 0)
                self._set(**{name: (max(middle - reach, lowest), middle + reach)})
            self._set(**{name: self._range(name, lowest)})
        if self._values("hue", 2)[1] > 0.5:
            raise LoaderError(f"ColorJitter's hue must stay within 0.5, not {self.hue}.")


@dataclass(frozen=True)
class Grayscale(Photometric):
    """To one channel, or to three that are equal."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        self._check_int("num_output_channels", 1, 3)
        if self.num_output_channels == 2:
            raise LoaderError("Grayscale's num_output_channels must be 1 or 3, not 2.")


@dataclass(frozen=True)
class RandomGrayscale(Photometric):
    """With probability `p`, takes the colour out."""

    p: float = 0.1

    def __post_init__(self) -> None:
        self._check_chance()


@dataclass(frozen=True)
class Policy(Photometric):
    """Draws from torchvision's fourteen operations. Some of those move pixels, too."""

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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_int("num_ops", 0, 100)
        self._check_int("magnitude", 0, self.num_magnitude_bins - 1)


@dataclass(frozen=True)
class TrivialAugmentWide(Policy):
    """Applies one random operation at a random strength."""

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: int | Sequence[int] | None = None
