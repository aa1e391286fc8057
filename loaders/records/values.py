"""Converting each kind of value to and from its stored bytes.

Images, rasters, masks and boxes are encoded by `loaders.writing` instead, which knows the settings.
"""

import json
import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import annotations, formats
from loaders.imaging.rasters import reading


def encode_value(field: fields.Field, value: Any) -> bytes:
    """Returns the bytes to store, or raises a LoaderError if the field cannot hold the value."""
    if isinstance(field, fields.Array):
        return _encode_array(field, value)
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    match field:
        case fields.Int() if isinstance(value, Integral) and -(2**63) <= int(value) < 2**63:
            return np.array(value, "<i8").tobytes()
        case fields.Float() if isinstance(value, Real):
            return np.array(value, "<f8").tobytes()
        case fields.Bytes() if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        case fields.Text() if isinstance(value, str):
            return encode_text(value)
        case fields.Json():
            try:
                return json.dumps(value, separators=(",", ":"), default=_to_list).encode()
            except (TypeError, ValueError, RecursionError) as error:
                raise LoaderError(f"it cannot be written as JSON: {error}") from error
    if isinstance(value, bytes | bytearray):
        raise LoaderError(f"{field} cannot hold bytes")
    raise LoaderError(f"{field} cannot hold the {type(value).__name__} {value!r:.60}")


def decode_value(field: fields.Field, data: bytes) -> Any:
    """Returns the value that a blob holds, or raises a LoaderError if it is not valid."""
    try:
        match field:
            case fields.Image(channels, upright):
                return formats.decode(data, channels, upright, field.background)
            case fields.Raster():
                return np.require(reading.pixels_of(data, field), requirements=("C", "A", "W"))
            case fields.Array():
                return _decode_array(field, data)
            case fields.Mask(dtype=dtype):
                return annotations.decode_mask(data, dtype)
            case fields.Boxes(columns=columns):
                return annotations.decode_boxes(data, columns)
            case fields.Text():
                return decode_text(data)
            case fields.Json():
                return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise LoaderError(f"it is not a valid {field.kind} value: {error}") from error
    return data


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # File names need not be valid Unicode.


def decode_text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _to_list(value: Any) -> Any:
    """Lets JSON take arrays, tensors and NumPy's scalars."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.tolist()


def _encode_array(field: fields.Array, value: Any) -> bytes:
    """Returns the lengths of the axes that may vary, followed by the elements."""
    array = checked_array(field, value)
    axes = zip(field.shape, array.shape, strict=True)
    varying = [length for declared, length in axes if declared is None]
    return np.array(varying, "<u8").tobytes() + array.tobytes()


def checked_array(field: fields.Array, value: Any) -> np.ndarray:
    """Converts a value to the field's dtype, and raises if its shape or its values do not fit.

    Floats may be rounded, but must not overflow. Other values must stay exact.
    """
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise LoaderError(f"it is not an array: {error}") from error
    if array.shape == (0,) and field.shape[:1] == (None,):  # An empty list, such as no boxes.
        array = array.reshape([n or 0 for n in field.shape])
    axes = zip(field.shape, array.shape, strict=False)
    has_wrong_axis = any(declared not in (None, length) for declared, length in axes)
    if array.ndim != len(field.shape) or has_wrong_axis:
        raise LoaderError(
            f"its shape is {array.shape}, not {field.shape}. To let an axis vary, declare it as "
            "None in write(fields=...)"
        )
    dtype = np.dtype(field.dtype).newbyteorder("<")
    allowed_kinds = "biufc" if dtype.kind == "c" else "biuf"  # Numbers; complex only into complex.
    if array.dtype.kind not in allowed_kinds:
        raise LoaderError(f"its {array.dtype} values are not {field.dtype}")
    with np.errstate(all="ignore"):
        stored = array.astype(dtype)
    is_rounded = dtype.kind in "fc" and np.array_equal(np.isfinite(stored), np.isfinite(array))
    if not is_rounded and not np.array_equal(stored, array):
        raise LoaderError(f"its {array.dtype} values do not fit in {field.dtype}")
    return stored


def _decode_array(field: fields.Array, data: bytes) -> np.ndarray:
    varying = np.frombuffer(data, "<u8", field.shape.count(None))
    lengths = iter(varying.tolist())
    shape = [next(lengths) if n is None else n for n in field.shape]
    dtype = np.dtype(field.dtype).newbyteorder("<")
    if math.prod(shape) * dtype.itemsize != len(data) - varying.nbytes:
        raise ValueError(f"{len(data)} bytes do not make the shape {shape}")
    return np.frombuffer(data, dtype, offset=varying.nbytes).reshape(shape).copy()
