"""Reading a record file."""

import numpy as np

from loaders.records import layout
from loaders.records.base import Reader
from loaders.records.columns import Column
from loaders.records.description import require
from loaders.records.index import Index
from loaders.records.one_file import OneFileReader
from loaders.records.values import decode_text
from loaders.storage.checksum import checksum
from loaders.storage.extents import EXTENT
from loaders.storage.locations import File, Location
from loaders.threads import ThreadPool

THIS_AND_NEXT = np.array([[0], [1]])
"""Adding this to n indices gives them and their successors, so one look-up finds n ranges."""


class RecordReader(OneFileReader):
    """Reads one record file. Its index is loaded piece by piece, as samples are used."""

    def __init__(self, path: Location) -> None:
        super().__init__(path)
        self.index = Index(self._file)
        self.fields, self.classes, self.write_settings, self._sizes = self.index.description
        self._columns = self.index.columns
        self._blobs = layout.blob_fields(self.fields)

    def __len__(self) -> int:
        return self.index.header.samples

    def expect(self, is_sequential: bool) -> None:
        super().expect(is_sequential)
        if self.is_remote and not is_sequential:
            # Load the index at once, or each of its chunks would be a round trip.
            wanted = [self._columns[name] for name in layout.batch_columns(self.fields)]
            with ThreadPool(len(wanted)) as pool:
                list(pool.map(Column.whole, wanted))

    def name(self, index: int) -> str:
        start, end = self._columns[layout.NAME_OFFSETS][np.array([index, index + 1])].tolist()
        names = self._columns[layout.NAMES]
        try:
            require(0 <= start <= end <= names.length, "name offsets")
            return decode_text(names[np.arange(start, end)].tobytes())
        except ValueError as error:
            raise self._damage_error(f"the name of sample {index} is not valid") from error

    def positions(self, indices: np.ndarray) -> np.ndarray:
        return self._columns[layout.POSITIONS][indices]

    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        return self._columns[layout.scalar_column(field)][indices]

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        blobs = indices * len(self._blobs) + self._blobs.index(field)
        starts, ends = self._columns[layout.OFFSETS][blobs + THIS_AND_NEXT]
        if not ((starts >= 0) & (starts <= ends) & (ends <= self._file.size_bytes)).all():
            raise self._damage_error("its index points outside the file")
        extents["descriptor"] = self._file.descriptor
        extents["path"] = 0
        extents["offset"] = starts
        extents["length"] = ends - starts
        extents["checksum"] = self._columns[layout.CHECKSUMS][blobs]
        if layout.ENTRY_OFFSETS in self._columns and not self.is_remote:
            starts, ends = self._columns[layout.ENTRY_OFFSETS][blobs + THIS_AND_NEXT]
            extents["index_offset"] = self.index.entry_indexes_offset + starts
            extents["index_length"] = ends - starts

    def read(self, field: str, index: int) -> bytes:
        return read_checked(self, self._file, field, index)

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        first_blobs = (indices + THIS_AND_NEXT) * len(self._blobs)
        starts, ends = self._columns[layout.OFFSETS][first_blobs]
        return np.asarray(ends - starts)

    def common_image_size(self, field: str) -> tuple[int, int] | None:
        return self._sizes.get(field)


def read_checked(reader: Reader, file: File, field: str, index: int) -> bytes:
    """Reads a blob from the file that holds it, and raises if it fails its checksum."""
    extent = np.zeros(1, EXTENT)
    reader.locate(field, np.array([index]), extent)
    data = file.read(extent["offset"].item(), extent["length"].item())
    if checksum(data) != extent["checksum"].item():
        raise reader.error(index, f"its {field!r} value is damaged: it fails its checksum")
    return data
