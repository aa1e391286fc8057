"""Transforming images that are in no dataset."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from loaders import fields
from loaders.imaging import formats
from loaders.imaging.encode import encode_raw
from loaders.imaging.formats import as_pil_image, file_bytes
from loaders.loading.loader import Loader
from loaders.sources.catalogue import FILE_RANGE, FileReader
from loaders.storage.strings import Strings
from loaders.transforms.base import Branching
from loaders.transforms.compiler.chains import every_transform
from loaders.transforms.compiler.checking import TransformList, checked_chain
from loaders.transforms.compiler.program import plans_of
from loaders.transforms.function import Function


class _InMemory(FileReader):
    """Encoded images in a list. A sample's offset is its position in the list."""

    _is_verbatim = False

    def __init__(self, images: list[bytes], channels: int) -> None:
        ranges = np.zeros(len(images), FILE_RANGE)
        ranges["offset"] = np.arange(len(images))
        names = Strings.of(["in memory"] * len(images))
        super().__init__(Path("the call"), Strings.of([""]), ranges, names)
        self._images = images
        self.fields = {"image": fields.Image(channels)}

    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        return self._images[offset]


def _encoded(image: Any, channels: int) -> bytes:
    """The bytes of an image's file or, if it is decoded already, its raw pixels."""
    data = file_bytes(image)
    return encode_raw(formats.to_channels(as_pil_image(image), channels)) if data is None else data


def transform_batch(
    images: Iterable[Any], transforms: TransformList, seed: int, channels: int, ragged: bool = False
) -> Any:
    """Gives the batch that a Loader would make of these images."""
    stored = [_encoded(image, channels) for image in images]
    reader = _InMemory(stored, channels)
    [(batch,)] = Loader(
        reader,
        len(stored),
        transforms=transforms,
        seed=seed,
        ragged=ragged,
        num_workers=0,
        distributed=False,
        entry_index_bytes=0,
    )
    return batch


def transform(image: Any, transforms: TransformList, *, seed: int = 0, channels: int = 3) -> Any:
    """What a Loader would make of one image: a (channels, height, width) tensor, or its views.

    `image` is a path, a file's bytes, a PIL image, or a uint8 array or tensor.
    """
    chain = checked_chain(transforms)
    is_native = not any(isinstance(t, Function) for t in every_transform(chain))
    plans = plans_of(chain, fields.Image(channels), (1, 1)) if is_native else []
    is_ragged = any(plan.draws_size for plan in plans)
    batch = transform_batch([image], chain, seed, channels, is_ragged)
    has_views = any(isinstance(t, Branching) for t in chain)
    return [view[0] for view in batch] if has_views else batch[0]
