"""Batches for frameworks other than torch."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders.errors import LoaderError, import_optional


def as_numpy(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(as_numpy, value))
    if isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:
        raise LoaderError("NumPy has no bfloat16. Normalise to float16 or float32.")
    return value.numpy() if isinstance(value, torch.Tensor) else value


class NumpyBatches:
    """A loader's epochs as NumPy arrays, with images as (batch, height, width, channels)."""

    def __init__(self, loader: Any) -> None:
        if loader._destination:
            raise LoaderError(
                "Batches for NumPy or TensorFlow must stay on the CPU. Leave device unset."
            )
        self._loader, self._types = loader, list(loader.dataset.fields.values())

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return _NumpyEpoch(iter(self._loader), self._types)


class _NumpyEpoch(Iterator[tuple[Any, ...]]):
    """One epoch of NumpyBatches. Unlike a generator, it can be shared by threads."""

    def __init__(self, epoch: Any, types: list[fields.Field]) -> None:
        self._epoch, self._types = epoch, types

    def __next__(self) -> tuple[Any, ...]:
        return tuple(map(_channels_last, map(as_numpy, next(self._epoch)), self._types))

    def close(self) -> None:
        self._epoch.close()


def _channels_last(value: Any, field: fields.Field) -> Any:
    if isinstance(field, fields.Image) and isinstance(value, list):
        return tuple(_channels_last(view, field) for view in value)
    return (
        value.transpose(0, 2, 3, 1)
        if isinstance(field, fields.Image) and value.ndim == 4
        else value
    )


def tf_dataset(loader: Any) -> Any:
    if loader._progress.starts_part_way:
        raise LoaderError(
            "Every pass over a tf.data.Dataset has the same length, so it cannot resume within an "
            "epoch. Finish this one with numpy(), or call set_epoch with the next."
        )
    tf = import_optional("tensorflow", "tensorflow", "A tf.data.Dataset")
    for name, field in loader.dataset.fields.items():
        if field.kind in ("json", "boxes") or not getattr(field, "is_fixed", True):
            raise LoaderError(
                f"The field {name!r} is not one tensor per batch. Leave it out of fields, or use "
                "numpy()."
            )

    def spec(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return tf.TensorSpec((None, *value.shape[1:]), value.dtype)
        return (
            tuple(map(spec, value))
            if not isinstance(value[0], str | bytes)
            else tf.TensorSpec([None], tf.string)
        )

    def nested(value: Any) -> Any:
        return (
            tuple(value) if isinstance(value, list) and isinstance(value[0], np.ndarray) else value
        )

    def batches() -> Iterator[Any]:
        return (tuple(map(nested, batch)) for batch in NumpyBatches(loader))

    twin = copy.copy(loader)
    twin._progress = copy.deepcopy(loader._progress)  # So that the look costs no epoch.
    dataset = tf.data.Dataset.from_generator(
        batches, output_signature=spec(next(iter(NumpyBatches(twin))))
    )
    return dataset.apply(tf.data.experimental.assert_cardinality(len(loader)))
