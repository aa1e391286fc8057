"""Hugging Face datasets, which are recognised without importing the library."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from loaders.errors import LoaderError, format_names, import_optional
from loaders.records.base import Source
from loaders.sources.catalogue import FileReader
from loaders.sources.folders import File, Folder
from loaders.sources.formats.python import IterableSource
from loaders.sources.opening import open_data
from loaders.sources.options import ALL_OPTIONS, COLUMN_OPTIONS, SourceOptions
from loaders.sources.registry import CERTAIN, FolderFormat, ObjectFormat, register
from loaders.sources.tables import arrow
from loaders.storage.checksum import digest
from loaders.storage.locations import Location
from loaders.storage.strings import Strings

_MODULES = ("datasets.arrow_dataset", "datasets.dataset_dict", "datasets.iterable_dataset")
"""Whole names are compared, since many projects have a package `datasets` of their own."""
_BATCH_ROWS = 1024
_PROBED_BYTES = 64


def _is_instance(data: Any, class_name: str) -> bool:
    bases = type(data).__mro__
    return any(base.__module__ in _MODULES and base.__name__ == class_name for base in bases)


@register
class HuggingFaceDataset(ObjectFormat):
    """A `datasets.Dataset` with a column of images."""

    description = "a Hugging Face dataset"
    precedence = CERTAIN
    option_names = COLUMN_OPTIONS

    @classmethod
    def recognises(cls, data: Any, options: SourceOptions) -> bool:
        return _is_instance(data, "Dataset")

    def open(self, split: str | None) -> "HuggingFaceReader":
        dataset = self.data
        schema = dataset.features.arrow_schema
        image_column = arrow.find_image_column(schema, self.options, "The dataset")
        if image_column is None:
            raise LoaderError(
                f"None of the columns {format_names(dataset.column_names)} holds images. If one "
                "holds their paths, give it the type Image with cast_column."
            )
        path = Path("Hugging Face dataset")
        if dataset.cache_files:
            path = Path(dataset.cache_files[0]["filename"]).parent
        images = self._in_arrow(image_column)
        ranges = arrow.row_ranges([len(dataset)])
        names = arrow.sample_names(_image_paths(images, image_column))
        reader = HuggingFaceReader(path, Strings.of([str(path)]), ranges, names)
        reader.images = images
        arrow.add_columns(
            reader,
            self.options,
            columns=[name for name in dataset.column_names if name != image_column],
            features=dataset.features.to_dict(),
            read_column=lambda name: self._in_arrow(name)[:][name].to_pylist(),
        )
        return reader

    def _in_arrow(self, column: str) -> Any:
        """Selects one column, in a form in which the library decodes no images."""
        return self.data.select_columns([column]).with_format("arrow")


def _image_paths(images: Any, column: str) -> list[str | None]:
    key = f"{column}.path"
    paths: list[str | None] = []
    for batch in images.iter(_BATCH_ROWS):
        flat = batch.flatten()
        paths += flat[key].to_pylist() if key in flat.column_names else [None] * len(batch)
    return paths


@register
class HuggingFaceStream(ObjectFormat):
    """A `datasets.IterableDataset`. Its images are left encoded."""

    description = "a streamed Hugging Face dataset"
    precedence = CERTAIN
    option_names = ()
    is_stored = False

    @classmethod
    def recognises(cls, data: Any, options: SourceOptions) -> bool:
        return _is_instance(data, "IterableDataset")

    def open(self, split: str | None) -> IterableSource:
        features = self.data.features.to_dict() if self.data.features else {}
        samples = self.data.decode(False) if features else self.data
        classes = arrow.class_names(features.get("label", {}))
        return IterableSource(samples, classes, self.declared_fields)


@register
class HuggingFaceSplits(ObjectFormat):
    """A `datasets.DatasetDict`, which holds a dataset for each split."""

    description = "a Hugging Face DatasetDict"
    precedence = CERTAIN
    option_names = ALL_OPTIONS

    @classmethod
    def recognises(cls, data: Any, options: SourceOptions) -> bool:
        return _is_instance(data, "DatasetDict")

    def splits(self) -> list[str]:
        return list(self.data)

    def open(self, split: str | None) -> Source:
        if split is None:
            raise LoaderError("The DatasetDict is empty: it has no splits.")
        return open_data(self.data[split], self.options, self.declared_fields)


@register
class HuggingFaceStreamSplits(HuggingFaceSplits):
    """A `datasets.IterableDatasetDict`, which holds a stream for each split."""

    is_stored = False

    @classmethod
    def recognises(cls, data: Any, options: SourceOptions) -> bool:
        return _is_instance(data, "IterableDatasetDict")


@register
class HuggingFaceFolder(FolderFormat):
    """What `save_to_disk` wrote. It is read by the library."""

    description = "a folder of Hugging Face's save_to_disk"
    precedence = CERTAIN
    option_names = ALL_OPTIONS
    passes_split_on = True

    @classmethod
    def recognises(cls, folder: Folder, options: SourceOptions) -> bool:
        names = set(folder.entries.files)
        is_saved = "dataset_dict.json" in names or names >= {"state.json", "dataset_info.json"}
        return is_saved and not folder.is_in_archive

    def layout_name(self, inner: str) -> str:
        return self.description

    def open(self, split: str | None) -> Source:
        datasets = import_optional("datasets", "huggingface", f"Reading {self.data.path}")
        for name in self.data.other_files():
            File(self.data, name).read(_PROBED_BYTES)  # It names a Git LFS pointer.
        try:
            loaded = datasets.load_from_disk(str(self.data.path))
        except (OSError, ValueError, LookupError) as error:
            raise LoaderError(f"Hugging Face cannot load {self.data.path}: {error}") from error
        return open_data(loaded, dataclasses.replace(self.options, split=split))


class HuggingFaceReader(FileReader):
    """Reads images from a Hugging Face dataset. An offset is a row's number."""

    images: Any
    """The dataset's image column alone, in Arrow's format."""

    _is_verbatim = False

    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        return arrow.image_bytes(self.images[offset].column(0)[0].as_py(), "")

    def fingerprint(self) -> str:
        # The library has no public name for the hash of a dataset's content.
        return digest(self.images._fingerprint, self.places)  # noqa: SLF001

    def files(self, indices: np.ndarray) -> list[Location]:
        return [Path(file["filename"]) for file in self.images.cache_files]

    def sample_bytes(self, indices: np.ndarray) -> np.ndarray:
        sizes = np.zeros(len(indices), np.int64)
        for n, index in enumerate(indices.tolist()):
            with contextlib.suppress(LoaderError):
                sizes[n] = len(self.read("image", index))
        return sizes
