"""rocAL's Pipeline."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch

from loaders import fields
from loaders import transforms as T
from loaders.errors import LoaderError, checked_int, warn
from loaders.introspection import attach_front_end
from loaders.loading.adapters.front_end import FrontEnd
from loaders.loading.loader import Loader
from loaders.records.subset import Subset
from loaders.rocal import readers, types
from loaders.rocal.graph import CURRENT, Graph, Images, strict, unsupported
from loaders.rocal.shards import ShardSampler
from loaders.sources import open_reader, open_source

_SHARDING = {
    "shard_id": 0,
    "num_shards": 1,
    "random_shuffle": False,
    "last_batch_policy": types.LAST_BATCH_FILL,
    "pad_last_batch": True,
    "stick_to_shard": True,
}


class Outputs(list[Any]):
    """The list that today's rocAL gives. With one entry it also acts as that, as in the guide."""

    def __getattr__(self, name: str) -> Any:
        if len(self) != 1 or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self[0], name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[0] if len(self) == 1 else list(self), dtype)


class Pipeline:
    """The arguments that rocAL itself only stores are taken, and do nothing here either."""

    _sampler: ShardSampler

    @strict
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
        if reverse_channels or mean is not None or std is not None:
            raise LoaderError(
                "A Pipeline applies no reverse_channels, mean or std. Use output_type=types.BGR, "
                "and crop_mirror_normalize."
            )
        self._batch_size = checked_int("batch_size", batch_size, 1)
        self._depth = checked_int("prefetch_queue_depth", prefetch_queue_depth, 1, 256)
        self._threads, self._rocal_cpu = num_threads if num_threads > 0 else None, rocal_cpu
        self._expected = {"layout": tensor_layout, "dtype": tensor_dtype}
        self._graph, self._source = Graph(), None
        self._outputs: list[Images] = []
        self.set_seed(seed)

    def set_seed(self, seed: int = 0) -> None:
        self._seed = checked_int("seed", seed, -1) % 2**32

    def __enter__(self) -> Self:
        self._token = CURRENT.set(self._graph)
        return self

    def __exit__(self, *_: object) -> None:
        CURRENT.reset(self._token)

    def set_outputs(self, *outputs: Any) -> None:
        self._outputs = [output for output in outputs if output != []]  # Labels come anyway.
        if not self._outputs or not all(
            isinstance(o, Images) and not o.random_crop for o in self._outputs
        ):
            raise LoaderError(
                "The outputs must be decoded images. After a random crop comes a resize."
            )
        for name, wanted in self._expected.items():
            if wanted and (actual := getattr(self._outputs[0], name)) != wanted:
                warn(
                    f"The Pipeline's tensor_{name} is {wanted}, but the last operator's "
                    f"output_{name} decides, and is {actual}."
                )

    def build(self) -> Self:
        settings = self._graph.settings
        if not (self._outputs and "reader" in settings and "path" in settings):
            raise LoaderError("A pipeline needs a reader with a path, a decoder, and set_outputs.")
        if self._source is None:
            self._source = self._open()
        self._loader("cpu")
        return self

    def _open(self) -> Any:
        settings = self._graph.settings
        options: dict[str, Any] = {"upright": False, "label_offset": 0, "class_order": "text"}
        if "file_list" in settings:
            source = open_source(
                settings["file_list"], root=settings["path"], label_type="int", **options
            )
        else:
            source = open_source(
                settings["path"],
                None,
                **options | readers.source_options(settings.get("key_map", {})),
            )
        view = Subset(open_reader(source))
        view.fields = {
            "image": fields.Image(1 if settings["output_type"] == types.GRAY else 3, False),
            "label": fields.Int(),
        }
        labels = (
            source.labels()
            if "label" in source.fields and hasattr(source, "labels")
            else np.zeros(len(view), np.int64)
        )
        if count := settings.get("num_classes"):
            # rocAL's one_hot takes every label as counted from 1, which only classic TFRecords do.
            if settings["reader"] == "tfrecord" and not source.classes and labels.min() >= 1:
                if labels.max() < count:
                    warn(
                        f"The labels of {source.path} run from {labels.min()} to {labels.max()}, "
                        "so one_hot takes them as counted from 1. If they count from 0, every "
                        "class is in the wrong column: leave out one_hot."
                    )
                labels = labels - 1
            if labels.min() < 0 or labels.max() >= count:
                raise LoaderError(
                    f"one_hot has num_classes={count}, and the labels run from {labels.min()} to "
                    f"{labels.max()}."
                )
        view.values = {"label": labels}
        return view

    def _loader(self, device: str, present: Callable[[Any], Any] = lambda value: value) -> Loader:
        if self._source is None:
            raise LoaderError("Call the pipeline's build() first.")
        settings, outputs = self._graph.settings, self._outputs
        of_reader = {
            name: value for name, value in settings["reader_defaults"].items() if value is not None
        }
        sharding = {
            name: settings.get(name, value) for name, value in (_SHARDING | of_reader).items()
        }
        checked_int(
            "shard_id",
            sharding["shard_id"],
            0,
            checked_int("num_shards", sharding["num_shards"], 1, len(self._source)) - 1,
        )
        self._sampler = ShardSampler(len(self._source), self._batch_size, self._seed, **sharding)
        shared = 0  # The steps that all outputs have from one operator must draw once.
        while all(
            shared < len(o.steps) and o.steps[shared] is outputs[0].steps[shared] for o in outputs
        ):
            shared += 1
        shared -= any(isinstance(step, T.Normalize) for step in outputs[0].steps[:shared])
        loader = Loader(
            self._source,
            self._batch_size,
            transforms=[*outputs[0].steps[:shared], T.Views([o.steps[shared:] for o in outputs])],
            seed=self._seed,
            sampler=self._sampler,
            channels_last=any(o.layout == types.NHWC for o in outputs),
            num_workers=self._threads,
            batches_ahead=self._depth,
            device=device,
            decode="gpu"
            if settings["decodes_on_gpu"]
            and device != "cpu"
            and not (self._rocal_cpu or torch.version.hip)
            else "cpu",
        )

        def in_rocals_form(batch: tuple[Any, ...]) -> tuple[Any, ...]:
            views, labels = batch
            views = (
                [view.flip(1) for view in views] if settings["output_type"] == types.BGR else views
            )
            images = [
                v.permute(0, 2, 3, 1) if o.layout == types.NHWC else v
                for v, o in zip(views, outputs, strict=True)
            ]
            if count := settings.get("num_classes"):
                labels = torch.nn.functional.one_hot(labels, count).int()[None]
            return Outputs(present(image.contiguous()) for image in images), labels

        return attach_front_end(loader, FrontEnd(in_rocals_form))

    def get_last_batch_padded_size(self) -> int:
        return self._sampler.padding

    def rocal_release(self) -> None:
        """Threads and memory are freed with the iterator."""

    def __getattr__(self, name: str) -> Any:
        unsupported(f"Pipeline.{name}")


def pipeline_def(function: Callable[..., Any] | None = None, **defaults: Any) -> Any:
    """Makes a function that gives a Pipeline, whose outputs are what the decorated one returns."""
    if function is None:
        return functools.partial(pipeline_def, **defaults)
    own, of_pipeline = (
        inspect.signature(function).parameters,
        inspect.signature(Pipeline).parameters,
    )

    @functools.wraps(function)
    def make(*arguments: Any, **keywords: Any) -> Pipeline:
        with Pipeline(
            **defaults | {k: v for k, v in keywords.items() if k in of_pipeline or k not in own}
        ) as pipeline:
            outputs = function(*arguments, **{k: v for k, v in keywords.items() if k in own})
            pipeline.set_outputs(*outputs if isinstance(outputs, tuple) else [outputs])
        return pipeline

    return make
