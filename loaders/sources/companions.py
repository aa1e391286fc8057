"""The masks, boxes and further images that go with a catalogue's images."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import annotations, formats
from loaders.imaging.annotations import Size
from loaders.records.base import SampleError
from loaders.records.values import checked_array
from loaders.sources.catalogue import Catalogue, Companion
from loaders.storage.checksum import digest

BOX_COLUMNS = 5
"""Left, top, right, bottom, and the class."""
_MASK_DTYPES = {"I;16": "uint16", "I": "int32"}
"""By Pillow's mode. Any other mode has 8 bits."""


class FileCompanion(Companion):
    """A companion with a file for each sample. A sample without one is a problem of `files`."""

    def __init__(self, files: Catalogue) -> None:
        self.files = files

    def take(self, indices: np.ndarray) -> Self:
        part = copy.copy(self)
        part.files = self.files.take(indices)
        return part

    def in_storage_order(self, indices: Sequence[int]) -> list[int]:
        return self.files.in_storage_order(indices)

    def fingerprint(self) -> str:
        return self.files.fingerprint()

    def read_file(self, index: int) -> bytes:
        try:
            return self.files.read("image", index)
        except SampleError as error:
            raise LoaderError(error.reason) from error


class ImageFiles(FileCompanion):
    """A further image of each sample."""

    def read(self, index: int, image_size: Callable[[], Size]) -> bytes:
        return self.read_file(index)


class MaskFiles(FileCompanion):
    """Masks that are kept as images. A palette's numbers count, and not its colours."""

    def __init__(self, files: Catalogue) -> None:
        super().__init__(files)
        self.field = fields.Mask(self._first_dtype())

    def read(self, index: int, image_size: Callable[[], Size]) -> bytes:
        with formats.reporting_bad_images():
            ids = np.asarray(formats.open_image(self.read_file(index)))
        if ids.ndim == 3:
            if (ids[..., :3] != ids[..., :1]).any():
                raise LoaderError("its mask is in colour, and must have one number for each pixel")
            ids = ids[..., 0]
        size = checked_size("mask is", ids.shape, image_size())
        values = checked_array(fields.Array(self.field.dtype, (None, None)), ids)
        return annotations.encode_mask(values, size)

    def _first_dtype(self) -> str:
        first = next((n for n in range(len(self.files)) if n not in self.files.problems), 0)
        try:
            return _MASK_DTYPES.get(formats.open_image(self.read_file(first)).mode, "uint8")
        except LoaderError:  # That sample is named when it is used.
            return "uint8"


class BoxCompanion(Companion):
    """Boxes with a class each, in rows of BOX_COLUMNS."""

    field = fields.Boxes(BOX_COLUMNS)

    def read(self, index: int, image_size: Callable[[], Size]) -> bytes:
        size = image_size()
        rows = np.array(self.boxes(index, size), np.float32).reshape(-1, BOX_COLUMNS)
        if not np.isfinite(rows).all() or (rows[:, :2] > rows[:, 2:4]).any():
            raise LoaderError("one of its boxes has a negative side, or a value that is no number")
        if self.new_labels is not None:
            rows[:, 4] = self.new_labels[rows[:, 4].astype(int)]
        return annotations.encode_boxes(rows, size, size)

    @abstractmethod
    def boxes(self, index: int, image_size: Size) -> np.ndarray:
        """Gives a sample's rows, in pixels."""


class BoxRows(BoxCompanion):
    """Boxes that are held in memory.

    Args:
        rows: A list of rows for each sample.
        sizes: The height and width of the image on which each sample's were drawn. They are 0 if
            that is not known.
    """

    def __init__(self, rows: Sequence[Sequence[Sequence[float]]], sizes: Sequence[Size]) -> None:
        self._rows = np.array([row for own in rows for row in own], np.float32)
        self._starts = np.cumsum([0, *map(len, rows)])
        self._sizes = np.array(sizes, np.int64).reshape(-1, 2)

    def boxes(self, index: int, image_size: Size) -> np.ndarray:
        if self._sizes[index].all():
            checked_size("boxes are for an image of", self._sizes[index].tolist(), image_size)
        return self._rows_of(index)

    def take(self, indices: np.ndarray) -> Self:
        part = type(self)(
            [self._rows_of(n).tolist() for n in indices], self._sizes[indices].tolist()
        )
        part.new_labels = self.new_labels
        return part

    def fingerprint(self) -> str:
        return digest(self._rows, self._starts)

    def _rows_of(self, index: int) -> np.ndarray:
        return self._rows[self._starts[index] : self._starts[index + 1]]


def checked_size(subject: str, size: Sequence[int], image_size: Size) -> Size:
    """Gives the image's height and width, having checked that an annotation has the same."""
    if tuple(size) == image_size:
        return image_size
    height, width = image_size
    reason = f"its {subject} {size[1]} x {size[0]}, and its image is {width} x {height}"
    if tuple(size) == (width, height):
        reason += ". An EXIF orientation may have turned the image, which upright=False prevents"
    raise LoaderError(reason)
