"""Finding the sizes of many images, from their headers alone where that can be done."""

import functools

import numpy as np

from loaders.errors import LoaderError, StorageError
from loaders.fields import Raster
from loaders.imaging import formats
from loaders.records.base import Reader, SampleError
from loaders.settings import default_readers
from loaders.storage.extents import EXTENT, WHOLE_FILE
from loaders.storage.locations import open_file
from loaders.threads import ordered_map

_HEAD_BYTES = 1 << 16


def image_sizes(reader: Reader, field: str, indices: np.ndarray) -> np.ndarray:
    """Gives a row of height and width for each index. A bad sample counts as a square."""
    if common := reader.common_image_size(field):
        return np.tile(common, (len(indices), 1))
    _, firsts, inverse = np.unique(reader.base_indices(indices), True, True)
    size_of = functools.partial(_size_of, reader, field)
    sizes = ordered_map(size_of, indices[firsts].tolist(), default_readers(1, reader.is_remote))
    return np.array(list(sizes)).reshape(-1, 2)[inverse]


def _size_of(reader: Reader, field: str, index: int) -> tuple[int, int]:
    try:
        return _size_in_head(reader, field, index) or reader.image_size(field, index)
    except SampleError:  # It is reported with its batch.
        return 1, 1


def _size_in_head(reader: Reader, field: str, index: int) -> tuple[int, int] | None:
    """The size that the start of an image's bytes gives, or None if that does not do."""
    if isinstance(reader.fields[field], Raster):  # A TIFF's pages may lie anywhere.
        return None
    one = np.array([index])
    extent = np.zeros(1, EXTENT)
    reader.locate(field, one, extent)
    offset, length = extent[["offset", "length"]].item()
    try:
        file = open_file(reader.files(one)[0]) if offset == WHOLE_FILE else reader.container(one)
        if file is None or extent["raw_size"]:
            return None
        length = file.size_bytes if offset == WHOLE_FILE else length
        image = formats.open_image(file.read(max(offset, 0), min(length, _HEAD_BYTES)))
        # Only decoding would tell whether a PNG has EXIF data after its pixels, which is rare.
        is_upright = getattr(reader.fields[field], "upright", True) and "exif" in image.info
        return formats.decoded_size(image, is_upright)
    except StorageError:
        raise
    except LoaderError:
        return None
