"""Reading a record file. Nothing in it is trusted until it has been checked."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging.formats import MAX_PIXELS
from loaders.records import layout
from loaders.records.columns import Column, stored_bytes
from loaders.records.one_file import OneFileReader
from loaders.records.values import decode_text
from loaders.storage.checksum import checksum
from loaders.storage.extents import EXTENT


class RecordReader(OneFileReader):
    """Opening reads the header and the metadata, however many samples there are."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        text = self._read_header()
        try:
            self._read_metadata(json.loads(text))
        except LoaderError as error:
            raise LoaderError(f"Cannot open {path}: {str(error).removesuffix('.')}.") from error
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise self._damaged(f"its metadata is not valid ({error!r})") from error

    def _read_header(self) -> bytes:
        size_bytes = self._file.size_bytes
        stored = self._file.read(0, min(layout.HEADER_BYTES, size_bytes))
        if not stored.startswith(layout.MAGIC):
            raise LoaderError(f"{self.path} is not a record file. loaders.write makes one.")
        header = stored[: layout.HEADER.size]
        if stored != header + layout.CHECKSUM.pack(checksum(header)):
            raise self._damaged("its header fails its checksum")
        _, version, expected, self._length, offset, length = layout.HEADER.unpack(header)
        if version != layout.VERSION:
            raise LoaderError(
                f"{self.path} has format version {version}, which needs a newer loader-workbench."
            )
        if offset + length > size_bytes:
            raise self._damaged(f"it is cut short, at {size_bytes:,} of {offset + length:,} bytes")
        if length > layout.MAX_METADATA_BYTES:
            raise self._damaged("its metadata is too long")
        text = self._file.read(offset, length)
        if checksum(text) != expected:
            raise self._damaged("its metadata fails its checksum")
        return text

    def _read_metadata(self, metadata: dict[str, Any]) -> None:
        self.fields = {}
        for description in metadata["fields"]:
            name = description.pop("name")
            _require(isinstance(name, str) and name not in self.fields | fields.ORIGIN_FIELDS, name)
            self.fields[name] = fields.from_json(description)
        fields.check_followers(self.fields)
        self.classes = metadata["classes"]
        _require(self.classes is None or isinstance(self.classes, list), "classes")
        self.write_settings = dict(metadata["write_settings"])
        self._sizes = {name: (h, w) for name, (h, w) in metadata["image_sizes"].items()}
        for height, width in self._sizes.values():
            is_whole = isinstance(height, int) and isinstance(width, int)
            _require(is_whole and height > 0 and 0 < height * width <= MAX_PIXELS, "image_sizes")

        self._blobs = layout.blob_fields(self.fields)
        blob_count = self._length * len(self._blobs)
        lengths = {
            layout.OFFSETS: blob_count + 1,
            layout.CHECKSUMS: blob_count,
            layout.NAME_OFFSETS: self._length + 1,
            layout.NAMES: metadata["columns"][layout.NAMES]["length"],
        }
        self._columns = {}
        for name, dtype in layout.column_dtypes(self.fields).items():
            offset, length = (metadata["columns"][name][key] for key in ("offset", "length"))
            _require(isinstance(offset, int) and isinstance(length, int), name)
            end = offset + stored_bytes(length * np.dtype(dtype).itemsize)
            _require(0 <= offset <= end <= self._file.size_bytes, name)
            _require(length == lengths.get(name, self._length), name)
            self._columns[name] = Column(self._file, offset, length, dtype)

    def __len__(self) -> int:
        return int(self._length)

    def name(self, index: int) -> str:
        start, end = self._columns[layout.NAME_OFFSETS][np.array([index, index + 1])].tolist()
        names = self._columns[layout.NAMES]
        try:
            _require(0 <= start <= end <= names.length, "name offsets")
            return decode_text(names[np.arange(start, end)].tobytes())
        except ValueError as error:
            raise self._damaged(f"the name of sample {index} is not valid") from error

    def positions(self, indices: np.ndarray) -> np.ndarray:
        return self._columns[layout.POSITIONS][indices]

    def column(self, field: str, indices: np.ndarray) -> np.ndarray:
        return self._columns[layout.scalar_column(field)][indices]

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        blobs = indices * len(self._blobs) + self._blobs.index(field)
        starts, ends = self._columns[layout.OFFSETS][blobs + np.array([[0], [1]])]
        if not ((starts >= 0) & (starts <= ends) & (ends <= self._file.size_bytes)).all():
            raise self._damaged("its index points outside the file")
        extents["descriptor"], extents["path"] = self._file.descriptor, 0
        extents["offset"], extents["length"] = starts, ends - starts
        extents["checksum"] = self._columns[layout.CHECKSUMS][blobs]

    def read(self, field: str, index: int) -> bytes:
        extent = np.zeros(1, EXTENT)
        self.locate(field, np.array([index]), extent)
        data = self._file.read(extent["offset"].item(), extent["length"].item())
        if checksum(data) != extent["checksum"].item():
            raise self.error(index, f"its {field!r} value is damaged: it fails its checksum")
        return data

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        starts, ends = self._columns[layout.OFFSETS][
            (indices + np.array([[0], [1]])) * len(self._blobs)
        ]
        return np.asarray(ends - starts)

    def common_image_size(self, field: str) -> tuple[int, int] | None:
        return self._sizes.get(field)


def _require(condition: bool, what: object) -> None:
    if not condition:
        raise ValueError(what)
