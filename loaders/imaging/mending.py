"""Mending image files whose pixels are whole, and which Pillow would refuse for another fault.

Pillow's own cure is a setting of the whole process, and it lets truncated pictures through too.
"""

import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

import simplejpeg
from PIL import JpegImagePlugin

PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"tRNS", b"eXIf", b"acTL", b"fcTL", b"fdAT")
"""The optional chunks that bear on the picture."""
_PNG_EXIF_TEXT = b"tEXtexif\0"

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_END_MARKER = b"\xff\xd9"
_VIDEO_START = re.compile(rb"\x00\x00\x00.ftyp", re.DOTALL)
_MAX_CODED_ZEROS = 2
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
_TEMPORARY = 0x01
_SCAN = 0xDA
_APPLICATION_SEGMENTS = range(0xE0, 0xF0)
_NEEDED_SEGMENTS = {b"JFIF": 14, b"Exif": 6, b"Adobe": 12}
"""The application segments that bear on the picture, and the fewest bytes that each has."""


def open_jpeg(data: bytes) -> JpegImagePlugin.JpegImageFile:
    """Opens a JPEG, even if it has damaged metadata or no end marker."""
    try:
        return _Jpeg(data)
    except SyntaxError:
        return _Jpeg(_without_jpeg_metadata(data))


class _Jpeg(JpegImagePlugin.JpegImageFile):
    """A JPEG that gets its end marker once its pixels are wanted, so that opening stays cheap."""

    def __init__(self, data: bytes) -> None:
        self._unended = None if data.endswith(_END_MARKER) else data
        super().__init__(io.BytesIO(data))

    def load(self) -> Any:
        data, self._unended = self._unended, None
        if data:
            self.fp = io.BytesIO(_with_end_marker(data))
        return super().load()


def _segments(data: bytes) -> Iterator[tuple[int, bytes, int, int]]:
    """Yields each segment's marker and body, and where it starts and ends, with any coded data."""
    found = _MARKER.search(data, 2)
    while found and found[0] != _END_MARKER:
        marker, start = found[0][1], found.end()
        end = start if marker == _TEMPORARY else start + int.from_bytes(data[start : start + 2])
        found = _MARKER.search(data, end)
        yield marker, data[start + 2 : end], start - 2, found.start() if found else len(data)


def _without_jpeg_metadata(data: bytes) -> bytes:
    kept = [data[:2]]
    for marker, body, start, end in _segments(data):
        is_needed = any(body.startswith(n) and len(body) >= s for n, s in _NEEDED_SEGMENTS.items())
        if marker == _SCAN:
            return b"".join([*kept, data[start:]])
        if marker != _TEMPORARY and (is_needed or marker not in _APPLICATION_SEGMENTS):
            kept.append(data[start:end])
    return data


def _with_end_marker(data: bytes) -> bytes:
    """Ends a JPEG after its last pixel. One that is truncated is left without a marker."""
    start, end = _last_scan(data) or (0, 0)
    if not end or data.startswith(_END_MARKER, end):
        return data
    unended = data[:start] + _without_trailer(data[start:end])
    ended = unended + _END_MARKER
    try:
        is_cmyk = simplejpeg.decode_jpeg_header(ended)[2] in ("CMYK", "YCCK")
        simplejpeg.decode_jpeg(ended, "CMYK" if is_cmyk else "GRAY", min_height=1, min_width=1)
    except ValueError as first_warning:
        if "extraneous bytes before marker 0xd9" not in str(first_warning):
            return unended
    return ended


def _without_trailer(data: bytes) -> bytes:
    """Cuts off what would pass for coded data: a video, or the zeros of an unfinished download."""
    if video := _VIDEO_START.search(data):
        return data[: video.start()]
    return data[: len(data.rstrip(b"\0")) + _MAX_CODED_ZEROS]


def _last_scan(data: bytes) -> tuple[int, int] | None:
    """Where the scan lies that gives the last bit of the last coefficient, if there is one.

    libjpeg would take a progressive JPEG that is cut between two scans for a whole one.
    """
    missing: set[tuple[int, int]] = set()
    for marker, body, start, end in _segments(data):
        if marker in _HUFFMAN_FRAMES:
            missing = set(itertools.product(body[6::3], range(64)))
        elif marker == _SCAN and missing and len(body) >= 6:
            first, last, bits = body[-3:]
            if not bits & 15:
                missing -= set(itertools.product(body[1:-3:2], range(first, last + 1)))
            if not missing:
                return start, end
    return None


def without_png_metadata(data: bytes) -> bytes:
    """Drops the chunks that do not bear on the picture. Pillow refuses a large or damaged one."""
    kept = []
    start, offset = 0, len(PNG_MAGIC)
    while offset + 12 <= len(data) and not data.startswith(b"IEND", offset + 4):
        kind = data[offset + 4 : offset + 8]
        end = offset + 12 + int.from_bytes(data[offset : offset + 4])
        is_optional = kind.isalpha() and kind[:1].islower() and kind not in _PNG_PIXEL_CHUNKS
        if is_optional and not data.startswith(_PNG_EXIF_TEXT, offset + 4):
            kept.append(data[start:offset])
            start = end
        offset = end
    return b"".join([*kept, data[start:]])
