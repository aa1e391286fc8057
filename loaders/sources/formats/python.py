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
from loaders.errors import LoaderError, StorageError
from loaders.records.base import Fetch, SampleError, Source
from loaders.sources import inference
from loaders.sources.fetching import is_same_value, is_thread_safe, snapshot
from loaders.storage.locations import Location

_PROBES = 32
_REPEATED_PROBES = 12
"""A flip alone then goes unnoticed once in 4,096 writes."""
_FETCHING = threading.RLock()
"""One for all datasets, since the global generators that they seed are one too."""
_GREY, _COLOURS = fields.Image(1), (fields.Image(3), fields.Image(4))
Declared = Mapping[str, fields.Field] | None


def open_object(data: Any, declared: Declared) -> Source:
    classes = getattr(data, "classes", None)
    classes = [str(name) for name in classes] if isinstance(classes, list | tuple) else None
    is_indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    if is_indexed and not isinstance(data, torch.utils.data.IterableDataset):
        return IndexedSource(data, classes, declared)
    if isinstance(data, Iterable):
        return IterableSource(data, classes, declared)
    raise LoaderError(
        "The source must be a path, a dataset with len() and items, or an iterable of samples, "
        f"not a {type(data).__name__}."
    )


def retyped(source: Source, declared: Mapping[str, fields.Field]) -> Source:
    """For the writer, which takes a value as whatever its field says."""
    return Retyped(source, inference.overridden(source.fields, inference.checked(declared)))


class Retyped(Source):
    def __init__(self, source: Source, types: dict[str, fields.Field]) -> None:
        self.inner, self.fields = source, types
        self.classes, self.path, self.ignored = source.classes, source.path, source.ignored
        self.is_counted, self.is_iterable = source.is_counted, source.is_iterable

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


def _plain(item: Any) -> Sequence[Any] | Mapping[str, Any]:
    """Without webdataset's own keys, and with Hugging Face's undecoded images as files."""
    if not isinstance(item, Mapping):
        return item if isinstance(item, tuple | list) else (item,)
    return {
        key: value["bytes"] or Path(value["path"] or "")
        if isinstance(value, dict) and value.keys() == {"bytes", "path"}
        else value
        for key, value in item.items()
        if not (isinstance(key, str) and key.startswith("__") and key.endswith("__"))
    }


class ObjectSource(Source):
    """Items are tuples, dicts or single values."""

    change_labels: Callable[[np.ndarray], np.ndarray] | None = None

    def _infer(self, outlines: list[inference.Outline], declared: Declared) -> None:
        if not outlines:
            raise LoaderError("The source has no samples.")
        types = inference.checked(declared or {})
        self.fields = inference.inferred(outlines, types)
        self._guessed_grey = {n for n, f in self.fields.items() if f == _GREY} - types.keys()

    def _values(self, index: int, item: Any) -> Sequence[Any]:
        """`item` may be the error that fetching it gave, which is raised in its turn."""
        if isinstance(item, LoaderError):
            raise item if isinstance(item, SampleError) else self.error(index, item)
        item = _plain(item)
        if isinstance(item, Mapping):
            if set(item) != set(self.fields):
                raise self.error(index, f"it has the keys {list(item)}, not {list(self.fields)}")
            item = [item[name] for name in self.fields]
        if len(item) != len(self.fields):
            raise self.error(index, f"it has {len(item)} values for the fields {list(self.fields)}")
        values = dict(zip(self.fields, item, strict=True))
        for name in self._guessed_grey:
            if inference.field_of(values[name]) in _COLOURS:
                raise LoaderError(  # Not one to skip: the guess is at fault.
                    f"Sample {index} is in colour, though the field {name!r} looked grey. Declare "
                    f"fields={{{name!r}: loaders.fields.Image(3)}}, or Image(1) to make all grey."
                )
        if self.change_labels:
            values["label"] = self.change_labels(np.array([values["label"]]))[0]
        return list(values.values())


