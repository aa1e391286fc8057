"""Translating one FFCV pipeline to native transforms, and the operations left to run on batches."""

from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders import transforms as T
from loaders.errors import LoaderError
from loaders.ffcv import transforms as ops
from loaders.ffcv.fields import decoders
from loaders.ffcv.pipeline import (
    Allocation,
    AllocationQuery,
    BuiltIn,
    Compiler,
    Context,
    Operation,
    State,
)
from loaders.loading.single import transform_batch
from loaders.storage.checksum import digest

_DEFAULT_DECODERS = (
    decoders.IntDecoder,
    decoders.FloatDecoder,
    decoders.NDArrayDecoder,
    decoders.BytesDecoder,
    decoders.SimpleRGBImageDecoder,
)
_SUPPORTED_DECODERS = (
    *_DEFAULT_DECODERS,
    decoders.RandomResizedCropRGBImageDecoder,
    decoders.CenterCropRGBImageDecoder,
)
_KEEP_VALUES = (ops.ToTensor, ops.ToDevice, ops.ToTorchImage)
"""The operations that change no value, so that a NormalizeImage after them can be done first."""


def derive_seed(*parts: Any) -> int:
    """A seed that depends on these parts alone, and fits in an int64."""
    return int(digest(*parts), 16) >> 1


class Output:
    """One entry of the batch, and the pipeline that makes it from the field `source`.

    The pipeline is split in three. Its start is fused: the native Loader does it while decoding.
    The `early` operations follow, up to the first ToDevice, and may run ahead in another thread.
    The `late` ones are the rest, and run in the thread that takes the batch.
    """

    def __init__(self, name: str, source: str, field: fields.Field, operations: list[Any]) -> None:
        self.name = name
        self.source = source
        self.field = field
        rest = [
            ops.ModuleWrapper(op) if isinstance(op, torch.nn.Module) else op for op in operations
        ]
        self._decoder = self._take_decoder(rest)
        self._check_operations(rest)
        self._native: list[BuiltIn] = []
        """The operations after the decoder that are fused with it."""
        self._normalize: ops.NormalizeImage | None = None
        self.device: torch.device | None = None
        """The device of a ToDevice that the native Loader can do itself."""
        if isinstance(field, fields.Image):
            self._take_fused(rest)
        moves = (index for index, op in enumerate(rest) if isinstance(op, ops.ToDevice))
        first_move = next(moves, len(rest))
        runnable = [op if _is_built_in(op) else _Custom(op) for op in rest]
        self.early = runnable[:first_move]
        self.late = runnable[first_move:]

    def _take_decoder(self, operations: list[Any]) -> decoders.Decoder:
        """Removes and checks the decoder that starts the list, or gives the field's default one."""
        kind = self.field.kind
        defaults = [
            default for default in _DEFAULT_DECODERS if kind in default.decodable_field_kinds
        ]
        if not defaults or not getattr(self.field, "is_fixed", True):
            raise LoaderError(
                f"FFCV has no decoder for the field {self.source!r}, which is {self.field}. Give "
                "it the pipeline None to leave it out."
            )
        if not (operations and isinstance(operations[0], decoders.Decoder)):
            return defaults[0]()
        decoder: decoders.Decoder = operations.pop(0)
        if type(decoder) not in _SUPPORTED_DECODERS or kind not in decoder.decodable_field_kinds:
            raise LoaderError(
                f"The field {self.source!r} is {self.field}, which {type(decoder).__name__} cannot "
                "decode. Custom decoders are not supported."
            )
        return decoder

    def _check_operations(self, operations: list[Any]) -> None:
        """Raises a LoaderError for an operation that is not supported, or is in the wrong order."""
        batch_type: type | None = np.ndarray
        why_not_uint8 = None if _holds_pixels(self.field) else f"the field is {self.field}"
        for op in operations:
            label = f"{type(op).__name__}, in the pipeline {self.name!r},"
            _check_is_supported(op, label)
            if not _is_built_in(op):  # It may give anything, so nothing is known after it.
                batch_type = None
                why_not_uint8 = None
                continue
            if batch_type and op.required_batch_type not in (None, batch_type):
                side = "after" if batch_type is np.ndarray else "before"
                raise LoaderError(f"{label} must come {side} ToTensor.")
            if op.to_native_transforms() and why_not_uint8:
                raise LoaderError(f"{label} is for uint8 images, and {why_not_uint8}.")
            if isinstance(op, ops.NormalizeImage | ops.Convert):
                dtype = op.target_dtype if isinstance(op, ops.Convert) else op.type
                is_uint8 = ops.dtype_name(dtype) == "uint8"
                why_not_uint8 = None if is_uint8 else f"must come before {type(op).__name__}"
            if isinstance(op, ops.ToTensor):
                batch_type = torch.Tensor

    def _take_fused(self, operations: list[Any]) -> None:
        """Removes the operations that the native Loader can do, and finds the device to send to."""
        while operations and _is_built_in(operations[0]) and operations[0].to_native_transforms():
            self._native.append(operations.pop(0))
        for op in list(operations):
            if type(op) is ops.NormalizeImage and not self._normalize and op.to_native_normalize():
                self._normalize = op
                operations.remove(op)
            elif type(op) not in _KEEP_VALUES:
                break
            elif isinstance(op, ops.ToDevice) and not self.device:
                self.device = torch.device(op.device)

    def fused_transforms(self) -> list[T.Transform]:
        """The native transforms for the fused operations.

        They are made anew each time, since scripts change their decoders between epochs.
        """
        transforms = []
        for op in (self._decoder, *self._native):
            transforms += op.to_native_transforms()
        normalize = self._normalize.to_native_normalize() if self._normalize else None
        if normalize:
            transforms.append(normalize)
        return transforms

    def start_epoch(self, recompile: bool) -> None:
        """Tells the custom operations that an epoch starts."""
        for op in (*self.early, *self.late):
            if isinstance(op, _Custom):
                op.start_epoch(recompile)

    def run(self, operations: list[BuiltIn], batch: Any, context: Context) -> Any:
        """Applies the `early` or the `late` operations. An error names the one that raised it."""
        for index, op in enumerate(operations):
            try:
                transforms = op.to_native_transforms()
                if transforms:  # It follows an operation that could not be fused.
                    seed = derive_seed(context.seed, self.name, index)
                    images = transform_batch(batch, transforms, seed, batch.shape[-1])
                    batch = images.permute(0, 2, 3, 1).numpy()
                else:
                    batch = op.apply_to_batch(batch, context)
            except Exception as error:
                raise LoaderError(
                    f"{_users_name_for(op)}, in the pipeline {self.name!r}, raised {error!r:.600}"
                ) from error
        return batch


