"""rocAL's iterator for TensorFlow."""

import sys
from typing import Any

from loaders.rocal.graph import raise_unsupported, reports_bad_arguments
from loaders.rocal.plugin import Batches, check_size, checked_pipeline, point_out_ignored


class ROCALIterator(Batches):
    """Gives batches of ([images], labels), with the labels as a NumPy array.

    Images are tensors where TensorFlow runs eagerly, and otherwise arrays to feed a session.
    """

    @reports_bad_arguments
    def __init__(
        self,
        pipelines: Any,
        size: Any = 0,
        auto_reset: bool = False,
        fill_last_batch: bool = True,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        device: str = "cpu",
        device_id: int = 0,
        *,
        multiplier: Any = None,
        offset: Any = None,
    ) -> None:
        def to_tensorflow(images: Any) -> Any:
            tf = sys.modules.get("tensorflow")
            if not (tf and tf.executing_eagerly()):
                return images.numpy()
            with tf.device("CPU" if device == "cpu" else f"GPU:{device_id}"):
                return tf.identity(images.numpy())

        pipeline = checked_pipeline(pipelines, fill_last_batch, last_batch_padded)
        super().__init__(pipeline.make_native_loader("cpu", to_tensorflow))
        point_out_ignored(pipeline, multiplier, offset)
        check_size(size, self._native)

    def __next__(self) -> Any:
        images, labels = super().__next__()
        return images, labels.numpy()

    def __len__(self) -> int:
        """The number of samples in an epoch. rocAL counts those here, and not batches."""
        return len(self._native.sampler)


def __getattr__(name: str) -> Any:
    raise_unsupported(f"plugin.tf.{name}")
