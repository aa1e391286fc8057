"""rocAL's iterators for no framework in particular. They give NumPy arrays."""

from typing import Any

import torch

from loaders.loading.loader import Loader
from loaders.rocal.graph import reports_bad_arguments
from loaders.rocal.pipeline import Pipeline
from loaders.rocal.plugin import pytorch


class _GivesArrays(pytorch.ROCALGenericIterator):
    """Makes an iterator give NumPy arrays. As in rocAL, it does so whatever its `device` is."""

    def _make_loader(self, pipeline: Pipeline, device: str) -> Loader:
        return pipeline.make_native_loader("cpu", torch.Tensor.numpy)

    def __next__(self) -> Any:
        images, labels = super().__next__()
        return images, labels.numpy()


class ROCALGenericIterator(_GivesArrays):
    """Gives batches of ([images], labels). Unlike PyTorch's, it takes `display` before `device`."""

    @reports_bad_arguments
    def __init__(
        self,
        pipeline: Any,
        tensor_layout: str | None = None,
        reverse_channels: bool = False,
        multiplier: Any = None,
        offset: Any = None,
        tensor_dtype: str | None = None,
        display: bool = False,
        device: str = "cpu",
        device_id: int = 0,
    ) -> None:
        conversion = (tensor_layout, reverse_channels, multiplier, offset, tensor_dtype)
        super().__init__(pipeline, *conversion, device, device_id, display)


class ROCALClassificationIterator(_GivesArrays, pytorch.ROCALClassificationIterator):
    """Gives batches of ([images], labels), and takes the arguments of DALI's iterator."""
