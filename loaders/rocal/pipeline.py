"""rocAL's Pipeline."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch

from loaders import transforms as T
from loaders.errors import LoaderError, checked_int
from loaders.introspection import attach_front_end
from loaders.loading.adapters.front_end import FrontEnd
from loaders.loading.loader import Loader
from loaders.records.subset import Subset
from loaders.rocal import types
from loaders.rocal.data import open_data
from loaders.rocal.graph import (
    CURRENT_GRAPH,
    Graph,
    Images,
    raise_unsupported,
    reports_bad_arguments,
)
from loaders.rocal.ignored import IgnoredConversion, per_channel
from loaders.rocal.outputs import Outputs, OutputTensor
from loaders.rocal.shards import ShardSampler

_SHARDING_DEFAULTS = {
    "shard_id": 0,
    "num_shards": 1,
    "random_shuffle": False,
    "last_batch_policy": types.LAST_BATCH_FILL,
    "pad_last_batch": True,
    "stick_to_shard": True,
}
_MAX_QUEUE_DEPTH = 256


class Pipeline:
    """rocAL's Pipeline. The `fn` calls in its `with` block describe a native Loader.

    It accepts the arguments that rocAL itself only stores, and they have no effect here either.
    """

    _sampler: ShardSampler

    @reports_bad_arguments
    def __init__(
        self,
        batch_size: int = -1,
        num_threads: int = 0,
        device_id: int = 0,
        seed: int = 1,
        exec_pipelined: bool = True,
        prefetch_queue_depth: int = 2,
        exec_async: bool = True,
        bytes_per_sample: int = 0,
        rocal_cpu: bool = False,
        max_streams: int = -1,
        default_cuda_stream_priority: int = 0,
        tensor_layout: str | None = None,
        reverse_channels: bool = False,
        mean: Any = None,
        std: Any = None,
        tensor_dtype: str | None = None,
        output_memory_type: str | None = None,
    ) -> None:
        self._batch_size = checked_int("batch_size", batch_size, 1)
        self._batches_ahead = checked_int(
            "prefetch_queue_depth", prefetch_queue_depth, 1, _MAX_QUEUE_DEPTH
        )
        self._threads = num_threads if num_threads > 0 else None
        self._rocal_cpu = rocal_cpu
        deviations = per_channel("std", std, 1)
        if not deviations.all():
            raise LoaderError(f"std cannot have a zero, but it is {std}.")
        # rocAL's examples read these four, to pass them on to an iterator.
        self._multiplier = (1 / deviations).tolist()
        self._offset = (-per_channel("mean", mean, 0) / deviations).tolist()
        self._tensor_layout = tensor_layout or types.NCHW
        self._tensor_dtype = tensor_dtype or types.FLOAT
        self._ignored = IgnoredConversion(
            "Pipeline",
            "mean and std",
            self._multiplier,
            self._offset,
            reverse_channels,
            tensor_layout,
            tensor_dtype,
        )
        self._graph = Graph()
        self._data: Subset | None = None
        self._outputs: list[Images] = []
        self._run_loader: Loader | None = None
        self._run_epoch: Iterator[Any] | None = None
        self._run_labels: torch.Tensor | None = None
        self.set_seed(seed)

    def set_seed(self, seed: int = 0) -> None:
        self._seed = checked_int("seed", seed, -1) % 2**32

    def __enter__(self) -> Self:
        self._token = CURRENT_GRAPH.set(self._graph)
        return self

    def __exit__(self, *_: object) -> None:
        CURRENT_GRAPH.reset(self._token)

    def set_outputs(self, *outputs: Any) -> None:
        """Chooses the images that each batch has. Labels come whether they are listed or not."""
        self._outputs = [output for output in outputs if output != []]  # [] stands for labels.
        are_images = all(isinstance(output, Images) for output in self._outputs)
        if not (self._outputs and are_images):
            raise LoaderError("The outputs must be decoded images.")
        if any(output.random_crop for output in self._outputs):
            raise LoaderError("After a random crop, a resize must come before set_outputs.")
        self.point_out(self._ignored)

    def point_out(self, ignored: IgnoredConversion) -> None:
        """Warns of the arguments that have no effect. This is not part of rocAL's API."""
        ignored.point_out(self._outputs[0], self._graph.settings.get("output_type"))

    def build(self) -> Self:
        """Opens the data, and raises a LoaderError if the pipeline cannot run."""
        settings = self._graph.settings
        if not (self._outputs and "reader" in settings and "path" in settings):
            raise LoaderError("A pipeline needs a reader with a path, a decoder, and set_outputs.")
        if self._data is None:
            self._data = open_data(settings)
        self.make_native_loader("cpu")
        return self

    def make_native_loader(
        self, device: str, convert_images: Callable[[torch.Tensor], Any] = lambda images: images
    ) -> Loader:
        """Makes the Loader behind an iterator. This is not part of rocAL's API.

        `convert_images` is the last thing done to each image tensor of a batch.
        """
        if self._data is None:
            raise LoaderError("Call the pipeline's build() first.")
        settings = self._graph.settings
        self._sampler = self._make_sampler(len(self._data))
        has_nvjpeg = device != "cpu" and not (self._rocal_cpu or torch.version.hip)
        loader = Loader(
            self._data,
            self._batch_size,
            transforms=_merge_into_views([output.transforms for output in self._outputs]),
            seed=self._seed,
            sampler=self._sampler,
            channels_last=any(output.layout == types.NHWC for output in self._outputs),
            num_workers=self._threads,
            batches_ahead=self._batches_ahead,
            device=device,
            decode="gpu" if settings["decodes_on_gpu"] and has_nvjpeg else "cpu",
        )
        present = functools.partial(_in_rocals_form, settings, self._outputs, convert_images)
        return attach_front_end(loader, FrontEnd(present))

    def _make_sampler(self, samples: int) -> ShardSampler:
        """Makes the sampler for the sharding that the reader and the decoder were given."""
        defaults = _SHARDING_DEFAULTS | self._graph.reader_defaults
        sharding = {name: self._graph.settings.get(name, value) for name, value in defaults.items()}
        num_shards = checked_int("num_shards", sharding["num_shards"], 1, samples)
        checked_int("shard_id", sharding["shard_id"], 0, num_shards - 1)
        return ShardSampler(samples, self._batch_size, self._seed, **sharding)

    def run(self) -> list[OutputTensor] | None:
        """Gives the next batch's images, or None at an epoch's end. No iterator is moved on."""
        if self._run_loader is None:
            self._run_loader = self.make_native_loader("cpu", torch.Tensor.numpy)
        if self._run_epoch is None:
            self._run_epoch = iter(self._run_loader)
        batch = next(self._run_epoch, None)
        if batch is None:
            self._run_epoch = None
            return None
        images, self._run_labels = batch
        return list(map(OutputTensor, images, [output.layout for output in self._outputs]))

    def get_image_labels(self) -> np.ndarray:
        """The labels of the batch that `run` gave last."""
        if self._run_labels is None:
            raise LoaderError(
                "get_image_labels must follow run(). An iterator gives its own labels."
            )
        return self._run_labels.numpy()

    def get_last_batch_padded_size(self) -> int:
        """The number of repeated samples that fill the last batch."""
        return self._sampler.padding

    def rocal_release(self) -> None:
        """Does nothing, since threads and memory are freed with the iterator."""

    def __getattr__(self, name: str) -> Any:
        raise_unsupported(f"Pipeline.{name}")


