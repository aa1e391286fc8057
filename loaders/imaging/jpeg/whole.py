"""Decoding or indexing a whole JPEG from Python, as the writer does."""

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.header import HEADER, read_header
from loaders.imaging.jpeg.baseline import BaselineDecoder, answer, is_baseline, request_at
from loaders.native import (
    SLACK_BYTES,
    Entry,
    Scratch,
    Struct,
    address_of,
    memory_at,
    new_struct,
)


class WholeJpegs:
    """Decodes and indexes baseline JPEGs, for one thread."""

    def __init__(self, hash_function: int) -> None:
        self._header = new_struct(HEADER)
        self._header_address = address_of(self._header.base)
        self._scratch = Scratch(buffers.BUFFER_COUNT)
        self._decoder = BaselineDecoder(hash_function)

    def decode(self, jpeg: bytes, pixel_bytes: int) -> np.ndarray | None:
        """Decodes a colour JPEG to RGB or RGBX, or gives None if this decoder does not take it.

        The pixels have slack after them, and last until this object's next call, or its end.
        """
        header = self._header
        if not self._ask(jpeg, pixel_bytes) or header["channels"] != 3:
            return None
        shape = header["height"], header["width"], pixel_bytes
        pixels = memory_at(self._decoder.request["pixels"], shape[0] * shape[1] * pixel_bytes)
        return np.frombuffer(pixels, np.uint8).reshape(shape)

    def entry_index(self, data: bytes) -> bytes:
        """Makes the entry index of an image file. It is empty if the file can have none."""
        if not self._ask(data, 0):
            return b""
        request = self._decoder.request
        return bytes(memory_at(request["index"], request["index_bytes"]))

    def _ask(self, data: bytes, pixel_bytes: int) -> bool:
        padded = np.frombuffer(data + bytes(SLACK_BYTES), np.uint8)
        addresses = (self._decoder.address, self._header_address, self._scratch.address)
        return bool(_ask(address_of(padded), len(data), pixel_bytes, self._header, addresses))


@Entry
def _ask(
    address: int, length: int, pixel_bytes: int, header: Struct, addresses: tuple[int, int, int]
) -> bool:
    """Asks for all of a JPEG's pixels or, if `pixel_bytes` is 0, for its index."""
    request_address, header_address, scratch = addresses
    read_header(address, length, header)
    request = request_at(request_address, 0)
    request.index = scratch  # Python cannot view even an empty index at address 0.
    request.top = request.left = request.index_bytes = 0
    request.bottom = header.height if pixel_bytes else 0
    request.right = header.width
    request.shrink = 1
    request.pixel_bytes = pixel_bytes
    return is_baseline(header) and answer(request_address, header_address, scratch)
