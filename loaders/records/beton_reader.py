"""Reading FFCV's .beton files. They have no checksums, so every offset and length is checked."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.records import beton_layout as layout
from loaders.records.one_file import OneFileReader
from loaders.storage.extents import EXTENT, NO_CHECKSUM, with_raw_header
from loaders.storage.locations import Location

_FIELDS_WITHOUT_ARGUMENTS = {
    layout.FLOAT: fields.Float(),
    layout.INT: fields.Int(),
    layout.IMAGE: fields.Image(upright=False),
    layout.BYTES: fields.Bytes(),
    layout.JSON: fields.Json(),
}
_LAST_ALLOCATION = np.array((0, 2**64 - 1, 0), layout.ALLOCATION)
"""An entry that sorts after every offset, so that a search always ends inside the table."""


class UnknownFieldError(LoaderError, ValueError):
    """A file has a custom field whose class was not given. In FFCV, that is a ValueError."""


class BetonReader(OneFileReader):
    """Reads a .beton file. Opening loads all of its rows.

    `custom_types` has a function for each custom field, which finds its type from its arguments.
    One that stays `layout.Custom` is left out of `fields`, and is only in the rows.

    The blobs lie between the offsets `_start` and `_end`.
    """

    def __init__(
        self,
        path: Location,
        custom_types: Mapping[str, Callable[[bytes], fields.Field]] | None = None,
    ) -> None:
        super().__init__(path)
        self._custom_types = custom_types or {}
        size_bytes = self._file.size_bytes
        header = self._file.read(0, min(layout.HEADER.size, size_bytes))
        if not layout.is_beton(header):
            raise LoaderError(f"{path} is not a .beton file of version {layout.VERSION}.")
        _, field_count, self.page_bytes, samples, self._end = layout.HEADER.unpack(header)
        if not self._end:
            raise LoaderError(
                f"{path} is unfinished: FFCV's writer stopped before the end. Write it again."
            )
        rows_offset = layout.HEADER.size + field_count * layout.DESCRIPTOR.size
        has_whole_allocations = (size_bytes - self._end) % layout.ALLOCATION.itemsize == 0
        if not (rows_offset <= self._end <= size_bytes and has_whole_allocations):
            raise self._damage_error("it is cut short, or its header is wrong")
        self.descriptors = self._read_descriptors(rows_offset)
        """Each field's type and arguments, as they are stored."""
        types = {name: self._field(name, *stored) for name, stored in self.descriptors.items()}
        self.fields = {
            name: field for name, field in types.items() if not isinstance(field, layout.Custom)
        }
        row = layout.row_dtype(types)
        self._start = rows_offset + samples * row.itemsize
        if self._start > self._end:
            raise self._damage_error("it is too short for its samples")
        self._rows = np.frombuffer(self._file.read(rows_offset, self._start - rows_offset), row)
        self._lengths = {name: self._blob_lengths(name) for name in self.blobs}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self._custom_types)

    def _read_descriptors(self, end: int) -> dict[str, tuple[int, bytes]]:
        descriptors: dict[str, tuple[int, bytes]] = {}
        described = self._file.read(layout.HEADER.size, end - layout.HEADER.size)
        for number, padded_name, arguments in layout.DESCRIPTOR.iter_unpack(described):
            name = padded_name.partition(b"\0")[0].decode("ascii", "replace")
            if not name or name in descriptors or name in fields.ORIGIN_FIELDS:
                raise self._damage_error(f"it has two fields called {name!r}, or one with no name")
            descriptors[name] = number, arguments
        return descriptors

    def _field(self, name: str, number: int, arguments: bytes) -> fields.Field:
        """Returns the type of the field that has this descriptor."""
        if name in self._custom_types:
            return self._custom_types[name](arguments)
        if number in _FIELDS_WITHOUT_ARGUMENTS:
            return _FIELDS_WITHOUT_ARGUMENTS[number]
        if number in (layout.ARRAY, layout.TENSOR):
            return self._array_field(name, arguments)
        raise UnknownFieldError(
            f"{self.path} has the custom field {name!r}, whose layout only its own class knows. "
            "Give that class to loaders.ffcv.Loader, in custom_fields."
        )

    def _array_field(self, name: str, arguments: bytes) -> fields.Array:
        try:
            dtype, shape = layout.parse_array_arguments(arguments)
            is_big_endian = dtype.startswith(">")
            if is_big_endian or math.prod(side or 1 for side in shape) > self._end:
                raise ValueError(f"it is {dtype} {list(shape)}")
            return fields.Array(dtype, shape)
        except (ValueError, TypeError, AttributeError, RecursionError, LoaderError) as error:
            raise LoaderError(
                f"{self.path} has the array {name!r}, which cannot be read: {error}"
            ) from error

    def _blob_lengths(self, name: str) -> np.ndarray:
        """Returns the length of each sample's blob. It is negative where the file is damaged."""
        field = self.fields[name]
        if isinstance(field, fields.Image):
            return self._image_lengths(name)
        if isinstance(field, fields.Array):
            elements = math.prod(side or 0 for side in field.shape)
            return np.broadcast_to(elements * np.dtype(field.dtype).itemsize, len(self))
        lengths = np.array(self._rows[name]["length"], np.int64)
        if isinstance(field, fields.Json):
            lengths -= 1  # It is stored with a NUL at its end.
        return lengths

    def _image_lengths(self, name: str) -> np.ndarray:
        cells = self._rows[name]
        if (cells["mode"] > layout.RAW_MODE).any():
            how = f"its field {name!r} has an image that is neither raw nor JPEG"
            raise self._damage_error(how)
        lengths = cells["height"].astype(np.int64) * cells["width"] * 3
        is_jpeg = cells["mode"] == layout.JPEG_MODE
        if is_jpeg.any():  # Only the table of allocations has a JPEG's length.
            lengths[is_jpeg] = self._allocated_lengths(cells["offset"][is_jpeg])
        return np.asarray(lengths)

    def _allocated_lengths(self, offsets: np.ndarray) -> np.ndarray:
        """Returns the length of the allocation at each offset, or -1 where there is none."""
        table = self.allocations()
        table = np.append(table[table["length"] > 0], _LAST_ALLOCATION)
        table = table[table["offset"].argsort()]
        found = table[table["offset"].searchsorted(offsets)]
        return np.where(found["offset"] == offsets, found["length"].astype(np.int64), -1)

    def allocations(self) -> np.ndarray:
        """Reads the table that lists every blob."""
        stored = self._file.read(self._end, self._file.size_bytes - self._end)
        return np.frombuffer(stored, layout.ALLOCATION)

    def rows(self) -> np.ndarray:
        """Returns every sample's cells."""
        return self._rows

    def __len__(self) -> int:
        return len(self._rows)

    def name(self, index: int) -> str:
        return str(index)

    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._rows[field][indices])

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        cells = self._rows[field][indices]
        lengths = self._lengths[field][indices]
        offsets = np.where(lengths == 0, self._start, cells["offset"].astype(np.int64))
        is_bad = (lengths < 0) | (offsets < self._start) | (lengths > self._end - offsets)
        if is_bad.any():
            index = int(indices[is_bad][0])
            raise self.error(index, "the file is damaged: its tables do not say where this lies")
        extents["descriptor"] = self._file.descriptor
        extents["path"] = 0
        extents["offset"] = offsets
        extents["length"] = lengths
        extents["checksum"] = NO_CHECKSUM
        if isinstance(self.fields[field], fields.Image):
            sizes = (cells["width"].astype(np.int64) << 32) | cells["height"]
            extents["raw_size"] = np.where(cells["mode"] == layout.RAW_MODE, sizes, 0)

    def read(self, field: str, index: int) -> bytes:
        extent = np.zeros(1, EXTENT)
        self.locate(field, np.array([index]), extent)
        offset, length, raw_size = extent[["offset", "length", "raw_size"]].item()
        data: bytes = with_raw_header(self._file.read(offset, length), raw_size)
        return data

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        total = np.zeros(len(indices), np.int64)
        for lengths in self._lengths.values():
            total += lengths[indices].clip(0)
        return total

    def common_image_size(self, field: str) -> tuple[int, int] | None:
        return self._sizes.get(field)

    @functools.cached_property
    def _sizes(self) -> dict[str, tuple[int, int]]:
        """The height and width for each field whose images all have the same size."""
        sizes = {}
        for name, field in self.fields.items():
            if isinstance(field, fields.Image) and len(self):
                heights = self._rows[name]["height"]
                widths = self._rows[name]["width"]
                height, width = int(heights[0]), int(widths[0])
                if height and width and (heights == height).all() and (widths == width).all():
                    sizes[name] = (height, width)
        return sizes
