"""Batches of ([images], labels) for TensorFlow."""

import sys
from typing import Any

from loaders.rocal.graph import strict
from loaders.rocal.plugin import Batches, check_size, only_pipeline


class ROCALIterator(Batches):
    """Images are tensors where TensorFlow runs eagerly, and else arrays to feed a session."""

    @strict
    def __init__(
        self,
        pipelines: Any,
        size: int = 0,
        auto_reset: bool = False,
        fill_last_batch: bool = True,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        device: str = "cpu",
        device_id: int = 0,
    ) -> None:
        def present(images: Any) -> Any:
            tf = sys.modules.get("tensorflow")
            if not (tf and tf.executing_eagerly()):
                return images.numpy()
            with tf.device("CPU" if device == "cpu" else f"GPU:{device_id}"):
                return tf.identity(images.numpy())

        super().__init__(
            only_pipeline(pipelines, fill_last_batch, last_batch_padded)._loader("cpu", present)
        )
        check_size(size, self._native)

    def __next__(self) -> Any:
        images, labels = super().__next__()
        return images, labels.numpy()

    def __len__(self) -> int:
        """In samples, as in rocAL."""
        return len(self._native.sampler)
