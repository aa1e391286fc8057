"""The types that a sample's values can have."""

import contextlib
from collections.abc import Collection
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from PIL import ImageColor

from loaders.errors import LoaderError, check_choice, check_flag, checked_int

__all__ = [
    "Array",
    "Boxes",
    "Bytes",
    "Field",
    "Float",
    "Image",
    "Int",
    "Json",
    "Mask",
    "Raster",
    "Text",
]

_BOX_COORDINATES = 4
_MAX_BOX_COLUMNS = 4096
_MAX_ARRAY_AXES = 31
MAX_BANDS = 4096
RASTER_DTYPES = ("uint8", "uint16", "int16", "int32", "float32", "float64")


@dataclass(frozen=True)
class Field:
    """The type of one value in every sample."""

    kind: ClassVar[str]


@dataclass(frozen=True)
class Image(Field):
    """An 8-bit picture of any size: grey (1 channel), RGB (3) or RGBA (4).

    `upright=False` ignores EXIF orientation, as Pillow and torchvision do. `background` is the
    colour under transparent pixels: a name such as "white", "#rrggbb", a grey level, or three
    levels. Without one, alpha is dropped.
    """

    kind = "image"
    channels: int = 3
    upright: bool = True
    _: KW_ONLY
    background: Any = None

    def __post_init__(self) -> None:
        check_flag("upright", self.upright)
        object.__setattr__(self, "channels", checked_int("channels", self.channels, 1, 4))
        if self.channels == 2:
            raise LoaderError("channels must be 1, 3 or 4, not 2.")
        if self.background is not None:
            object.__setattr__(self, "background", _checked_colour(self.background))
            if self.channels == 4:
                raise LoaderError("An Image of 4 channels keeps alpha, so it takes no background.")

    def __repr__(self) -> str:
        # The names of shards are hashed from this, so an unused argument must not show.
        background = f", background={self.background}" if self.background else ""
        return f"Image(channels={self.channels}, upright={self.upright}{background})"


def _checked_colour(colour: Any) -> tuple[int, ...]:
    """Gives red, green and blue. Only plain data is taken, since a study saves it as it is."""
    levels = colour
    if isinstance(colour, str):
        with contextlib.suppress(ValueError):
            levels = ImageColor.getrgb(colour)
    elif isinstance(colour, int):
        levels = [colour] * 3
    is_three = isinstance(levels, list | tuple) and len(levels) == 3
    if not (is_three and all(type(level) is int and 0 <= level <= 255 for level in levels)):
        raise LoaderError(
            "background must be a colour such as 'white' or '#808080', or one or three ints from "
            f"0 to 255, not {colour!r:.60}."
        )
    return tuple(levels)


@dataclass(frozen=True)
class Raster(Field):
    """An image of any depth and any number of bands, whose values are stored exactly.

    `dtype` is uint8, uint16, int16, int32, float32 or float64. `upright` is as for an Image.
    """

    kind = "raster"
    dtype: Any
    bands: int = 1
    upright: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", _name_of_dtype(self.dtype))
        check_choice("A raster's dtype", self.dtype, RASTER_DTYPES)
        object.__setattr__(self, "bands", checked_int("bands", self.bands, 1, MAX_BANDS))
        check_flag("upright", self.upright)

    def __repr__(self) -> str:
        return f"Raster({self.dtype!r}, {self.bands}{'' if self.upright else ', upright=False'})"

    @property
    def channels(self) -> int:
        """The bands, which are the channels of a batch."""
        return self.bands


AnyImage = Image | Raster
"""What the Loader's transforms run on, and what masks and boxes belong to."""


def raster_dtype_for(dtype: np.dtype) -> str | None:
    """The narrowest dtype of a Raster that holds every value of this one, if any does."""
    if dtype.kind in "iu" and dtype.itemsize == 8:  # NumPy calls their cast to float64 safe.
        return None
    return next((name for name in RASTER_DTYPES if np.can_cast(dtype, name)), None)


def _name_of_dtype(dtype: Any) -> str:
    """The name of a dtype of NumPy or torch."""
    try:
        return str(np.dtype(dtype).name)
    except (TypeError, ValueError, SyntaxError):
        return str(dtype).removeprefix("torch.")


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
        dtype = _name_of_dtype(self.dtype)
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

_KINDS = {
    field.kind: field
    for field in (Image, Raster, Mask, Boxes, Int, Float, Array, Bytes, Text, Json)
}


def check_annotations(all_fields: dict[str, Field]) -> None:
    """Checks that each mask and each field of boxes belongs to one of the image fields."""
    images = [name for name, field in all_fields.items() if isinstance(field, AnyImage)]
    for name, field in all_fields.items():
        if isinstance(field, Annotation):
            check_choice(f"The image of the field {name!r}", field.of, images)


def without_upright(
    all_fields: dict[str, Field], names: Collection[str] | None = None
) -> dict[str, Field]:
    """Returns the fields with upright=False on the images of these names, or else on all."""
    changed = dict(all_fields)
    for name, field in all_fields.items():
        if isinstance(field, AnyImage) and (names is None or name in names):
            changed[name] = replace(field, upright=False)
    return changed


def differ_beyond_upright(one: dict[str, Field], other: dict[str, Field]) -> bool:
    """Says whether two sets of fields differ in names, order or types, apart from `upright`."""
    return list(without_upright(one).items()) != list(without_upright(other).items())


def to_json(field: Field) -> dict[str, Any]:
    """Describes a field as plain data, as a record file stores it."""
    arguments = {name: value for name, value in asdict(field).items() if value is not None}
    return {"kind": field.kind, **arguments}  # An earlier release refuses keys that it lacks.


def from_json(description: dict[str, Any]) -> Field:
    """Makes the field that `to_json` described."""
    arguments = dict(description)
    kind = arguments.pop("kind")
    if kind not in _KINDS:
        raise LoaderError(f"it has a field of kind {kind!r}, which needs a newer loader-workbench")
    return _KINDS[kind](**arguments)
