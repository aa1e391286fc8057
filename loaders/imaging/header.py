"""What kernels need to know of a stored image before they decode it.

The bytes are untrusted. Whatever is not plainly understood here is FOREIGN, and goes to Pillow.
"""

from loaders.imaging.formats import JPEG_PIXELS_PER_BYTE, MAX_PIXELS, RAW_HEADER, RAW_MAGIC
from loaders.native import Struct, int_struct, kernel, load_u8, load_u16, load_u32

FOREIGN = 0
RAW = 1
JPEG = 2

HEADER = int_struct(
    "format address length height width channels orientation "
    "frame scan interval mcu_height mcu_width is_planar is_one_scan"
)
"""The struct that describes a stored image.

Sizes are as stored, before any EXIF turn. For RAW, `address` is that of the first pixel.
For JPEG, `frame` is the offset of the frame's height and `scan` that of the coded data.
`interval` is the MCUs per restart interval if the data can be entered there, else 0.
`is_planar` marks YCbCr with chroma at full or half size.
"""

_RAW_MAGIC = int.from_bytes(RAW_MAGIC, "little")
_RAW_HEADER_BYTES = RAW_HEADER.size
_EXIF = int.from_bytes(b"Exif", "little")
_ADOBE = int.from_bytes(b"Adob", "little")

# JPEG markers.
_BASELINE = 0xC0
_EXTENDED = 0xC1
_PROGRESSIVE = 0xC2
HUFFMAN_TABLES = 0xC4
FIRST_RESTART = 0xD0
END_OF_IMAGE = 0xD9
_SCAN = 0xDA
QUANTISATION_TABLES = 0xDB
_RESTART_INTERVAL = 0xDD
_APP0 = 0xE0
_APP1 = 0xE1
_APP14 = 0xEE
_APP15 = 0xEF
_COMMENT = 0xFE

# In EXIF: the orientation's tag, and the type of a 16-bit value.
_ORIENTATION_TAG = 0x0112
_SHORT = 3


@kernel
def read_header(address: int, length: int, header: Struct) -> None:
    """Fills `header` from the start of a stored image."""
    header.format, header.address, header.length, header.orientation = FOREIGN, address, length, 1
    if length > _RAW_HEADER_BYTES and load_u32(address) == _RAW_MAGIC:
        height, width = load_u32(address + 4), load_u32(address + 8)
        channels = load_u32(address + 12)
        fits = max(height, width) <= MAX_PIXELS and height * width <= MAX_PIXELS and channels <= 4
        if fits and height * width * channels == length - _RAW_HEADER_BYTES:
            describe_raw(header, address + _RAW_HEADER_BYTES, height, width, channels)
    elif length > 4 and _uint_at(address, 2, True) == 0xFFD8 and _read_jpeg(header):
        header.format = JPEG


@kernel
def describe_raw(header: Struct, address: int, height: int, width: int, channels: int) -> None:
    """Makes `header` describe raw pixels at `address`. Its orientation is left as it is."""
    header.format, header.address = RAW, address
    header.height, header.width, header.channels = height, width, channels


@kernel
def is_complete(header: Struct) -> bool:
    """Whether the JPEG's last bytes are its end marker."""
    return bool(load_u16(header.address + header.length - 2) == END_OF_IMAGE << 8 | 0xFF)


@kernel
def _uint_at(address: int, size: int, is_big_endian: bool) -> int:
    value = 0
    for i in range(size):
        value = value << 8 | load_u8(address + (i if is_big_endian else size - 1 - i))
    return value


