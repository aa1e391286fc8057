"""FFCV's Loader."""

import enum
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import torch

from loaders import fields
from loaders import transforms as T
from loaders.errors import LoaderError, UnsupportedError, check_choice, check_index_range
from loaders.ffcv.custom import BetonField
from loaders.ffcv.memory_managers import OSCacheManager
from loaders.ffcv.pipeline import Context, PipelineSpec
from loaders.ffcv.reader import Reader
from loaders.ffcv.transforms import ToDevice, ToTensor
from loaders.ffcv.translation import Output, derive_seed
from loaders.ffcv.traversal_order import TraversalOrder
from loaders.introspection import attach_front_end, check_device, describe
from loaders.loading.adapters.front_end import FrontEnd, WrapsLoader
from loaders.loading.loader import Loader as NativeLoader
from loaders.records.subset import Subset
from loaders.storage.checksum import digest
from loaders.storage.extents import EXTENT

_NO_OPERATION = T.RandomVerticalFlip(0)


class OrderOption(enum.Enum):
    """The orders that FFCV's Loader offers."""

    SEQUENTIAL = enum.auto()
    RANDOM = enum.auto()
    QUASI_RANDOM = enum.auto()


ORDER_TYPE = OrderOption | type[TraversalOrder]
"""What a Loader takes as its `order`."""


