"""Calling users' Python functions from the middle of a plan."""

import ctypes
import threading
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.imaging.header import HEADER, describe_raw
from loaders.native import SLACK_BYTES, address_of, function_address, memory_at
from loaders.transforms.steps import Function

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 5)


class FunctionCaller:
    """A C function that replaces the raw image that a header describes by a function's result."""

    def __init__(self, step: Function, channels: int, errors: dict[int, BaseException]) -> None:
        if step.function is None:
            raise LoaderError(
                f"The transforms include the Python function {step.label}, of which a file can "
                f"hold only the name. Pass it again, as in functions=[{step.label}]."
            )
        self._step, self._channels = step, channels
        self._sizes: dict[tuple[int, int], tuple[int, int]] = {}
        results = threading.local()  # Keeps each thread's last result alive.

        def call(header_address: int, key: int, draw: int, *_: int) -> int:
            header = np.frombuffer(memory_at(header_address, HEADER.itemsize), HEADER)
            address, height, width = header[["address", "height", "width"]].item()
            try:
                pixels = np.array(memory_at(address, height * width * channels))
                result = _apply(step, pixels.reshape(height, width, channels), key)
                results.pixels = np.empty(result.size + SLACK_BYTES, np.uint8)
                results.pixels[: result.size].reshape(result.shape)[...] = result
            except BaseException as error:
                errors[draw] = error
                return -1
            describe_raw(header.view(np.recarray)[0], address_of(results.pixels), *result.shape)
            return 0

        self._callback = _CALLBACK(call)
        self.address = function_address(self._callback)

    def size_after(self, height: int, width: int) -> tuple[int, int]:
        """Found by trying the function on noise, once for each size."""
        if (height, width) not in self._sizes:
            shape = (height, width, self._channels)
            noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
            self._sizes[height, width] = _apply(self._step, noise, 0).shape[:2]
        return self._sizes[height, width]


def _apply(step: Function, pixels: np.ndarray, key: int) -> np.ndarray:
    function: Any = step.function
    try:
        extra = {"rng": np.random.default_rng(key)} if step.takes_rng else {}
        result = np.asarray(function(pixels, **extra))
    except Exception as error:
        raise LoaderError(f"the transform {step.label} raised {error!r}") from error
    result = result[..., None] if result.ndim == 2 else result
    if result.dtype != np.uint8 or result.shape[2:] != pixels.shape[2:]:
        raise LoaderError(
            f"the transform {step.label} must give uint8 of shape (height, width, "
            f"{pixels.shape[2]}), not {result.dtype} {result.shape}"
        )
    formats.check_pixel_count(*result.shape[:2])
    return result
