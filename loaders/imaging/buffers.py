"""Pixels in memory, and the scratch buffers that each worker keeps for them."""

from typing import NamedTuple

# The numbers of a worker's scratch buffers, for `native.reserve`.
RESTARTS = 0  # The offsets of a JPEG's restart markers.
SPLICED = 1  # The JPEG of a crop.
DECODED = 2
LUMA_ROW_TAPS = 3
LUMA_COLUMN_TAPS = 4
CHROMA_ROW_TAPS = 5
CHROMA_COLUMN_TAPS = 6
STRIPS = 7  # The resampler's rows in progress.
SIDEWAYS = 8  # An image that is still to be turned upright.
EVEN_PASS = 9  # Passes over the pixels write to this buffer and the next in turn.
ODD_PASS = 10
UNPACKED = 11  # A mask that was run-length encoded.
RETOUCHING = 12  # The `spare` memory of colour changes and warps.
UNSTUFFED = 13  # A JPEG's coded data, without escapes and markers.
ENTRIES = 14  # Its entry points.
TILES = 15  # The tiles that a crop needs.
PLANES = 16  # The crop's Y, Cb and Cr.
WORKING = 17  # What one blur, warp or the like needs while it runs.
HELD = 18  # Images that a pixel op keeps while it calls those.
BUFFER_COUNT = 19


class Pixels(NamedTuple):
    """Rows of interleaved 8-bit channels."""

    address: int
    stride: int
    """The bytes from one row to the next."""
    channels: int


class Picture(NamedTuple):
    """A whole image, with no gap between its rows."""

    address: int
    height: int
    width: int
    channels: int


class Window(NamedTuple):
    """The decoded part of an image. Its first pixel is the image's pixel (top, left)."""

    pixels: Pixels
    """The pixels, or their luma if there are chroma planes. The address is 0 if decoding failed."""
    top: int
    left: int
    blue: int
    red: int
    """The addresses of the Cb and Cr planes, or 0."""
    chroma_stride: int
    rows_per_chroma: int
    columns_per_chroma: int
