"""Batches as NumPy arrays, for frameworks other than torch."""

from collections.abc import Iterator
from typing import Any

import torch

from loaders import fields
from loaders.devices.nested import map_leaves
from loaders.errors import LoaderError


def as_numpy(value: Any) -> Any:
    """Turns the tensors in a batch's entry into arrays. Anything else stays as it is."""
    return map_leaves(_tensor_as_numpy, value)


def _tensor_as_numpy(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:
        raise LoaderError("NumPy has no bfloat16. Normalise to float16 or float32.")
    return value.numpy() if isinstance(value, torch.Tensor) else value


class NumpyBatches:
    """A loader's epochs as NumPy arrays, with images as (batch, height, width, channels)."""

    def __init__(self, loader: Any, is_ragged: bool) -> None:
        self._is_ragged = is_ragged
        self._loader = loader
        self._types = list(loader.dataset.fields.values())

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return _NumpyEpoch(iter(self._loader), self._types, self._is_ragged)


class _NumpyEpoch(Iterator[tuple[Any, ...]]):
    """One epoch of NumpyBatches. Unlike a generator, it can be shared by threads."""

    def __init__(self, epoch: Any, types: list[fields.Field], is_ragged: bool) -> None:
        self._turn = _each_channels_last if is_ragged else _channels_last
        self._epoch = epoch
        self._types = types

    def __next__(self) -> tuple[Any, ...]:
        arrays = map(as_numpy, next(self._epoch))
        pairs = zip(arrays, self._types, strict=True)
        return tuple(self._turn(a) if isinstance(kind, fields.AnyImage) else a for a, kind in pairs)

    def close(self) -> None:
        self._epoch.close()


def _channels_last(images: Any) -> Any:
    if isinstance(images, list):
        return tuple(map(_channels_last, images))
    return images.transpose(0, 2, 3, 1) if images.ndim == 4 else images


def _each_channels_last(images: Any) -> Any:
    return map_leaves(lambda one: one.transpose(1, 2, 0) if one.ndim == 3 else one, images)
