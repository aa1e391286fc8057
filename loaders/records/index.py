"""A record file's header, metadata and columns. Nothing is trusted until it has been checked."""

import json
from typing import NamedTuple

import numpy as np

from loaders.errors import LoaderError
from loaders.records import layout
from loaders.records.columns import Column, stored_bytes
from loaders.records.description import Description, damaged, parsing, require
from loaders.storage.checksum import checksum
from loaders.storage.locations import File


class Header(NamedTuple):
    stored: bytes
    metadata_checksum: int
    samples: int
    metadata_offset: int
    size_bytes: int
    """Of the whole file."""

    @classmethod
    def parse(cls, stored: bytes, path: object) -> "Header":
        if not stored.startswith(layout.MAGIC):
            raise LoaderError(f"{path} is not a record file. loaders.write makes one.")
        header = stored[: layout.HEADER.size]
        if stored != header + layout.CHECKSUM.pack(checksum(header)):
            raise damaged(path, "its header fails its checksum")
        _, version, expected, samples, offset, length, _ = layout.HEADER.unpack(header)
        if version != layout.VERSION:
            raise LoaderError(
                f"{path} has format version {version}, which needs a newer loader-workbench."
            )
        if length > layout.MAX_METADATA_BYTES:
            raise damaged(path, "its metadata is too long")
        return cls(stored, expected, samples, offset, offset + length)


class Index:
    """Opening takes two reads, however many samples there are."""

    def __init__(self, file: File) -> None:
        size_bytes = file.size_bytes
        header = Header.parse(file.read(0, min(layout.HEADER_BYTES, size_bytes)), file.path)
        if header.size_bytes > size_bytes:
            raise damaged(
                file.path, f"it is cut short, at {size_bytes:,} of {header.size_bytes:,} bytes"
            )
        text = file.read(header.metadata_offset, header.size_bytes - header.metadata_offset)
        if checksum(text) != header.metadata_checksum:
            raise damaged(file.path, "its metadata fails its checksum")

        self.header, self.offset = header, header.metadata_offset
        """`offset` is where the blobs have ended."""
        self.columns: dict[str, Column] = {}
        with parsing(file.path):
            metadata = json.loads(text)
            self.description = Description.from_json(metadata)
            self.skipped = [(int(n), str(a), str(b)) for n, a, b in metadata.get("skipped", ())]
            blob_count = header.samples * len(layout.blob_fields(self.description.fields))
            lengths = {
                layout.OFFSETS: blob_count + 1,
                layout.CHECKSUMS: blob_count,
                layout.NAME_OFFSETS: header.samples + 1,
                layout.NAMES: metadata["columns"][layout.NAMES]["length"],
            }
            for name, dtype in layout.column_dtypes(self.description.fields).items():
                offset, length = (metadata["columns"][name][key] for key in ("offset", "length"))
                require(isinstance(offset, int) and isinstance(length, int), name)
                end = offset + stored_bytes(length * np.dtype(dtype).itemsize)
                require(0 <= offset <= end <= size_bytes, name)
                require(length == lengths.get(name, header.samples), name)
                self.columns[name] = Column(file, offset, length, dtype)
                self.offset = min(self.offset, offset)
