"""FFCV's fields and their decoders."""

from loaders.ffcv.fields.decoders import (
    BytesDecoder,
    CenterCropRGBImageDecoder,
    FloatDecoder,
    IntDecoder,
    NDArrayDecoder,
    RandomResizedCropRGBImageDecoder,
    ResizedCropRGBImageDecoder,
    SimpleRGBImageDecoder,
)
from loaders.ffcv.fields.kinds import (
    BytesField,
    Field,
    FloatField,
    IntField,
    JSONField,
    NDArrayField,
    RGBImageField,
    TorchTensorField,
)

__all__ = [
    "BytesDecoder",
    "BytesField",
    "CenterCropRGBImageDecoder",
    "Field",
    "FloatDecoder",
    "FloatField",
    "IntDecoder",
    "IntField",
    "JSONField",
    "NDArrayDecoder",
    "NDArrayField",
    "RGBImageField",
    "RandomResizedCropRGBImageDecoder",
    "ResizedCropRGBImageDecoder",
    "SimpleRGBImageDecoder",
    "TorchTensorField",
]
