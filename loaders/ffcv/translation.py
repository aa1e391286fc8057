"""From one FFCV pipeline to native steps, and the operations that are left to run on batches."""

from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders import transforms as T
from loaders.errors import LoaderError
from loaders.ffcv import transforms as ops
from loaders.ffcv.fields import decoders
from loaders.ffcv.pipeline import AllocationQuery, BuiltIn, Compiler, Context, Operation, State
from loaders.loading.single import transform_batch
from loaders.storage.checksum import digest

_DECODERS = (
    decoders.IntDecoder,
    decoders.FloatDecoder,
    decoders.NDArrayDecoder,
    decoders.BytesDecoder,
    decoders.SimpleRGBImageDecoder,
)
_CROPPING = (decoders.RandomResizedCropRGBImageDecoder, decoders.CenterCropRGBImageDecoder)
_LAYOUT = (ops.ToTensor, ops.ToDevice, ops.ToTorchImage)


def _is_built_in(operation: Any) -> bool:
    return (
        isinstance(operation, BuiltIn) and type(operation).generate_code is Operation.generate_code
    )


def _holds_pixels(field: fields.Field) -> bool:
    return isinstance(field, fields.Image) or (
        isinstance(field, fields.Array) and field.dtype == "uint8" and len(field.shape) == 3
    )


class Output:
    """One entry of the batch."""

    def __init__(self, name: str, source: str, field: fields.Field, operations: list[Any]) -> None:
        self.name, self.source, self.field = name, source, field
        rest = [
            ops.ModuleWrapper(op) if isinstance(op, torch.nn.Module) else op for op in operations
        ]
        usual = next((kind() for kind in _DECODERS if field.kind in kind._kinds), None)
        if usual is None or not getattr(field, "is_fixed", True):
            raise LoaderError(
                f"FFCV has no decoder for the field {source!r}, which is {field}. Give it the "
                "pipeline None."
            )
        decoder: Any = rest.pop(0) if rest and isinstance(rest[0], decoders.Decoder) else usual
        self._decoder = decoder
        is_ours = any(type(decoder) is kind for kind in (*_DECODERS, *_CROPPING))
        if not is_ours or field.kind not in self._decoder._kinds:
            raise LoaderError(
                f"The field {source!r} is {field}, which {type(self._decoder).__name__} cannot "
                "decode. Custom decoders are not supported."
            )
        self._check(rest)
        self._native: list[Any] = []
        self._normalize: ops.NormalizeImage | None = None
        self.device: torch.device | None = None
        """Where the Loader itself can send it."""
        if isinstance(field, fields.Image):
            self._fuse(rest)
        first_move = next(
            (n for n, op in enumerate(rest) if isinstance(op, ops.ToDevice)), len(rest)
        )
        runnable = [op if _is_built_in(op) else _Custom(op) for op in rest]
        self.early, self.late = runnable[:first_move], runnable[first_move:]

    def _check(self, operations: list[Any]) -> None:
        form: type | None = np.ndarray
        not_pixels = None if _holds_pixels(self.field) else f"the field is {self.field}"
        for op in operations:
            label = f"{type(op).__name__}, in the pipeline {self.name!r},"
            if not isinstance(op, Operation) or isinstance(op, decoders.Decoder):
                raise LoaderError(
                    f"{label} cannot stand there. After the decoder come Operations and torch "
                    "modules."
                )
            if hasattr(op, "declare_shared_memory"):
                raise LoaderError(
                    f"{label} has shared state, which is not supported. loaders.fields.Mask "
                    "follows an image's crop."
                )
            if not _is_built_in(op):
                form = not_pixels = None
                continue
            assert isinstance(op, BuiltIn)
            if form and op._takes not in (None, form):
                raise LoaderError(
                    f"{label} must come {'after' if form is np.ndarray else 'before'} ToTensor."
                )
            if op._steps() and not_pixels:
                raise LoaderError(f"{label} is for uint8 images, and {not_pixels}.")
            if isinstance(op, ops.NormalizeImage | ops.Convert):
                dtype = op.target_dtype if isinstance(op, ops.Convert) else op.type
                is_uint8 = ops._dtype_name(dtype) == "uint8"
                not_pixels = None if is_uint8 else f"must come before {type(op).__name__}"
            form = torch.Tensor if isinstance(op, ops.ToTensor) else form

    def _fuse(self, rest: list[Any]) -> None:
        while rest and _is_built_in(rest[0]) and rest[0]._steps():
            self._native.append(rest.pop(0))
        for op in list(rest):
            if type(op) is ops.NormalizeImage and not self._normalize and op._fused():
                self._normalize = op
                rest.remove(op)
            elif type(op) not in _LAYOUT:
                break
            elif isinstance(op, ops.ToDevice) and not self.device:
                self.device = torch.device(op.device)

    def steps(self) -> list[T.Transform]:
        """As they stand now, since scripts change their decoders between epochs."""
        steps = [step for op in (self._decoder, *self._native) for step in op._steps()]
        return [*steps, fused] if (fused := self._normalize and self._normalize._fused()) else steps

    def start_epoch(self, recompile: bool) -> None:
        for op in (*self.early, *self.late):
            if isinstance(op, _Custom):
                op.forget(recompile)

    def run(self, operations: list[Any], batch: Any, context: Context) -> Any:
        for number, op in enumerate(operations):
            try:
                if steps := op._steps():  # It follows an operation that could not be fused.
                    seed = int(digest(context.seed, self.name, number), 16) >> 1
                    batch = (
                        transform_batch(batch, steps, seed, batch.shape[-1])
                        .permute(0, 2, 3, 1)
                        .numpy()
                    )
                else:
                    batch = op._run(batch, context)
            except Exception as error:
                label = type(getattr(op, "operation", getattr(op, "module", op))).__name__
                raise LoaderError(
                    f"{label}, in the pipeline {self.name!r}, raised {error!r:.600}"
                ) from error
        return batch


class _Custom(BuiltIn):
    """Runs a user's Operation. Each batch gets new buffers, so that it is the caller's to keep."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self._declared: Any = None
        self._code: Any = None

    def forget(self, recompile: bool) -> None:
        self._declared, self._code = None, None if recompile else self._code

    def _run(self, batch: Any, context: Context) -> Any:
        if self._declared is None:
            is_array = isinstance(batch, np.ndarray)
            device = torch.device("cpu") if is_array else batch.device
            self._declared = self.operation.declare_state_and_memory(
                State(is_array, device, tuple(batch.shape[1:]), batch.dtype)
            )
        state, wanted = self._declared
        if self._code is None:
            code = self.operation.generate_code()
            self._takes_indices = getattr(code, "with_indices", False)
            self._code = Compiler.compile(code) if state.jit_mode else code
        return self._code(
            batch, _allocated(wanted, len(batch)), *[context.indices] * self._takes_indices
        )


def _allocated(wanted: Any, count: int) -> Any:
    if not isinstance(wanted, AllocationQuery):
        return None if wanted is None else tuple(_allocated(part, count) for part in wanted)
    if isinstance(wanted.dtype, torch.dtype):
        return torch.empty(count, *wanted.shape, dtype=wanted.dtype, device=wanted.device or "cpu")
    return np.empty((count, *wanted.shape), wanted.dtype)
