"""Reading a folder of record files as one dataset.

A batch may touch as many shards as it has samples, so their columns are gathered into one array
each, as they are first needed. No file is kept open.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.fields import differ_beyond_upright
from loaders.records import layout, manifest
from loaders.records.base import Reader, SampleError
from loaders.records.columns import untouched
from loaders.records.description import damaged
from loaders.records.index import Index
from loaders.records.manifest import Manifest, Shard
from loaders.records.reader import read_checked
from loaders.records.values import decode_text
from loaders.storage.checksum import digest
from loaders.storage.extents import NOT_FOR_KERNELS
from loaders.storage.files import OpenFile
from loaders.storage.locations import Location, open_file
from loaders.storage.remote import RemoteFile
from loaders.storage.strings import Strings
from loaders.threads import ThreadPool

_THREADS = 16
_FOR_BATCHES, _POSITIONS, _NAMES = range(3)
"""The groups of columns that are loaded together."""


@dataclass
class _Ends:
    """A shard without its blobs. With the manifest's copy of the header, that is one read."""

    path: Location
    size_bytes: int
    header: bytes
    index: bytes

    @classmethod
    def of(cls, path: Location, shard: Shard) -> "_Ends":
        file, end = open_file(path), shard.header.size_bytes
        if isinstance(file, OpenFile) and file.size_bytes != end:
            raise damaged(path, f"it has {file.size_bytes:,} bytes, and its manifest says {end:,}")
        return cls(
            path, end, shard.header.stored, file.read(shard.index_offset, end - shard.index_offset)
        )

    def read(self, offset: int, length: int) -> bytes:
        start = offset - self.size_bytes + len(self.index)
        return self.index[max(start, 0) : max(start + length, 0)] if offset else self.header


