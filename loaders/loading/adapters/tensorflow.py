"""Batches as a `tf.data.Dataset`, for Keras."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from loaders.errors import LoaderError, import_optional
from loaders.fields import Field
from loaders.loading.adapters.numpy import NumpyBatches
from loaders.settings import LoadSettings


def make_tf_dataset(
    batches: NumpyBatches,
    examples: NumpyBatches,
    fields: Mapping[str, Field],
    settings: LoadSettings,
) -> Any:
    """Makes a dataset of which each pass is an epoch of `batches`.

    TensorFlow needs the shapes beforehand, so they are taken from the first batch of `examples`.
    """
    tf = import_optional("tensorflow", "tensorflow", "A tf.data.Dataset")
    if settings.ragged or settings.buckets:
        raise LoaderError("With ragged or buckets, the batches differ in shape. Use numpy().")
    functions = settings.transforms if isinstance(settings.transforms, Mapping) else {}
    for name, field in fields.items():
        varies = field.kind == "json" or not getattr(field, "is_fixed", True)
        if field.kind == "boxes" or (varies and not functions.get(name)):
            raise LoaderError(
                f"The field {name!r} is not one tensor per batch. Leave it out of fields, or use "
                "numpy()."
            )

    def signature_of(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return tf.TensorSpec((None, *value.shape[1:]), value.dtype)
        if isinstance(value, Mapping):
            return {key: signature_of(part) for key, part in value.items()}
        if not (isinstance(value, list | tuple) and value):
            raise LoaderError("A field's function gives no arrays. Change that, or use numpy().")
        if isinstance(value[0], str | bytes):
            return tf.TensorSpec([None], tf.string)
        return tuple(map(signature_of, value))

    def one_epoch() -> Iterator[Any]:
        return (tuple(map(_views_as_tuple, batch)) for batch in batches)

    signature = signature_of(next(iter(examples)))
    dataset = tf.data.Dataset.from_generator(one_epoch, output_signature=signature)
    if settings.on_error == "skip":  # A whole batch may be left out.
        return dataset
    return dataset.apply(tf.data.experimental.assert_cardinality(len(batches)))


def _views_as_tuple(value: Any) -> Any:
    """Turns a list of views into a tuple, since TensorFlow would stack a list into one tensor."""
    is_views = isinstance(value, list) and isinstance(value[0], np.ndarray)
    return tuple(value) if is_views else value
