"""FFCV's Loader."""

import enum
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders import transforms as T
from loaders.devices import streams
from loaders.errors import LoaderError, check_choice, check_index_range
from loaders.ffcv.pipeline import Context, PipelineSpec
from loaders.ffcv.reader import Reader
from loaders.ffcv.transforms import ToDevice, ToTensor
from loaders.ffcv.translation import Output
from loaders.ffcv.traversal_order import TraversalOrder
from loaders.introspection import attach_front_end, describe
from loaders.loading.adapters.front_end import FrontEnd, WrapsLoader
from loaders.loading.loader import Loader as NativeLoader
from loaders.records.subset import Subset
from loaders.storage.checksum import digest
from loaders.storage.extents import EXTENT

_NO_OPERATION = T.RandomVerticalFlip(0)


class OrderOption(enum.Enum):
    SEQUENTIAL = enum.auto()
    RANDOM = enum.auto()
    QUASI_RANDOM = enum.auto()


class Loader(WrapsLoader):
    """It reads .beton files, and all else that `loaders.Loader` does.

    `indices`, `batch_size`, `next_epoch` and the operations' attributes may be set between epochs.
    """

    def __init__(
        self,
        fname: Any,
        batch_size: int,
        num_workers: int = -1,
        os_cache: bool = True,
        order: Any = OrderOption.SEQUENTIAL,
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
        if custom_fields:
            raise LoaderError(f"custom_fields are not supported: {', '.join(custom_fields)}.")
        self.fname, self.reader, self.batch_size, self.next_epoch = (
            fname,
            Reader(fname),
            batch_size,
            0,
        )
        check_index_range("indices", indices, self.reader.num_samples)
        self.indices = np.arange(self.reader.num_samples) if indices is None else np.array(indices)
        self.seed = seed if seed is not None else 0 if distributed else secrets.randbits(32)
        self.distributed, self.drop_last, self.recompile = (
            bool(distributed),
            bool(drop_last),
            recompile,
        )
        self._options: dict[str, Any] = {
            "os_cache": bool(os_cache),
            "batches_ahead": batches_ahead,
            "num_workers": num_workers if num_workers > 0 else None,
        }
        if isinstance(order, type) and issubclass(order, TraversalOrder):
            self.traversal_order: Any = order(self, **order_kwargs or {})
        elif isinstance(order, OrderOption) and not order_kwargs:
            self.traversal_order = order
        else:
            raise LoaderError(
                "order must be an OrderOption, or a TraversalOrder class that takes the "
                f"order_kwargs, not {order!r}."
            )
        self._view = Subset(self.reader.source)
        self._view.fields |= {
            n: fields.Bytes()
            for n in self._view.blobs
            if self._view.fields[n].kind in ("json", "text")
        }
        self._outputs = _outputs(self._view.fields, pipelines or {})
        self._widths = {
            o.source: self._longest(o.source) for o in self._outputs if o.field == fields.Bytes()
        }
        self._built: tuple[Any, NativeLoader] | None = None
        self.native_loader  # noqa: B018  # So that what cannot run is refused now.

    def _longest(self, name: str) -> int:
        extents = np.zeros(len(self._view), EXTENT)
        self._view.locate(name, np.arange(len(extents)), extents)
        return int(extents["length"].max()) + (self.reader.source.fields[name] != fields.Bytes())

    @property
    def native_loader(self) -> NativeLoader:
        by_source = {
            o.source: [same for same in self._outputs if same.source == o.source]
            for o in self._outputs
        }
        transforms, used = {}, 0
        for name, outputs in by_source.items():
            if isinstance(outputs[0].field, fields.Image):
                # Steps at the same place of two fields would draw the same numbers.
                chains = [output.steps() for output in outputs]
                transforms[name] = [*[_NO_OPERATION] * used, T.Views(chains)]
                used += max(map(len, chains))
        key = (
            transforms,
            self.batch_size,
            self.drop_last,
            self.seed,
            digest(np.asarray(self.indices)),
        )
        if self._built is None or self._built[0] != key:
            self._built = key, self._build(by_source, transforms)
        return self._built[1]

    def _build(
        self, by_source: dict[str, list[Output]], transforms: dict[str, Any]
    ) -> NativeLoader:
        for op in (
            op for output in self._outputs for op in output.late if isinstance(op, ToDevice)
        ):
            streams.check_device(str(torch.device(op.device)), False)
        device = next(
            (o.device for o in self._outputs if o.device and o.device.type != "cpu"), None
        )
        sent = {
            name
            for name, outputs in by_source.items()
            if device and all(o.device == device for o in outputs)
        }
        sampling: dict[str, Any] = {"sampler": _Sampler(self.traversal_order), "distributed": False}
        if isinstance(self.traversal_order, OrderOption):
            is_all = np.array_equal(self.indices, np.arange(len(self._view)))
            sampling = {
                "order": self.traversal_order.name.lower(),
                "indices": None if is_all else self.indices,
                "distributed": self.distributed,
            }
        names = [*by_source, fields.INDEX]
        loader = NativeLoader(
            self._view,
            self.batch_size,
            transforms=transforms,
            fields=names,
            seed=self.seed,
            drop_last=self.drop_last,
            device=device if sent else "cpu",
            **self._options | sampling,
        )
        batches = _Batches(self._outputs, by_source, self._widths, loader)
        on_host = frozenset(names).difference(sent or transforms)
        return attach_front_end(loader, FrontEnd(batches.present, batches.prepare, on_host))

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
        """A Loader of the samples whose value, after the field's pipeline, meets the condition."""
        check_choice("field_name", field_name, self.reader.field_names)
        given = self._arguments["pipelines"] or {}
        only = {name: None for name in self.reader.field_names if name != field_name}
        only |= {field_name: given[field_name]} if given.get(field_name) is not None else {}
        scan = Loader(
            self.fname, self.batch_size, indices=self.indices, pipelines=only, drop_last=False
        )
        is_kept = [bool(condition(value)) for (values,) in scan for value in values]
        kept: dict[str, Any] = {"indices": np.asarray(self.indices)[is_kept]}
        return Loader(**self._arguments | kept)


def _outputs(types: dict[str, fields.Field], pipelines: Mapping[str, Any]) -> list[Output]:
    """In the order of the file's fields, and then of the extra pipelines."""
    outputs = []
    for name, given in ({name: [ToTensor()] for name in types} | dict(pipelines)).items():
        spec = given if isinstance(given, PipelineSpec) else PipelineSpec(name, None, given)
        if not isinstance(spec.source, str):
            raise LoaderError(
                f"The pipeline {name!r} branches from an operation, which is not supported. Give a "
                "field's name as its source."
            )
        check_choice("A pipeline's field", spec.source, types)
        if not isinstance(spec.transforms, Iterable | None):
            raise LoaderError(
                f"The pipeline {name!r} must be a list of operations, not {given!r:.60}."
            )
        if given is not None:
            operations = [spec.decoder] * (spec.decoder is not None) + list(spec.transforms or ())
            outputs.append(Output(name, spec.source, types[spec.source], operations))
    return outputs


class _Sampler:
    def __init__(self, order: Any) -> None:
        self._order, self._epoch, self._length = order, 0, 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[int]:
        yield from np.asarray(self._order.sample_order(self._epoch)).tolist()

    def __len__(self) -> int:
        self._length = self._length or len(self._order.sample_order(0))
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
        self._outputs, self._by_source, self._widths = outputs, by_source, widths
        facts = describe(loader)
        self._seed = facts.settings.seed
        self._progress = facts.progress

    def prepare(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        *columns, indices = values
        context = Context(
            indices, int(digest(self._seed, self._progress.next_epoch, indices), 16) >> 1
        )
        by_name, batch = dict(zip(self._by_source, columns, strict=True)), []
        for output in self._outputs:
            value = self._decoded(output, by_name[output.source])
            batch.append(output.run(output.early, value, context))
        return (*batch, context)

    def present(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            o.run(o.late, value, values[-1])
            for o, value in zip(self._outputs, values, strict=False)
        )

    def _decoded(self, output: Output, value: Any) -> Any:
        if isinstance(output.field, fields.Image):
            images = torch.as_tensor(value[self._by_source[output.source].index(output)]).permute(
                0, 2, 3, 1
            )
            return images.numpy() if images.is_cpu and images.dtype != torch.bfloat16 else images
        if output.source in self._widths:
            padded = b"".join(item.ljust(self._widths[output.source], b"\0") for item in value)
            return np.frombuffer(padded, np.uint8).reshape(len(value), -1).copy()
        return (value[:, None] if output.field.kind in fields.SCALAR_DTYPES else value).copy()
