"""Translating a user's Field to what the reader and the writer of .beton files take."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.ffcv.fields import decoders
from loaders.ffcv.fields.kinds import BuiltInField, Field
from loaders.records.beton_layout import ARGUMENT_BYTES, Custom, CustomValue


@contextlib.contextmanager
def _reporting_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise LoaderError(f"The custom field {name!r} cannot be used: {error!r:.600}") from error


def _cell_of(field: Field) -> np.dtype:
    cell: np.dtype = np.dtype(field.metadata_type, align=True)
    if cell.hasobject or not cell.itemsize:
        raise TypeError(f"a metadata_type cannot be {cell}")
    return cell


class CustomWriting:
    """A custom field, with the two methods by which a DatasetWriter stores a built-in one."""

    def __init__(self, name: str, field: Field) -> None:
        self._field = field
        with _reporting_errors(name):
            arguments = np.asarray(field.to_binary()).tobytes()
            if len(arguments) > ARGUMENT_BYTES:
                raise ValueError(f"to_binary gave more than {ARGUMENT_BYTES:,} bytes")
            self._native_field = Custom(_cell_of(field), arguments)

    def to_native_field(self) -> fields.Field:
        return self._native_field

    def to_native_value(self, value: Any) -> CustomValue:
        kept = copy.deepcopy(value)  # The dataset may fill the same buffer for its next item.
        return CustomValue(lambda cell, malloc: self._field.encode(cell, kept, malloc))


def from_arguments(name: str, field_class: type[Field], arguments: bytes) -> Field:
    """Makes a field from the arguments that a file stores for it."""
    with _reporting_errors(name):
        return field_class.from_binary(np.frombuffer(arguments, np.uint8))


def type_to_read(name: str, field_class: type[Field], arguments: bytes) -> fields.Field:
    """The type as which a custom field is read.

    If it has the cells and the decoder of a built-in field, the native Loader can read it as that.
    """
    field = from_arguments(name, field_class, arguments)
    with _reporting_errors(name):
        cell = _cell_of(field)
        decoder = field.get_decoder_class()
        if isinstance(field, BuiltInField) and _is_stored_as_usual(field, cell, decoder):
            return field.to_native_field()
    return Custom(cell)


def _is_stored_as_usual(field: BuiltInField, cell: np.dtype, decoder: Any) -> bool:
    return (
        (cell, cell.alignment) == (field.usual_cell, field.usual_cell.alignment)
        and decoders.is_built_in(decoder)
        and field.to_native_field().kind in decoder.decodable_field_kinds
    )
