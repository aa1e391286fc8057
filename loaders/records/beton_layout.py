"""The fixed parts of FFCV's .beton file, version 2, which its reader and its writer share."""

import struct

import numpy as np

VERSION = 2
HEADER = struct.Struct("<HHIQQ")
"""Version, field count, page size, sample count, and the offset of the allocations."""
DESCRIPTOR = struct.Struct("<B16s1024s")
"""Type, name and arguments."""
ARRAY_ARGUMENTS = struct.Struct("<32QQ")
"""The shape, and the length of the dtype's JSON, which follows."""
ALLOCATION = np.dtype([("sample", "<u8"), ("offset", "<u8"), ("length", "<u8")])
FLOAT, INT, IMAGE, BYTES, ARRAY, JSON, TENSOR = range(7)
JPEG_MODE, RAW_MODE = 0, 1
SMALLEST_PAGE_BYTES, USUAL_PAGE_BYTES, LARGEST_PAGE_BYTES = 1 << 21, 1 << 23, 1 << 31
SUFFIXES = (".beton", ".ffcv")

_PLACE = np.dtype([("offset", "<u8")])
_RANGE = np.dtype([("offset", "<u8"), ("length", "<u8")])
_PICTURE = np.dtype([("mode", "u1"), ("width", "<u2"), ("height", "<u2"), ("offset", "<u8")])
CELLS = {
    FLOAT: np.dtype("<f8"),
    INT: np.dtype("<i8"),
    IMAGE: _PICTURE,
    BYTES: _RANGE,
    ARRAY: _PLACE,
    JSON: _RANGE,
    TENSOR: _PLACE,
}


def row_dtype(types: dict[str, int]) -> np.dtype:
    """Cells of 8 bytes are aligned, and the others are not."""
    offsets, end, widest = [], 0, 1
    for cell in map(CELLS.__getitem__, types.values()):
        alignment = 8 if cell.itemsize == 8 else 1
        offsets.append(end + -end % alignment)
        end, widest = offsets[-1] + cell.itemsize, max(widest, alignment)
    formats = [CELLS[number] for number in types.values()]
    return np.dtype(
        {
            "names": list(types),
            "formats": formats,
            "offsets": offsets,
            "itemsize": end + -end % widest,
        }
    )


def is_page_size(size_bytes: int) -> bool:
    return SMALLEST_PAGE_BYTES <= size_bytes <= LARGEST_PAGE_BYTES and size_bytes.bit_count() == 1


def is_beton(start: bytes) -> bool:
    """It has no magic number."""
    if len(start) < HEADER.size:
        return False
    version, field_count, page_bytes, _, _ = HEADER.unpack_from(start)
    return bool(version == VERSION and field_count and is_page_size(page_bytes))