class ShardedReader(Reader):
    def __init__(self, folder: Location, known: Manifest | None = None) -> None:
        self.path, self.manifest = folder, known or Manifest.read(folder)
        self.fields, self.classes, self.write_settings, self._sizes = self.manifest.description
        shards, self._blobs = self.manifest.shards, layout.blob_fields(self.fields)
        self._starts = np.cumsum([0, *(shard.header.samples for shard in shards)])
        self._paths = Strings.of(str(folder / shard.file) for shard in shards)
        self._is_loaded = np.zeros((3, len(shards)), bool)
        self._groups = [
            layout.loaded_columns(self.fields),
            [layout.POSITIONS],
            [layout.NAME_OFFSETS],
        ]
        self._names: dict[int, bytes] = {}
        self._dtypes = layout.column_dtypes(self.fields)
        try:
            self._columns = {
                name: untouched(self._place(name, len(self), len(shards)), self._dtypes[name])
                for group in self._groups
                for name in group
            }
        except (OSError, OverflowError) as error:
            raise LoaderError(f"The index of {folder} does not fit in memory.") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.manifest)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _place(self, column: str, indices: Any, shards: Any) -> Any:
        """Of samples in a gathered column. Each shard has one more offset than it has values."""
        per_sample = len(self._blobs) if column in (layout.OFFSETS, layout.CHECKSUMS) else 1
        return indices * per_sample + shards * (column in (layout.OFFSETS, layout.NAME_OFFSETS))

    def file_numbers(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(self._starts.searchsorted(indices, "right") - 1)

    def _loaded(self, group: int, shards: np.ndarray) -> np.ndarray:
        if not self._is_loaded[group, shards].all():
            lacking = np.unique(shards[~self._is_loaded[group, shards]]).tolist()
            pool = ThreadPool(_THREADS, "loaders-index")
            try:
                list(pool.map(lambda number: self._load(group, number), lacking))
            finally:
                pool.shutdown(cancel_futures=True)
        return shards

    def _load(self, group: int, number: int) -> None:
        shard = self.manifest.shards[number]
        path = self.path / shard.file
        index = Index(_Ends.of(path, shard))
        if differ_beyond_upright(index.description.fields, self.fields):
            raise damaged(self.path / manifest.NAME, f"its fields are not those of {shard.file}")
        if group == _NAMES:
            self._names[number] = index.columns[layout.NAMES].whole().tobytes()
        for name in self._groups[group]:
            values = index.columns[name].whole()
            if name in (layout.OFFSETS, layout.NAME_OFFSETS):
                end = shard.index_offset if name == layout.OFFSETS else len(self._names[number])
                if values.min() < 0 or values[-1] > end or (np.diff(values) < 0).any():
                    raise damaged(path, "its index points outside the file")
            if name == layout.scalar_column("label"):
                values = self._renumbered(values, index.description.classes, shard.file)
            start = self._place(name, self._starts[number], number)
            self._columns[name][start : start + len(values)] = values
        self._is_loaded[group, number] = True

    def _renumbered(self, labels: np.ndarray, classes: list[str] | None, file: str) -> np.ndarray:
        """The shards of joined datasets count in their own classes."""
        if classes == self.classes:
            return labels
        numbers = {name: n for n, name in enumerate(self.classes or ())}
        if not classes or not numbers.keys() >= set(classes) or labels.dtype.kind != "i":
            raise damaged(self.path / manifest.NAME, f"its classes lack those of {file}")
        if labels.max(initial=0) >= len(classes):
            raise LoaderError(f"{self.path / file} has a label that is none of its classes.")
        mapping = np.array([numbers[name] for name in classes])
        return np.where(labels < 0, labels, mapping[labels.clip(0)])

    def expect(self, is_sequential: bool) -> None:
        if not is_sequential:
            self._loaded(_FOR_BATCHES, np.arange(len(self._paths)))

    def name(self, index: int) -> str:
        (shard,) = self._loaded(_NAMES, self.file_numbers(np.array([index]))).tolist()
        start, end = self._columns[layout.NAME_OFFSETS][index + shard :][:2].tolist()
        try:
            return decode_text(self._names[shard][start:end])
        except ValueError as error:
            raise damaged(self._paths[shard], f"the name of sample {index} is not valid") from error

    def error(self, index: int, reason: object) -> SampleError:
        (file,) = self.files(np.array([index]))
        return SampleError(f"Sample {index} ({self.name(index)}) of {file}", str(reason))

    def positions(self, indices: np.ndarray) -> np.ndarray:
        self._loaded(_POSITIONS, self.file_numbers(indices))
        return np.asarray(self._columns[layout.POSITIONS][indices])

    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        self._loaded(_FOR_BATCHES, self.file_numbers(indices))
        return np.asarray(self._columns[layout.scalar_column(field)][indices])

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        shards = self._loaded(_FOR_BATCHES, self.file_numbers(indices))
        blobs = indices * len(self._blobs) + self._blobs.index(field)
        starts, ends = self._columns[layout.OFFSETS][blobs + shards + np.array([[0], [1]])]
        extents["descriptor"] = NOT_FOR_KERNELS
        extents["path"] = 0 if self.is_remote else self._paths.addresses(shards)
        extents["offset"], extents["length"] = starts, ends - starts
        extents["checksum"] = self._columns[layout.CHECKSUMS][blobs]

    def read(self, field: str, index: int) -> bytes:
        return read_checked(self, open_file(self.files(np.array([index]))[0]), field, index)

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        shards = self._loaded(_FOR_BATCHES, self.file_numbers(indices))
        places = self._place(layout.OFFSETS, indices + np.array([[0], [1]]), shards)
        starts, ends = self._columns[layout.OFFSETS][places]
        return np.asarray(ends - starts)

    def files(self, indices: np.ndarray) -> list[Location]:
        shards = np.unique(self.file_numbers(indices)).tolist()
        return [self.path / self.manifest.shards[number].file for number in shards]

    def container(self, indices: np.ndarray) -> OpenFile | RemoteFile | None:
        file, *others = self.files(indices)
        return None if others else open_file(file)

    def uses(self, file: Location) -> bool:
        is_ours = file.name in (manifest.NAME, *(shard.file for shard in self.manifest.shards))
        return super().uses(file) or (is_ours and super().uses(file.parent))

    def fingerprint(self) -> str:
        return digest([shard.header.stored for shard in self.manifest.shards])

    def common_image_size(self, field: str) -> tuple[int, int] | None:
        return self._sizes.get(field)
