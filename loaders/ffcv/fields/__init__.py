"""FFCV's fields and their decoders."""

from loaders.ffcv.fields.decoders import (
    BasicDecoder,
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
    ARG_TYPE,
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
    "ARG_TYPE",
    "BasicDecoder",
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
