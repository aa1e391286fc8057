"""The fixed parts of a record file, which the reader and the writer share."""

import struct

from loaders import fields

MAGIC = b"\x89LWREC\r\n"
VERSION = 1
HEADER = struct.Struct("<8sIIQQQQ12x")
"""Magic, version, metadata checksum, sample count, metadata offset and length, and a tag.

A header identifies its file. Among thousands of shards two checksums of 32 bits may be equal, so
the tag is a hash of the metadata with 64 bits.
"""
CHECKSUM = struct.Struct("<I")
HEADER_BYTES = HEADER.size + CHECKSUM.size
MAX_METADATA_BYTES = 1 << 28
CHUNK_BYTES = 1 << 16
"""A column is stored in chunks of this size, each followed by its checksum."""

# The columns that every file has.
OFFSETS = "offsets"
CHECKSUMS = "checksums"
POSITIONS = "positions"
NAME_OFFSETS = "name_offsets"
NAMES = "names"

ENTRY_OFFSETS = "entry_offsets"
"""A column that only files with entry indexes have. Like OFFSETS, it has a range per blob."""
ENTRY_INDEXES = "entry_indexes_offset"
"""The metadata's key for the place in the file from which ENTRY_OFFSETS count."""


def scalar_column(field: str) -> str:
    """Returns the name of the column that holds an int or float field."""
    return f"field/{field}"


def blob_fields(all_fields: dict[str, fields.Field]) -> list[str]:
    """Returns the fields that are stored with the sample, not in the index."""
    return [name for name, field in all_fields.items() if field.kind not in fields.SCALAR_DTYPES]


def column_dtypes(all_fields: dict[str, fields.Field]) -> dict[str, str]:
    """Returns every column's dtype by its name, in the order in which they are stored."""
    fixed = {OFFSETS: "<i8", CHECKSUMS: "<u4", POSITIONS: "<i8", NAME_OFFSETS: "<i8", NAMES: "u1"}
    return fixed | {
        scalar_column(name): fields.SCALAR_DTYPES[field.kind]
        for name, field in all_fields.items()
        if field.kind in fields.SCALAR_DTYPES
    }


def batch_columns(all_fields: dict[str, fields.Field]) -> list[str]:
    """Returns the columns that a batch needs, unless it asks where its samples came from."""
    origin_columns = (POSITIONS, NAME_OFFSETS, NAMES)
    return [name for name in column_dtypes(all_fields) if name not in origin_columns]
