"""FFCV's field types, which tell a DatasetWriter how to store each value of a sample.

The writer stores these types itself. Their `encode` is there for subclasses to call.
"""

import functools
import json
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from loaders import fields
from loaders.errors import check_choice, warn
from loaders.ffcv.fields import decoders
from loaders.ffcv.pipeline import Operation
from loaders.records import beton_layout as layout
from loaders.records.beton_layout import Malloc
from loaders.records.beton_writer import image_blob
from loaders.records.values import encode_value
from loaders.settings import WriteSettings
from loaders.writing.images import store_image

ARG_TYPE = np.dtype([("", "u1", layout.ARGUMENT_BYTES)])
"""The dtype of what `to_binary` gives."""


class AreaSettings(WriteSettings):
    """Write settings that shrink as FFCV does: with the area filter, rounding sides down."""

    interpolation = "area"

    def capped_size(self, height: int, width: int) -> tuple[int, int]:
        long_side = max(height, width)
        scale = min((self.max_resolution or long_side) / long_side, 1)
        return max(int(height * scale), 1), max(int(width * scale), 1)


class Field:
    """The base of the field types. A custom one implements all of these members."""

    @property
    def metadata_type(self) -> np.dtype:
        """The dtype of the cell that each sample has for this field."""
        raise NotImplementedError(f"{type(self).__name__} has no metadata_type")

    def to_binary(self) -> Any:
        """Gives the field's arguments as one ARG_TYPE, which the file stores."""
        raise NotImplementedError(f"{type(self).__name__} has no to_binary")

    @staticmethod
    def from_binary(binary: np.ndarray) -> "Field":
        """Makes the field again from its stored arguments, which come as a uint8 array."""
        raise NotImplementedError("it has no from_binary")

    def encode(self, destination: np.ndarray, value: Any, malloc: Malloc) -> None:
        """Stores a value in an array of one cell, and in the buffers that `malloc` reserves."""
        raise NotImplementedError(f"{type(self).__name__} has no encode")

    def get_decoder_class(self) -> type[Operation]:
        """The decoder that starts a pipeline which names none."""
        raise NotImplementedError(f"{type(self).__name__} has no get_decoder_class")


class BuiltInField(Field):
    """The base of FFCV's own field types, each of which has a counterpart in `loaders.fields`."""

    usual_cell: ClassVar[np.dtype]
    _native_field: ClassVar[fields.Field]
    _decoder: ClassVar[type[Operation]]

    @property
    def metadata_type(self) -> np.dtype:
        return self.usual_cell

    def to_binary(self) -> Any:
        arguments = layout.arguments_of(self.to_native_field()).ljust(ARG_TYPE.itemsize, b"\0")
        return np.frombuffer(bytearray(arguments), ARG_TYPE)[0]

    def get_decoder_class(self) -> type[Operation]:
        return self._decoder

    def to_native_field(self) -> fields.Field:
        """The type in `loaders.fields` that stores this field."""
        return self._native_field

    def to_native_value(self, value: Any) -> Any:
        """Converts a sample's value to what `loaders.write` takes."""
        return value

    def _to_bytes(self, value: Any) -> bytes:
        return encode_value(self.to_native_field(), self.to_native_value(value))


def _store(data: bytes, malloc: Malloc) -> int:
    """Puts bytes into the file, and returns their pointer."""
    pointer, buffer = malloc(len(data))
    buffer[:] = np.frombuffer(data, np.uint8)
    return pointer


class _ScalarField(BuiltInField):
    """The base of the numbers, which are stored in the cell itself."""

    def to_native_value(self, value: Any) -> Any:
        if getattr(value, "shape", None) in ((), (1,)):
            value = value.item()
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def encode(self, destination: np.ndarray, value: Any, malloc: Malloc) -> None:
        destination[:] = np.frombuffer(self._to_bytes(value), self.usual_cell)


class IntField(_ScalarField):
    """An integer. It may be given as an array or tensor of one element."""

    usual_cell = layout.CELLS[layout.INT]
    _native_field = fields.Int()
    _decoder = decoders.IntDecoder

    @staticmethod
    def from_binary(binary: np.ndarray) -> Field:
        return IntField()


class FloatField(_ScalarField):
    """A float. It may be given as an array or tensor of one element."""

    usual_cell = layout.CELLS[layout.FLOAT]
    _native_field = fields.Float()
    _decoder = decoders.FloatDecoder

    @staticmethod
    def from_binary(binary: np.ndarray) -> Field:
        return FloatField()


