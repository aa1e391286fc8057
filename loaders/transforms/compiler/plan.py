"""What the workers do to one view of one field."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from loaders import fields
from loaders.imaging.decoder import handle_of
from loaders.imaging.rasters.rendering import RasterRenderer
from loaders.native import address_of, new_struct
from loaders.transforms.adapters.callers import FunctionCaller
from loaders.transforms.adapters.functions import Finished
from loaders.transforms.compiler.step_sizes import Size as Size
from loaders.transforms.compiler.step_sizes import fixed_size_after, size_after_steps
from loaders.transforms.compiler.steps import (
    AnnotationCompiler,
    Compiled,
    RasterCompiler,
    StepCompiler,
    TriedCall,
    check_can_add,
)
from loaders.transforms.compiler.views import NumberedTransforms
from loaders.transforms.kernels import execute
from loaders.transforms.kernels.layout import JOINT_FUNCTION, STEP
from loaders.transforms.normalize import (
    Normalize,
    factors_and_offsets,
    lookup_table,
    raster_factors_and_offsets,
)

_OBLONG_SIZE = (1000, 1500)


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
    functions are tried on noise, at `example_size` if their input's size is not fixed.

    An image's plan is told of the `annotations` in the batch. Each of theirs is given the same
    transforms, and `follows`: its own name, and the image's plan.
    """

    def __init__(
        self,
        transforms: NumberedTransforms,
        field: fields.AnyImage | fields.Annotation,
        example_size: Callable[[], Size],
        *,
        layout: OutputLayout = OutputLayout(),  # noqa: B008
        annotations: Mapping[str, fields.Annotation] | None = None,
        follows: tuple[str, "Plan"] | None = None,
    ) -> None:
        self.field = field
        self.errors: dict[int, BaseException] = {}
        """What Python functions raised, by the sample's draw number."""
        kind, input_channels = _kind_and_channels(field)
        normalize = next((t for _, t in transforms if isinstance(t, Normalize)), None)
        transforms = [(stream, t) for stream, t in transforms if t is not normalize]
        compiler: StepCompiler
        if follows and isinstance(field, fields.Annotation):
            compiler = AnnotationCompiler(follows[0], field, self.errors, follows[1].calls)
            normalize = None
        else:
            compiler_class = RasterCompiler if kind == execute.RASTER else StepCompiler
            compiler = compiler_class(example_size, self.errors, annotations or {})
        channels = field.bands if isinstance(field, fields.Raster) else input_channels
        compiled = compiler.add(Compiled([], channels), transforms)
        if normalize:
            check_can_add(compiled, "Normalize")

        self.steps = compiled.steps  # They own the memory that the rows point to.
        self.rows: Any = np.array([step.row for step in self.steps], STEP).view(np.recarray)
        self.calls: dict[int, TriedCall] = compiler.calls
        self.callers: dict[int, FunctionCaller] = {
            number: step.caller for number, step in enumerate(self.steps) if step.caller
        }
        """What runs the Python functions, by the number of their step."""
        self.is_joint = bool((self.rows["kind"] == JOINT_FUNCTION).any())
        """Whether Python gets it along with other fields. That may add or drop boxes."""
        self.channels = compiled.channels
        """The channel count after the steps."""
        self.fixed_size = compiled.fixed_size
        """The size of the output, if it is the same for every input."""
        self.finished = compiled.finished
        """What the last Python function returns, if that is no longer a uint8 image."""
        self._latest_size: dict[Size, Size] = {}

        is_image = kind == execute.IMAGE and not self.finished
        self.is_uploaded = layout.for_device
        self.for_device = layout.for_device and is_image
        """Whether the device also finishes it, from uint8."""
        self.channels_last = layout.channels_last or self.for_device
        self.is_normalised = normalize is not None
        self.affine = factors_and_offsets(normalize, self.channels)
        self._table = lookup_table(normalize, self.channels)
        self.output_dtype = self._table.dtype
        self.dtype = torch.uint8 if self.for_device else self.output_dtype
        """The dtype that the workers write. It may yet be turned into `output_dtype`."""
        self._raster = (
            self._plan_raster(field, normalize) if isinstance(field, fields.Raster) else None
        )
        is_plain_copy = normalize is None and self.channels_last
        uses_table = is_image and not self.for_device and not is_plain_copy
        row = new_struct(
            execute.PLAN,
            kind=kind,
            field_handle=handle_of(field),
            raster=self._raster.address if self._raster else 0,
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

    def _plan_raster(self, field: fields.Raster, normalize: Normalize | None) -> RasterRenderer:
        """Sets the dtypes of a raster, which no table can normalise, and gives what writes it."""
        if normalize:
            self.dtype = torch.float32
        else:
            self.dtype = self.output_dtype = getattr(torch, field.dtype)
        affine = raster_factors_and_offsets(normalize, field) if normalize else None
        return RasterRenderer(field, affine, is_planar=not self.channels_last)

    def with_output_dtype(self, values: torch.Tensor) -> torch.Tensor:
        """Casts what the workers wrote, since they write no half-size rasters."""
        return values if self.dtype == self.output_dtype else values.to(self.output_dtype)

    @property
    def draws_size(self) -> bool:
        """Whether its native steps may bring two images of one size to different sizes."""
        is_open = not (self.fixed_size or self.callers)
        return is_open and fixed_size_after(self.steps, _OBLONG_SIZE) is None

    def output_size(self, height: int, width: int) -> Size:
        """The height and width that an input of this size comes out at."""
        if self.fixed_size:
            return self.fixed_size
        if known := self._latest_size.get((height, width)):
            return known
        size = size_after_steps(self.steps, (height, width))
        self._latest_size = {(height, width): size}
        return size

    def output_shape(self, height: int, width: int) -> Finished:
        """The shape and dtype that an input of this size has in the batch."""
        if self.finished:
            return self.finished
        return Finished((self.channels, *self.output_size(height, width)), self.dtype)

    def step_costs_s(self) -> dict[str, float]:
        """The mean time per image of each step that has a pass of its own, by its label."""
        spent_s: dict[str, float] = defaultdict(float)
        for step, row in zip(self.steps, self.rows, strict=True):
            if row.spent_ns:
                spent_s[step.label] += row.spent_ns / 1e9
            if step.caller and isinstance(self.field, fields.Image):
                for label, function_s in step.caller.chain.spent_s():
                    spent_s[label] += function_s
        runs = int(self._struct["runs"][0])
        return {label: total_s / runs for label, total_s in spent_s.items() if runs}


def _kind_and_channels(field: Any) -> tuple[int, int]:
    """A field's values for `kind` and `channels` in PLAN."""
    if isinstance(field, fields.Mask):
        return execute.MASK, np.dtype(field.dtype).itemsize
    if isinstance(field, fields.Raster):
        return execute.RASTER, field.bands * np.dtype(field.dtype).itemsize
    if isinstance(field, fields.Boxes):
        return execute.BOXES, field.columns
    return execute.IMAGE, field.channels
