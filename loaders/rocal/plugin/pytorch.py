"""rocAL's iterator for PyTorch."""

from typing import Any

from loaders.errors import LoaderError
from loaders.rocal.graph import reports_bad_arguments
from loaders.rocal.plugin import Batches, check_size, checked_pipeline


class ROCALClassificationIterator(Batches):
    """Gives batches of ([images], labels), as torch tensors."""

    @reports_bad_arguments
    def __init__(
        self,
        pipelines: Any,
        size: int = 0,
        auto_reset: bool = False,
        fill_last_batch: bool = True,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        display: bool = False,
        device: str = "cpu",
        device_id: int = 0,
    ) -> None:
        if display:
            raise LoaderError("display is not supported.")
        pipeline = checked_pipeline(pipelines, fill_last_batch, last_batch_padded)
        torch_device = "cpu" if device == "cpu" else f"cuda:{device_id}"
        super().__init__(pipeline.make_native_loader(torch_device))
        check_size(size, self._native)

    def __len__(self) -> int:
        return len(self._native)
