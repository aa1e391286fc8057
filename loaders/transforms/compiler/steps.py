"""Compiling the per-sample transforms of one field to steps."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging.resampling.axis import whole
from loaders.native import address_of
from loaders.transforms.adapters.callers import IMAGE, FunctionCaller
from loaders.transforms.adapters.functions import Finished
from loaders.transforms.adapters.probing import another_size
from loaders.transforms.base import Transform
from loaders.transforms.choosing import Choosing
from loaders.transforms.compiler.step_sizes import Size, fixed_size_after, size_after_steps
from loaders.transforms.compiler.views import NumberedTransforms, alternatives_of
from loaders.transforms.function import Function, name_of
from loaders.transforms.kernels import geometry, sizes
from loaders.transforms.kernels.branching import one_of
from loaders.transforms.kernels.layout import (
    BRANCH,
    FUNCTION,
    JOINT_FUNCTION,
    OWN_PASS,
    PAD,
    PIXEL_OP,
    Step,
    new_step,
    numbered,
)
from loaders.transforms.native import Native, PixelFormat
from loaders.transforms.spatial.base import Spatial

ANY_SIZE = (1, 1)


class Compiled(NamedTuple):
    """Some steps, and what is known of the value that comes out of them."""

    steps: Sequence[Step]
    channels: int
    fixed_size: Size | None = None
    """Its size, if that is the same for every input."""
    finished: Finished | None = None
    """What the last Python function returns, if that is no longer a uint8 image."""


class TriedCall(NamedTuple):
    """Some Python functions in a row, and what trying them on an image showed."""

    caller: FunctionCaller
    input_size: Size
    fixed_size: Size | None
    """The size of their result, if it is the same for every input."""


class StepCompiler:
    """Compiles transforms for an image. What a Python function raises goes into `errors`.

    Such functions are tried on noise, at `example_size` if their input's size is not fixed. Those
    that can are also given the image's `annotations`.
    """

    def __init__(
        self,
        example_size: Callable[[], Size],
        errors: dict[int, BaseException],
        annotations: Mapping[str, fields.Annotation],
    ) -> None:
        self.calls: dict[int, TriedCall] = {}
        """By the stream of their first function."""
        self._example_size = example_size
        self._errors = errors
        self._annotations = annotations

    def add(self, so_far: Compiled, transforms: NumberedTransforms) -> Compiled:
        """Adds the steps of some transforms."""
        groups = itertools.groupby(transforms, lambda pair: isinstance(pair[1], Function))
        for are_functions, group in groups:
            by_stream: dict[int, Any] = dict(group)
            if are_functions:
                so_far = self._add_functions(so_far, by_stream)
                continue
            for stream, transform in by_stream.items():
                check_can_add(so_far, name_of(transform))
                if isinstance(transform, Choosing):
                    so_far = self._add_choice(so_far, transform, stream)
                else:
                    so_far = self._add_native(so_far, transform, stream)
        return so_far

    def _add_native(self, so_far: Compiled, transform: Native, stream: int) -> Compiled:
        steps = transform.to_steps(PixelFormat(so_far.channels))
        channels = transform.output_channels(so_far.channels)
        return self._with_steps(so_far._replace(channels=channels), steps, transform, stream)

    def _with_steps(
        self, so_far: Compiled, steps: Sequence[Step], transform: Native, stream: int
    ) -> Compiled:
        steps = numbered(steps, stream, name_of(transform))
        for step in steps:
            self._check_can_run(step)
            step.row.output_channels = so_far.channels
            if step.callback is not None:
                step.row.callback = step.callback.address
            if step.arguments is not None:
                step.row.arguments = address_of(step.arguments)
        fixed_size = fixed_size_after(steps, so_far.fixed_size)
        return so_far._replace(steps=[*so_far.steps, *steps], fixed_size=fixed_size)

    def _check_can_run(self, step: Step) -> None:
        """Refuses a step that the kernels would, before any worker meets it."""
        # Each of these kernels raises for a kind that it does not know.
        with np.errstate(over="ignore"):
            sizes.size_after(step.row, *ANY_SIZE, 0)
            if not step.row.flag_bits & OWN_PASS and step.row.kind != BRANCH:
                geometry.apply_step(step.row, whole(1), whole(1), 0)
        if step.row.flag_bits & OWN_PASS and step.callback is None:
            raise TypeError(f"A step of {step.label} has its own pass, so it needs a callback.")

    def _add_choice(self, so_far: Compiled, choosing: Choosing, stream: int) -> Compiled:
        label = name_of(choosing)
        results = [self.add(so_far, parts) for parts in alternatives_of(stream, choosing)]
        for result in results:
            check_can_add(result, f"the end of a {label}")
        if len({result.channels for result in results}) > 1:
            raise LoaderError(f"The number of channels must not depend on what a {label} draws.")
        bodies = [result.steps[len(so_far.steps) :] for result in results]
        weights = [weight for _, weight in choosing.alternatives()]
        steps = numbered(one_of(bodies, weights), stream, label)
        fixed_sizes = {result.fixed_size for result in results}
        fixed_size = fixed_sizes.pop() if len(fixed_sizes) == 1 else None
        return Compiled([*so_far.steps, *steps], results[0].channels, fixed_size)

    def _add_functions(self, so_far: Compiled, functions: dict[int, Function]) -> Compiled:
        """Adds one step that runs them all, and tries them to learn what they return."""
        caller = FunctionCaller(functions, so_far.channels, self._annotations)
        size = so_far.fixed_size or size_after_steps(so_far.steps, self._example_size())
        result = caller.probe(*size)
        steps = [*so_far.steps, self._function_step(caller, IMAGE)]
        if isinstance(result, Finished):
            compiled = Compiled(steps, so_far.channels, ANY_SIZE, result)
            fixed_size: Any = result.shape[-2:]
        else:
            height, width, channels = result
            is_fixed = so_far.fixed_size or _returns_the_same(caller, another_size(*size), result)
            fixed_size = (height, width) if is_fixed else None
            compiled = Compiled(steps, channels, fixed_size)
        self.calls[next(iter(functions))] = TriedCall(caller, size, fixed_size)
        return compiled

    def _function_step(self, caller: FunctionCaller, name: str) -> Step:
        callback = caller.callback(name, self._errors)
        step = new_step(JOINT_FUNCTION if caller.is_joint else FUNCTION)
        step.row.callback = callback.address
        return Step(step.row, callback, label=caller.chain.functions[-1].label, caller=caller)


class RasterCompiler(StepCompiler):
    """Compiles transforms for a raster. It takes those that only crop, pad, turn or resize."""

    def _add_native(self, so_far: Compiled, transform: Native, stream: int) -> Compiled:
        if not isinstance(transform, Spatial):
            raise _not_for_rasters_error(transform)
        steps = transform.to_steps(PixelFormat(so_far.channels, is_raster=True))
        if any(step.row.flag_bits & OWN_PASS and step.row.kind != PAD for step in steps):
            raise _not_for_rasters_error(transform)
        return self._with_steps(so_far, steps, transform, stream)

    def _add_functions(self, so_far: Compiled, functions: dict[int, Function]) -> Compiled:
        raise _not_for_rasters_error(next(iter(functions.values())))


def _not_for_rasters_error(transform: Transform) -> LoaderError:
    return LoaderError(
        f"{name_of(transform)} cannot run on a Raster, which takes crops, padding, flips, turns by "
        "right angles, resizes and Normalize. Run it on the batch, or in a collate_fn."
    )


class AnnotationCompiler(StepCompiler):
    """Compiles the steps by which a mask or boxes follow their image, whose `calls` they share."""

    def __init__(
        self,
        name: str,
        field: fields.Annotation,
        errors: dict[int, BaseException],
        calls: dict[int, TriedCall],
    ) -> None:
        self.calls = calls
        self._name = name
        self._field = field
        self._errors = errors

    def _add_native(self, so_far: Compiled, transform: Native, stream: int) -> Compiled:
        if not transform.moves_pixels:
            return so_far
        if isinstance(self._field, fields.Mask):
            pixels = PixelFormat(so_far.channels, self._field.dtype)
        else:  # Boxes have no fill, so any fits.
            pixels = PixelFormat(np.size(getattr(transform, "fill", 0)))
        return self._with_steps(so_far, transform.to_steps(pixels), transform, stream)

    def _check_can_run(self, step: Step) -> None:
        if step.row.kind == PIXEL_OP and isinstance(self._field, fields.Boxes):
            raise LoaderError(f"Boxes cannot follow {step.label}, whose kernel moves only pixels.")
        super()._check_can_run(step)

    def _add_functions(self, so_far: Compiled, functions: dict[int, Function]) -> Compiled:
        caller, _, fixed_size = self.calls[next(iter(functions))]
        if not caller.is_joint:
            return so_far
        steps = [*so_far.steps, self._function_step(caller, self._name)]
        return so_far._replace(steps=steps, fixed_size=fixed_size)


def check_can_add(so_far: Compiled, label: str) -> None:
    """Refuses to go on after a Python function whose result is no longer a uint8 image."""
    if so_far.finished:
        raise LoaderError(
            f"The transform {so_far.steps[-1].label} must give uint8 of shape (height, width, "
            f"channels) for {label} to follow it, not {so_far.finished.dtype} "
            f"{so_far.finished.shape}."
        )


def _returns_the_same(caller: FunctionCaller, size: Size, result: tuple[int, ...]) -> bool:
    """Whether functions also return this shape for an input of another size."""
    try:
        return caller.probe(*size) == result
    except LoaderError:  # They may take only the data's own size.
        return False
