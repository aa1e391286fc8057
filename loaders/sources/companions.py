"""The masks, boxes and further images that go with a catalogue's images."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from loaders import fields
from loaders.errors import LoaderError, StorageError
from loaders.imaging import annotations, formats
from loaders.imaging.annotations import Size
from loaders.records.annotations import lined_up_mask, store_annotation
from loaders.records.base import SampleError
from loaders.sources.catalogue import Catalogue, Companion, ImageFacts
from loaders.storage.checksum import digest

_BOX_COLUMNS = 5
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

    def read(self, index: int, image: Callable[[], ImageFacts]) -> bytes:
        return self.read_file(index)


class MaskFiles(FileCompanion):
    """Masks that are kept as images. A palette's numbers count, and not its colours."""

    def __init__(self, files: Catalogue) -> None:
        super().__init__(files)
        self.field = fields.Mask(self._first_dtype())

    def read(self, index: int, image: Callable[[], ImageFacts]) -> bytes:
        size, turn = image()
        try:
            mask = lined_up_mask(self.read_file(index), self.field, size, turn)
            return store_annotation(mask, self.field, size, size)
        except StorageError:
            raise
        except LoaderError as error:
            raise LoaderError(f"as for its mask, {error}") from error

    def _first_dtype(self) -> str:
        first = next((n for n in range(len(self.files)) if n not in self.files.problems), 0)
        try:
            return _MASK_DTYPES.get(formats.open_image(self.read_file(first)).mode, "uint8")
        except LoaderError:  # That sample is named when it is used.
            return "uint8"


class BoxRows(Companion):
    """Boxes that are held in memory, each as left, top, right, bottom and a class.

    Args:
        rows: A list of boxes for each sample.
        sizes: The height and width of the image on which each sample's were drawn, or 0 where that
            is not known. None says that the boxes are in shares of the image's sides.
    """

    field = fields.Boxes(_BOX_COLUMNS)

    def __init__(
        self, rows: Sequence[Sequence[Sequence[float]]], sizes: Sequence[Size] | None
    ) -> None:
        self._rows = np.array([row for own in rows for row in own], float).reshape(-1, _BOX_COLUMNS)
        self._starts = np.cumsum([0, *map(len, rows)])
        self._sizes = None if sizes is None else np.array(sizes, np.int64).reshape(-1, 2)

    def read(self, index: int, image: Callable[[], ImageFacts]) -> bytes:
        size, rows = image().size, self._rows_of(index).copy()
        if self._sizes is None:
            rows[:, :4] *= np.tile(size[::-1], 2)
        elif self._sizes[index].all():
            checked_size("boxes are", self._sizes[index].tolist(), size)
        if not np.isfinite(rows).all() or (rows[:, :2] > rows[:, 2:4]).any():
            raise LoaderError("one of its boxes has a negative side, or a value that is no number")
        if self.new_labels is not None:
            rows[:, 4] = self.new_labels[rows[:, 4].astype(int)]
        return annotations.encode_boxes(rows, size, size)

    def stored_bytes(self, indices: np.ndarray) -> np.ndarray:
        counts = self._starts[indices + 1] - self._starts[indices]
        return np.asarray(annotations.SIZE_BYTES + counts * _BOX_COLUMNS * np.float32().nbytes)

    def take(self, indices: np.ndarray) -> Self:
        sizes = None if self._sizes is None else self._sizes[indices].tolist()
        part = type(self)([self._rows_of(index).tolist() for index in indices], sizes)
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
    reason = f"its {subject} for an image of {size[1]} x {size[0]}, and it is {width} x {height}"
    if tuple(size) == (width, height):
        reason += ". An EXIF orientation may have turned the image, which upright=False prevents"
    raise LoaderError(reason)
