"""Laying encoded samples out as a .beton file that FFCV reads."""

import functools
import shutil
import tempfile
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.records import beton_layout as layout
from loaders.records.description import Description
from loaders.records.writer import SPOOL_MEMORY_BYTES

_MAX_NAME_BYTES = 16
_MAX_SIDE = 65_535


class Blob(NamedTuple):
    """A value as a .beton file stores it."""

    data: bytes
    image_cell: tuple[int, ...] = ()
    """An image's mode, width and height, which come before the offset in its cell."""


class _PageFullError(MemoryError):
    """A sample's blobs do not fit in what is left of the page."""


class _PlacedSample:
    """A sample's row, and its blobs with their offsets, which run up to `end`."""

    def __init__(self, row: np.ndarray, start: int, page_end: int) -> None:
        self.row = row
        self.blobs: list[tuple[int, Any]] = []
        self.end = start
        self._page_end = page_end

    def add_blob(self, data: bytes | np.ndarray) -> int:
        """Places a blob after the others, and returns its offset."""
        offset = self.end
        # FFCV finds a blob's length by its offset, so even an empty one needs an offset of its own.
        self.end += max(len(data), 1)
        if self.end > self._page_end:
            raise _PageFullError
        self.blobs.append((offset, data))
        return offset

    def add_custom(self, field: str, value: layout.CustomValue, sample_name: str) -> None:
        """Lets the user's code fill in a cell, and place its blobs."""
        try:
            value.encode(self.row[field], self._malloc)
        except _PageFullError:
            raise
        except Exception as error:
            raise LoaderError(
                f"Sample {sample_name}: encoding the field {field!r} raised {error!r:.600}"
            ) from error

    def _malloc(self, size_bytes: int) -> tuple[int, np.ndarray]:
        buffer = np.zeros(size_bytes, np.uint8)
        return self.add_blob(buffer), buffer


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
        self._row = layout.row_dtype(all_fields)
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
        known = [name for name in values if self._types[name] != layout.CUSTOM]
        # Each blob gets a spare byte, as it may be empty.
        size_bytes = sum(len(self._blob(name, values[name]).data) + 1 for name in known)
        if size_bytes > self._page_bytes:
            raise LoaderError(
                f"it takes {size_bytes:,} bytes, and a .beton page has {self._page_bytes:,}"
            )

    def _blob(self, name: str, value: bytes) -> Blob:
        field = self._fields[name]
        if isinstance(field, fields.Image):
            return image_blob(value, field)
        if isinstance(field, fields.Json):
            return Blob(value + b"\0")
        return Blob(value)

    def add(self, values: Mapping[str, Any], name: str, position: int, _: object) -> None:
        """Appends a sample. All of its blobs go on one page. The format has no entry indexes."""
        try:
            placed = self._place(values, name)
        except _PageFullError:
            self._start_page()
            try:
                placed = self._place(values, name)
            except _PageFullError:
                raise LoaderError(
                    f"Sample {name} does not fit in a page of {self._page_bytes:,} bytes. Give a "
                    "larger page_size."
                ) from None
        for offset, data in placed.blobs:
            allocation = np.array((self.samples, offset, len(data)), layout.ALLOCATION)
            self._allocations.write(allocation.tobytes())
            self._file.write(data if len(data) else b"\0")
        self._end = placed.end
        self._rows.write(placed.row.tobytes())
        self.samples += 1

    def _place(self, values: Mapping[str, Any], name: str) -> _PlacedSample:
        """Lays a sample out in what is left of this page, and writes nothing yet."""
        page_end = layout.round_up(self._end + 1, self._page_bytes)
        placed = _PlacedSample(np.zeros(1, self._row), self._end, page_end)
        for field, number in self._types.items():
            value = values[field]
            if number == layout.CUSTOM:
                placed.add_custom(field, value, name)
            elif number in (layout.FLOAT, layout.INT):
                placed.row[field] = np.frombuffer(value, layout.CELLS[number])
            else:
                blob = self._blob(field, value)
                cell = (*blob.image_cell, placed.add_blob(blob.data))
                has_length = number in (layout.BYTES, layout.JSON)
                placed.row[field] = (*cell, len(blob.data)) if has_length else cell
        return placed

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
            arguments = layout.arguments_of(field)
            self._file.write(layout.DESCRIPTOR.pack(self._types[name], name.encode(), arguments))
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
    is_not_rgb = isinstance(field, fields.Image) and field.channels != 3
    has_no_fixed_shape = isinstance(field, fields.Array) and not (field.shape and all(field.shape))
    if is_not_rgb or has_no_fixed_shape or type(field) not in layout.TYPES:
        raise LoaderError(
            f"A .beton file cannot hold the field {name!r}, which is {field}. It takes Image(3), "
            "Int, Float, Bytes, Json, and arrays of a fixed shape."
        )
    return layout.TYPES[type(field)]


def image_blob(value: bytes, field: fields.Image) -> Blob:
    """Converts an image from a record file's form. Raw pixels lose their header, and become RGB."""
    if value.startswith(formats.RAW_MAGIC):
        _, height, width, channels = formats.RAW_HEADER.unpack_from(value)
        pixels = np.frombuffer(value, np.uint8, offset=formats.RAW_HEADER.size)
        rgb = pixels if channels == 3 else pixels.repeat(3)
        blob = Blob(rgb.tobytes(), (layout.RAW_MODE, width, height))
    else:
        image = formats.open_image(value)
        is_plain_jpeg = image.format == "JPEG" and image.mode != "CMYK"
        if not is_plain_jpeg or (field.upright and formats.orientation(image) > 1):
            raise LoaderError(
                "a .beton file can keep only RGB and grey JPEGs that need no turning. Use "
                "write_mode='jpg'"
            )
        width, height = image.size
        blob = Blob(value, (layout.JPEG_MODE, width, height))
    if max(height, width) > _MAX_SIDE:
        raise LoaderError(f"a side of an image in a .beton file is at most {_MAX_SIDE:,} pixels")
    return blob