def _merge_into_views(chains: list[Sequence[T.Transform]]) -> list[T.Transform]:
    """Joins the outputs' transforms into one list that ends in a view for each output.

    Transforms that all outputs have from the same operator come before the views, so that they
    draw their random numbers once. A Normalize stays in the views, since nothing may follow it.
    """
    shared: list[T.Transform] = []
    for first, *others in zip(*chains, strict=False):
        if isinstance(first, T.Normalize) or any(other is not first for other in others):
            break
        shared.append(first)
    return [*shared, T.Views([chain[len(shared) :] for chain in chains])]


def _in_rocals_form(
    settings: dict[str, Any],
    outputs: list[Images],
    convert_images: Callable[[torch.Tensor], Any],
    batch: tuple[Any, ...],
) -> tuple[Outputs, torch.Tensor]:
    """Gives a native batch the channel order, layouts and labels that the pipeline asked for."""
    views, labels = batch
    images = Outputs()
    for view, output in zip(views, outputs, strict=True):
        if settings["output_type"] == types.BGR:
            view = view.flip(1)
        if output.layout == types.NHWC:
            view = view.permute(0, 2, 3, 1)
        images.append(convert_images(view.contiguous()))
    if num_classes := settings.get("num_classes"):
        labels = torch.nn.functional.one_hot(labels, num_classes).int()[None]
    return images, labels


def pipeline_def(function: Callable[..., Any] | None = None, **defaults: Any) -> Any:
    """Decorates a function of `fn` calls, so that calling it gives a Pipeline.

    The function returns the outputs. Keywords that it does not take go to the Pipeline.
    """
    if function is None:
        return functools.partial(pipeline_def, **defaults)
    own_names = inspect.signature(function).parameters
    pipeline_names = inspect.signature(Pipeline).parameters

    @functools.wraps(function)
    def make(*arguments: Any, **keywords: Any) -> Pipeline:
        own_keywords = {name: value for name, value in keywords.items() if name in own_names}
        pipeline_keywords = {
            name: value
            for name, value in keywords.items()
            if name in pipeline_names or name not in own_names
        }
        with Pipeline(**defaults | pipeline_keywords) as pipeline:
            outputs = function(*arguments, **own_keywords)
            if not isinstance(outputs, tuple):
                outputs = (outputs,)
            pipeline.set_outputs(*outputs)
        return pipeline

    return make
