"""Whether an image file can be decoded, found as cheaply as its format allows."""

import re
from typing import Any

from loaders.imaging import formats

_SEGMENT_END = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_BASELINE, _SCAN, _END_OF_IMAGE = 0xC0, 0xDA, b"\xff\xd9"
_SAMPLED_BYTES = 64


def check_decodes(data: bytes, image: Any) -> None:
    """`image` is `data`, just opened. It is used up."""
    if image.format == "JPEG" and (start := _start_of_whole_scan(data)):
        image = formats.open_image(start)
    image.draft(None, (1, 1))  # All of the data is still read, at an eighth of the size.
    formats.to_channels(image, 3)


def _start_of_whole_scan(data: bytes) -> bytes | None:
    """A JPEG of the first pixel, if this is a baseline one whose coded data runs to its end marker.

    libjpeg only warns of what it finds in coded data. So the rest could not fail to decode.
    """
    place, frame = 2, 0
    while place + 4 < len(data) and data[place] == 0xFF:
        marker, body = data[place + 1], place + 4
        place += 2 + int.from_bytes(data[place + 2 : body])
        frame = body if marker == _BASELINE else frame
        if marker == _SCAN:
            end = _SEGMENT_END.search(data, place)
            if not (frame and end and end[0] == _END_OF_IMAGE):
                return None
            coded = data[place : min(place + _SAMPLED_BYTES, end.start())]
            return data[: frame + 1] + b"\0\1\0\1" + data[frame + 5 : place] + coded + _END_OF_IMAGE
    return None
