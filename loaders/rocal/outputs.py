"""The forms in which a batch's images come from an iterator and from `Pipeline.run`."""

from typing import Any

import numpy as np

from loaders.rocal.graph import raise_unsupported


class Outputs(list[Any]):
    """A batch's list of image tensors, one for each output of the pipeline.

    A list of one also acts as its tensor, because rocAL's integration guide uses it so.
    """

    def __getattr__(self, name: str) -> Any:
        if len(self) != 1 or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self[0], name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[0] if len(self) == 1 else list(self), dtype)


class OutputTensor:
    """One output of `Pipeline.run`: a batch of images in the host's memory."""

    def __init__(self, images: np.ndarray, layout: str) -> None:
        self._images = images
        self._layout = layout

    def at(self, index: int) -> np.ndarray:
        """Gives one image."""
        return np.asarray(self._images[index])

    def batch_size(self) -> int:
        return len(self._images)

    def dimensions(self) -> list[int]:
        return list(self._images.shape)

    def dtype(self) -> str:
        return str(self._images.dtype)

    def layout(self) -> str:
        return self._layout

    def __getattr__(self, name: str) -> Any:
        raise_unsupported(f"rocalTensor.{name}")
