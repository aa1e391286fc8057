"""Laying encoded samples out as a record file."""

import json
import struct
import tempfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import xxhash

from loaders import fields
from loaders.errors import LoaderError
from loaders.records import layout
from loaders.records.columns import write_column
from loaders.records.description import Description
from loaders.records.values import encode_text
from loaders.storage.checksum import checksum

_INT64 = struct.Struct("<q")


class RecordWriter:
    """Appends samples to `file`. The index waits in `spool_folder`, so memory stays flat."""

    def __init__(
        self, file: BinaryIO, all_fields: dict[str, fields.Field], spool_folder: str | None
    ) -> None:
        self._file, self._fields = file, all_fields
        self._dtypes = layout.column_dtypes(all_fields)
        self._columns = {
            name: tempfile.SpooledTemporaryFile(1 << 20, dir=spool_folder)  # noqa: SIM115
            for name in self._dtypes
        }
        self.samples = 0
        self._end = file.write(bytes(layout.HEADER_BYTES))
        self._columns[layout.OFFSETS].write(_INT64.pack(self._end))
        self._columns[layout.NAME_OFFSETS].write(_INT64.pack(0))

    def check(self, values: Mapping[str, bytes]) -> None:
        """A record file holds any sample."""

    def add(self, values: Mapping[str, bytes], name: str, position: int) -> None:
        columns = self._columns
        for field in self._fields:
            value = values[field]
            if layout.scalar_column(field) in columns:
                columns[layout.scalar_column(field)].write(value)
            else:
                self._end += self._file.write(value)
                columns[layout.OFFSETS].write(_INT64.pack(self._end))
                columns[layout.CHECKSUMS].write(layout.CHECKSUM.pack(checksum(value)))
        columns[layout.POSITIONS].write(_INT64.pack(position))
        columns[layout.NAMES].write(encode_text(name))
        columns[layout.NAME_OFFSETS].write(_INT64.pack(columns[layout.NAMES].tell()))
        self.samples += 1

    def finish(self, description: Description, **metadata: Any) -> int:
        """Writes the index, the metadata and the header, and gives the file's size."""
        places, hashed = {}, xxhash.xxh3_64()
        for name, content in self._columns.items():
            length = content.tell() // np.dtype(self._dtypes[name]).itemsize
            places[name] = {"offset": self._file.tell(), "length": length}
            content.seek(0)
            write_column(content, self._file, hashed.update)
        metadata |= description.to_json() | {"columns": places, "digest": hashed.hexdigest()}
        text = json.dumps(metadata, separators=(",", ":")).encode()
        if len(text) > layout.MAX_METADATA_BYTES:
            raise LoaderError("The class names take more room than a record file has for them.")
        offset, tag = self._file.tell(), xxhash.xxh3_64_intdigest(text)
        self._file.write(text)
        header = layout.HEADER.pack(
            layout.MAGIC, layout.VERSION, checksum(text), self.samples, offset, len(text), tag
        )
        self._file.seek(0)
        self._file.write(header + layout.CHECKSUM.pack(checksum(header)))
        return offset + len(text)

    def close(self) -> None:
        for content in self._columns.values():
            content.close()