@kernel
def _read_jpeg(header: Struct) -> bool:
    """Reads a JPEG's segments up to its first scan, and tells whether kernels can decode it."""
    header.frame, header.interval = 0, 0
    offset, is_sequential, is_rgb, has_exif = 2, False, False, False
    tables = 0  # Bits 0 to 3 for quantisation, 4 to 7 for DC Huffman, and 8 to 11 for AC.
    while offset + 4 <= header.length and load_u8(header.address + offset) == 0xFF:
        marker, body = load_u8(header.address + offset + 1), header.address + offset + 4
        size = _uint_at(body - 2, 2, True) - 2
        offset += 4 + size
        if size < 0 or offset > header.length:
            return False
        if marker == _SCAN:
            if not header.frame or size < 1:
                return False
            header.scan = offset
            header.is_planar &= not is_rgb
            header.is_one_scan = is_sequential and load_u8(body) == header.channels
            if not header.is_one_scan:
                header.interval = 0
            # Without tables of its own, an image would be decoded with the last one's.
            return _tables_used(header, body, size, is_sequential) & ~tables == 0
        if _BASELINE <= marker <= _PROGRESSIVE:
            if header.frame or not _read_frame(header, body, size):
                return False
            is_sequential = marker <= _EXTENDED
        elif marker == _RESTART_INTERVAL and size == 2:
            header.interval = _uint_at(body, 2, True)
        elif marker == _APP1 and size >= 6 and load_u32(body) == _EXIF and not has_exif:
            header.orientation, has_exif = _exif_orientation(body + 6, size - 6), True
        elif marker == _APP14 and size >= 12 and load_u32(body) == _ADOBE:
            is_rgb = load_u8(body + 11) != 1
        elif marker in (HUFFMAN_TABLES, QUANTISATION_TABLES):
            tables |= _tables_defined(body, size, marker == HUFFMAN_TABLES)
        elif not (_APP0 <= marker <= _APP15 or marker == _COMMENT):
            return False
    return False


@kernel
def _tables_defined(body: int, size: int, is_huffman: bool) -> int:
    """The tables that a segment defines, as bits in the order of `_read_jpeg`."""
    tables, offset = 0, 0
    while offset + 17 <= size:
        kind, number = load_u8(body + offset) >> 4 & 1, load_u8(body + offset) & 3
        tables |= 1 << (number + (4 + 4 * kind if is_huffman else 0))
        length = 16 if is_huffman else 64 << kind
        for n in range(16 * is_huffman):
            length += load_u8(body + offset + 1 + n)
        offset += 1 + length
    return tables


@kernel
def _tables_used(header: Struct, scan: int, size: int, is_sequential: bool) -> int:
    """The tables that the frame and its first scan refer to, as bits in the same order."""
    tables = 0
    for n in range(header.channels):
        tables |= 1 << (load_u8(header.address + header.frame + 7 + 3 * n) & 3)
    for n in range(min(load_u8(scan), (size - 1) // 2) * is_sequential):
        selectors = load_u8(scan + 2 + 2 * n)
        tables |= 16 << (selectors >> 4 & 3) | 256 << (selectors & 3)
    return tables


@kernel
def _read_frame(header: Struct, body: int, size: int) -> bool:
    """Reads the size and subsampling, and tells whether this is plausible 8-bit grey or colour."""
    if (size != 9 and size != 15) or load_u8(body) != 8 or size != 6 + 3 * load_u8(body + 5):
        return False
    header.frame, header.channels = body + 1 - header.address, load_u8(body + 5)
    header.height, header.width = _uint_at(body + 1, 2, True), _uint_at(body + 3, 2, True)
    header.mcu_height, header.mcu_width, header.is_planar = 8, 8, False
    if header.channels == 3:
        luma, blue, red = load_u8(body + 7), load_u8(body + 10), load_u8(body + 13)
        header.mcu_height = 8 * max(luma & 15, blue & 15, red & 15, 1)
        header.mcu_width = 8 * max(luma >> 4, blue >> 4, red >> 4, 1)
        is_halved_at_most = max(header.mcu_height, header.mcu_width) <= 16
        is_named_rgb = load_u8(body + 6) == ord("R")
        header.is_planar = blue == red == 0x11 and is_halved_at_most and not is_named_rgb
    return bool(
        0 < header.height * header.width <= min(JPEG_PIXELS_PER_BYTE * header.length, MAX_PIXELS)
    )


@kernel
def _exif_orientation(tiff: int, size: int) -> int:
    """The orientation in the EXIF data at `tiff`, or 1 if there is no valid one."""
    if size < 8:
        return 1
    is_big_endian = load_u8(tiff) == ord("M")
    directory = _uint_at(tiff + 4, 4, is_big_endian)
    if directory + 2 > size:
        return 1
    for n in range(min(_uint_at(tiff + directory, 2, is_big_endian), (size - directory - 2) // 12)):
        entry = tiff + directory + 2 + 12 * n
        if _uint_at(entry, 2, is_big_endian) == _ORIENTATION_TAG:
            is_short = _uint_at(entry + 2, 2, is_big_endian) == _SHORT
            value = _uint_at(entry + 8, 2 if is_short else 4, is_big_endian)
            return value if 1 <= value <= 8 else 1
    return 1
