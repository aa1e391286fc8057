"""Transforming one image that is in no dataset."""

from pathlib import Path
from typing import Any

import numpy as np

from loaders import fields
from loaders.imaging import formats
from loaders.imaging.encode import encode_raw
from loaders.imaging.formats import file_bytes, in_memory
from loaders.loading.loader import Loader
from loaders.sources.catalogue import PLACE, FileReader
from loaders.storage.strings import Strings
from loaders.transforms.chains import Steps


class _OneImage(FileReader):
    def __init__(self, data: bytes) -> None:
        super().__init__(
            Path("the call"), Strings.of([""]), np.zeros(1, PLACE), Strings.of(["the image"])
        )
        self._data = data

    def _kernel_paths(self, places: np.ndarray) -> int:
        return 0

    def _read(self, path: str, offset: int, length: int, expected: int) -> bytes:
        return self._data


def transform(image: Any, transforms: Steps, *, seed: int = 0, channels: int = 3) -> Any:
    """What a Loader would make of one image: a (channels, height, width) tensor, or its views.

    `image` is a path, a file's bytes, a PIL image, or a uint8 array or tensor.
    """
    field = fields.Image(channels)
    data = file_bytes(image)
    reader = _OneImage(
        encode_raw(formats.to_channels(in_memory(image), channels)) if data is None else data
    )
    reader.fields = {"image": field}
    [(batch,)] = Loader(reader, transforms=transforms, seed=seed, num_workers=0, distributed=False)
    return [view[0] for view in batch] if isinstance(batch, list) else batch[0]
