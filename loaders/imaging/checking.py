"""Whether an image file can be decoded, found as cheaply as its format allows."""

import re
from typing import Any

from loaders import fields
from loaders.imaging import formats

_SEGMENT_END = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_BASELINE = 0xC0
_SCAN = 0xDA
_END_OF_IMAGE = b"\xff\xd9"
_SAMPLED_BYTES = 64


def check_decodes(data: bytes, image: Any, field: fields.Image) -> None:
    """Raises a LoaderError if the image file cannot be decoded for this field.

    `image` is `data`, just opened. It cannot be used afterwards.
    """
    if image.format == "JPEG" and (start := _start_of_whole_scan(data)):
        image = formats.open_image(start)
    if image.format == "JPEG":
        image.draft(None, (1, 1))  # All of the data is still read, at an eighth of the size.
    formats.to_channels(image, field.channels, field.background)


def _start_of_whole_scan(data: bytes) -> bytes | None:
    """Cuts a complete baseline JPEG down to its first pixel. Gives None for any other JPEG.

    A JPEG is complete if its coded data reaches the end marker. libjpeg only warns of what it finds
    in coded data, so if the first pixel decodes, the rest cannot fail to.
    """
    offset, frame = 2, 0
    while offset + 4 < len(data) and data[offset] == 0xFF:
        marker, body = data[offset + 1], offset + 4
        offset += 2 + int.from_bytes(data[offset + 2 : body])
        frame = body if marker == _BASELINE else frame
        if marker == _SCAN:
            end = _SEGMENT_END.search(data, offset)
            if not (frame and end and end[0] == _END_OF_IMAGE):
                return None
            coded = data[offset : min(offset + _SAMPLED_BYTES, end.start())]
            return (
                data[: frame + 1] + b"\0\1\0\1" + data[frame + 5 : offset] + coded + _END_OF_IMAGE
            )
    return None
