"""The fixed parts of a record file, which the reader and the writer share."""

import struct

from loaders import fields

MAGIC = b"\x89LWREC\r\n"
VERSION = 1
HEADER = struct.Struct("<8sIIQQQQ12x")
"""Magic, version, metadata checksum, sample count, metadata offset and length, and a tag.

Headers stand for their files, and among thousands of shards two checksums of 32 bits may be equal.
The tag has 64.
"""
CHECKSUM = struct.Struct("<I")
HEADER_BYTES = HEADER.size + CHECKSUM.size
MAX_METADATA_BYTES = 1 << 28
BLOCK_BYTES = 1 << 16

OFFSETS, CHECKSUMS, POSITIONS = "offsets", "checksums", "positions"
NAME_OFFSETS, NAMES = "name_offsets", "names"


def scalar_column(field: str) -> str:
    return f"field/{field}"


def blob_fields(all_fields: dict[str, fields.Field]) -> list[str]:
    """The fields that are stored with the sample, not in the index."""
    return [name for name, field in all_fields.items() if field.kind not in fields.SCALAR_DTYPES]


def column_dtypes(all_fields: dict[str, fields.Field]) -> dict[str, str]:
    fixed = {OFFSETS: "<i8", CHECKSUMS: "<u4", POSITIONS: "<i8", NAME_OFFSETS: "<i8", NAMES: "u1"}
    return fixed | {
        scalar_column(name): fields.SCALAR_DTYPES[field.kind]
        for name, field in all_fields.items()
        if field.kind in fields.SCALAR_DTYPES
    }


def loaded_columns(all_fields: dict[str, fields.Field]) -> list[str]:
    """Those that a batch needs, unless it asks where its samples came from."""
    return [n for n in column_dtypes(all_fields) if n not in (POSITIONS, NAME_OFFSETS, NAMES)]