def _is_built_in(operation: Any) -> bool:
    """Whether it is one of ours. A subclass with its own `generate_code` counts as custom."""
    return (
        isinstance(operation, BuiltIn) and type(operation).generate_code is Operation.generate_code
    )


def _holds_pixels(field: fields.Field) -> bool:
    """Whether the field's values are uint8 images, stored as images or as arrays."""
    if isinstance(field, fields.Array):
        return field.dtype == "uint8" and len(field.shape) == 3
    return isinstance(field, fields.Image)


def _check_is_supported(operation: Any, label: str) -> None:
    """Raises a LoaderError for what cannot follow a decoder at all."""
    if not isinstance(operation, Operation) or isinstance(operation, decoders.Decoder):
        raise LoaderError(
            f"{label} cannot stand there. Only Operations and torch modules can follow the decoder."
        )
    if hasattr(operation, "declare_shared_memory"):
        raise LoaderError(
            f"{label} has shared state, which is not supported. To crop a mask with its image, "
            "use loaders.fields.Mask."
        )


def _users_name_for(operation: BuiltIn) -> str:
    """The class name of what the user listed, which may have been wrapped since."""
    if isinstance(operation, _Custom):
        return type(operation.operation).__name__
    if isinstance(operation, ops.ModuleWrapper):
        return type(operation.module).__name__
    return type(operation).__name__


class _Custom(BuiltIn):
    """Runs a user's Operation. Each batch gets new buffers, so that it is the caller's to keep."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self._declared: tuple[State, Allocation] | None = None
        self._code: Any = None

    def start_epoch(self, recompile: bool) -> None:
        """Forgets what the operation declared, since the shapes may change between epochs."""
        self._declared = None
        if recompile:
            self._code = None

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        if self._declared is None:
            is_array = isinstance(batch, np.ndarray)
            device = torch.device("cpu") if is_array else batch.device
            state_before = State(is_array, device, tuple(batch.shape[1:]), batch.dtype)
            self._declared = self.operation.declare_state_and_memory(state_before)
        state, allocation = self._declared
        if self._code is None:
            code = self.operation.generate_code()
            self._takes_indices = getattr(code, "with_indices", False)
            self._code = Compiler.compile(code) if state.jit_mode else code
        buffers = _allocate(allocation, len(batch))
        if self._takes_indices:
            return self._code(batch, buffers, context.indices)
        return self._code(batch, buffers)


def _allocate(allocation: Allocation, count: int) -> Any:
    """Makes the buffer, or the tuple of buffers, that an operation wants for `count` samples."""
    if allocation is None:
        return None
    if not isinstance(allocation, AllocationQuery):
        return tuple(_allocate(query, count) for query in allocation)
    shape = (count, *allocation.shape)
    if isinstance(allocation.dtype, torch.dtype):
        return torch.empty(shape, dtype=allocation.dtype, device=allocation.device or "cpu")
    return np.empty(shape, allocation.dtype)
