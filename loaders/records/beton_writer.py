"""Laying encoded samples out as a .beton file that FFCV reads."""

import functools
import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.records import beton_layout as layout
from loaders.records.description import Description
from loaders.records.writer import SPOOL_MEMORY_BYTES

_TYPES = {
    fields.Float: layout.FLOAT,
    fields.Int: layout.INT,
    fields.Bytes: layout.BYTES,
    fields.Json: layout.JSON,
}
_MAX_NAME_BYTES = 16
_MAX_SIDE = 65_535


class _Blob(NamedTuple):
    """A value as a .beton file stores it."""

    data: bytes
    image_cell: tuple[int, ...] = ()
    """An image's mode, width and height, which come before the offset in its cell."""


class BetonWriter:
    """Appends samples to `file`, with the methods of RecordWriter.

    The pages start after room for `max_samples` rows. The rows and the allocations wait in
    `spool_folder`, so memory stays flat.
    """

    def __init__(
        self,
        file: BinaryIO,
        all_fields: dict[str, fields.Field],
        spool_folder: str | None,
        *,
        max_samples: int,
        page_bytes: int,
    ) -> None:
        self._file = file
        self._fields = all_fields
        self._page_bytes = page_bytes
        self._types = {name: _type_of(name, field) for name, field in all_fields.items()}
        self._row = layout.row_dtype(self._types)
        spool = functools.partial(
            tempfile.SpooledTemporaryFile, SPOOL_MEMORY_BYTES, dir=spool_folder
        )
        self._rows = spool()
        self._allocations = spool()
        self.samples = 0
        rows_offset = layout.HEADER.size + len(all_fields) * layout.DESCRIPTOR.size
        self._end = rows_offset + max_samples * self._row.itemsize
        self._start_page()

    def _start_page(self) -> None:
        self._end = self._file.seek(layout.round_up(self._end, self._page_bytes))

    def check(self, values: Mapping[str, bytes]) -> None:
        """Refuses a sample that the format cannot hold. Any thread may call it."""
        size_bytes = _room_bytes(self._blob(name, value) for name, value in values.items())
        if size_bytes > self._page_bytes:
            raise LoaderError(
                f"it takes {size_bytes:,} bytes, and a .beton page has {self._page_bytes:,}"
            )

    def _blob(self, name: str, value: bytes) -> _Blob:
        field = self._fields[name]
        if isinstance(field, fields.Image):
            return _image_blob(value, field)
        if isinstance(field, fields.Json):
            return _Blob(value + b"\0")
        return _Blob(value)

    def add(self, values: Mapping[str, bytes], name: str, position: int, _: object) -> None:
        """Appends a sample. All of its blobs go on one page. The format has no entry indexes."""
        blobs = {
            field: self._blob(field, values[field])
            for field, number in self._types.items()
            if number not in (layout.FLOAT, layout.INT)
        }
        free_bytes = self._page_bytes - self._end % self._page_bytes
        if _room_bytes(blobs.values()) > free_bytes:
            self._start_page()
        row = np.zeros(1, self._row)
        for field, number in self._types.items():
            if field in blobs:
                row[field] = self._write_blob(blobs[field], number)
            else:
                row[field] = np.frombuffer(values[field], layout.CELLS[number])
        self._rows.write(row.tobytes())
        self.samples += 1

    def _write_blob(self, blob: _Blob, field_type: int) -> tuple[int, ...]:
        """Writes a blob and its allocation, and returns its cell."""
        offset = self._end
        allocation = np.array((self.samples, offset, len(blob.data)), layout.ALLOCATION)
        self._allocations.write(allocation.tobytes())
        # FFCV finds a blob's length by its offset, so even an empty one needs an offset of its own.
        self._end += self._file.write(blob.data or b"\0")
        if field_type in (layout.BYTES, layout.JSON):
            return offset, len(blob.data)
        return *blob.image_cell, offset

    def finish(self, description: Description, **metadata: Any) -> int:
        """Writes the tables and the header, and returns the file's size in bytes.

        The arguments are ignored, since the format cannot hold class names or settings.
        """
        self._start_page()
        self._allocations.seek(0)
        shutil.copyfileobj(self._allocations, self._file)
        size_bytes = self._file.truncate()

        self._file.seek(0)
        header = (layout.VERSION, len(self._types), self._page_bytes, self.samples, self._end)
        self._file.write(layout.HEADER.pack(*header))
        for name, field in self._fields.items():
            descriptor = layout.DESCRIPTOR.pack(self._types[name], name.encode(), _arguments(field))
            self._file.write(descriptor)
        self._rows.seek(0)
        shutil.copyfileobj(self._rows, self._file)
        return size_bytes

    def close(self) -> None:
        self._rows.close()
        self._allocations.close()


def _type_of(name: str, field: fields.Field) -> int:
    """Returns FFCV's number for the type of a field, or raises if the format cannot hold it."""
    if not (name.isascii() and 0 < len(name) <= _MAX_NAME_BYTES):
        raise LoaderError(
            f"A .beton file cannot hold the field name {name!r}: names are 1 to 16 ASCII "
            "characters."
        )
    if isinstance(field, fields.Image) and field.channels == 3:
        return layout.IMAGE
    if isinstance(field, fields.Array) and field.shape and all(field.shape):
        return layout.ARRAY
    if type(field) not in _TYPES:
        raise LoaderError(
            f"A .beton file cannot hold the field {name!r}, which is {field}. It takes Image(3), "
            "Int, Float, Bytes, Json, and arrays of a fixed shape."
        )
    return _TYPES[type(field)]


def _room_bytes(blobs: Iterable[_Blob]) -> int:
    """Returns how much of a page to reserve. Each blob gets a spare byte, as it may be empty."""
    return sum(len(blob.data) + 1 for blob in blobs)


def _image_blob(value: bytes, field: fields.Image) -> _Blob:
    """Converts an image from a record file's form. Raw pixels lose their header, and become RGB."""
    if value.startswith(formats.RAW_MAGIC):
        _, height, width, channels = formats.RAW_HEADER.unpack_from(value)
        pixels = np.frombuffer(value, np.uint8, offset=formats.RAW_HEADER.size)
        rgb = pixels if channels == 3 else pixels.repeat(3)
        blob = _Blob(rgb.tobytes(), (layout.RAW_MODE, width, height))
    else:
        image = formats.open_image(value)
        is_plain_jpeg = image.format == "JPEG" and image.mode != "CMYK"
        if not is_plain_jpeg or (field.upright and formats.orientation(image) > 1):
            raise LoaderError(
                "a .beton file can keep only RGB and grey JPEGs that need no turning. Use "
                "write_mode='jpg'"
            )
        width, height = image.size
        blob = _Blob(value, (layout.JPEG_MODE, width, height))
    if max(height, width) > _MAX_SIDE:
        raise LoaderError(f"a side of an image in a .beton file is at most {_MAX_SIDE:,} pixels")
    return blob


def _arguments(field: fields.Field) -> bytes:
    """Returns the arguments in a field's descriptor. Only an array has any."""
    if not isinstance(field, fields.Array):
        return b""
    dtype_json = json.dumps(np.dtype(field.dtype).descr).encode()
    padding = [0] * (layout.MAX_ARRAY_AXES - len(field.shape))
    return layout.ARRAY_ARGUMENTS.pack(*field.shape, *padding, len(dtype_json)) + dtype_json