class BytesField(BuiltInField):
    """Bytes of any length. They may be given as an array, each of whose numbers is one byte."""

    usual_cell = layout.renamed(layout.CELLS[layout.BYTES], offset="ptr", length="size")
    _native_field: ClassVar[fields.Field] = fields.Bytes()
    _decoder = decoders.BytesDecoder

    @staticmethod
    def from_binary(binary: np.ndarray) -> Field:
        return BytesField()

    def to_native_value(self, value: Any) -> Any:
        if not hasattr(value, "dtype") or (numbers := np.asarray(value)).dtype.kind not in "biuf":
            return value
        with np.errstate(invalid="ignore"):
            stored = numbers.astype(np.uint8, copy=False)
        if stored is not numbers and not np.array_equal(stored, numbers):
            warn(
                f"A BytesField casts each {numbers.dtype} to one byte, as FFCV does, and that "
                "changes some values. To keep them, give it array.view(np.uint8)."
            )
        return stored.tobytes()

    def encode(self, destination: np.ndarray, value: Any, malloc: Malloc) -> None:
        data = self._to_bytes(value)
        destination["ptr"] = _store(data, malloc)
        destination["size"] = len(data)


class JSONField(BytesField):
    """An object that is stored as JSON, and loaded as bytes for `unpack`."""

    _native_field = fields.Json()

    def to_native_value(self, value: Any) -> Any:
        return value

    def _to_bytes(self, value: Any) -> bytes:
        return super()._to_bytes(value) + b"\0"

    @staticmethod
    def unpack(batch: Any) -> Any:
        """Parses the objects in a batch of bytes, or the object in one row."""
        rows = np.asarray(batch.cpu() if hasattr(batch, "cpu") else batch)
        found = [json.loads(row.tobytes().partition(b"\0")[0]) for row in np.atleast_2d(rows)]
        return found if rows.ndim == 2 else found[0]


@dataclass
class NDArrayField(BuiltInField):
    """An array of a fixed dtype and shape. A value of the same size is reshaped to it."""

    usual_cell = layout.CELLS[layout.ARRAY]["offset"]
    _decoder = decoders.NDArrayDecoder
    dtype: Any
    shape: tuple[int, ...]

    @functools.cached_property
    def element_size(self) -> int:
        """The number of bytes in one array."""
        return int(np.dtype(self.to_native_field().dtype).itemsize * math.prod(self.shape))

    @staticmethod
    def from_binary(binary: np.ndarray) -> Field:
        dtype, shape = layout.parse_array_arguments(binary.tobytes())
        return NDArrayField(np.dtype(dtype), shape)

    def to_native_field(self) -> fields.Array:
        return fields.Array(self.dtype, tuple(self.shape))

    def to_native_value(self, value: Any) -> Any:
        array = np.asarray(value)
        return array.reshape(self.shape) if array.size == np.prod(self.shape) else value

    def encode(self, destination: np.ndarray, value: Any, malloc: Malloc) -> None:
        destination[0] = _store(self._to_bytes(value), malloc)


class TorchTensorField(NDArrayField):
    """A tensor of a fixed dtype and shape."""


@dataclass
class RGBImageField(BuiltInField):
    """An image, stored raw or as a JPEG according to `write_mode`."""

    usual_cell = layout.renamed(layout.CELLS[layout.IMAGE], offset="data_ptr")
    _native_field: ClassVar[fields.Image] = fields.Image(upright=False)
    _decoder = decoders.SimpleRGBImageDecoder
    _images_encoded = 0
    write_mode: str = "raw"
    max_resolution: int | None = None
    smart_threshold: int | None = None
    jpeg_quality: float = 90
    compress_probability: float = 0.5

    def __post_init__(self) -> None:
        check_choice("write_mode", self.write_mode, ("raw", "jpg", "smart", "proportion"))
        self.to_native_settings()  # Refuses bad values now, before any writing.

    @staticmethod
    def from_binary(binary: np.ndarray) -> Field:
        return RGBImageField()

    def encode(self, destination: np.ndarray, value: Any, malloc: Malloc) -> None:
        settings = self.to_native_settings()
        stored, _ = store_image(value, self._native_field, self._images_encoded, settings)
        self._images_encoded += 1  # The "proportion" mode chooses by position.
        blob = image_blob(stored, self._native_field)
        destination["mode"], destination["width"], destination["height"] = blob.image_cell
        destination["data_ptr"] = _store(blob.data, malloc)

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


BUILT_IN_FIELDS: dict[int, type[BuiltInField]] = {
    layout.FLOAT: FloatField,
    layout.INT: IntField,
    layout.IMAGE: RGBImageField,
    layout.BYTES: BytesField,
    layout.ARRAY: NDArrayField,
    layout.JSON: JSONField,
    layout.TENSOR: TorchTensorField,
}
"""By their number in a file. Any other class is a custom field, even a subclass of these."""
