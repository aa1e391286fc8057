import numba
import numpy as np

from loaders.imaging import formats
from loaders.native import address_of
from loaders.storage.extents import RAW_PREFIX_BYTES, with_raw_header, write_raw_header


def test_the_raw_header_is_the_one_that_imaging_reads():
    height, width = 0x01020304, 0x05060708
    raw_size = width << 32 | height
    expected = formats.RAW_HEADER.pack(formats.RAW_MAGIC, height, width, 3)
    assert len(expected) == RAW_PREFIX_BYTES
    assert with_raw_header(b"pixels", raw_size) == expected + b"pixels"

    memory = np.full(RAW_PREFIX_BYTES + 2, 0xFF, np.uint8)
    compiled = numba.njit(lambda target, size: write_raw_header(target, size))
    compiled(address_of(memory) + 1, raw_size)
    assert memory.tobytes() == b"\xff" + expected + b"\xff"
