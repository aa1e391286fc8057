"""Python objects as sources: a dataset with a length and items, or any iterable of samples."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders.errors import LoaderError, StorageError, without_bytes
from loaders.records.base import Fetch, SampleError, Source
from loaders.sources.objects import inference
from loaders.sources.objects.fetching import is_same_value, is_thread_safe, snapshot
from loaders.sources.options import SourceOptions
from loaders.sources.registry import LAST_RESORT, DeclaredFields, ObjectFormat, register
from loaders.storage.locations import Location

_PROBED_SAMPLES = 32
"""How many samples are looked at to infer the fields."""
_REPEATED_SAMPLES = 12
"""How many are fetched twice, to find randomness. A flip alone is missed once in 4,096 writes."""
_FETCHING = threading.RLock()
"""One lock for all datasets, since the global generators that they seed are shared too."""
_GREY = fields.Image(1)
_COLOURS = (fields.Image(3), fields.Image(4))


@register
class PythonObject(ObjectFormat):
    """Any dataset with a length and items, or any iterable of samples."""

    description = "a Python dataset or iterable"
    precedence = LAST_RESORT
    option_names = ()
    is_stored = False

    @classmethod
    def recognises(cls, data: Any, options: SourceOptions) -> bool:
        return True

    def open(self, split: str | None) -> Source:
        data = self.data
        names = getattr(data, "classes", None)
        classes = list(map(str, names)) if isinstance(names, list | tuple) else None
        is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
        if is_indexed and not isinstance(data, torch.utils.data.IterableDataset):
            return IndexedSource(data, classes, self.declared_fields)
        if isinstance(data, Iterable):
            return IterableSource(data, classes, self.declared_fields)
        raise LoaderError(
            "The source must be a path, a dataset with len() and items, or an iterable of "
            f"samples, not a {type(data).__name__}."
        )


def with_declared_fields(source: Source, declared: Mapping[str, fields.Field]) -> Source:
    """Wraps a source, with the types that the user declared for some of its fields."""
    types = inference.override_fields(source.fields, inference.checked_fields(declared))
    return Retyped(source, types)


class Retyped(Source):
    """Another source's values under other types. The writer takes a value as its field says."""

    def __init__(self, source: Source, types: dict[str, fields.Field]) -> None:
        self.inner = source
        self.fields = types
        self.classes = source.classes
        self.path = source.path
        self.ignored = source.ignored
        self.layout = source.layout
        self.is_counted = source.is_counted
        self.is_iterable = source.is_iterable

    def __len__(self) -> int:
        return len(self.inner)

    def sample(self, index: int) -> Sequence[Any]:
        return self.inner.sample(index)

    def stream(self, indices: Sequence[int] | None) -> Iterator[tuple[int, Fetch]]:
        return self.inner.stream(indices)

    def name(self, index: int) -> str:
        return self.inner.name(index)

    def positions(self, indices: np.ndarray) -> np.ndarray:
        return self.inner.positions(indices)

    def uses(self, file: Location) -> bool:
        return self.inner.uses(file)


def _as_sample(item: Any) -> Sequence[Any] | Mapping[str, Any]:
    """Turns an item into a sequence or a dict of values."""
    if not isinstance(item, Mapping):
        return item if isinstance(item, tuple | list) else (item,)
    sample = {}
    for key, value in item.items():
        if isinstance(key, str) and key.startswith("__") and key.endswith("__"):
            continue  # The webdataset library adds keys such as __key__.
        if isinstance(value, dict) and value.keys() == {"bytes", "path"}:
            value = value["bytes"] or Path(value["path"] or "")  # Hugging Face's undecoded image.
        sample[key] = value
    return sample


