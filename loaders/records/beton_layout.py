"""The fixed parts of FFCV's .beton file, version 2, which its reader and its writer share.

In order, a file holds a header, a descriptor per field, a row per sample, pages of blobs, and a
table of allocations that lists every blob. A row has a cell per field, which holds either the
value or where its blob is.
"""

import dataclasses
import json
import struct
from collections.abc import Callable, Mapping

import numpy as np

from loaders import fields

VERSION = 2
SUFFIXES = (".beton", ".ffcv")
HEADER = struct.Struct("<HHIQQ")
"""Version, field count, page size, sample count, and the offset of the allocations."""
ARGUMENT_BYTES = 1024
DESCRIPTOR = struct.Struct(f"<B16s{ARGUMENT_BYTES}s")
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
CUSTOM = 255

# The ways to store an image.
JPEG_MODE = 0
RAW_MODE = 1

Malloc = Callable[[int], tuple[int, np.ndarray]]
"""A function that reserves so many bytes of the file, and gives their offset and a buffer."""


@dataclasses.dataclass(frozen=True)
class Custom(fields.Field):
    """A field whose cells and blobs only the user's code understands."""

    kind = "custom"
    cell: np.dtype
    arguments: bytes = dataclasses.field(default=b"", repr=False)


@dataclasses.dataclass(frozen=True)
class CustomValue:
    """A value of a Custom field. Its bytes may hold offsets, so it is encoded as it is placed."""

    encode: Callable[[np.ndarray, Malloc], None] = dataclasses.field(repr=False)
    """Fills in an array of one cell, and the buffers that it reserves."""


TYPES: dict[type[fields.Field], int] = {
    fields.Float: FLOAT,
    fields.Int: INT,
    fields.Image: IMAGE,
    fields.Bytes: BYTES,
    fields.Array: ARRAY,
    fields.Json: JSON,
    Custom: CUSTOM,
}
_RANGE = np.dtype([("offset", "<u8"), ("length", "<u8")])
CELLS: dict[int, np.dtype] = {
    FLOAT: np.dtype("<f8"),
    INT: np.dtype("<i8"),
    IMAGE: np.dtype([("mode", "u1"), ("width", "<u2"), ("height", "<u2"), ("offset", "<u8")]),
    BYTES: _RANGE,
    ARRAY: np.dtype([("offset", "<u8")], align=True),
    JSON: _RANGE,
}
"""The dtype of a cell, by the type of its field. Only those of 8 bytes are aligned in a row."""


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def renamed(dtype: np.dtype, **new_names: str) -> np.dtype:
    """Returns one of the packed dtypes above, under the names that FFCV's API shows to users."""
    return np.dtype([(new_names.get(name, name), dtype[name]) for name in dtype.names or ()])


def row_dtype(all_fields: Mapping[str, fields.Field]) -> np.dtype:
    """Returns the dtype of a row, in which each cell has its own alignment."""
    cells = [
        (name, field.cell if isinstance(field, Custom) else CELLS[TYPES[type(field)]])
        for name, field in all_fields.items()
    ]
    return np.dtype(cells, align=True)


def arguments_of(field: fields.Field) -> bytes:
    """Returns the arguments in a field's descriptor, without the zeros that pad them."""
    if isinstance(field, Custom):
        return field.arguments
    if not isinstance(field, fields.Array):
        return b""
    dtype_json = json.dumps(np.dtype(field.dtype).descr).encode()
    padding = [0] * (MAX_ARRAY_AXES - len(field.shape))
    return ARRAY_ARGUMENTS.pack(*field.shape, *padding, len(dtype_json)) + dtype_json


def parse_array_arguments(arguments: bytes) -> tuple[str, tuple[int, ...]]:
    """Returns the dtype and the shape in the descriptor of an array or a tensor."""
    *shape, dtype_length = ARRAY_ARGUMENTS.unpack_from(arguments)
    while shape and not shape[-1]:
        shape.pop()
    [(_, dtype)] = json.loads(arguments[ARRAY_ARGUMENTS.size :][:dtype_length])
    return dtype, tuple(shape)


def is_page_size(size_bytes: int) -> bool:
    """Returns whether FFCV allows this page size: a power of two from 2 MiB to 2 GiB."""
    return MIN_PAGE_BYTES <= size_bytes <= MAX_PAGE_BYTES and size_bytes.bit_count() == 1


def is_beton(start: bytes) -> bool:
    """Returns whether a file starts with a plausible header. The format has no magic number."""
    if len(start) < HEADER.size:
        return False
    version, field_count, page_bytes, _, _ = HEADER.unpack_from(start)
    return bool(version == VERSION and field_count and is_page_size(page_bytes))
