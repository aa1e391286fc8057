"""The same job as Pillow and torchvision would do it, to compare with."""

from collections.abc import Sequence
from typing import Any

import torch

from loaders.introspection import TorchvisionBaseline
from loaders.sources import Source
from loaders.transforms import Transform
from workbench.measuring.data.survey import upright_image


class PillowDataset(torch.utils.data.Dataset[Any]):
    """A source as a torch dataset, which decodes with Pillow and transforms with torchvision."""

    def __init__(self, source: Source, transforms: Sequence[Transform]) -> None:
        self._source = source
        self._transform = TorchvisionBaseline(transforms)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        return self._transform(upright_image(self._source, index))
