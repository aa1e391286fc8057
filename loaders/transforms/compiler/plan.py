"""What the workers do to one view of one field."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging.axis import whole
from loaders.native import Struct, address_of, new_struct
from loaders.transforms.adapters.albumentations import MaskFormat
from loaders.transforms.adapters.functions import Finished, FunctionCaller
from loaders.transforms.adapters.probing import another_size
from loaders.transforms.compiler.views import NumberedTransforms
from loaders.transforms.function import Function, name_of
from loaders.transforms.kernels import execute, geometry
from loaders.transforms.kernels.layout import FUNCTION, OWN_PASS, PIXEL_OP, STEP, Step, new_step
from loaders.transforms.native import Native, PixelFormat
from loaders.transforms.normalize import Normalize, factors_and_offsets, lookup_table

Size = tuple[int, int]
"""A height and a width."""
_ANY_SIZE = (1, 1)


class OutputLayout(NamedTuple):
    """How the images of a batch lie in memory, and where they are going."""

    channels_last: bool = True
    for_device: bool = False
    """Then the workers stop at channels-last uint8, and a plan's `affine` stands for its table."""
    host_fields: frozenset[str] = frozenset()
    """The fields that stay on the host even so."""


class Plan:
    """The compiled per-sample transforms for one view of one field.

    After its steps, it normalises through a lookup table and writes into the batch. Python
    functions are tried on noise, at `example_size` if their input's size is not fixed. For an
    annotation, `image_channels` are those of its image.
    """

    def __init__(
        self,
        transforms: NumberedTransforms,
        field: fields.Image | fields.Annotation,
        example_size: Callable[[], Size],
        *,
        layout: OutputLayout = OutputLayout(),  # noqa: B008
        image_channels: int = 3,
    ) -> None:
        self.field = field
        self.errors: dict[int, BaseException] = {}
        """What Python functions raised, by the sample's draw number."""
        self.finished: Finished | None = None
        """What the last Python function returns, if that is no longer a uint8 image."""
        self.fixed_size: Size | None = None
        """The size of the output, if it is the same for every input."""
        self.labels: list[str] = []
        """The name of each step's transform."""
        self.callers: dict[int, FunctionCaller] = {}
        """What runs the Python functions, by the number of their step."""
        kind, input_channels = _kind_and_channels(field)
        self.channels = input_channels
        """The channel count after the steps."""
        self._example_size = example_size
        self._image_channels = image_channels
        self._steps: list[Step] = []  # They own the memory that the rows point to.
        self._latest_size: dict[Size, Size] = {}

        normalize = next((t for _, t in transforms if isinstance(t, Normalize)), None)
        self._add_all([(stream, t) for stream, t in transforms if t is not normalize])
        if normalize:
            self._check_can_add("Normalize")
        self.rows: Any = np.array([step.row for step in self._steps], STEP).view(np.recarray)

        is_image = kind == execute.IMAGE and not self.finished
        self.for_device = layout.for_device and is_image
        self.channels_last = layout.channels_last or layout.for_device
        self.affine = factors_and_offsets(normalize, self.channels)
        self._table = lookup_table(normalize, self.channels)
        self.output_dtype = self._table.dtype
        self.dtype = torch.uint8 if self.for_device else self.output_dtype
        """The dtype that the workers write. A device may yet turn it into `output_dtype`."""
        is_plain_copy = normalize is None and self.channels_last
        uses_table = is_image and not self.for_device and not is_plain_copy
        row = new_struct(
            execute.PLAN,
            kind=kind,
            steps=address_of(self.rows),
            step_count=len(self.rows),
            channels=input_channels,
            is_upright=getattr(field, "upright", True),
            table=self._table.data_ptr() if uses_table else 0,
            table_entry_bytes=self.dtype.itemsize,
            is_planar=not self.channels_last,
            is_finished_in_python=bool(self.finished),
        )
        self._struct = np.array([row], execute.PLAN)
        self.address = address_of(self._struct)

    def _add_all(self, transforms: NumberedTransforms) -> None:
        groups = itertools.groupby(transforms, lambda pair: isinstance(pair[1], Function))
        for are_functions, group in groups:
            by_stream: dict[int, Any] = dict(group)
            if are_functions:
                self._add_functions(by_stream)
            else:
                for stream, transform in by_stream.items():
                    self._add_native(transform, stream)

    def _add_native(self, transform: Native, stream: int) -> None:
        label = name_of(transform)
        self._check_can_add(label)
        steps = transform.to_steps(self._pixel_format())
        self.channels = transform.output_channels(self.channels)
        for step in steps:
            self._check_can_run(step, label)
            step.row.stream = stream
            step.row.output_channels = self.channels
            if step.callback is not None:
                step.row.callback = step.callback.address
            if step.arguments is not None:
                step.row.arguments = address_of(step.arguments)
            self._steps.append(step)
            self.labels.append(label)
        if self.fixed_size or transform.fixes_size:
            size = self.fixed_size or _ANY_SIZE
            for step in steps:
                size = _size_after(step.row, size)
            self.fixed_size = size

    def _pixel_format(self) -> PixelFormat:
        """What the next transform will get. Boxes take the steps that were made for their image."""
        if isinstance(self.field, fields.Boxes):
            return PixelFormat(self._image_channels)
        if isinstance(self.field, fields.Mask):
            return PixelFormat(self.channels, self.field.dtype)
        return PixelFormat(self.channels)

    def _check_can_run(self, step: Step, label: str) -> None:
        """Refuses a step that the kernels would, before any worker meets it."""
        if step.row.kind == PIXEL_OP and isinstance(self.field, fields.Boxes):
            raise LoaderError(f"Boxes cannot follow {label}, whose kernel moves only pixels.")
        # Each of these kernels raises for a kind that it does not know.
        geometry.size_after(step.row, *_ANY_SIZE)
        if not step.row.flag_bits & OWN_PASS:
            with np.errstate(over="ignore"):
                geometry.apply_step(step.row, whole(1), whole(1), 0)
        elif step.callback is None:
            raise TypeError(f"A step of {label} has its own pass, so it needs a callback.")

    def _add_functions(self, functions: dict[int, Function]) -> None:
        """Adds one step that runs them all, and tries them to learn what they return."""
        mask = None
        if isinstance(self.field, fields.Mask):
            mask = MaskFormat(self.field.dtype, self._image_channels)
        caller = FunctionCaller(functions, self.channels, self.errors, mask)
        size = self.fixed_size or self.output_size(*self._example_size())
        result = caller.probe(*size)

        step = new_step(FUNCTION)
        step.row.callback = caller.address
        self.callers[len(self._steps)] = caller
        self._steps.append(step)
        self.labels.append(caller.chain.functions[-1].label)
        self._latest_size = {}

        if isinstance(result, Finished):
            self.finished = result
            self.fixed_size = _ANY_SIZE
            return
        height, width, self.channels = result
        if self.fixed_size or _returns_the_same(caller, another_size(*size), result):
            self.fixed_size = (height, width)

    def _check_can_add(self, label: str) -> None:
        if self.finished:
            raise LoaderError(
                f"The transform {self.labels[-1]} must give uint8 of shape (height, width, "
                f"channels) for {label} to follow it, not {self.finished.dtype} "
                f"{self.finished.shape}."
            )

    def output_size(self, height: int, width: int) -> Size:
        """The height and width that an input of this size comes out at."""
        if self.fixed_size:
            return self.fixed_size
        if known := self._latest_size.get((height, width)):
            return known
        size: Any = (height, width)
        for number, step in enumerate(self._steps):
            if number in self.callers:
                size = self.callers[number].probe(*size)[:2]
            else:
                size = _size_after(step.row, size)
        self._latest_size = {(height, width): size}
        return size  # type: ignore[no-any-return]

    def output_shape(self, height: int, width: int) -> Finished:
        """The shape and dtype that an input of this size has in the batch."""
        if self.finished:
            return self.finished
        return Finished((self.channels, *self.output_size(height, width)), self.dtype)

    def step_costs_s(self) -> dict[str, float]:
        """The mean time per image of each step that has a pass of its own, by its label."""
        costs_s = {}
        for label, row in zip(self.labels, self.rows, strict=True):
            if row.calls:
                costs_s[label] = row.spent_ns / row.calls / 1e9
        for caller in self.callers.values():
            costs_s |= caller.chain.costs_s()
        return costs_s


def _size_after(row: Struct, size: Size) -> Size:
    height, width = geometry.size_after(row, *size)
    return int(height), int(width)


def _returns_the_same(caller: FunctionCaller, size: Size, result: tuple[int, ...]) -> bool:
    """Whether functions also return this shape for an input of another size."""
    try:
        return caller.probe(*size) == result
    except LoaderError:  # They may take only the data's own size.
        return False


def _kind_and_channels(field: Any) -> tuple[int, int]:
    """A field's values for `kind` and `channels` in PLAN."""
    if isinstance(field, fields.Mask):
        return execute.MASK, np.dtype(field.dtype).itemsize
    if isinstance(field, fields.Boxes):
        return execute.BOXES, field.columns
    return execute.IMAGE, field.channels
