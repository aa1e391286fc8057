"""A record file's header, metadata and columns. Nothing is trusted until it has been checked."""

import json
from typing import Any, NamedTuple

import numpy as np

from loaders.errors import LoaderError
from loaders.records import layout
from loaders.records.columns import Column, stored_bytes
from loaders.records.description import Description, damage_error, reporting_bad_metadata, require
from loaders.storage.checksum import checksum
from loaders.storage.locations import File


class Header(NamedTuple):
    """A record file's header, both as stored and parsed."""

    stored: bytes
    metadata_checksum: int
    samples: int
    metadata_offset: int
    size_bytes: int
    """The size of the whole file, which ends with its metadata."""

    @classmethod
    def parse(cls, stored: bytes, path: object) -> "Header":
        """Checks and parses a header. `path` is what errors call its file."""
        if not stored.startswith(layout.MAGIC):
            raise LoaderError(f"{path} is not a record file. loaders.write makes one.")
        header = stored[: layout.HEADER.size]
        if stored != header + layout.CHECKSUM.pack(checksum(header)):
            raise damage_error(path, "its header fails its checksum")
        _, version, metadata_checksum, samples, offset, length, _ = layout.HEADER.unpack(header)
        if version != layout.VERSION:
            raise LoaderError(
                f"{path} has format version {version}, which needs a newer loader-workbench."
            )
        if length > layout.MAX_METADATA_BYTES:
            raise damage_error(path, "its metadata is too long")
        return cls(
            stored=stored,
            metadata_checksum=metadata_checksum,
            samples=samples,
            metadata_offset=offset,
            size_bytes=offset + length,
        )


class Index:
    """All of a record file but its blobs. Opening takes two reads, however many samples it has."""

    def __init__(self, file: File) -> None:
        start = file.read(0, min(layout.HEADER_BYTES, file.size_bytes))
        self.header = Header.parse(start, file.path)
        self.offset = self.header.metadata_offset
        """Where the blobs and their entry indexes end, and the index begins."""
        self.columns: dict[str, Column] = {}
        text = self._read_metadata(file)
        with reporting_bad_metadata(file.path):
            metadata = json.loads(text)
            self.description = Description.from_json(metadata)
            self.skipped = [
                (int(index), str(name), str(reason))
                for index, name, reason in metadata.get("skipped", ())
            ]
            """The source's samples that were left out. Only a shard lists them."""
            self._open_columns(file, metadata["columns"])
            self.entry_indexes_offset = metadata.get(layout.ENTRY_INDEXES, 0)
            require(isinstance(self.entry_indexes_offset, int), layout.ENTRY_INDEXES)
            require(0 <= self.entry_indexes_offset <= file.size_bytes, layout.ENTRY_INDEXES)

    def _read_metadata(self, file: File) -> bytes:
        start = self.header.metadata_offset
        end = self.header.size_bytes
        if end > file.size_bytes:
            how = f"it is cut short, at {file.size_bytes:,} of {end:,} bytes"
            raise damage_error(file.path, how)
        text = file.read(start, end - start)
        if checksum(text) != self.header.metadata_checksum:
            raise damage_error(file.path, "its metadata fails its checksum")
        return text

    def _open_columns(self, file: File, ranges: dict[str, Any]) -> None:
        """Checks that each column is inside the file and of the right length, and opens it."""
        samples = self.header.samples
        blob_count = samples * len(layout.blob_fields(self.description.fields))
        expected_lengths = {
            layout.OFFSETS: blob_count + 1,
            layout.ENTRY_OFFSETS: blob_count + 1,
            layout.CHECKSUMS: blob_count,
            layout.NAME_OFFSETS: samples + 1,
            layout.NAMES: ranges[layout.NAMES]["length"],  # It may have any length.
        }
        dtypes = layout.column_dtypes(self.description.fields)
        if layout.ENTRY_OFFSETS in ranges:
            dtypes[layout.ENTRY_OFFSETS] = "<i8"
        for name, dtype in dtypes.items():
            offset = ranges[name]["offset"]
            length = ranges[name]["length"]
            require(isinstance(offset, int) and isinstance(length, int), name)
            end = offset + stored_bytes(length * np.dtype(dtype).itemsize)
            require(0 <= offset <= end <= file.size_bytes, name)
            require(length == expected_lengths.get(name, samples), name)
            self.columns[name] = Column(file, offset, length, dtype)
            self.offset = min(self.offset, offset)
