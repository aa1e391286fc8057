"""A reader over a selection of another reader's samples."""

import numpy as np

from loaders.records.base import Reader, SampleError
from loaders.storage.checksum import digest
from loaders.storage.locations import Location, StoredFile


class Subset(Reader):
    """Some of a reader's samples, in any order and with repeats, and perhaps with other labels.

    `indices=None` takes all of them. The attributes' names are in saved pickles.
    """

    def __init__(self, reader: Reader, indices: np.ndarray | None = None) -> None:
        self._whole = reader
        self._indices = indices
        self.path = reader.path
        self.fields = dict(reader.fields)
        self.classes = reader.classes
        self.layout = reader.layout
        self.write_settings = reader.write_settings
        self.values: dict[str, np.ndarray] = {}
        """Columns that replace the reader's fields of the same names."""

    def __len__(self) -> int:
        return len(self._whole if self._indices is None else self._indices)

    def _whole_indices(self, indices: np.ndarray) -> np.ndarray:
        return indices if self._indices is None else self._indices[indices]

    def _whole_index(self, index: int) -> int:
        return index if self._indices is None else int(self._indices[index])

    @property
    def blobs(self) -> list[str]:
        return [name for name in self._whole.blobs if name not in self.values]

    def name(self, index: int) -> str:
        return self._whole.name(self._whole_index(index))

    def positions(self, indices: np.ndarray) -> np.ndarray:
        return self._whole.positions(self._whole_indices(indices))

    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        if field in self.values:
            return np.asarray(self.values[field][indices])
        return self._whole.column(field, self._whole_indices(indices))

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        self._whole.locate(field, self._whole_indices(indices), extents)

    def read(self, field: str, index: int) -> bytes:
        return self._whole.read(field, self._whole_index(index))

    @property
    def is_remote(self) -> bool:
        return self._whole.is_remote

    @property
    def base(self) -> Reader:
        return self._whole.base

    def base_indices(self, indices: np.ndarray) -> np.ndarray:
        return self._whole.base_indices(self._whole_indices(indices))

    def file_numbers(self, indices: np.ndarray) -> np.ndarray:
        return self._whole.file_numbers(self._whole_indices(indices))

    def container(self, indices: np.ndarray) -> StoredFile | None:
        return self._whole.container(self._whole_indices(indices))

    def uses(self, file: Location) -> bool:
        return self._whole.uses(file)

    def fingerprint(self) -> str:
        return digest(self._whole.fingerprint(), self._indices, self.blobs)

    def files(self, indices: np.ndarray) -> list[Location]:
        return self._whole.files(self._whole_indices(indices))

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        return self._whole.sample_bytes(self._whole_indices(indices))

    def expect(self, is_sequential: bool) -> None:
        self._whole.expect(is_sequential)

    def common_image_size(self, field: str) -> tuple[int, int] | None:
        is_same = self.fields[field] == self._whole.fields[field]
        return self._whole.common_image_size(field) if is_same else None

    def error(self, index: int, reason: object) -> SampleError:
        return self._whole.error(self._whole_index(index), reason)
