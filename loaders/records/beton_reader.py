"""Reading FFCV's .beton files. They have no checksums, so all that can be checked is."""

import functools
import json
import math
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.records import beton_layout as layout
from loaders.records.one_file import OneFileReader
from loaders.storage.extents import EXTENT, NO_CHECKSUM, with_raw_header
from loaders.storage.locations import Location

_SIMPLE = {
    layout.FLOAT: fields.Float(),
    layout.INT: fields.Int(),
    layout.IMAGE: fields.Image(upright=False),
    layout.BYTES: fields.Bytes(),
    layout.JSON: fields.Json(),
}


class BetonReader(OneFileReader):
    def __init__(self, path: Location) -> None:
        super().__init__(path)
        start = self._file.read(0, min(layout.HEADER.size, self._file.size_bytes))
        if not layout.is_beton(start):
            raise LoaderError(f"{path} is not a .beton file of version {layout.VERSION}.")
        _, field_count, self.page_bytes, length, self._end = layout.HEADER.unpack(start)
        if not self._end:
            raise LoaderError(
                f"{path} is unfinished: FFCV's writer stopped before the end. Write it again."
            )
        table = layout.HEADER.size + field_count * layout.DESCRIPTOR.size
        if (
            not table <= self._end <= self._file.size_bytes
            or (self._file.size_bytes - self._end) % layout.ALLOCATION.itemsize
        ):
            raise self._damaged("it is cut short, or its header is wrong")
        row = layout.row_dtype(self._read_descriptors(table))
        self._start = table + length * row.itemsize
        if self._start > self._end:
            raise self._damaged("it is too short for its samples")
        self._rows = np.frombuffer(self._file.read(table, self._start - table), row)
        self._lengths = {name: self._blob_lengths(name) for name in self.blobs}

    def _read_descriptors(self, end: int) -> dict[str, int]:
        self.fields = {}
        types: dict[str, int] = {}
        described = self._file.read(layout.HEADER.size, end - layout.HEADER.size)
        for number, padded_name, arguments in layout.DESCRIPTOR.iter_unpack(described):
            name = padded_name.partition(b"\0")[0].decode("ascii", "replace")
            if not name or name in types | fields.ORIGIN_FIELDS:
                raise self._damaged(f"it has two fields called {name!r}, or one with no name")
            if number not in layout.CELLS:
                raise LoaderError(
                    f"{self.path} has the custom field {name!r}, whose layout only its own class "
                    "knows. Read the file with FFCV, and give the samples to loaders.write."
                )
            types[name], self.fields[name] = (
                number,
                _SIMPLE.get(number) or self._array(name, arguments),
            )
        return types

    def _array(self, name: str, arguments: bytes) -> fields.Array:
        *shape, length = layout.ARRAY_ARGUMENTS.unpack_from(arguments)
        while shape and not shape[-1]:
            shape.pop()
        try:
            [(_, dtype)] = json.loads(arguments[layout.ARRAY_ARGUMENTS.size :][:length])
            if dtype.startswith(">") or math.prod(shape) > self._end:
                raise ValueError(f"it is {dtype} {shape}")
            return fields.Array(dtype, tuple(shape))
        except (ValueError, TypeError, AttributeError, RecursionError, LoaderError) as error:
            raise LoaderError(
                f"{self.path} has the array {name!r}, which cannot be read: {error}"
            ) from error

    def _blob_lengths(self, name: str) -> np.ndarray:
        field, cells = self.fields[name], self._rows[name]
        if isinstance(field, fields.Array):
            return np.broadcast_to(
                math.prod(n or 0 for n in field.shape) * np.dtype(field.dtype).itemsize, len(self)
            )
        if not isinstance(field, fields.Image):
            return np.array(cells["length"], np.int64) - isinstance(
                field, fields.Json
            )  # It ends in a NUL.
        if (cells["mode"] > layout.RAW_MODE).any():
            raise self._damaged(f"its field {name!r} has an image that is neither raw nor JPEG")
        lengths, is_jpeg = (
            cells["height"].astype(np.int64) * cells["width"] * 3,
            cells["mode"] == layout.JPEG_MODE,
        )
        if is_jpeg.any():
            lengths[is_jpeg] = self._allocated(cells["offset"][is_jpeg])
        return np.asarray(lengths)

    def _allocated(self, offsets: np.ndarray) -> np.ndarray:
        """A JPEG's length is in the table of allocations alone. It is -1 where that lacks it."""
        table = np.frombuffer(
            self._file.read(self._end, self._file.size_bytes - self._end), layout.ALLOCATION
        )
        table = np.append(
            table[table["length"] > 0], np.array((0, 2**64 - 1, 0), layout.ALLOCATION)
        )
        table = table[table["offset"].argsort()]
        found = table[table["offset"].searchsorted(offsets)]
        return np.where(found["offset"] == offsets, found["length"].astype(np.int64), -1)

    def __len__(self) -> int:
        return len(self._rows)

    def name(self, index: int) -> str:
        return str(index)

    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._rows[field][indices])

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        cells, lengths = self._rows[field][indices], self._lengths[field][indices]
        offsets = np.where(lengths == 0, self._start, cells["offset"].astype(np.int64))
        is_bad = (lengths < 0) | (offsets < self._start) | (lengths > self._end - offsets)
        for index in indices[is_bad][:1].tolist():
            raise self.error(index, "the file is damaged: its tables do not say where this lies")
        extents["descriptor"], extents["path"], extents["checksum"] = (
            self._file.descriptor,
            0,
            NO_CHECKSUM,
        )
        extents["offset"], extents["length"] = offsets, lengths
        if isinstance(self.fields[field], fields.Image):
            sizes = cells["width"].astype(np.int64) << 32 | cells["height"]
            extents["raw_size"] = np.where(cells["mode"] == layout.RAW_MODE, sizes, 0)

    def read(self, field: str, index: int) -> bytes:
        self.locate(field, np.array([index]), extent := np.zeros(1, EXTENT))
        offset, length, raw_size = extent[["offset", "length", "raw_size"]].item()
        data: bytes = with_raw_header(self._file.read(offset, length), raw_size)
        return data

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(
            sum(
                (lengths[indices].clip(0) for lengths in self._lengths.values()),
                np.zeros(len(indices), np.int64),
            )
        )

    def common_image_size(self, field: str) -> Any:
        return self._sizes.get(field)

    @functools.cached_property
    def _sizes(self) -> dict[str, tuple[int, int]]:
        cells = {
            name: self._rows[name]
            for name in self.blobs
            if isinstance(self.fields[name], fields.Image)
        }
        return {
            name: (int(c["height"][0]), int(c["width"][0]))
            for name, c in cells.items()
            if len(c)
            and c["height"].all()
            and c["width"].all()
            and not (np.ptp(c["height"]) or np.ptp(c["width"]))
        }
