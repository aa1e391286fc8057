"""The fixed parts of FFCV's .beton file, version 2, which its reader and its writer share.

In order, a file holds a header, a descriptor per field, a row per sample, pages of blobs, and a
table of allocations that lists every blob. A row has a cell per field, which holds either the
value or where its blob is.
"""

import struct

import numpy as np

VERSION = 2
SUFFIXES = (".beton", ".ffcv")
HEADER = struct.Struct("<HHIQQ")
"""Version, field count, page size, sample count, and the offset of the allocations."""
DESCRIPTOR = struct.Struct("<B16s1024s")
"""A field's type, name and arguments."""
MAX_ARRAY_AXES = 32
ARRAY_ARGUMENTS = struct.Struct(f"<{MAX_ARRAY_AXES}QQ")
"""An array's shape, padded with zeros, and the length of its dtype's JSON, which follows."""
ALLOCATION = np.dtype([("sample", "<u8"), ("offset", "<u8"), ("length", "<u8")])

MIN_PAGE_BYTES = 1 << 21
USUAL_PAGE_BYTES = 1 << 23
MAX_PAGE_BYTES = 1 << 31

# The types of field.
FLOAT = 0
INT = 1
IMAGE = 2
BYTES = 3
ARRAY = 4
JSON = 5
TENSOR = 6

# The ways to store an image.
JPEG_MODE = 0
RAW_MODE = 1

_OFFSET = np.dtype([("offset", "<u8")])
_RANGE = np.dtype([("offset", "<u8"), ("length", "<u8")])
CELLS = {
    FLOAT: np.dtype("<f8"),
    INT: np.dtype("<i8"),
    IMAGE: np.dtype([("mode", "u1"), ("width", "<u2"), ("height", "<u2"), ("offset", "<u8")]),
    BYTES: _RANGE,
    ARRAY: _OFFSET,
    JSON: _RANGE,
    TENSOR: _OFFSET,
}
"""The dtype of a cell, by the type of its field."""


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def row_dtype(types: dict[str, int]) -> np.dtype:
    """Returns the dtype of a row, given each field's type. Only cells of 8 bytes are aligned."""
    cells = [CELLS[number] for number in types.values()]
    offsets = []
    end = 0
    row_alignment = 1
    for cell in cells:
        alignment = 8 if cell.itemsize == 8 else 1
        offsets.append(round_up(end, alignment))
        end = offsets[-1] + cell.itemsize
        row_alignment = max(row_alignment, alignment)
    row_bytes = round_up(end, row_alignment)
    return np.dtype(
        {"names": list(types), "formats": cells, "offsets": offsets, "itemsize": row_bytes}
    )


def is_page_size(size_bytes: int) -> bool:
    """Returns whether FFCV allows this page size: a power of two from 2 MiB to 2 GiB."""
    return MIN_PAGE_BYTES <= size_bytes <= MAX_PAGE_BYTES and size_bytes.bit_count() == 1


def is_beton(start: bytes) -> bool:
    """Returns whether a file starts with a plausible header. The format has no magic number."""
    if len(start) < HEADER.size:
        return False
    version, field_count, page_bytes, _, _ = HEADER.unpack_from(start)
    return bool(version == VERSION and field_count and is_page_size(page_bytes))
