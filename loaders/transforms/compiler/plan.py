"""What the workers do to one view of one field."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from loaders import fields
from loaders.errors import LoaderError
from loaders.native import Struct, address_of, new_struct
from loaders.transforms.adapters.functions import Finished, FunctionCaller
from loaders.transforms.compiler.chains import NumberedSteps
from loaders.transforms.compiler.compiling import rows_of
from loaders.transforms.compiler.normalising import affine_of, table_of
from loaders.transforms.kernels import execute, geometry
from loaders.transforms.kernels import layout as kinds
from loaders.transforms.kernels.layout import STEP
from loaders.transforms.kernels.pixel_ops import retouch
from loaders.transforms.steps import Function, Normalize

Size = tuple[int, int]
_FIXING = (
    kinds.RANDOM_RESIZED_CROP,
    kinds.CENTER_RESIZED_CROP,
    kinds.RESIZE,
    kinds.CENTER_CROP,
    kinds.PLACED_CROP,
    kinds.RANDOM_CROP,
)


class OutputLayout(NamedTuple):
    channels_last: bool = True
    for_device: bool = False
    """Then the workers stop at channels-last uint8, and a plan's `affine` stands for its table."""
    host_fields: frozenset[str] = frozenset()


class Plan:
    """Its steps, and then a table look-up into the batch.

    Python functions are tried on noise, at the size that `example` gives if theirs is not fixed.
    """

    def __init__(
        self,
        steps: NumberedSteps,
        field: fields.Image | fields.Annotation,
        example: Callable[[], Size],
        layout: OutputLayout = OutputLayout(),  # noqa: B008
        image_channels: int = 3,
    ) -> None:
        self.field, self._example = field, example
        self.errors: dict[int, BaseException] = {}
        """What Python functions raised, by the sample's draw number."""
        self.finished: Finished | None = None
        self.fixed_size: Size | None = None
        self.callers: dict[int, FunctionCaller] = {}
        self.rows: Any = []
        self.labels: list[str] = []
        """The name of each row's step."""
        self._sizes: dict[Size, Size] = {}
        self._mask = (field.dtype, image_channels) if isinstance(field, fields.Mask) else None
        kind, self.channels = _kind_and_channels(field)
        self._input_channels = self.channels
        normalize = next((step for _, step in steps if isinstance(step, Normalize)), None)
        self._compile([pair for pair in steps if pair[1] is not normalize], image_channels)
        if normalize:
            self._check_is_image("Normalize")

        is_image = kind == execute.IMAGE and not self.finished
        self.for_device, self.channels_last = (
            layout.for_device and is_image,
            layout.channels_last or layout.for_device,
        )
        table = table_of(normalize, self.channels)
        self.output_dtype, self.affine = table.dtype, affine_of(normalize, self.channels)
        self._table = (
            table
            if is_image and not self.for_device and (normalize or not self.channels_last)
            else None
        )
        self.dtype = torch.uint8 if self.for_device else table.dtype
        """Of the images that the workers write."""
        self.rows = np.array(self.rows, STEP).view(np.recarray)
        row = new_struct(
            execute.PLAN,
            kind=kind,
            steps=address_of(self.rows),
            step_count=len(self.rows),
            channels=self._input_channels,
            is_upright=getattr(field, "upright", True),
            table=0 if self._table is None else self._table.data_ptr(),
            table_entry_bytes=self.dtype.itemsize,
            is_planar=not self.channels_last,
            is_finished_in_python=bool(self.finished),
        )
        self._row = np.array([row], execute.PLAN)
        self.address = address_of(self._row)

    def _compile(self, steps: NumberedSteps, image_channels: int) -> None:
        for is_python, group in itertools.groupby(
            steps, lambda pair: isinstance(pair[1], Function)
        ):
            numbered: Any = list(group)
            self._check_is_image(type(numbered[0][1]).__name__)
            if is_python:
                self._add_functions(dict(numbered))
                continue
            for stream, step in numbered:
                channels = image_channels if isinstance(self.field, fields.Boxes) else self.channels
                for row in rows_of(step, channels, self._mask and self._mask[0]):
                    row.stream, row.callback = (
                        stream,
                        retouch.address if row.kind >= kinds.PAD else 0,
                    )
                    self._add(row, type(step).__name__)
                    self.channels = int(row.channels) if row.kind == kinds.GREY else self.channels
                    if self.fixed_size or row.kind in _FIXING:
                        self.fixed_size = _size_after(row, *self.fixed_size or (1, 1))

    def _add(self, row: Struct, label: str) -> None:
        self.rows.append(row)
        self.labels.append(label)

    def _add_functions(self, functions: dict[int, Function]) -> None:
        caller = FunctionCaller(functions, self.errors, self._mask)
        size = self.fixed_size or self.output_size(*self._example())
        found = caller.chain.probe(*size, self.channels)
        row = new_struct(STEP, kind=kinds.FUNCTION, callback=caller.address, channels=self.channels)
        self.callers[len(self.rows)], self._sizes = caller, {}
        self._add(row, caller.chain.steps[-1].label)
        if isinstance(found, Finished):
            self.finished, self.fixed_size = found, (1, 1)
            return
        is_fixed = bool(self.fixed_size)
        with contextlib.suppress(LoaderError):  # It may take only the data's own size.
            is_fixed = is_fixed or found == caller.chain.probe(
                size[0] + 17, size[1] + 40, self.channels
            )
        self.fixed_size, self.channels = (found[0], found[1]) if is_fixed else None, found[2]

    def _check_is_image(self, following: str) -> None:
        if self.finished:
            raise LoaderError(
                f"The transform {self.labels[-1]} must give uint8 of shape (height, width, "
                f"channels) for {following} "
                f"to follow it, not {self.finished.dtype} {self.finished.shape}."
            )

    def output_size(self, height: int, width: int) -> Size:
        """For an input of this size."""
        if self.fixed_size or (height, width) in self._sizes:
            return self.fixed_size or self._sizes[height, width]
        size: Any = height, width
        for n, row in enumerate(self.rows):
            if n in self.callers:
                size = self.callers[n].chain.probe(size[0], size[1], int(row.channels))[:2]
            else:
                size = _size_after(row, *size)
        self._sizes = {(height, width): size}
        return self._sizes[height, width]

    def output_shape(self, height: int, width: int) -> Finished:
        """Of one image in the batch."""
        return self.finished or Finished(
            (self.channels, *self.output_size(height, width)), self.dtype
        )

    def step_costs_s(self) -> dict[str, float]:
        """The mean time per image of each step that has a pass of its own."""
        costs = {
            label: row.spent_ns / row.calls / 1e9
            for label, row in zip(self.labels, self.rows, strict=True)
            if row.calls
        }
        for chain in (caller.chain for caller in self.callers.values() if caller.chain.calls):
            costs |= {
                step.label: spent_s / chain.calls
                for step, spent_s in zip(chain.steps, chain.spent_s, strict=True)
            }
        return costs


def _size_after(row: Struct, height: int, width: int) -> Size:
    height, width = geometry.size_after(row, height, width)
    return int(height), int(width)


def _kind_and_channels(field: Any) -> tuple[int, int]:
    if isinstance(field, fields.Mask):
        return execute.MASK, np.dtype(field.dtype).itemsize
    return (
        (execute.BOXES, field.columns)
        if isinstance(field, fields.Boxes)
        else (execute.IMAGE, field.channels)
    )