class IndexedSource(ObjectSource):
    """A dataset with a length and items. `stream` fetches them in the caller's thread, in order."""

    def __init__(self, dataset: Any, classes: list[str] | None, declared: Declared) -> None:
        self._dataset, self._length, self.classes = dataset, len(dataset), classes
        self.is_thread_safe = is_thread_safe(dataset)
        outlines, errors = [], []  # Bad items are left to be reported when they are written.
        for index in sorted(
            {n * self._length // _PROBES for n in range(_PROBES * bool(self._length))}
        ):
            try:
                outlines.append(inference.outline(_plain(self._item(index))))
            except LoaderError as error:
                errors.append(error)
        if errors and not outlines:
            raise errors[0]
        self._infer(outlines, declared)

    def __len__(self) -> int:
        return self._length

    def name(self, index: int) -> str:
        """The file's name in torchvision's folder datasets, and otherwise the index."""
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
        """The fields whose values differ when an item is fetched twice."""
        for n in range(_REPEATED_PROBES):
            index = n * self._length // _REPEATED_PROBES
            with contextlib.suppress(LoaderError):  # The write names it, if it is to be written.
                pairs = zip(self.fields, self.sample(index), self.sample(index), strict=True)
                if names := [name for name, *both in pairs if not is_same_value(*both)]:
                    return names
        return []

    def _item(self, index: int) -> Any:
        with contextlib.nullcontext() if self.is_thread_safe else _FETCHING:
            try:
                item = self._dataset[index]
            except StorageError:
                raise
            except Exception as error:
                raise self.error(index, f"the dataset raised {error!r}") from error
            try:
                return item if self.is_thread_safe else snapshot(item)
            except LoaderError as error:
                raise self.error(index, error) from error


class IterableSource(ObjectSource):
    """Its length is known after one pass. An iterator allows no second."""

    is_counted, is_iterable = False, True

    def __init__(
        self, iterable: Iterable[Any], classes: list[str] | None, declared: Declared
    ) -> None:
        self._iterable: Iterable[Any] | None = iterable
        self.classes, self._length = classes, 0
        self._held: dict[int, Any] = {}
        items = _guarded(iterable)
        first = list(itertools.islice(items, _PROBES))
        self._begun = [itertools.chain(first, items)]
        good = [item for item in first if not isinstance(item, LoaderError)]
        if first and not good:
            raise self.error(0, first[0])
        self._infer([inference.outline(_plain(item)) for item in good], declared)

    @property
    def is_iterator(self) -> bool:
        return isinstance(self._iterable, Iterator)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_iterable": None, "_begun": []}

    def __copy__(self) -> "IterableSource":
        twin = object.__new__(IterableSource)
        vars(twin).update(vars(self))
        return twin

    def _pass(self) -> Iterator[tuple[int, Any]]:
        if not self._begun and (self._iterable is None or self.is_iterator):
            raise LoaderError("The source is an iterator, and has been used up. Give a new one.")
        count = 0
        for count, item in enumerate(
            self._begun.pop() if self._begun else _guarded(self._iterable or ()), 1
        ):
            yield count - 1, item
        self._length, self.is_counted = count, True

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
        if (wanted := set(indices) - self._held.keys()) or not self.is_counted:
            self._held |= {index: item for index, item in self._pass() if index in wanted}
        for index in wanted - self._held.keys():
            raise LoaderError(f"The source has {self._length:,} samples, so no {index}.")

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if len(self._held) < min(count, self._length if self.is_counted else count) and not (
            self._held and self.is_iterator
        ):
            reservoir: list[tuple[int, Any]] = []
            for index, item in self._pass():
                if index < count:
                    reservoir.append((index, item))
                elif (place := rng.integers(index + 1)) < count:
                    reservoir[place] = index, item
            self._held |= reservoir
        return rng.permutation(list(self._held))[:count]


def _guarded(iterable: Iterable[Any]) -> Iterator[Any]:
    """A copy of each item, or the error that makes it a bad sample."""
    try:
        for item in iterable:
            try:
                copy = snapshot(item)
            except LoaderError as error:
                copy = error
            yield copy
    except Exception as error:
        raise LoaderError(f"The source raised {error!r}.") from error
