"""Reading a folder of record files as one dataset.

A batch may touch as many shards as it has samples, so the shards' columns are gathered end to end
into one array each, as they are first needed. No file is kept open.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.fields import differ_beyond_upright
from loaders.records import layout, manifest
from loaders.records.base import Reader, SampleError
from loaders.records.columns import lazy_zeros
from loaders.records.description import damage_error
from loaders.records.index import Index
from loaders.records.manifest import Manifest, Shard
from loaders.records.reader import THIS_AND_NEXT, read_checked
from loaders.records.values import decode_text
from loaders.storage.checksum import digest
from loaders.storage.extents import NOT_FOR_KERNELS
from loaders.storage.locations import Location, StoredFile, is_remote, open_file
from loaders.storage.strings import Strings
from loaders.threads import ThreadPool

_THREADS = 16
# The groups of columns that are loaded together.
_FOR_BATCHES = 0
_POSITIONS = 1
_NAMES = 2
_OFFSET_COLUMNS = (layout.OFFSETS, layout.NAME_OFFSETS)


@dataclass
class _ShardWithoutBlobs:
    """A shard's header and index in memory, as a File that `Index` can open.

    The header is the manifest's copy, so loading this takes one read.
    """

    path: Location
    size_bytes: int
    header: bytes
    index: bytes

    @classmethod
    def load(cls, path: Location, shard: Shard) -> "_ShardWithoutBlobs":
        file = open_file(path)
        end = shard.header.size_bytes
        if not is_remote(path) and file.size_bytes != end:  # An object's size costs a request.
            how = f"it has {file.size_bytes:,} bytes, and its manifest says {end:,}"
            raise damage_error(path, how)
        index = file.read(shard.index_offset, end - shard.index_offset)
        return cls(path, end, shard.header.stored, index)

    def read(self, offset: int, length: int) -> bytes:
        if offset == 0:
            return self.header
        start = offset - (self.size_bytes - len(self.index))
        return self.index[max(start, 0) : max(start + length, 0)]


class ShardedReader(Reader):
    """Reads the shards that a folder's manifest names.

    It pickles with its manifest, which comes back as `known`, so a copy sees the same shards.
    """

    def __init__(self, folder: Location, known: Manifest | None = None) -> None:
        self.path = folder
        self.manifest = known or Manifest.read(folder)
        self.fields, self.classes, self.write_settings, self._sizes = self.manifest.description
        shards = self.manifest.shards
        self._blobs = layout.blob_fields(self.fields)
        self._starts = np.cumsum([0, *(shard.header.samples for shard in shards)])
        self._paths = Strings.of(str(folder / shard.file) for shard in shards)
        self._groups = {
            _FOR_BATCHES: layout.batch_columns(self.fields),
            _POSITIONS: [layout.POSITIONS],
            _NAMES: [layout.NAME_OFFSETS],
        }
        self._is_loaded = np.zeros((len(self._groups), len(shards)), bool)
        self._names: dict[int, bytes] = {}
        """Each loaded shard's column of names, by the shard's number."""
        self._dtypes = layout.column_dtypes(self.fields)
        try:
            self._columns = {
                name: lazy_zeros(self._element(name, len(self), len(shards)), self._dtypes[name])
                for group in self._groups.values()
                for name in group
            }
            self._entry_offsets = lazy_zeros(len(self._columns[layout.OFFSETS]), "<i8")
        except (OSError, OverflowError) as error:
            raise LoaderError(f"The index of {folder} does not fit in memory.") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.manifest)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _element(self, column: str, indices: Any, shards: Any) -> Any:
        """Returns where samples start in a gathered column, given the numbers of their shards.

        Both are ints, or both arrays.
        """
        is_per_blob = column in (layout.OFFSETS, layout.CHECKSUMS)
        elements = indices * len(self._blobs) if is_per_blob else indices
        if column in _OFFSET_COLUMNS:  # Each earlier shard has one more offset than values.
            return elements + shards
        return elements

    def file_numbers(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(self._starts.searchsorted(indices, "right") - 1)

    def _ensure_loaded(self, group: int, shards: np.ndarray) -> None:
        """Loads a group of columns from those of the shards that have not given it yet."""
        if self._is_loaded[group, shards].all():
            return
        missing = np.unique(shards[~self._is_loaded[group, shards]]).tolist()
        pool = ThreadPool(_THREADS, "loaders-index")
        try:
            list(pool.map(lambda number: self._load(group, number), missing))
        finally:
            pool.shutdown(cancel_futures=True)

    def _load(self, group: int, number: int) -> None:
        """Reads and checks a group of one shard's columns, and copies it into the gathered ones."""
        shard = self.manifest.shards[number]
        path = self.path / shard.file
        index = Index(_ShardWithoutBlobs.load(path, shard))
        if differ_beyond_upright(index.description.fields, self.fields):
            how = f"its fields are not those of {shard.file}"
            raise damage_error(self.path / manifest.NAME, how)
        if group == _NAMES:
            self._names[number] = index.columns[layout.NAMES].whole().tobytes()
        for name in self._groups[group]:
            values = index.columns[name].whole()
            if name in _OFFSET_COLUMNS:
                end = shard.index_offset if name == layout.OFFSETS else len(self._names[number])
                if values.min() < 0 or values[-1] > end or (np.diff(values) < 0).any():
                    raise damage_error(path, "its index points outside the file")
            if name == layout.scalar_column("label"):
                values = self._renumber(values, index.description.classes, shard.file)
            start = self._element(name, self._starts[number], number)
            self._columns[name][start : start + len(values)] = values
        if group == _FOR_BATCHES and layout.ENTRY_OFFSETS in index.columns and not self.is_remote:
            offsets = index.entry_indexes_offset + index.columns[layout.ENTRY_OFFSETS].whole()
            start = self._element(layout.OFFSETS, self._starts[number], number)
            self._entry_offsets[start : start + len(offsets)] = offsets
        self._is_loaded[group, number] = True

    def _renumber(self, labels: np.ndarray, classes: list[str] | None, file: str) -> np.ndarray:
        """Converts labels from a shard's own classes to the dataset's, which a join may extend."""
        if classes == self.classes:
            return labels
        numbers = {name: number for number, name in enumerate(self.classes or ())}
        if not classes or not numbers.keys() >= set(classes) or labels.dtype.kind != "i":
            raise damage_error(self.path / manifest.NAME, f"its classes lack those of {file}")
        if labels.max(initial=0) >= len(classes):
            raise LoaderError(f"{self.path / file} has a label that is none of its classes.")
        mapping = np.array([numbers[name] for name in classes])
        return np.where(labels < 0, labels, mapping[labels.clip(0)])

    def expect(self, is_sequential: bool) -> None:
        if not is_sequential:
            self._ensure_loaded(_FOR_BATCHES, np.arange(len(self._paths)))

    def name(self, index: int) -> str:
        shards = self.file_numbers(np.array([index]))
        self._ensure_loaded(_NAMES, shards)
        shard = shards.item()
        start, end = self._columns[layout.NAME_OFFSETS][index + shard :][:2].tolist()
        try:
            return decode_text(self._names[shard][start:end])
        except ValueError as error:
            how = f"the name of sample {index} is not valid"
            raise damage_error(self._paths[shard], how) from error

    def error(self, index: int, reason: object) -> SampleError:
        (file,) = self.files(np.array([index]))
        return SampleError(f"Sample {index} ({self.name(index)}) of {file}", str(reason))

    def positions(self, indices: np.ndarray) -> np.ndarray:
        self._ensure_loaded(_POSITIONS, self.file_numbers(indices))
        return np.asarray(self._columns[layout.POSITIONS][indices])

    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        self._ensure_loaded(_FOR_BATCHES, self.file_numbers(indices))
        return np.asarray(self._columns[layout.scalar_column(field)][indices])

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        shards = self.file_numbers(indices)
        self._ensure_loaded(_FOR_BATCHES, shards)
        blobs = indices * len(self._blobs) + self._blobs.index(field)
        starts, ends = self._columns[layout.OFFSETS][blobs + shards + THIS_AND_NEXT]
        extents["descriptor"] = NOT_FOR_KERNELS
        extents["path"] = 0 if self.is_remote else self._paths.addresses(shards)
        extents["offset"] = starts
        extents["length"] = ends - starts
        extents["checksum"] = self._columns[layout.CHECKSUMS][blobs]
        starts, ends = self._entry_offsets[blobs + shards + THIS_AND_NEXT]
        extents["index_offset"] = starts
        extents["index_length"] = ends - starts

    def read(self, field: str, index: int) -> bytes:
        (path,) = self.files(np.array([index]))
        return read_checked(self, open_file(path), field, index)

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        shards = self.file_numbers(indices)
        self._ensure_loaded(_FOR_BATCHES, shards)
        elements = self._element(layout.OFFSETS, indices + THIS_AND_NEXT, shards)
        starts, ends = self._columns[layout.OFFSETS][elements]
        return np.asarray(ends - starts)

    def files(self, indices: np.ndarray) -> list[Location]:
        shards = np.unique(self.file_numbers(indices)).tolist()
        return [self.path / self.manifest.shards[number].file for number in shards]

    def container(self, indices: np.ndarray) -> StoredFile | None:
        file, *others = self.files(indices)
        return None if others else open_file(file)

    def uses(self, file: Location) -> bool:
        is_ours = file.name in (manifest.NAME, *(shard.file for shard in self.manifest.shards))
        return super().uses(file) or (is_ours and super().uses(file.parent))

    def fingerprint(self) -> str:
        return digest([shard.header.stored for shard in self.manifest.shards])

    def common_image_size(self, field: str) -> tuple[int, int] | None:
        return self._sizes.get(field)
