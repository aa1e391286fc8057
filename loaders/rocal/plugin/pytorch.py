"""rocAL's iterators for PyTorch."""

from typing import Any

from loaders.loading.loader import Loader
from loaders.rocal.graph import raise_unsupported, reports_bad_arguments
from loaders.rocal.pipeline import Pipeline
from loaders.rocal.plugin import Batches, check_size, checked_pipeline, point_out_ignored


class ROCALGenericIterator(Batches):
    """Gives batches of ([images], labels), as torch tensors."""

    @reports_bad_arguments
    def __init__(
        self,
        pipeline: Any,
        tensor_layout: str | None = None,
        reverse_channels: bool = False,
        multiplier: Any = None,
        offset: Any = None,
        tensor_dtype: str | None = None,
        device: str = "cpu",
        device_id: int = 0,
        display: bool = False,
    ) -> None:
        pipeline = checked_pipeline(pipeline, display=display)
        super().__init__(
            self._make_loader(pipeline, "cpu" if device == "cpu" else f"cuda:{device_id}")
        )
        point_out_ignored(
            pipeline,
            multiplier,
            offset,
            reverse_channels=reverse_channels,
            layout=tensor_layout,
            dtype=tensor_dtype,
        )

    def _make_loader(self, pipeline: Pipeline, device: str) -> Loader:
        return pipeline.make_native_loader(device)

    def __len__(self) -> int:
        return len(self._native)


class ROCALClassificationIterator(ROCALGenericIterator):
    """A ROCALGenericIterator with the arguments of DALI's iterator."""

    @reports_bad_arguments
    def __init__(
        self,
        pipelines: Any,
        size: Any = 0,
        auto_reset: bool = False,
        fill_last_batch: bool = True,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        display: bool = False,
        device: str = "cpu",
        device_id: int = 0,
        **conversion: Any,
    ) -> None:
        pipeline = checked_pipeline(pipelines, fill_last_batch, last_batch_padded)
        super().__init__(
            pipeline, display=display, device=device, device_id=device_id, **conversion
        )
        check_size(size, self._native)


def __getattr__(name: str) -> Any:
    raise_unsupported(f"plugin.pytorch.{name}")
