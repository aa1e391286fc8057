"""Laying encoded samples out as a record file."""

import json
import shutil
import struct
import tempfile
from collections.abc import Mapping
from typing import IO, Any, BinaryIO

import numpy as np
import xxhash

from loaders import fields
from loaders.errors import LoaderError
from loaders.records import layout
from loaders.records.columns import write_column
from loaders.records.description import Description
from loaders.records.values import encode_text
from loaders.storage.checksum import checksum

SPOOL_MEMORY_BYTES = 1 << 20
"""A table that grows beyond this moves from memory to a temporary file."""
_INT64 = struct.Struct("<q")


class RecordWriter:
    """Appends samples to `file`. The index waits in `spool_folder`, so memory stays flat."""

    def __init__(
        self, file: BinaryIO, all_fields: dict[str, fields.Field], spool_folder: str | None
    ) -> None:
        self._file = file
        self._fields = all_fields
        self._dtypes = layout.column_dtypes(all_fields) | {layout.ENTRY_OFFSETS: "<i8"}
        self._columns = {name: _spool(spool_folder) for name in self._dtypes}
        self._entry_indexes = _spool(spool_folder)
        self.samples = 0
        self._end = file.write(bytes(layout.HEADER_BYTES))
        self._columns[layout.OFFSETS].write(_INT64.pack(self._end))
        self._columns[layout.NAME_OFFSETS].write(_INT64.pack(0))
        self._columns[layout.ENTRY_OFFSETS].write(_INT64.pack(0))

    def check(self, values: Mapping[str, bytes]) -> None:
        """Does nothing, since a record file can hold any sample."""

    def add(
        self,
        values: Mapping[str, bytes],
        name: str,
        position: int,
        entry_indexes: Mapping[str, bytes] = {},
    ) -> None:
        """Appends a sample, given its encoded values and its name and index in its source.

        `entry_indexes` has those of its JPEGs, by field.
        """
        columns = self._columns
        for field in self._fields:
            value = values[field]
            if layout.scalar_column(field) in columns:
                columns[layout.scalar_column(field)].write(value)
            else:
                self._end += self._file.write(value)
                columns[layout.OFFSETS].write(_INT64.pack(self._end))
                columns[layout.CHECKSUMS].write(layout.CHECKSUM.pack(checksum(value)))
                self._entry_indexes.write(entry_indexes.get(field, b""))
                columns[layout.ENTRY_OFFSETS].write(_INT64.pack(self._entry_indexes.tell()))
        columns[layout.POSITIONS].write(_INT64.pack(position))
        columns[layout.NAMES].write(encode_text(name))
        columns[layout.NAME_OFFSETS].write(_INT64.pack(columns[layout.NAMES].tell()))
        self.samples += 1

    def finish(self, description: Description, **metadata: Any) -> int:
        """Writes the index, the metadata and the header, and returns the file's size in bytes.

        Keywords become further keys of the metadata.
        """
        metadata |= description.to_json() | self._write_entry_indexes() | self._write_index()
        text = json.dumps(metadata, separators=(",", ":")).encode()
        if len(text) > layout.MAX_METADATA_BYTES:
            raise LoaderError("The class names take more room than a record file has for them.")
        offset = self._file.tell()
        tag = xxhash.xxh3_64_intdigest(text)
        self._file.write(text)
        header = layout.HEADER.pack(
            layout.MAGIC, layout.VERSION, checksum(text), self.samples, offset, len(text), tag
        )
        self._file.seek(0)
        self._file.write(header + layout.CHECKSUM.pack(checksum(header)))
        return offset + len(text)

    def _write_entry_indexes(self) -> dict[str, Any]:
        """Writes the entry indexes, if there are any, and returns the metadata's key for them."""
        if not self._entry_indexes.tell():
            self._columns.pop(layout.ENTRY_OFFSETS).close()
            return {}
        self._entry_indexes.seek(0)
        shutil.copyfileobj(self._entry_indexes, self._file)
        return {layout.ENTRY_INDEXES: self._end}

    def _write_index(self) -> dict[str, Any]:
        """Writes the columns, and returns the keys of the metadata that describe them."""
        ranges = {}
        hashed = xxhash.xxh3_64()
        for name, content in self._columns.items():
            length = content.tell() // np.dtype(self._dtypes[name]).itemsize
            ranges[name] = {"offset": self._file.tell(), "length": length}
            content.seek(0)
            write_column(content, self._file, hashed.update)
        return {"columns": ranges, "digest": hashed.hexdigest()}

    def close(self) -> None:
        for content in (*self._columns.values(), self._entry_indexes):
            content.close()


def _spool(folder: str | None) -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(SPOOL_MEMORY_BYTES, dir=folder)
