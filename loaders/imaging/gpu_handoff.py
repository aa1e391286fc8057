"""Setting a JPEG's crop aside for a GPU to decode."""

from loaders.imaging.axis import BILINEAR, Axis, is_padded, trimmed
from loaders.imaging.decoder import UPSAMPLING_MARGIN
from loaders.imaging.header import JPEG
from loaders.imaging.splice import is_complete, splice
from loaders.native import Struct, copy_bytes, kernel, reserve, struct

GPU_JPEG = struct(
    **dict.fromkeys(
        ("scratch", "buffer", "address", "length", "top", "left", "height", "width"), "i8"
    ),
    axes=("f8", (2, 4)),
)
"""A Piece, kept in a buffer of `scratch`, and each Axis's start, step, low and high within it."""


@kernel
def leave_for_gpu(header: Struct, rows: Axis, columns: Axis, staged: Struct, scratch: int) -> bool:
    """False for all that nvJPEG's hardware does not take, which stays with the CPU."""
    is_plain = header.format == JPEG and header.is_one_scan and header.orientation == 1
    if not is_plain or not (header.is_planar or header.channels == 1):
        return False
    # The hardware may not notice that a file is cut short.
    if is_padded(rows) or is_padded(columns) or not is_complete(header):
        return False
    rows, columns = trimmed(rows, BILINEAR), trimmed(columns, BILINEAR)
    piece = splice(header, rows, columns, UPSAMPLING_MARGIN, scratch)
    staged.address, staged.length = (
        reserve(staged.scratch, staged.buffer, piece.length),
        piece.length,
    )
    copy_bytes(staged.address, piece.address, piece.length)
    staged.top, staged.left, staged.height, staged.width = (
        piece.top,
        piece.left,
        piece.height,
        piece.width,
    )
    _note(staged, 0, rows, piece.top)
    _note(staged, 1, columns, piece.left)
    return True


@kernel
def _note(staged: Struct, n: int, axis: Axis, origin: int) -> None:
    staged.axes[n, 0], staged.axes[n, 1] = axis.start - origin, axis.step
    staged.axes[n, 2], staged.axes[n, 3] = axis.low - origin, axis.high - origin
