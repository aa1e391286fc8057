"""FFCV's DatasetWriter."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from loaders.cores import usable_cores
from loaders.errors import LoaderError, check_index_range, checked_int, import_optional
from loaders.ffcv.fields import kinds
from loaders.ffcv.fields.custom import CustomWriting
from loaders.records.beton_layout import USUAL_PAGE_BYTES, is_page_size
from loaders.settings import MAX_THREADS, WriteSettings
from loaders.sources import open_source
from loaders.sources.objects.fetching import is_thread_safe
from loaders.storage.files import PathLike, as_path
from loaders.writing.conversion import Job, convert
from loaders.writing.notices import point_out_random_items


class DatasetWriter:
    """Writes a .beton file, whatever its name ends in. `fields` are in the order of a sample."""

    def __init__(
        self,
        fname: PathLike,
        fields: Mapping[str, kinds.Field],
        page_size: int = USUAL_PAGE_BYTES,
        num_workers: int = -1,
    ) -> None:
        self.fname = as_path("fname", fname)
        self.fields = dict(fields)
        self._stored_fields()  # So that a field that cannot be written is refused now.
        self.page_size = checked_int("page_size", page_size, 1)
        if not is_page_size(self.page_size):
            raise LoaderError(
                f"page_size must be a power of two from 2 MiB to 2 GiB, not {page_size}."
            )
        self.num_workers = min(num_workers, MAX_THREADS) if num_workers > 0 else usable_cores()

    def from_indexed_dataset(
        self,
        dataset: Any,
        indices: Sequence[int] | None = None,
        chunksize: int = 100,
        shuffle_indices: bool = False,
    ) -> None:
        """Writes a dataset's samples, or those at `indices`. `chunksize` has no effect."""
        chosen: Any = indices
        if shuffle_indices:  # From NumPy's global generator, which is what a script has seeded.
            check_index_range("indices", indices, len(dataset))
            chosen = np.random.permutation(len(dataset) if indices is None else indices)
        self._write(_ConvertedDataset(dataset, self._sample_converter()), chosen)

    def from_webdataset(self, shards: Sequence[str], pipeline: Callable[[Any], Any]) -> None:
        """Writes the samples that `pipeline` makes of each WebDataset shard."""
        webdataset = import_optional("webdataset", "webdataset", "from_webdataset")
        to_native_sample = self._sample_converter()

        def samples() -> Iterator[tuple[Any, ...]]:
            for shard in shards:
                dataset = webdataset.WebDataset(shard, shardshuffle=False)
                yield from map(to_native_sample, pipeline(dataset))

        self._write(_RepeatableSamples(samples), None)

    def _stored_fields(self) -> dict[str, kinds.BuiltInField | CustomWriting]:
        return {name: _as_stored(name, field) for name, field in self.fields.items()}

    def _sample_converter(self) -> Callable[[Any], tuple[Any, ...]]:
        """Makes the function that converts a sample's values to what `loaders.write` takes."""
        stored = self._stored_fields()

        def to_native_sample(sample: Any) -> tuple[Any, ...]:
            if len(sample) != len(stored):
                raise LoaderError(
                    f"A sample has {len(sample)} values for the fields {list(stored)}. It needs "
                    "one for each."
                )
            pairs = zip(stored.values(), sample, strict=True)
            return tuple(field.to_native_value(value) for field, value in pairs)

        return to_native_sample

    def _write(self, samples: Any, indices: Any) -> None:
        stored = self._stored_fields()
        native_fields = {name: field.to_native_field() for name, field in stored.items()}
        source = open_source(samples, native_fields)
        point_out_random_items(source)
        settings_by_field = {
            name: field.to_native_settings()
            for name, field in stored.items()
            if isinstance(field, kinds.RGBImageField)
        }
        job = Job(
            source,
            WriteSettings(),
            threads=self.num_workers,
            on_error="raise",
            settings_by_field=settings_by_field,
            beton_page_bytes=self.page_size,
        )
        convert(job, self.fname, indices, progress=True)


def _as_stored(name: str, field: Any) -> kinds.BuiltInField | CustomWriting:
    """Checks a field, and gives what converts it and its values for `loaders.write`."""
    if not isinstance(field, kinds.Field):
        raise LoaderError(
            f"The field {name!r} needs a type from loaders.ffcv.fields, or a subclass of its "
            f"Field, not {field!r:.60}."
        )
    if isinstance(field, kinds.BuiltInField) and type(field) in kinds.BUILT_IN_FIELDS.values():
        return field
    return CustomWriting(name, field)


@dataclasses.dataclass
class _ConvertedDataset:
    """A user's dataset, whose samples are converted as they are fetched."""

    dataset: Any
    to_native_sample: Callable[[Any], Any]

    @property
    def thread_safe(self) -> bool:
        return is_thread_safe(self.dataset)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        return self.to_native_sample(self.dataset[index])


@dataclasses.dataclass
class _RepeatableSamples:
    """Samples that can be iterated more than once, since a .beton file counts them first."""

    start: Callable[[], Iterator[Any]]

    def __iter__(self) -> Iterator[Any]:
        return self.start()