class Loader(WrapsLoader):
    """FFCV's Loader. It reads .beton files, and all else that `loaders.Loader` does.

    `indices`, `batch_size`, `next_epoch` and the operations' attributes may be set between epochs.
    """

    def __init__(
        self,
        fname: Any,
        batch_size: int,
        num_workers: int = -1,
        os_cache: bool = True,
        order: ORDER_TYPE = OrderOption.SEQUENTIAL,
        distributed: bool = False,
        seed: int | None = None,
        indices: Any = None,
        pipelines: Mapping[str, Any] | None = None,
        custom_fields: Mapping[str, Any] | None = None,
        drop_last: bool = True,
        batches_ahead: int = 3,
        recompile: bool = False,
        order_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        self._arguments: dict[str, Any] = {
            name: value for name, value in locals().items() if name != "self"
        }
        """What this Loader was made with, for `filter` to make another."""
        self.fname = fname
        self.reader = Reader(fname, custom_fields)
        self.batch_size = batch_size
        self.next_epoch = 0
        check_index_range("indices", indices, self.reader.num_samples)
        self.indices = np.arange(self.reader.num_samples) if indices is None else np.array(indices)
        if seed is None:
            seed = 0 if distributed else secrets.randbits(32)  # Ranks must agree on the order.
        self.seed = seed
        self.distributed = bool(distributed)
        self.drop_last = bool(drop_last)
        self.recompile = recompile
        self._options: dict[str, Any] = {
            "os_cache": bool(os_cache),
            "batches_ahead": batches_ahead,
            "num_workers": num_workers if num_workers > 0 else None,
        }
        self.traversal_order = self._make_order(order, order_kwargs)
        self._view = _with_text_as_bytes(self.reader)
        self._outputs = _make_outputs(self.reader, self._view.fields, pipelines or {})
        self._widths = {
            output.source: self._row_bytes(output.source)
            for output in self._outputs
            if output.field == fields.Bytes()
        }
        self._built: tuple[Any, NativeLoader] | None = None
        """The latest native Loader, after the settings that it was built for."""
        self.native_loader  # noqa: B018  # So that what cannot run is refused now.

    def _make_order(self, order: Any, order_kwargs: Mapping[str, Any] | None) -> Any:
        """Checks an OrderOption, or makes an instance of a TraversalOrder class."""
        if isinstance(order, type) and issubclass(order, TraversalOrder):
            return order(self, **(order_kwargs or {}))
        if isinstance(order, OrderOption) and not order_kwargs:
            return order
        raise LoaderError(
            "order must be an OrderOption, or a TraversalOrder class that takes the "
            f"order_kwargs, not {order!r}."
        )

    def _row_bytes(self, name: str) -> int:
        """The width to which a field of bytes is padded, which is that of its longest value."""
        extents = np.zeros(len(self._view), EXTENT)
        self._view.locate(name, np.arange(len(extents)), extents)
        longest_bytes = int(extents["length"].max())
        if self.reader.source.fields[name] == fields.Bytes():
            return longest_bytes
        return longest_bytes + 1  # FFCV ends JSON and text with a zero.

    @property
    def native_loader(self) -> NativeLoader:
        """The Loader that does the work. It is built anew when a setting has changed."""
        by_source: dict[str, list[Output]] = {}
        for output in self._outputs:
            if output.field:
                by_source.setdefault(output.source, []).append(output)
        transforms = _transforms_by_field(by_source)
        indices_digest = digest(np.asarray(self.indices))
        settings = (transforms, self.batch_size, self.drop_last, self.seed, indices_digest)
        if self._built is None or self._built[0] != settings:
            self._built = settings, self._build(by_source, transforms)
        return self._built[1]

    def _build(
        self, by_source: dict[str, list[Output]], transforms: dict[str, Any]
    ) -> NativeLoader:
        """Makes a native Loader whose batches have FFCV's form."""
        device = _choose_device(self._outputs)
        device_fields = {
            name
            for name, outputs in by_source.items()
            if device and all(output.device == device for output in outputs)
        }
        names = [*by_source, fields.INDEX]
        loader = NativeLoader(
            self._view,
            self.batch_size,
            transforms=transforms,
            fields=names,
            seed=self.seed,
            drop_last=self.drop_last,
            device=device if device_fields else "cpu",
            **self._options,
            **self._sampling_options(),
        )
        batches = _Batches(self._outputs, by_source, self._widths, loader)
        # Without a device, image fields are left to come as tensors.
        host_fields = frozenset(names).difference(device_fields or transforms)
        return attach_front_end(loader, FrontEnd(batches.present, batches.prepare, host_fields))

    def _sampling_options(self) -> dict[str, Any]:
        """The native Loader's keywords that choose the samples and their order."""
        if not isinstance(self.traversal_order, OrderOption):
            return {"sampler": _Sampler(self.traversal_order), "distributed": False}
        is_all = np.array_equal(self.indices, np.arange(len(self._view)))
        return {
            "order": self.traversal_order.name.lower(),
            "indices": None if is_all else self.indices,
            "distributed": self.distributed,
        }

    def __len__(self) -> int:
        return len(self.native_loader)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        loader = self.native_loader
        loader.set_epoch(self.next_epoch)
        self.next_epoch += 1
        for output in self._outputs:
            output.start_epoch(self.recompile)
        return iter(loader)

    def filter(self, field_name: str, condition: Callable[[Any], bool]) -> "Loader":
        """Makes a Loader of the samples whose value, after its pipeline, meets the condition."""
        check_choice("field_name", field_name, self.reader.field_names)
        pipelines = {name: None for name in self.reader.field_names if name != field_name}
        own_pipeline = (self._arguments["pipelines"] or {}).get(field_name)
        if own_pipeline is not None:
            pipelines[field_name] = own_pipeline
        scan = Loader(
            self.fname,
            self.batch_size,
            indices=self.indices,
            pipelines=pipelines,
            custom_fields=self._arguments["custom_fields"],
            drop_last=False,
        )
        is_kept = [bool(condition(value)) for (values,) in scan for value in values]
        arguments = dict(self._arguments)
        arguments["indices"] = np.asarray(self.indices)[is_kept]
        return Loader(**arguments)

    @property
    def code(self) -> NoReturn:
        """FFCV's generated code, of which this loader has no counterpart."""
        raise UnsupportedError("Loader.code is not supported, since no code is generated.")


def _with_text_as_bytes(reader: Reader) -> Subset:
    """The file's samples, with JSON and text left as bytes, which is how FFCV gives them."""
    data = Subset(reader.source)
    data.fields |= {
        name: fields.Bytes() for name in data.blobs if data.fields[name].kind in ("json", "text")
    }
    return data


def _make_outputs(
    reader: Reader, types: dict[str, fields.Field], pipelines: Mapping[str, Any]
) -> list[Output]:
    """Makes the batch's entries: those of the file's fields, and then those of extra pipelines.

    A field without a pipeline becomes a tensor, and one whose pipeline is None is left out.
    """
    defaults = {name: [ToTensor()] for name in reader.field_names}
    memory = OSCacheManager(reader)
    outputs = []
    for name, given in (defaults | dict(pipelines)).items():
        spec = given if isinstance(given, PipelineSpec) else PipelineSpec(name, None, given)
        if not isinstance(spec.source, str):
            raise LoaderError(
                f"The pipeline {name!r} branches from an operation, which is not supported. Give a "
                "field's name as its source."
            )
        check_choice("A pipeline's field", spec.source, reader.field_names)
        if not isinstance(spec.transforms, Iterable | None):
            raise LoaderError(
                f"The pipeline {name!r} must be a list of operations, not {given!r:.60}."
            )
        if given is None:
            continue
        beton = BetonField(spec.source, memory) if reader.is_beton else None
        outputs.append(Output(name, spec, types.get(spec.source), beton))
    return outputs


def _transforms_by_field(by_source: dict[str, list[Output]]) -> dict[str, list[T.Transform]]:
    """The native transforms of each image field, with a view for each of its outputs."""
    transforms: dict[str, list[T.Transform]] = {}
    offset = 0
    for name, outputs in by_source.items():
        if isinstance(outputs[0].field, fields.Image):
            views = [output.fused_transforms() for output in outputs]
            # Transforms at the same index of two fields would draw the same random numbers, so
            # each field's are shifted past those of the fields before it.
            padding = [_NO_OPERATION] * offset
            transforms[name] = [*padding, T.Views(views)]
            offset += max(map(len, views))
    return transforms


def _choose_device(outputs: list[Output]) -> torch.device | None:
    """Checks the device of every ToDevice, and gives the first that a native Loader can send to."""
    for output in outputs:
        for op in output.late:
            if isinstance(op, ToDevice):
                check_device(str(torch.device(op.device)), decodes=False)
    for output in outputs:
        if output.device and output.device.type != "cpu":
            return output.device
    return None


class _Sampler:
    """A TraversalOrder as a sampler for the native Loader."""

    def __init__(self, order: TraversalOrder) -> None:
        self._order = order
        self._epoch = 0
        self._length = 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[int]:
        yield from np.asarray(self._order.sample_order(self._epoch)).tolist()

    def __len__(self) -> int:
        if not self._length:
            self._length = len(self._order.sample_order(0))
        return self._length


class _Batches:
    """Gives native batches FFCV's shapes, and runs the operations that were not fused."""

    def __init__(
        self,
        outputs: list[Output],
        by_source: dict[str, list[Output]],
        widths: dict[str, int],
        loader: NativeLoader,
    ) -> None:
        self._outputs = outputs
        self._by_source = by_source
        self._widths = widths
        facts = describe(loader)
        self._seed = facts.settings.seed
        self._progress = facts.progress

    def prepare(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """Runs each output's early operations. The Context comes last, for `present`."""
        *columns, indices = values
        context = Context(indices, derive_seed(self._seed, self._progress.next_epoch, indices))
        by_name = dict(zip(self._by_source, columns, strict=True))
        batch = []
        for output in self._outputs:
            if output.field:
                value = self._as_ffcv_decodes(output, by_name[output.source])
            else:  # A custom decoder comes first.
                value = indices
            batch.append(output.run(output.early, value, context))
        return (*batch, context)

    def present(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """Runs each output's late operations on what `prepare` gave."""
        *batch, context = values
        pairs = zip(self._outputs, batch, strict=True)
        return tuple(output.run(output.late, value, context) for output, value in pairs)

    def _as_ffcv_decodes(self, output: Output, value: Any) -> Any:
        """Gives a native column the type and shape that FFCV's decoder gives."""
        if isinstance(output.field, fields.Image):
            view = value[self._by_source[output.source].index(output)]
            images = torch.as_tensor(view).permute(0, 2, 3, 1)
            return images.numpy() if images.is_cpu and images.dtype != torch.bfloat16 else images
        if output.source in self._widths:
            width = self._widths[output.source]
            padded = b"".join(item.ljust(width, b"\0") for item in value)
            return np.frombuffer(padded, np.uint8).reshape(len(value), -1).copy()
        if output.field and output.field.kind in fields.SCALAR_DTYPES:
            value = value[:, None]
        return value.copy()
