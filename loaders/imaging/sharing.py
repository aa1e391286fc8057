"""Deciding whether the views of an image share one decode, and keeping that for them.

For each stored value, a worker calls `start` and `expect`s the crop of every view. It then draws
the views, and the first that needs the shared decode makes it.
"""

from typing import NamedTuple

from loaders.imaging.buffers import Pixels, Window
from loaders.imaging.header import describe_raw
from loaders.imaging.jpeg.baseline import is_baseline
from loaders.native import Struct, fill_bytes, int_struct, kernel, struct_reader

_SHARING = int_struct(
    "has_views group saving "
    "pixels stride channels top left blue red rows_per_chroma columns_per_chroma "
    "raw_address raw_height raw_width raw_channels raw_orientation"
)
"""The group that shares a decode, if its `saving` is above 0; its Window; and Pillow's image."""
_GROUP = int_struct("top bottom left right shrink as_planes cost")
"""The union of the crops that are decoded in one way, and the cost of decoding each alone."""
_GROUP_COUNT = 11
_GROUPS_OFFSET = _SHARING.itemsize
SHARING_BYTES = _GROUPS_OFFSET + _GROUP_COUNT * _GROUP.itemsize
"""The size of a worker's memory for this module, whose address each kernel takes first."""
_ROUNDING_PIXELS = 32
"""About what whole MCUs and tiles add to a crop's height and to its width."""

_sharing_at = struct_reader(_SHARING)
_group_at = struct_reader(_GROUP)


class Crop(NamedTuple):
    """A rectangle of a stored image, and how it is to be decoded."""

    top: int
    bottom: int
    left: int
    right: int
    shrink: int
    as_planes: int


@kernel
def start(memory: int, has_views: bool) -> None:
    """Forgets the last image."""
    fill_bytes(memory, 0, SHARING_BYTES)
    _sharing_at(memory, 0).has_views = has_views


@kernel
def expect(memory: int, header: Struct, crop: Crop) -> None:
    """Notes that a view will need this crop of a JPEG."""
    sharing = _sharing_at(memory, 0)
    number = _group_number(header, crop)
    group = _group_at(memory + _GROUPS_OFFSET, number)
    if not group.cost:
        group.top, group.bottom, group.left, group.right, group.shrink, group.as_planes = crop
    group.top, group.bottom = min(group.top, crop.top), max(group.bottom, crop.bottom)
    group.left, group.right = min(group.left, crop.left), max(group.right, crop.right)
    group.as_planes &= crop.as_planes
    group.shrink = min(group.shrink, crop.shrink)
    group.cost += _cost(crop.bottom - crop.top, crop.right - crop.left)
    saving = group.cost - _cost(group.bottom - group.top, group.right - group.left)
    if not number:
        saving = 1
    if number == sharing.group or saving > sharing.saving:
        sharing.group, sharing.saving = number, saving


@kernel
def _group_number(header: Struct, crop: Crop) -> int:
    """Crops of a baseline JPEG share only if they would be decoded alike, so no pixel changes.

    Other JPEGs are decoded whole for any crop. Their crops are all in group 0, which always shares.
    """
    return (1 + crop.shrink // 2 + 5 * crop.as_planes) * is_baseline(header)


@kernel
def _cost(height: int, width: int) -> int:
    return (height + _ROUNDING_PIXELS) * (width + _ROUNDING_PIXELS)


@kernel
def shared_crop(memory: int, header: Struct, crop: Crop) -> tuple[bool, Crop]:
    """Whether a view's crop is part of the shared decode, and the crop to decode for it."""
    sharing = _sharing_at(memory, 0)
    union = _group_at(memory + _GROUPS_OFFSET, sharing.group)
    is_inside = union.top <= crop.top and crop.bottom <= union.bottom
    is_inside &= union.left <= crop.left and crop.right <= union.right
    if sharing.saving <= 0 or sharing.group != _group_number(header, crop) or not is_inside:
        return False, crop
    return True, Crop(
        union.top, union.bottom, union.left, union.right, union.shrink, union.as_planes
    )


@kernel
def keep_window(memory: int, window: Window) -> None:
    """Keeps the shared decode. If that failed, each view will decode its own crop."""
    kept = _sharing_at(memory, 0)
    kept.pixels, kept.stride, kept.channels = window.pixels
    kept.top, kept.left, kept.blue, kept.red = window.top, window.left, window.blue, window.red
    kept.rows_per_chroma = window.rows_per_chroma
    kept.columns_per_chroma = window.columns_per_chroma
    if not kept.pixels:
        kept.saving = 0


@kernel
def kept_window(memory: int) -> Window:
    """The shared decode. Its address is 0 until it is made."""
    kept = _sharing_at(memory, 0)
    pixels = Pixels(kept.pixels, kept.stride, kept.channels)
    per_chroma = kept.rows_per_chroma, kept.columns_per_chroma
    return Window(pixels, kept.top, kept.left, kept.blue, kept.red, kept.stride, *per_chroma)


@kernel
def keep_raw(memory: int, header: Struct) -> None:
    """Keeps the description of what Pillow has decoded, if more views may need that."""
    kept = _sharing_at(memory, 0)
    kept.raw_address, kept.raw_orientation = header.address * kept.has_views, header.orientation
    kept.raw_height, kept.raw_width, kept.raw_channels = (
        header.height,
        header.width,
        header.channels,
    )


@kernel
def recall_raw(memory: int, header: Struct) -> bool:
    """Describes in the header what Pillow decoded for an earlier view, and tells if it had."""
    kept = _sharing_at(memory, 0)
    if kept.raw_address:
        describe_raw(header, kept.raw_address, kept.raw_height, kept.raw_width, kept.raw_channels)
        header.orientation = kept.raw_orientation
    return bool(kept.raw_address)
