"""The fields of Python samples, from a look at a few of them."""

import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from PIL import Image

from loaders import fields
from loaders.errors import LoaderError, did_you_mean
from loaders.imaging import formats
from loaders.sources.objects import masks


class SampleTypes(NamedTuple):
    """What one sample shows of its values, by key or by index in its tuple."""

    types: dict[Any, fields.Field]
    likenesses: dict[Any, masks.Likeness]


def types_of(item: Any) -> SampleTypes:
    """Infers the type of each value in a dict or a tuple."""
    values = dict(item.items() if isinstance(item, Mapping) else enumerate(item))
    types = {key: field_of(value) for key, value in values.items()}
    images = {key: values[key] for key, field in types.items() if isinstance(field, fields.Image)}
    first = next(iter(types.values()), None)
    starts_with_array = isinstance(first, fields.Array) and len(first.shape) >= 2
    return SampleTypes(types, masks.likenesses(images, starts_with_array))


def infer_fields(
    samples: list[SampleTypes], declared: dict[str, fields.Field]
) -> dict[str, fields.Field]:
    """Finds the fields that hold these samples. A field that the user declared wins."""
    found = {}
    likenesses = []
    for key in samples[0].types:
        found[key] = _common_field([types[key] for types, _ in samples if key in types])
        likenesses.append([alike[key] for _, alike in samples if key in alike])
    are_tuples = list(found) == list(range(len(found)))
    if are_tuples:
        if len(declared) == len(found):
            return declared
        found = _name_fields(list(found.values()), declared)
    seen = dict(zip(found, likenesses, strict=True))
    return checked_fields(masks.with_masks(override_fields(found, declared), declared, seen))


def checked_fields(declared: Any) -> dict[str, fields.Field]:
    """Checks that the argument `fields` maps usable names to field types."""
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


def override_fields(
    found: dict[str, fields.Field], declared: dict[str, fields.Field]
) -> dict[str, fields.Field]:
    """Replaces the types of the declared fields, which must all be among those found."""
    for name in declared:
        if name not in found:
            raise LoaderError(f"The source has no field {name!r}. {did_you_mean(name, found)}")
    return found | declared


def _name_fields(
    types: list[fields.Field], declared: dict[str, fields.Field]
) -> dict[str, fields.Field]:
    """Names a tuple's values: "image" and "label" if it starts with an image, and else field_n."""
    names = [f"field_{n}" for n in range(len(types))]
    is_raster = isinstance(declared.get("image"), fields.Raster)
    if types and (is_raster or isinstance(types[0], fields.Image)):
        names[:2] = ["image", "label"][: len(types)]
    return dict(zip(names, types, strict=True))


def field_of(value: Any) -> fields.Field:
    """Infers the type of one value."""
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
        return _field_of_array(value)
    if isinstance(value, Integral):
        return fields.Int()
    if isinstance(value, Real):
        return fields.Float()
    if isinstance(value, str):
        return fields.Text()
    return fields.Json()


def _field_of_array(value: Any) -> fields.Field:
    try:
        array = fields.Array(value.dtype, tuple(value.shape))
    except LoaderError:  # Such as an array of strings.
        return fields.Json()
    if array.dtype == "uint8" and len(array.shape) == 3:
        channels = value.shape[0 if formats.is_channels_first(value) else 2]
        if channels in formats.MODES:
            return fields.Image(channels)
    return array


def _common_field(seen: list[fields.Field]) -> fields.Field:
    """Finds a type that holds them all, or else the most frequent, which the others will fail."""
    images = {field for field in seen if isinstance(field, fields.Image)}
    if images:
        return images.pop() if len(images) == 1 else fields.Image(3)
    if set(seen) == {fields.Int(), fields.Float()}:
        return fields.Float()
    usual = max(seen, key=seen.count)
    if not isinstance(usual, fields.Array):
        return usual
    arrays = [field for field in seen if isinstance(field, fields.Array)]
    shapes = [array.shape for array in arrays if len(array.shape) == len(usual.shape)]
    lengths_by_axis = [set(lengths) for lengths in zip(*shapes, strict=True)]
    shape = tuple(lengths.pop() if len(lengths) == 1 else None for lengths in lengths_by_axis)
    return fields.Array(usual.dtype, shape)
