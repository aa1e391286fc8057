"""The types that a DatasetWriter is given."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from loaders import fields
from loaders.errors import check_choice
from loaders.settings import WriteSettings


class AreaSettings(WriteSettings):
    """FFCV shrinks with OpenCV's area filter, and rounds the sides down."""

    interpolation = "area"

    def capped_size(self, height: int, width: int) -> tuple[int, int]:
        scale = min((self.max_resolution or max(height, width)) / max(height, width), 1)
        return max(int(height * scale), 1), max(int(width * scale), 1)


class Field:
    _ours: ClassVar[fields.Field]

    def _type(self) -> fields.Field:
        return self._ours

    def _plain(self, value: Any) -> Any:
        """The value as `loaders.write` takes it."""
        return value


class IntField(Field):
    _ours = fields.Int()

    def _plain(self, value: Any) -> Any:
        value = value.item() if getattr(value, "shape", None) in ((), (1,)) else value
        return int(value) if isinstance(value, float) and value.is_integer() else value


class FloatField(IntField):
    _ours: ClassVar[Any] = fields.Float()


class BytesField(Field):
    _ours = fields.Bytes()

    def _plain(self, value: Any) -> Any:
        return value.tobytes() if getattr(value, "dtype", None) == np.uint8 else value


class JSONField(Field):
    _ours = fields.Json()

    @staticmethod
    def unpack(batch: Any) -> Any:
        """The objects in a batch of bytes, or the object in one row."""
        rows = np.asarray(batch.cpu() if hasattr(batch, "cpu") else batch)
        found = [json.loads(row.tobytes().partition(b"\0")[0]) for row in np.atleast_2d(rows)]
        return found if rows.ndim == 2 else found[0]


@dataclass
class NDArrayField(Field):
    dtype: Any
    shape: tuple[int, ...]

    def _type(self) -> fields.Field:
        return fields.Array(self.dtype, tuple(self.shape))

    def _plain(self, value: Any) -> Any:
        return (
            np.reshape(np.asarray(value), self.shape)
            if np.size(np.asarray(value)) == np.prod(self.shape)
            else value
        )


class TorchTensorField(NDArrayField):
    pass


@dataclass
class RGBImageField(Field):
    _ours = fields.Image(upright=False)
    write_mode: str = "raw"
    max_resolution: int | None = None
    smart_threshold: int | None = None
    jpeg_quality: float = 90
    compress_probability: float = 0.5

    def __post_init__(self) -> None:
        check_choice("write_mode", self.write_mode, ("raw", "jpg", "smart", "proportion"))
        self._settings()

    def _settings(self) -> WriteSettings:
        is_all_raw = self.write_mode == "smart" and self.smart_threshold is None
        return AreaSettings(
            "raw" if is_all_raw else self.write_mode,
            self.max_resolution,
            jpeg_quality=int(self.jpeg_quality),
            compress_probability=0.5
            if self.compress_probability is None
            else self.compress_probability,
            smart_threshold=int(self.smart_threshold or 0),
        )