class ObjectSource(Source):
    """A source whose items come from the user's code, as tuples, dicts or single values."""

    change_labels: Callable[[np.ndarray], np.ndarray] | None = None
    """A function that applies the options classes and label_offset, as each item is fetched."""

    def _infer_fields(self, probed: list[inference.SampleTypes], declared: DeclaredFields) -> None:
        if not probed:
            raise LoaderError("The source has no samples.")
        declared = inference.checked_fields(declared or {})
        self.fields = inference.infer_fields(probed, declared)
        grey = {name for name, field in self.fields.items() if field == _GREY}
        self._guessed_grey = grey - declared.keys()

    def _values(self, index: int, item: Any) -> Sequence[Any]:
        """Checks an item, and returns a value for each field.

        `item` may be the error that fetching it gave, which is then raised.
        """
        if isinstance(item, SampleError):
            raise item
        if isinstance(item, LoaderError):
            raise self.error(index, item)
        item = _as_sample(item)
        if isinstance(item, Mapping):
            if set(item) != set(self.fields):
                raise self.error(index, f"it has the keys {list(item)}, not {list(self.fields)}")
            item = [item[name] for name in self.fields]
        if len(item) != len(self.fields):
            raise self.error(index, f"it has {len(item)} values for the fields {list(self.fields)}")
        values = dict(zip(self.fields, item, strict=True))
        for name in self._guessed_grey:
            if inference.field_of(values[name]) in _COLOURS:
                raise LoaderError(  # No SampleError, since the guess is at fault, not the sample.
                    f"Sample {index} is in colour, though the field {name!r} looked grey. Declare "
                    f"fields={{{name!r}: loaders.fields.Image(3)}}, or Image(1) to make all grey."
                )
        if self.change_labels:
            values["label"] = self.change_labels(np.array([values["label"]]))[0]
        return list(values.values())


