"""A tree with a folder per class, in the order and with the labels of torchvision's ImageFolder."""

import contextlib
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.native import address_of
from loaders.records.base import Reader
from loaders.storage.extents import NO_CHECKSUM, WHOLE_FILE
from loaders.storage.files import reporting_os_errors

EXTENSIONS = (
    ".jpg",
    ".jpeg",
    ".png",
    ".ppm",
    ".bmp",
    ".pgm",
    ".tif",
    ".tiff",
    ".webp",
    ".gif",
    ".avif",
)
VALIDATION_SPLITS = ("val", "valid", "validation")
_FIELDS = {"image": fields.Image(), "label": fields.Int()}
_STAT_THREADS = 16
_SPLITS = {"train", "test", *VALIDATION_SPLITS}


class FolderReader(Reader):
    def __init__(self, root: Path) -> None:
        self.path, start_s = root, time.perf_counter()
        self.fields = dict(_FIELDS)
        with reporting_os_errors("list", root):
            self.classes = subfolders(root)
            if "train" in self.classes and set(self.classes) <= _SPLITS:
                raise LoaderError(
                    f"{root} holds the splits {', '.join(self.classes)}, not classes. Give one of "
                    f"them, such as {root / 'train'}."
                )
            listed = [sorted(_walk(str(root / name), frozenset())) for name in self.classes]
        by_class = [[path for _, paths in folders for path in paths] for folders in listed]
        self._labels = np.repeat(np.arange(len(by_class)), [len(paths) for paths in by_class])
        if not len(self._labels):
            raise LoaderError(
                f"{root} has no images in class folders. Expected a layout such as "
                f"{root / 'cat' / '1.jpg'}, with any of the endings {' '.join(EXTENSIONS)}."
            )
        self._keep([path for paths in by_class for path in paths])
        self.listing_s = time.perf_counter() - start_s

    @classmethod
    def of_files(cls, root: Path, paths: list[str], labels: np.ndarray) -> "FolderReader":
        """Some files under `root`, without listing it."""
        reader = cls.__new__(cls)
        reader.path, reader.fields, reader._labels = root, dict(_FIELDS), labels
        reader._keep(paths)
        return reader

    def _keep(self, paths: list[str]) -> None:
        """As one array of C strings, which kernels can open and which a fork does not copy."""
        strings = [os.fsencode(path) + b"\0" for path in paths]
        self._paths = np.frombuffer(b"".join(strings), np.uint8)
        self._starts = np.cumsum([0, *map(len, strings)])

    def __len__(self) -> int:
        return len(self._labels)

    def file(self, index: int) -> Path:
        return Path(
            os.fsdecode(self._paths[self._starts[index] : self._starts[index + 1] - 1].tobytes())
        )

    def name(self, index: int) -> str:
        return os.path.relpath(self.file(index), self.path)

    def scalars(self, field: str, indices: np.ndarray) -> np.ndarray:
        labels: np.ndarray = self._labels[indices]
        return labels

    def locate(self, field: str, indices: np.ndarray, extents: np.ndarray) -> None:
        extents["path"] = address_of(self._paths) + self._starts[indices]
        extents["offset"], extents["length"], extents["checksum"] = WHOLE_FILE, 0, NO_CHECKSUM

    def read(self, field: str, index: int) -> bytes:
        try:
            return self.file(index).read_bytes()
        except OSError as error:
            raise self.error(index, f"it cannot be read: {error.strerror}") from error

    def files(self, indices: np.ndarray) -> list[Path]:
        return [self.file(index) for index in np.unique(indices).tolist()]

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        with ThreadPoolExecutor(_STAT_THREADS) as pool:  # On a share, each one is a round trip.
            parts = pool.map(self._file_sizes, np.array_split(indices, _STAT_THREADS))
        return np.array([size for part in parts for size in part], np.int64)

    def _file_sizes(self, indices: np.ndarray) -> list[int]:
        sizes = [0] * len(indices)
        for n, index in enumerate(indices.tolist()):
            with contextlib.suppress(OSError):
                sizes[n] = self.file(index).stat().st_size
        return sizes


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def subfolders(root: Path) -> list[str]:
    with os.scandir(root) as entries:
        return sorted(e.name for e in entries if e.is_dir() and not _is_hidden(e.name))


def _walk(folder: str, ancestors: frozenset[tuple[int, int]]) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its images. Links are followed, except back to a folder above."""
    status = os.stat(folder)
    identity = status.st_dev, status.st_ino
    if identity in ancestors:
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not _is_hidden(entry.name)]
    # A broken link is kept, so that it is reported and not silently left out.
    files = (e.path for e in entries if e.is_file() or (e.is_symlink() and not e.is_dir()))
    yield folder, sorted(path for path in files if path.lower().endswith(EXTENSIONS))
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, ancestors | {identity})
