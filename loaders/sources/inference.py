"""The fields of Python samples, from a look at a few of them."""

import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from PIL import Image

from loaders import fields
from loaders.errors import LoaderError, did_you_mean
from loaders.imaging import formats

Outline = dict[Any, fields.Field]
"""One sample's types, by key or by place in its tuple."""


def outline(item: Any) -> Outline:
    values = item.items() if isinstance(item, Mapping) else enumerate(item)
    return {key: field_of(value) for key, value in values}


def inferred(items: list[Outline], declared: dict[str, fields.Field]) -> dict[str, fields.Field]:
    found = {key: _common([item[key] for item in items if key in item]) for key in items[0]}
    if list(found) == list(range(len(found))):  # Tuples.
        if len(declared) == len(found):
            return declared
        found = _named(list(found.values()))
    return checked(overridden(found, declared))


def checked(declared: Any) -> dict[str, fields.Field]:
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


def overridden(
    found: dict[str, fields.Field], declared: dict[str, fields.Field]
) -> dict[str, fields.Field]:
    for name in declared.keys() - found.keys():
        raise LoaderError(f"The source has no field {name!r}. {did_you_mean(name, found)}")
    return found | declared


def _named(types: list[fields.Field]) -> dict[str, fields.Field]:
    names = [f"field_{n}" for n in range(len(types))]
    if types and isinstance(types[0], fields.Image):
        names[:2] = ["image", "label"][: len(types)]
    return dict(zip(names, types, strict=True))


def field_of(value: Any) -> fields.Field:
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
