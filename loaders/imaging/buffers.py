"""Pixels in memory, and the scratch buffers that each worker keeps for them."""

from typing import NamedTuple

(
    RESTARTS,
    SPLICED,
    DECODED,
    LUMA_ROW_TAPS,
    LUMA_COLUMN_TAPS,
    CHROMA_ROW_TAPS,
    CHROMA_COLUMN_TAPS,
    STRIPS,
    SIDEWAYS,
    EVEN_PASS,
    ODD_PASS,
    UNPACKED,
    RETOUCHING,
    BUFFER_COUNT,
) = range(14)


class Pixels(NamedTuple):
    """Rows of interleaved 8-bit channels."""

    address: int
    stride: int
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
    """Luma, if there are chroma planes. The address is 0 if decoding failed."""
    top: int
    left: int
    blue: int
    red: int
    """The addresses of the Cb and Cr planes, or 0."""
    chroma_stride: int
    rows_per_chroma: int
    columns_per_chroma: int
