"""FFCV's decoders, which start a pipeline. Those that crop translate to native transforms.

The Loader itself does their work. Their `generate_code` is for custom fields and for subclasses.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numba
import numpy as np

from loaders import transforms as T
from loaders.errors import LoaderError
from loaders.ffcv.libffcv import memcpy
from loaders.ffcv.pipeline import Allocation, AllocationQuery, BuiltIn, State
from loaders.imaging import formats
from loaders.records.beton_layout import RAW_MODE
from loaders.transforms.spatial import CenterResizedCrop

_DECODING_MEMBERS = {"declare_state_and_memory", "generate_code", "dtype", "get_crop_generator"}


class Decoder(BuiltIn):
    """The base of the decoders."""

    decodable_field_kinds: ClassVar[tuple[str, ...]] = ()

    def declare_state_and_memory(self, previous_state: State) -> tuple[State, Allocation]:
        shape, dtype = self._shape_and_dtype()
        state = replace(previous_state, jit_mode=True, shape=shape, dtype=np.dtype(dtype))
        return state, AllocationQuery(shape, dtype)

    def _shape_and_dtype(self) -> tuple[tuple[int, ...], Any]:
        """Those of one decoded value."""
        raise NotImplementedError


def is_built_in(decoder_class: type) -> bool:
    """Whether it is one of these decoders, or a subclass that decodes in the same way."""
    if not issubclass(decoder_class, Decoder):
        return False
    derived = set(decoder_class.__mro__) - set(Decoder.__mro__)
    users_classes = [cls for cls in derived if cls.__module__ != __name__]
    return not any(vars(cls).keys() & _DECODING_MEMBERS for cls in users_classes)


class BasicDecoder(Decoder):
    """Gives a field's cells as a column. A subclass says their `dtype`."""

    dtype: ClassVar[np.dtype]

    def _shape_and_dtype(self) -> tuple[tuple[int, ...], Any]:
        return (1,), self.dtype

    def generate_code(self) -> Callable[..., Any]:
        def decode(indices: Any, batch: Any, cells: Any, storage: Any) -> Any:
            for row in range(len(indices)):
                batch[row, 0] = cells[indices[row]]
            return batch[: len(indices)]

        return decode


class IntDecoder(BasicDecoder):
    """Gives an integer field as a column."""

    decodable_field_kinds = ("int",)
    dtype = np.dtype("<i8")


class FloatDecoder(BasicDecoder):
    """Gives a float field as a column."""

    decodable_field_kinds = ("float",)
    dtype = np.dtype("<f8")


class NDArrayDecoder(Decoder):
    """Gives arrays of a fixed shape, stacked."""

    decodable_field_kinds = ("array", "mask")

    def _shape_and_dtype(self) -> tuple[tuple[int, ...], Any]:
        return tuple(self.field.shape), self.field.dtype

    def generate_code(self) -> Callable[..., Any]:
        read = self.memory_read

        def decode(indices: Any, batch: Any, pointers: Any, storage: Any) -> Any:
            for row in range(len(indices)):
                memcpy(read(pointers[indices[row]], storage), batch[row])
            return batch[: len(indices)]

        return decode


class BytesDecoder(Decoder):
    """Gives bytes as uint8 rows, padded with zeros to the file's longest value."""

    decodable_field_kinds = ("bytes",)

    def _shape_and_dtype(self) -> tuple[tuple[int, ...], Any]:
        return (int(self.metadata["size"].max()),), np.uint8

    def generate_code(self) -> Callable[..., Any]:
        read = self.memory_read

        def decode(indices: Any, batch: Any, cells: Any, storage: Any) -> Any:
            for row in range(len(indices)):
                cell = cells[indices[row]]
                if cell["size"]:  # In FFCV's files, an empty value has the next one's pointer.
                    memcpy(read(cell["ptr"], storage), batch[row])
            return batch[: len(indices)]

        return decode


class SimpleRGBImageDecoder(Decoder):
    """Gives images at their stored size, as (batch, height, width, channels)."""

    decodable_field_kinds: ClassVar[tuple[str, ...]] = ("image",)

    def _shape_and_dtype(self) -> tuple[tuple[int, ...], Any]:
        heights, widths = self.metadata["height"], self.metadata["width"]
        if np.ptp(heights) or np.ptp(widths):
            raise LoaderError(f"{type(self).__name__} needs images that all have the same size.")
        return (int(heights[0]), int(widths[0]), 3), np.uint8

    def generate_code(self) -> Callable[..., Any]:
        read = self.memory_read

        def decode(indices: Any, batch: Any, cells: Any, storage: Any) -> Any:
            for row in range(len(indices)):
                cell = cells[indices[row]]
                data = read(cell["data_ptr"], storage)
                image = batch[row]
                if cell["mode"] == RAW_MODE:
                    memcpy(data, image)
                else:
                    with numba.objmode():
                        _decode_jpeg(data, image)
            return batch[: len(indices)]

        return decode


def _decode_jpeg(data: np.ndarray, image: np.ndarray) -> None:
    image[:] = formats.decode(data.tobytes(), 3, False)


@dataclass(eq=False)
class ResizedCropRGBImageDecoder(SimpleRGBImageDecoder):
    """The base of the decoders that crop images and resize them to `output_size`."""

    decodable_field_kinds: ClassVar[tuple[str, ...]] = ()
    output_size: Any
    """Height and width. It may be set anew between epochs."""

    def _shape_and_dtype(self) -> tuple[tuple[int, ...], Any]:
        return (*self.output_size, 3), np.uint8

    def generate_code(self) -> NoReturn:
        raise LoaderError(
            "A cropping decoder is not supported with a crop generator of its own, or on a field "
            "that is not stored as an RGBImageField."
        )


@dataclass(eq=False)
class RandomResizedCropRGBImageDecoder(ResizedCropRGBImageDecoder):
    """Crops a random share of each image's area, at a random aspect ratio, and resizes it."""

    decodable_field_kinds = ("image",)
    scale: Any = (0.08, 1.0)
    ratio: Any = (0.75, 4 / 3)

    def to_native_transforms(self) -> list[T.Transform]:
        return [T.RandomResizedCrop(self.output_size, self.scale, self.ratio, "area")]


@dataclass(eq=False)
class CenterCropRGBImageDecoder(ResizedCropRGBImageDecoder):
    """Crops a central square of `ratio` times each image's short side, and resizes it."""

    decodable_field_kinds = ("image",)
    ratio: float

    def to_native_transforms(self) -> list[T.Transform]:
        return [CenterResizedCrop(self.output_size, self.ratio, "area")]
