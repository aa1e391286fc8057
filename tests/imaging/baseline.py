"""Calling the baseline decoder directly, and JPEGs of every kind to call it on."""

import numpy as np
import simplejpeg
from PIL import Image

from loaders.imaging import buffers
from loaders.imaging.header import HEADER, read_header
from loaders.imaging.jpeg.baseline import BaselineDecoder, answer, is_baseline
from loaders.native import (
    SLACK_BYTES,
    Entry,
    Scratch,
    address_of,
    function_address,
    memory_at,
    new_struct,
)
from loaders.storage.checksum import native_hash
from tests.support import encoded, photo

SUBSAMPLINGS = ["4:2:0", "4:2:2", "4:4:4", "4:4:0", "grey"]
WHOLE = (0, 1 << 16, 0, 1 << 16)
NOT_BASELINE = -1


def jpeg(size, subsampling, quality=90, is_noise=False, **options):
    image = photo(*size)
    if is_noise:
        image = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size, 3), dtype="u1"))
    if subsampling == "grey":
        return encoded(image.convert("L"), quality=quality, **options)
    if subsampling in ("4:4:0", "4:1:1"):  # Pillow writes neither, and simplejpeg no markers.
        return simplejpeg.encode_jpeg(np.array(image), quality, "RGB", subsampling.replace(":", ""))
    return encoded(image, quality=quality, subsampling=subsampling, **options)


@Entry
def _decode(address, length, header, header_address, request_address, scratch):
    read_header(address, length, header)
    if not is_baseline(header):
        return NOT_BASELINE
    return int(answer(request_address, header_address, scratch))


class Direct:
    """A decoder, as a worker has one. Rectangles are top, bottom, left and right."""

    def __init__(self):
        self.header = new_struct(HEADER)
        self._header_address = address_of(self.header.base)
        self._decoder = BaselineDecoder(function_address(native_hash()))
        self._scratch = Scratch(buffers.BUFFER_COUNT)
        self.request = self._decoder.request

    def call(self, address, length, scratch, **asked):
        """Gives 1 if the request was answered, 0 if the JPEG was refused, or NOT_BASELINE."""
        for name, value in asked.items():
            self.request[name] = value
        addresses = self._header_address, self._decoder.address, scratch
        return _decode(address, length, self.header, *addresses)

    def ask(self, data, rectangle=WHOLE, shrink=1, pixel_bytes=0, index=b""):
        padded = np.frombuffer(data + bytes(SLACK_BYTES), np.uint8)
        index = np.frombuffer(index, np.uint8)
        return self.call(
            address_of(padded),
            len(data),
            self._scratch.address,
            **dict(zip(("top", "bottom", "left", "right"), rectangle, strict=True)),
            shrink=shrink,
            pixel_bytes=pixel_bytes,
            index=address_of(index),
            index_bytes=len(index),
        )

    def index(self, data):
        assert self.ask(data, (0, 0, 0, 0)) == 1
        return bytes(memory_at(self.request["index"], self.request["index_bytes"]))

    def rows(self, field, height, width):
        """A copy of the top left of the answer's "pixels", "blue" or "red"."""
        stride = self.request["stride"]
        memory = memory_at(self.request[field], (height - 1) * stride + width)
        return np.ndarray((height, width), np.uint8, memory, strides=(stride, 1)).copy()

    def pixels(self, data, rectangle=WHOLE, index=b""):
        """The rectangle as height, width and channels, or None if the JPEG was not decoded."""
        if self.ask(data, rectangle, pixel_bytes=3, index=index) != 1:
            return None
        top, bottom, left, right = rectangle
        channels = self.header["channels"]
        height = min(bottom, self.header["height"]) - self.request["top"]
        width = min(right, self.header["width"]) - self.request["left"]
        decoded = self.rows("pixels", height, width * channels).reshape(height, width, channels)
        return decoded[top - self.request["top"] :, left - self.request["left"] :]
