"""Batches as NumPy arrays, for frameworks other than torch."""

from collections.abc import Iterator
from typing import Any

import torch

from loaders import fields
from loaders.errors import LoaderError


def as_numpy(value: Any) -> Any:
    """Turns a tensor, or the tensors of a list, into arrays. Anything else stays as it is."""
    if isinstance(value, list):
        return list(map(as_numpy, value))
    if isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:
        raise LoaderError("NumPy has no bfloat16. Normalise to float16 or float32.")
    return value.numpy() if isinstance(value, torch.Tensor) else value


class NumpyBatches:
    """A loader's epochs as NumPy arrays, with images as (batch, height, width, channels)."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._types = list(loader.dataset.fields.values())

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return _NumpyEpoch(iter(self._loader), self._types)


class _NumpyEpoch(Iterator[tuple[Any, ...]]):
    """One epoch of NumpyBatches. Unlike a generator, it can be shared by threads."""

    def __init__(self, epoch: Any, types: list[fields.Field]) -> None:
        self._epoch = epoch
        self._types = types

    def __next__(self) -> tuple[Any, ...]:
        arrays = map(as_numpy, next(self._epoch))
        return tuple(map(_channels_last, arrays, self._types))

    def close(self) -> None:
        self._epoch.close()


def _channels_last(value: Any, field: fields.Field) -> Any:
    if not isinstance(field, fields.Image):
        return value
    if isinstance(value, list):
        return tuple(_channels_last(view, field) for view in value)
    return value.transpose(0, 2, 3, 1) if value.ndim == 4 else value
