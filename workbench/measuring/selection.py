"""Some of a dataset's samples, in any order and with repeats, as a dataset."""

from pathlib import Path
from typing import Any

import numpy as np

from loaders import Loader
from loaders.config import overridden
from loaders.records.base import Reader
from loaders.settings import LoadSettings


class Selection(Reader):
    def __init__(self, reader: Reader, indices: np.ndarray) -> None:
        self._whole, self._indices = reader, indices
        self.path, self.fields, self.classes = reader.path, reader.fields, reader.classes
        self.write_settings = reader.write_settings

    def __len__(self) -> int:
        return len(self._indices)

    def name(self, index: int) -> str:
        return self._whole.name(int(self._indices[index]))

    def positions(self, indices: np.ndarray) -> np.ndarray:
        return self._whole.positions(self._indices[indices])

    def scalars(self, field: str, indices: np.ndarray) -> np.ndarray:
        return self._whole.scalars(field, self._indices[indices])

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        self._whole.locate(field, self._indices[indices], extents)

    def read(self, field: str, index: int) -> bytes:
        return self._whole.read(field, int(self._indices[index]))

    def files(self, indices: np.ndarray) -> list[Path]:
        return self._whole.files(self._indices[indices])

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        return self._whole.sample_bytes(self._indices[indices])

    def expect(self, is_sequential: bool) -> None:
        self._whole.expect(is_sequential)

    def common_image_size(self, field: str) -> tuple[int, int] | None:
        return self._whole.common_image_size(field)

    def error(self, index: int, reason: object) -> Any:
        return self._whole.error(int(self._indices[index]), reason)


def spread(length: int, count: int) -> np.ndarray:
    """Up to `count` places at even distances in `length`."""
    count = min(count, length)
    return ((np.arange(count) + 0.5) * length / count).astype(np.int64)


def loader_with(reader: Reader, settings: LoadSettings, **changes: Any) -> Loader:
    return Loader(reader, **vars(overridden(settings, changes)), distributed=False)
