"""FFCV's decoders, which start a pipeline. Those that crop translate to native transforms."""

from dataclasses import dataclass
from typing import Any, ClassVar

from loaders import transforms as T
from loaders.ffcv.pipeline import BuiltIn
from loaders.transforms.spatial import CenterResizedCrop


class Decoder(BuiltIn):
    """The base of the decoders. The Loader itself does the decoding."""

    decodable_field_kinds: ClassVar[tuple[str, ...]]


class IntDecoder(Decoder):
    """Gives an integer field as a column."""

    decodable_field_kinds = ("int",)


class FloatDecoder(Decoder):
    """Gives a float field as a column."""

    decodable_field_kinds = ("float",)


class NDArrayDecoder(Decoder):
    """Gives arrays of a fixed shape, stacked."""

    decodable_field_kinds = ("array", "mask")


class BytesDecoder(Decoder):
    """Gives bytes as uint8 rows, padded with zeros to the file's longest value."""

    decodable_field_kinds = ("bytes",)


class SimpleRGBImageDecoder(Decoder):
    """Gives images at their stored size, as (batch, height, width, channels)."""

    decodable_field_kinds = ("image",)


@dataclass(eq=False)
class ResizedCropRGBImageDecoder(SimpleRGBImageDecoder):
    """The base of the decoders that crop images and resize them to `output_size`."""

    output_size: Any
    """Height and width. It may be set anew between epochs."""


@dataclass(eq=False)
class RandomResizedCropRGBImageDecoder(ResizedCropRGBImageDecoder):
    """Crops a random share of each image's area, at a random aspect ratio, and resizes it."""

    scale: Any = (0.08, 1.0)
    ratio: Any = (0.75, 4 / 3)

    def to_native_transforms(self) -> list[T.Transform]:
        return [T.RandomResizedCrop(self.output_size, self.scale, self.ratio, "area")]


@dataclass(eq=False)
class CenterCropRGBImageDecoder(ResizedCropRGBImageDecoder):
    """Crops a central square of `ratio` times each image's short side, and resizes it."""

    ratio: float

    def to_native_transforms(self) -> list[T.Transform]:
        return [CenterResizedCrop(self.output_size, self.ratio, "area")]
