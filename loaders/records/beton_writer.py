"""Laying encoded samples out as a .beton file that FFCV reads."""

import functools
import json
import shutil
import tempfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.records import beton_layout as layout

_TYPES = {
    fields.Float: layout.FLOAT,
    fields.Int: layout.INT,
    fields.Bytes: layout.BYTES,
    fields.Json: layout.JSON,
}
_MOST_NAME_BYTES, _MOST_SIDE = 16, 65_535


def _type_of(name: str, field: fields.Field) -> int:
    if not (name.isascii() and 0 < len(name) <= _MOST_NAME_BYTES):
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


class BetonWriter:
    """Pages start after room for the rows of `most_samples`. The tables wait in `spool_folder`."""

    def __init__(
        self,
        file: BinaryIO,
        all_fields: dict[str, fields.Field],
        spool_folder: str | None,
        most_samples: int,
        page_bytes: int,
    ) -> None:
        self._file, self._fields, self._page_bytes = file, all_fields, page_bytes
        self._types = {name: _type_of(name, field) for name, field in all_fields.items()}
        self._row = layout.row_dtype(self._types)
        spool = functools.partial(tempfile.SpooledTemporaryFile, 1 << 20, dir=spool_folder)
        self._rows, self._allocations = spool(), spool()
        self._table = layout.HEADER.size + len(all_fields) * layout.DESCRIPTOR.size
        self._end, self.samples = self._table + most_samples * self._row.itemsize, 0
        self._turn_page()

    def _turn_page(self) -> None:
        self._end = self._file.seek(self._end + -self._end % self._page_bytes)

    def check(self, values: Mapping[str, bytes]) -> None:
        """Refuses a sample that the format cannot hold. Any thread may call it."""
        size_bytes = sum(len(self._blob(name, value)[0]) + 1 for name, value in values.items())
        if size_bytes > self._page_bytes:
            raise LoaderError(
                f"it takes {size_bytes:,} bytes, and a .beton page has {self._page_bytes:,}"
            )

    def _blob(self, name: str, value: bytes) -> tuple[bytes, tuple[int, ...]]:
        """With what comes before the offset in its cell."""
        field: Any = self._fields[name]
        if self._types[name] != layout.IMAGE:
            return value + b"\0" * (self._types[name] == layout.JSON), ()
        if value.startswith(formats.RAW_MAGIC):
            _, height, width, channels = formats.RAW_HEADER.unpack_from(value)
            pixels = np.frombuffer(value, np.uint8, offset=formats.RAW_HEADER.size)
            mode, value = layout.RAW_MODE, (pixels if channels == 3 else pixels.repeat(3)).tobytes()
        else:
            image = formats.open_image(value)
            if (
                image.format != "JPEG"
                or image.mode == "CMYK"
                or (field.upright and formats.orientation(image) > 1)
            ):
                raise LoaderError(
                    "a .beton file can keep only RGB and grey JPEGs that need no turning. Use "
                    "write_mode='jpg'"
                )
            mode, (width, height) = layout.JPEG_MODE, image.size
        if max(height, width) > _MOST_SIDE:
            raise LoaderError(f"a side of an image in a .beton file is at most {_MOST_SIDE:,}")
        return value, (mode, width, height)

    def add(self, values: Mapping[str, bytes], name: str, position: int) -> None:
        row = np.zeros(1, self._row)
        blobs = {
            field: self._blob(field, values[field])
            for field, number in self._types.items()
            if number > layout.INT
        }
        if (
            sum(len(blob) + 1 for blob, _ in blobs.values())
            > self._page_bytes - self._end % self._page_bytes
        ):
            self._turn_page()
        for field, number in self._types.items():
            if field not in blobs:
                row[field] = np.frombuffer(values[field], layout.CELLS[number])
                continue
            blob, before = blobs[field]
            row[field] = (
                *before,
                self._end,
                *[len(blob)] * (number in (layout.BYTES, layout.JSON)),
            )
            self._allocations.write(
                np.array((self.samples, self._end, len(blob)), layout.ALLOCATION).tobytes()
            )
            self._end += self._file.write(blob or b"\0")  # FFCV finds a length by the offset.
        self._rows.write(row.tobytes())
        self.samples += 1

    def finish(self, *_: Any, **__: Any) -> int:
        """The format has no place for class names, sample names or settings."""
        self._turn_page()
        for spool in (self._rows, self._allocations):
            spool.seek(0)
        shutil.copyfileobj(self._allocations, self._file)
        size_bytes = self._file.truncate()
        self._file.seek(0)
        self._file.write(
            layout.HEADER.pack(
                layout.VERSION, len(self._types), self._page_bytes, self.samples, self._end
            )
        )
        for name, field in self._fields.items():
            self._file.write(
                layout.DESCRIPTOR.pack(self._types[name], name.encode(), _arguments(field))
            )
        shutil.copyfileobj(self._rows, self._file)
        return size_bytes

    def close(self) -> None:
        self._rows.close()
        self._allocations.close()


def _arguments(field: fields.Field) -> bytes:
    if not isinstance(field, fields.Array):
        return b""
    text = json.dumps(np.dtype(field.dtype).descr).encode()
    return (
        layout.ARRAY_ARGUMENTS.pack(*field.shape, *[0] * (32 - len(field.shape)), len(text)) + text
    )
