"""Translating one FFCV pipeline to native transforms, and the operations left to run on batches."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders import transforms as T
from loaders.errors import LoaderError
from loaders.ffcv import transforms as ops
from loaders.ffcv.custom import BetonField, CustomDecoder, CustomOperation
from loaders.ffcv.fields import decoders
from loaders.ffcv.pipeline import BuiltIn, Context, Operation, PipelineSpec
from loaders.loading.single import transform_batch
from loaders.storage.checksum import digest

_DEFAULT_DECODERS = (
    decoders.IntDecoder,
    decoders.FloatDecoder,
    decoders.NDArrayDecoder,
    decoders.BytesDecoder,
    decoders.SimpleRGBImageDecoder,
)
_KEEP_VALUES = (ops.ToTensor, ops.ToDevice, ops.ToTorchImage)
"""The operations that change no value, so that a NormalizeImage after them can be done first."""
_Custom = CustomOperation
"""Its name in pickles of the first release. old_pickles.py is a layer below, so cannot set it."""


def derive_seed(*parts: Any) -> int:
    """A seed that depends on these parts alone, and fits in an int64."""
    return int(digest(*parts), 16) >> 1


class Output:
    """One entry of the batch, and the pipeline that makes it from the field `source`.

    The pipeline is split in three. Its start is fused: the native Loader does it while decoding.
    The `early` operations follow, up to the first ToDevice, and may run ahead in another thread.
    A custom decoder is the first of those, and nothing is fused with it.
    The `late` ones are the rest, and run in the thread that takes the batch.
    """

    def __init__(
        self, name: str, spec: PipelineSpec, field: fields.Field | None, beton: BetonField | None
    ) -> None:
        self.name = name
        self.source: str = spec.source
        self.field = field
        """The type as which the native Loader reads it, or None if a custom decoder does."""
        rest = [
            ops.ModuleWrapper(op) if isinstance(op, torch.nn.Module) else op
            for op in spec.transforms or ()
        ]
        decoder = spec.decoder or self._take_decoder(rest, beton)
        custom_decoders: list[BuiltIn] = []
        if field and decoders.is_built_in(type(decoder)):
            self._decoder = self._checked_decoder(decoder, field)
        else:
            self.field = None
            custom_decoders.append(self._custom_decoder(decoder, beton))
        self._check_operations(rest)
        self._native: list[BuiltIn] = []
        """The operations after the decoder that are fused with it."""
        self._normalize: ops.NormalizeImage | None = None
        self.device: torch.device | None = None
        """The device of a ToDevice that the native Loader can do itself."""
        if isinstance(self.field, fields.Image):
            self._take_fused(rest)
        moves = (index for index, op in enumerate(rest) if isinstance(op, ops.ToDevice))
        first_move = next(moves, len(rest))
        runnable = [op if _is_built_in(op) else CustomOperation(op, beton) for op in rest]
        self.early = custom_decoders + runnable[:first_move]
        self.late = runnable[first_move:]

    def _take_decoder(self, operations: list[Any], beton: BetonField | None) -> Operation:
        """Removes the decoder that starts the list, or gives the field's default one."""
        default = beton.handler.get_decoder_class() if beton else self._default_decoder()
        if operations and isinstance(operations[0], (decoders.Decoder, default)):
            decoder: Operation = operations.pop(0)
            return decoder
        try:
            return default()
        except TypeError as error:
            raise LoaderError(
                f"The pipeline {self.name!r} must start with a {default.__name__}, since that "
                "decoder takes arguments."
            ) from error

    def _default_decoder(self) -> type[Operation]:
        """The decoder for a field of other data than a .beton file."""
        assert self.field
        for default in _DEFAULT_DECODERS:
            if _can_decode(default, self.field):
                return default
        raise LoaderError(
            f"FFCV has no decoder for the field {self.source!r}, which is {self.field}. Give it "
            "the pipeline None to leave it out."
        )

    def _checked_decoder(self, decoder: Any, field: fields.Field) -> Any:
        if not _can_decode(type(decoder), field):
            raise LoaderError(
                f"The field {self.source!r} is {field}, which {type(decoder).__name__} cannot "
                "decode."
            )
        return decoder

    def _custom_decoder(self, decoder: Operation, beton: BetonField | None) -> CustomDecoder:
        """Makes a custom decoder ready to run, so that its errors come now."""
        if not beton:
            raise LoaderError(
                f"{type(decoder).__name__}, in the pipeline {self.name!r}, is a custom decoder, "
                "and those need a .beton file."
            )
        runnable = CustomDecoder(decoder, beton)
        with self._reporting_errors(runnable):
            runnable.prepare()
        return runnable

    def _check_operations(self, operations: list[Any]) -> None:
        """Raises a LoaderError for an operation that is not supported, or is in the wrong order."""
        batch_type: type | None = np.ndarray
        why_not_uint8 = None
        if not self.field:
            batch_type = None
        elif not _holds_pixels(self.field):
            why_not_uint8 = f"the field is {self.field}"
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
        transforms: list[T.Transform] = []
        for op in (self._decoder, *self._native):
            transforms += op.to_native_transforms()
        normalize = self._normalize.to_native_normalize() if self._normalize else None
        if normalize:
            transforms.append(normalize)
        return transforms

    def start_epoch(self, recompile: bool) -> None:
        """Tells the custom operations that an epoch starts."""
        for op in (*self.early, *self.late):
            if isinstance(op, CustomOperation):
                op.start_epoch(recompile)

    def run(self, operations: list[BuiltIn], batch: Any, context: Context) -> Any:
        """Applies the `early` or the `late` operations. An error names the one that raised it."""
        for index, op in enumerate(operations):
            with self._reporting_errors(op):
                transforms = op.to_native_transforms()
                if transforms:  # It follows an operation that could not be fused.
                    seed = derive_seed(context.seed, self.name, index)
                    images = transform_batch(batch, transforms, seed, batch.shape[-1])
                    batch = images.permute(0, 2, 3, 1).numpy()
                else:
                    batch = op.apply_to_batch(batch, context)
        return batch

    @contextlib.contextmanager
    def _reporting_errors(self, op: BuiltIn) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise LoaderError(
                f"{_users_name_for(op)}, in the pipeline {self.name!r}, raised {error!r:.600}"
            ) from error


def _can_decode(decoder_class: type[decoders.Decoder], field: fields.Field) -> bool:
    return field.kind in decoder_class.decodable_field_kinds and getattr(field, "is_fixed", True)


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
    if isinstance(operation, CustomOperation):
        return type(operation.operation).__name__
    if isinstance(operation, ops.ModuleWrapper):
        return type(operation.module).__name__
    return type(operation).__name__
