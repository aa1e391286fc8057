"""The types that a sample's values can have."""

from collections.abc import Collection
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from loaders.errors import LoaderError, check_choice, check_flag, checked_int

__all__ = ["Array", "Boxes", "Bytes", "Field", "Float", "Image", "Int", "Json", "Mask", "Text"]

_BOX_COORDINATES = 4
_MAX_BOX_COLUMNS = 4096
_MAX_ARRAY_AXES = 31


@dataclass(frozen=True)
class Field:
    """The type of one value in every sample."""

    kind: ClassVar[str]


@dataclass(frozen=True)
class Image(Field):
    """An 8-bit picture of any size: grey (1 channel), RGB (3) or RGBA (4).

    `upright=False` ignores EXIF orientation, as Pillow and torchvision do.
    """

    kind = "image"
    channels: int = 3
    upright: bool = True

    def __post_init__(self) -> None:
        check_flag("upright", self.upright)
        object.__setattr__(self, "channels", checked_int("channels", self.channels, 1, 4))
        if self.channels == 2:
            raise LoaderError("channels must be 1, 3 or 4, not 2.")


@dataclass(frozen=True)
class Annotation(Field):
    """A mask or boxes for the image field `of`, which follow that image's resizes and crops.

    Coordinates count in the image as it is decoded.
    """

    _: KW_ONLY
    of: str = "image"

    def __post_init__(self) -> None:
        if not isinstance(self.of, str):
            raise LoaderError(f"of must be the name of an image field, not {self.of!r}.")


@dataclass(frozen=True)
class Mask(Annotation):
    """A whole number for each of the image's pixels: uint8, uint16 or int32. It is kept exactly."""

    kind = "mask"
    dtype: Any = "uint8"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "dtype", Array(self.dtype, ()).dtype)
        check_choice("A mask's dtype", self.dtype, ("uint8", "uint16", "int32"))


@dataclass(frozen=True)
class Boxes(Annotation):
    """Float32 rows of left, top, right and bottom, in pixels.

    With more than 4 `columns`, the further ones, such as a class, are left as they are.
    """

    kind = "boxes"
    columns: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        columns = checked_int("columns", self.columns, _BOX_COORDINATES, _MAX_BOX_COLUMNS)
        object.__setattr__(self, "columns", columns)


@dataclass(frozen=True)
class Int(Field):
    """A signed 64-bit integer."""

    kind = "int"


@dataclass(frozen=True)
class Float(Field):
    """A 64-bit float."""

    kind = "float"


ARRAY_DTYPES = (
    *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)


@dataclass(frozen=True)
class Array(Field):
    """A numeric array. None in `shape` marks an axis whose length varies between samples."""

    kind = "array"
    dtype: Any
    shape: tuple[int | None, ...]

    def __post_init__(self) -> None:
        try:
            dtype = np.dtype(self.dtype).name
        except (TypeError, ValueError, SyntaxError):
            dtype = str(self.dtype).removeprefix("torch.")
        check_choice("An array's dtype", dtype, ARRAY_DTYPES)
        if not isinstance(self.shape, tuple | list) or len(self.shape) > _MAX_ARRAY_AXES:
            raise LoaderError(f"An array's shape is a tuple such as (None, 4), not {self.shape!r}.")
        shape = tuple(n if n is None else checked_int("An axis", n, 0) for n in self.shape)
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "shape", shape)

    @property
    def is_fixed(self) -> bool:
        """Whether every sample has the same shape."""
        return None not in self.shape


@dataclass(frozen=True)
class Bytes(Field):
    """A byte string of any length."""

    kind = "bytes"


@dataclass(frozen=True)
class Text(Field):
    """A string."""

    kind = "text"


@dataclass(frozen=True)
class Json(Field):
    """Anything that `json.dumps` takes."""

    kind = "json"


SCALAR_DTYPES = {"int": "<i8", "float": "<f8"}
"""Fields of these kinds are kept in the index, so they can be read without the images."""

NAME = "source_name"
POSITION = "source_position"
INDEX = "sample_index"
ORIGIN_FIELDS: dict[str, Field] = {NAME: Text(), POSITION: Int(), INDEX: Int()}
"""The fields that say which sample this is. Every source has them, and gives them on request."""

_KINDS = {field.kind: field for field in (Image, Mask, Boxes, Int, Float, Array, Bytes, Text, Json)}


def check_annotations(all_fields: dict[str, Field]) -> None:
    """Checks that each mask and each field of boxes belongs to one of the image fields."""
    images = [name for name, field in all_fields.items() if isinstance(field, Image)]
    for name, field in all_fields.items():
        if isinstance(field, Annotation):
            check_choice(f"The image of the field {name!r}", field.of, images)


def without_upright(
    all_fields: dict[str, Field], names: Collection[str] | None = None
) -> dict[str, Field]:
    """Returns the fields with upright=False on the images of these names, or else on all."""
    changed = dict(all_fields)
    for name, field in all_fields.items():
        if isinstance(field, Image) and (names is None or name in names):
            changed[name] = replace(field, upright=False)
    return changed


def differ_beyond_upright(one: dict[str, Field], other: dict[str, Field]) -> bool:
    """Says whether two sets of fields differ in names, order or types, apart from `upright`."""
    return list(without_upright(one).items()) != list(without_upright(other).items())


def to_json(field: Field) -> dict[str, Any]:
    """Describes a field as plain data, as a record file stores it."""
    return {"kind": field.kind, **asdict(field)}


def from_json(description: dict[str, Any]) -> Field:
    """Makes the field that `to_json` described."""
    arguments = dict(description)
    kind = arguments.pop("kind")
    if kind not in _KINDS:
        raise LoaderError(f"it has a field of kind {kind!r}, which needs a newer loader-workbench")
    return _KINDS[kind](**arguments)
