"""Any object with a length and items, such as a torch Dataset or a list of tuples."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from PIL import Image

from loaders import fields
from loaders.errors import LoaderError, suggestion
from loaders.imaging import formats
from loaders.records.base import Source

_PROBES = 32
_GREY = fields.Image(1)


class IndexedSource(Source):
    """Items are tuples, dicts or single values. Types are inferred from a spread of them."""

    def __init__(self, dataset: Any, declared: Mapping[str, fields.Field] | None) -> None:
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise LoaderError(
                "The source must be a path, or a dataset with len() and items by index, not a "
                f"{type(dataset).__name__}."
            )
        self._dataset, self._length = dataset, len(dataset)
        if not self._length:
            raise LoaderError("The source has no samples.")
        classes = getattr(dataset, "classes", None)
        if isinstance(classes, list | tuple):
            self.classes = [str(name) for name in classes]
        declared = _checked(declared or {})
        self.fields = _checked(self._fields_from(self._probe(), declared))
        self._guessed_grey = {n for n, f in self.fields.items() if f == _GREY} - declared.keys()

    @staticmethod
    def retyped(source: Source, declared: Mapping[str, fields.Field]) -> Source:
        return _Retyped(source, _checked(declared))

    def __len__(self) -> int:
        return self._length

    def name(self, index: int) -> str:
        """The file's name in torchvision's folder datasets, and otherwise the index."""
        with contextlib.suppress(AttributeError, TypeError, LookupError, ValueError):
            return str(os.path.relpath(self._dataset.samples[index][0], self._dataset.root))
        return str(index)

    def sample(self, index: int) -> Sequence[Any]:
        item = self._item(index)
        if isinstance(item, Mapping):
            if set(item) != set(self.fields):
                raise self.error(index, f"it has the keys {list(item)}, not {list(self.fields)}")
            item = [item[name] for name in self.fields]
        if len(item) != len(self.fields):
            raise self.error(index, f"it has {len(item)} values for the fields {list(self.fields)}")
        for name, value in zip(self.fields, item, strict=True):
            if name in self._guessed_grey and _field_of(value) in (
                fields.Image(3),
                fields.Image(4),
            ):
                raise LoaderError(  # Not one to skip: the guess is at fault.
                    f"Sample {index} is in colour, though the field {name!r} looked grey. Declare "
                    f"fields={{{name!r}: loaders.fields.Image(3)}}, or Image(1) to make all grey."
                )
        return item

    def _item(self, index: int) -> Sequence[Any] | Mapping[str, Any]:
        try:
            item = self._dataset[index]
        except Exception as error:
            raise self.error(index, f"the dataset raised {error!r}") from error
        return item if isinstance(item, tuple | list | Mapping) else (item,)

    def _probe(self) -> list[Any]:
        """Outlines of a few items. Bad ones are left to be reported when they are written."""
        items, errors = [], []
        for index in sorted({n * self._length // _PROBES for n in range(_PROBES)}):
            try:
                item = self._item(index)
            except LoaderError as error:
                errors.append(error)
            else:
                values = item.items() if isinstance(item, Mapping) else enumerate(item)
                items.append({key: _field_of(value) for key, value in values})
        if not items:
            raise errors[0]
        return items

    def _fields_from(
        self, items: list[dict[Any, fields.Field]], declared: dict[str, fields.Field]
    ) -> dict[str, fields.Field]:
        inferred = {key: _common([item[key] for item in items if key in item]) for key in items[0]}
        if list(inferred) == list(range(len(inferred))):  # Tuples.
            if len(declared) == len(inferred):
                return declared
            inferred = _named(list(inferred.values()))
        return _overridden(inferred, declared)


class _Retyped(Source):
    def __init__(self, source: Source, declared: dict[str, fields.Field]) -> None:
        self._source, self.classes, self.path = source, source.classes, source.path
        self.fields = _overridden(source.fields, declared)

    def __len__(self) -> int:
        return len(self._source)

    def sample(self, index: int) -> Sequence[Any]:
        return self._source.sample(index)

    def name(self, index: int) -> str:
        return self._source.name(index)

    def positions(self, indices: np.ndarray) -> np.ndarray:
        return self._source.positions(indices)


def _checked(declared: Any) -> dict[str, fields.Field]:
    if not isinstance(declared, Mapping):
        raise LoaderError(f"fields must map names to types from loaders.fields, not {declared!r}.")
    for name, field in declared.items():
        if not isinstance(name, str) or name in fields.ORIGIN_FIELDS:
            raise LoaderError(f"A field cannot be called {name!r}.")
        if not isinstance(field, fields.Field) or type(field) is fields.Field:
            raise LoaderError(
                f"The field {name!r} needs a type such as loaders.fields.Int(), not {field!r}."
            )
    return dict(declared)


def _overridden(
    found: dict[str, fields.Field], declared: dict[str, fields.Field]
) -> dict[str, fields.Field]:
    for name in declared.keys() - found.keys():
        raise LoaderError(f"The source has no field {name!r}. {suggestion(name, found)}")
    return found | declared


def _named(types: list[fields.Field]) -> dict[str, fields.Field]:
    names = [f"field_{n}" for n in range(len(types))]
    if types and isinstance(types[0], fields.Image):
        names[:2] = ["image", "label"][: len(types)]
    return dict(zip(names, types, strict=True))


def _field_of(value: Any) -> fields.Field:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, Image.Image):
        return fields.Image(formats.natural_channels(value))
    if isinstance(value, os.PathLike):
        return fields.Image()
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return fields.Image(formats.natural_channels(formats.open_image(bytes(value))))
        except LoaderError:
            return fields.Bytes()
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        try:
            array = fields.Array(value.dtype, tuple(value.shape))
        except LoaderError:  # Such as strings.
            return fields.Json()
        if array.dtype == "uint8" and len(array.shape) == 3:
            channels = value.shape[0 if formats.is_channels_first(value) else 2]
            return fields.Image(channels) if channels in formats.MODES else array
        return array
    simple = ((Integral, fields.Int), (Real, fields.Float), (str, fields.Text))
    return next((field for kind, field in simple if isinstance(value, kind)), fields.Json)()


def _common(seen: list[fields.Field]) -> fields.Field:
    """The type that holds them all, or else the most frequent, which the others will fail."""
    images = {field for field in seen if isinstance(field, fields.Image)}
    if images:
        return images.pop() if len(images) == 1 else fields.Image(3)
    if set(seen) == {fields.Int(), fields.Float()}:
        return fields.Float()
    usual = max(seen, key=seen.count)
    if not isinstance(usual, fields.Array):
        return usual
    shapes = [
        f.shape for f in seen if isinstance(f, fields.Array) and len(f.shape) == len(usual.shape)
    ]
    sides = zip(*shapes, strict=True)
    return fields.Array(usual.dtype, tuple(n[0] if len(set(n)) == 1 else None for n in sides))
