"""FFCV's field types, which tell a DatasetWriter how to store each value of a sample."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from loaders import fields
from loaders.errors import check_choice
from loaders.settings import WriteSettings


class AreaSettings(WriteSettings):
    """Write settings that shrink as FFCV does: with the area filter, rounding sides down."""

    interpolation = "area"

    def capped_size(self, height: int, width: int) -> tuple[int, int]:
        long_side = max(height, width)
        scale = min((self.max_resolution or long_side) / long_side, 1)
        return max(int(height * scale), 1), max(int(width * scale), 1)


class Field:
    """The base of the field types. Custom subclasses are not supported."""

    _native_field: ClassVar[fields.Field]

    def to_native_field(self) -> fields.Field:
        """The type in `loaders.fields` that stores this field."""
        return self._native_field

    def to_native_value(self, value: Any) -> Any:
        """Converts a sample's value to what `loaders.write` takes."""
        return value


class IntField(Field):
    """An integer. It may be given as an array or tensor of one element."""

    _native_field = fields.Int()

    def to_native_value(self, value: Any) -> Any:
        if getattr(value, "shape", None) in ((), (1,)):
            value = value.item()
        return int(value) if isinstance(value, float) and value.is_integer() else value


class FloatField(IntField):
    """A float. It may be given as an array or tensor of one element."""

    _native_field: ClassVar[Any] = fields.Float()


class BytesField(Field):
    """Bytes of any length. They may be given as a uint8 array."""

    _native_field = fields.Bytes()

    def to_native_value(self, value: Any) -> Any:
        return value.tobytes() if getattr(value, "dtype", None) == np.uint8 else value


class JSONField(Field):
    """An object that is stored as JSON, and loaded as bytes for `unpack`."""

    _native_field = fields.Json()

    @staticmethod
    def unpack(batch: Any) -> Any:
        """Parses the objects in a batch of bytes, or the object in one row."""
        rows = np.asarray(batch.cpu() if hasattr(batch, "cpu") else batch)
        found = [json.loads(row.tobytes().partition(b"\0")[0]) for row in np.atleast_2d(rows)]
        return found if rows.ndim == 2 else found[0]


@dataclass
class NDArrayField(Field):
    """An array of a fixed dtype and shape. A value of the same size is reshaped to it."""

    dtype: Any
    shape: tuple[int, ...]

    def to_native_field(self) -> fields.Field:
        return fields.Array(self.dtype, tuple(self.shape))

    def to_native_value(self, value: Any) -> Any:
        array = np.asarray(value)
        return array.reshape(self.shape) if array.size == np.prod(self.shape) else value


class TorchTensorField(NDArrayField):
    """A tensor of a fixed dtype and shape."""


@dataclass
class RGBImageField(Field):
    """An image, stored raw or as a JPEG according to `write_mode`."""

    _native_field = fields.Image(upright=False)
    write_mode: str = "raw"
    max_resolution: int | None = None
    smart_threshold: int | None = None
    jpeg_quality: float = 90
    compress_probability: float = 0.5

    def __post_init__(self) -> None:
        check_choice("write_mode", self.write_mode, ("raw", "jpg", "smart", "proportion"))
        self.to_native_settings()  # Refuses bad values now, before any writing.

    def to_native_settings(self) -> WriteSettings:
        """The write settings that store images as FFCV does with this field."""
        is_all_raw = self.write_mode == "smart" and self.smart_threshold is None
        probability = self.compress_probability
        return AreaSettings(
            "raw" if is_all_raw else self.write_mode,
            self.max_resolution,
            jpeg_quality=int(self.jpeg_quality),
            compress_probability=0.5 if probability is None else probability,
            smart_threshold=int(self.smart_threshold or 0),
        )