class IndexedSource(ObjectSource):
    """A dataset with a length and items. `stream` fetches them in the caller's thread, in order."""

    def __init__(self, dataset: Any, classes: list[str] | None, declared: DeclaredFields) -> None:
        self._dataset = dataset
        self._length = len(dataset)
        self.classes = classes
        self.is_thread_safe = is_thread_safe(dataset)
        self._infer_fields(self._probe() if self._length else [], declared)

    def _probe(self) -> list[inference.SampleTypes]:
        """Finds the types of a spread of items. Bad ones are reported when they are written."""
        indices = {n * self._length // _PROBED_SAMPLES for n in range(_PROBED_SAMPLES)}
        probed = []
        errors = []
        for index in sorted(indices):
            try:
                probed.append(inference.types_of(_as_sample(self._item(index))))
            except LoaderError as error:
                errors.append(error)
        if not probed:
            raise errors[0]
        return probed

    def __len__(self) -> int:
        return self._length

    def name(self, index: int) -> str:
        """Returns the file's name in torchvision's folder datasets, and otherwise the index."""
        with contextlib.suppress(AttributeError, TypeError, LookupError, ValueError):
            return str(os.path.relpath(self._dataset.samples[index][0], self._dataset.root))
        return str(index)

    def sample(self, index: int) -> Sequence[Any]:
        return self._values(index, self._item(index))

    def stream(self, indices: Sequence[int] | None) -> Iterator[tuple[int, Fetch]]:
        if self.is_thread_safe:
            yield from super().stream(indices)
            return
        for index in range(len(self)) if indices is None else indices:
            try:
                item = self._item(index)
            except SampleError as error:
                item = error
            yield index, functools.partial(self._values, index, item)

    def random_fields(self) -> list[str]:
        """Finds the fields whose values differ when an item is fetched twice."""
        for n in range(_REPEATED_SAMPLES):
            index = n * self._length // _REPEATED_SAMPLES
            with contextlib.suppress(LoaderError):  # The write names it, if it is to be written.
                both = zip(self.fields, self.sample(index), self.sample(index), strict=True)
                names = [name for name, first, second in both if not is_same_value(first, second)]
                if names:
                    return names
        return []

    def _item(self, index: int) -> Any:
        """Fetches an item. Unless the dataset is thread-safe, it does so alone, and copies it."""
        with contextlib.nullcontext() if self.is_thread_safe else _FETCHING:
            try:
                item = self._dataset[index]
            except StorageError:
                raise
            except Exception as error:
                raise self.error(
                    index, f"the dataset raised {without_bytes(repr(error))}"
                ) from error
            try:
                return item if self.is_thread_safe else snapshot(item)
            except LoaderError as error:
                raise self.error(index, error) from error


class IterableSource(ObjectSource):
    """An iterable of samples. Its length is known after one pass. An iterator allows no second."""

    is_counted = False
    is_iterable = True

    def __init__(
        self, iterable: Iterable[Any], classes: list[str] | None, declared: DeclaredFields
    ) -> None:
        self._iterable: Iterable[Any] | None = iterable
        self.classes = classes
        self._length = 0
        self._held: dict[int, Any] = {}
        items = _copied_items(iterable)
        first = list(itertools.islice(items, _PROBED_SAMPLES))
        self._begun = [itertools.chain(first, items)]
        """The pass that probing began, until it is used. Copies of the source share the list."""
        good = [item for item in first if not isinstance(item, LoaderError)]
        if first and not good:
            raise self.error(0, first[0])
        self._infer_fields([inference.types_of(_as_sample(item)) for item in good], declared)

    @property
    def is_iterator(self) -> bool:
        return isinstance(self._iterable, Iterator)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_iterable": None, "_begun": []}

    def __copy__(self) -> "IterableSource":
        # copy.copy would go through __getstate__, and lose the iterable.
        twin = object.__new__(IterableSource)
        vars(twin).update(vars(self))
        return twin

    def _pass(self) -> Iterator[tuple[int, Any]]:
        """Yields every item with its index, and so counts them."""
        if not self._begun and (self._iterable is None or self.is_iterator):
            raise LoaderError("The source is an iterator, and has been used up. Give a new one.")
        items = self._begun.pop() if self._begun else _copied_items(self._iterable or ())
        count = 0
        for item in items:
            yield count, item
            count += 1
        self._length = count
        self.is_counted = True

    def __len__(self) -> int:
        if not self.is_counted:
            self.hold([])
        return self._length

    def name(self, index: int) -> str:
        return str(index)

    def sample(self, index: int) -> Sequence[Any]:
        self.hold([index])
        return self._values(index, self._held[index])

    def stream(self, indices: Sequence[int] | None) -> Iterator[tuple[int, Fetch]]:
        if indices is not None:
            self.hold(indices)
            yield from super().stream(indices)
            return
        for index, item in self._pass():
            yield index, functools.partial(self._values, index, item)

    def hold(self, indices: Sequence[int]) -> None:
        wanted = set(indices) - self._held.keys()
        if wanted or not self.is_counted:
            self._held |= {index: item for index, item in self._pass() if index in wanted}
        if missing := wanted - self._held.keys():
            raise LoaderError(
                f"The source has {self._length:,} samples, so there is no sample {min(missing)}."
            )

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        wanted_count = min(count, self._length) if self.is_counted else count
        is_used_up = bool(self._held) and self.is_iterator
        if len(self._held) < wanted_count and not is_used_up:
            self._held |= self._reservoir_sample(count, rng)
        return rng.permutation(list(self._held))[:count]

    def _reservoir_sample(self, count: int, rng: np.random.Generator) -> list[tuple[int, Any]]:
        """Picks up to `count` items at random in one pass, each with its index."""
        reservoir = []
        for index, item in self._pass():
            if index < count:
                reservoir.append((index, item))
                continue
            slot = rng.integers(index + 1)
            if slot < count:
                reservoir[slot] = (index, item)
        return reservoir


def _copied_items(iterable: Iterable[Any]) -> Iterator[Any]:
    """Yields a copy of each item, or the error that makes it a bad sample."""
    try:
        for item in iterable:
            try:
                copy = snapshot(item)
            except LoaderError as error:
                copy = error
            yield copy
    except Exception as error:
        raise LoaderError(f"The source raised {without_bytes(repr(error))}.") from error
