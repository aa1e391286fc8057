"""Setting a JPEG's crop aside for a GPU to decode."""

import numpy as np

from loaders.imaging.decoder import UPSAMPLING_MARGIN
from loaders.imaging.header import JPEG, is_complete
from loaders.imaging.resampling.axis import BILINEAR, Axis, is_padded, trimmed
from loaders.imaging.splice import splice
from loaders.native import Struct, copy_bytes, kernel, reserve, struct

GPU_JPEG = struct(
    scratch="i8",
    buffer="i8",
    address="i8",
    length="i8",
    top="i8",
    left="i8",
    height="i8",
    width="i8",
    axes=("f8", (2, 4)),
)
"""The struct that describes a JPEG which a worker has left for the GPU.

Whoever makes it sets `scratch` and `buffer`, which say where to keep the JPEG. The worker fills in
the fields of its Piece, and in `axes` each Axis's start, step, low and high within that piece.
"""


def decoded_layout(jpegs: np.ndarray, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives each GPU_JPEG's offset and its bytes per plane, once all lie decoded end to end.

    A row that holds no JPEG takes no room.
    """
    plane_bytes = np.where(jpegs["length"] > 0, jpegs["height"] * jpegs["width"], 0)
    return channels * (plane_bytes.cumsum() - plane_bytes), plane_bytes


@kernel
def leave_for_gpu(header: Struct, rows: Axis, columns: Axis, jpeg: Struct, scratch: int) -> bool:
    """Copies the JPEG of a crop aside for the GPU, and describes it in `jpeg`, a GPU_JPEG.

    Gives False for an image that nvJPEG's hardware does not take, which the CPU must decode.
    """
    is_plain = header.format == JPEG and header.is_one_scan and header.orientation == 1
    if not is_plain or not (header.is_planar or header.channels == 1):
        return False
    # The hardware may not notice that a file is cut short.
    if is_padded(rows) or is_padded(columns) or not is_complete(header):
        return False
    rows = trimmed(rows, BILINEAR)
    columns = trimmed(columns, BILINEAR)
    piece = splice(header, rows, columns, UPSAMPLING_MARGIN, scratch)
    jpeg.address = reserve(jpeg.scratch, jpeg.buffer, piece.length)
    jpeg.length = piece.length
    copy_bytes(jpeg.address, piece.address, piece.length)
    jpeg.top = piece.top
    jpeg.left = piece.left
    jpeg.height = piece.height
    jpeg.width = piece.width
    _store_axis(jpeg, 0, rows, piece.top)
    _store_axis(jpeg, 1, columns, piece.left)
    return True


@kernel
def _store_axis(jpeg: Struct, index: int, axis: Axis, origin: int) -> None:
    """Stores an axis in a GPU_JPEG, counted from the `origin` of the piece."""
    jpeg.axes[index, 0] = axis.start - origin
    jpeg.axes[index, 1] = axis.step
    jpeg.axes[index, 2] = axis.low - origin
    jpeg.axes[index, 3] = axis.high - origin
