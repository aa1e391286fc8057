"""The first operation of a pipeline. An image decoder is the first steps of a plan."""

from dataclasses import dataclass
from typing import Any

from loaders import transforms as T
from loaders.ffcv.pipeline import BuiltIn
from loaders.transforms.spatial import CenterResizedCrop


class Decoder(BuiltIn):
    _kinds: tuple[str, ...]
    """Those of the fields that it decodes."""

    def _steps(self) -> list[T.Transform]:
        return []


class IntDecoder(Decoder):
    _kinds = ("int",)


class FloatDecoder(Decoder):
    _kinds = ("float",)


class NDArrayDecoder(Decoder):
    _kinds = ("array", "mask")


class BytesDecoder(Decoder):
    _kinds = ("bytes",)


class SimpleRGBImageDecoder(Decoder):
    _kinds = ("image",)


@dataclass(eq=False)
class ResizedCropRGBImageDecoder(SimpleRGBImageDecoder):
    output_size: Any
    """Height and width. It may be set anew between epochs."""


@dataclass(eq=False)
class RandomResizedCropRGBImageDecoder(ResizedCropRGBImageDecoder):
    scale: Any = (0.08, 1.0)
    ratio: Any = (0.75, 4 / 3)

    def _steps(self) -> list[T.Transform]:
        return [T.RandomResizedCrop(self.output_size, self.scale, self.ratio, "area")]


@dataclass(eq=False)
class CenterCropRGBImageDecoder(ResizedCropRGBImageDecoder):
    ratio: float

    def _steps(self) -> list[T.Transform]:
        return [CenterResizedCrop(self.output_size, self.ratio, "area")]
