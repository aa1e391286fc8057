"""Declaring a kernel that changes an image's finished pixels, and keeps its size.

    @pixel_op(probability="f8")
    def invert(image: Picture, arguments: Struct, key: int, workspace: Workspace) -> Picture:
        if uniform(key, 0) < arguments.probability:
            ...
        return image

A transform then compiles to `invert.step(probability=self.p)`. Each op is compiled apart, when a
plan first needs it. Ops belong in this package: only an edit here renews the cached machine code.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from loaders.imaging import buffers
from loaders.imaging.buffers import Picture
from loaders.imaging.header import HEADER, describe_raw
from loaders.imaging.pixels import colour
from loaders.native import Callback, Struct, kernel, reserve, struct, struct_reader
from loaders.transforms.kernels.layout import PIXEL_OP, Step, new_step, step_at

SUCCEEDED = 1
"""What a step's callback returns. One that raises, for lack of memory, returns 0."""
header_at = struct_reader(HEADER)


class Workspace(NamedTuple):
    """The memory that a pixel op may use besides its image."""

    spare: int
    """The address of room for `colour.SPARE_BYTES` and a copy of the image."""
    output: Picture
    """An unwritten image with the transform's output channels, for work that is not in place."""
    scratch: int
    """The worker's buffers, for `reserve`. An op may use `buffers.WORKING` and `buffers.HELD`."""


PixelKernel = Callable[[Picture, Struct, int, Workspace], Picture]
"""Takes an image, its arguments, the key of its draws and a workspace.

It returns the image, changed in place, or else the workspace's `output`.
"""


class PixelOp:
    """A pixel kernel, and the struct in which it gets its arguments."""

    def __init__(self, function: PixelKernel, dtype: np.dtype[np.void]) -> None:
        self.dtype = dtype
        self._name = function.__name__
        # Each op gets a copy of `_call_op` with its own globals. A closure would be compiled anew
        # in every process, since numba's cache cannot recognise what this one would hold.
        own_globals = globals() | {"_op": kernel(function), "_arguments_at": struct_reader(dtype)}
        caller = FunctionType(_call_op.__code__, own_globals)
        caller.__qualname__ = f"{function.__module__}.{function.__name__}".replace(".", "_")
        self._callback = Callback(caller)

    def pack(self, **arguments: Any) -> np.ndarray:
        """Puts the arguments, all of which must be given, into an array of one struct."""
        names = self.dtype.names or ()
        if set(arguments) != set(names):
            raise TypeError(f"{self._name} takes {sorted(names)}, not {sorted(arguments)}.")
        return np.array([tuple(arguments[name] for name in names)], self.dtype)

    def step(self, **arguments: Any) -> Step:
        """Makes a step that runs this op with these arguments."""
        return Step(new_step(PIXEL_OP).row, self._callback, self.pack(**arguments))


def pixel_op(**argument_types: Any) -> Callable[[PixelKernel], PixelOp]:
    """Declares a pixel kernel, with the NumPy type of each of its arguments."""
    return lambda function: PixelOp(function, struct(**argument_types))


@kernel
def image_of(header: Struct) -> Picture:
    """The raw image that a header describes."""
    return Picture(header.address, header.height, header.width, header.channels)


_op: PixelKernel
_arguments_at: Callable[[int, int], Struct]


def _call_op(header_address: int, key: int, step_address: int, scratch: int, free: int) -> int:
    """Runs `_op` on the image that a header describes, and describes the result there."""
    header = header_at(header_address, 0)
    step = step_at(step_address, 0)
    image = image_of(header)
    pixels = image.height * image.width
    spare = reserve(scratch, buffers.RETOUCHING, colour.SPARE_BYTES + pixels * image.channels)
    address = reserve(scratch, free, pixels * step.output_channels)
    output = Picture(address, image.height, image.width, step.output_channels)
    arguments = _arguments_at(step.arguments, 0)  # noqa: F821 - PixelOp supplies both names.
    result = _op(image, arguments, key, Workspace(spare, output, scratch))  # noqa: F821
    describe_raw(header, result.address, result.height, result.width, result.channels)
    return SUCCEEDED
