"""Calling Python functions from the middle of a plan."""

import ctypes
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.imaging.header import HEADER, describe_raw
from loaders.interrupts import called_from_c
from loaders.native import SLACK_BYTES, address_of, function_address, memory_at
from loaders.transforms.adapters import probing
from loaders.transforms.adapters.albumentations import Seeded
from loaders.transforms.steps import ALBUMENTATIONS, Function

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 5)


class Finished(NamedTuple):
    """What functions give that is no longer a uint8 image. It goes into the batch as it is."""

    shape: tuple[int, ...]
    dtype: torch.dtype


class FunctionCaller:
    """A C function that runs some functions in turn on the raw image that a header describes.

    It describes their result there. Or, if that is `finished`, it writes it to the output.
    """

    def __init__(
        self,
        steps: Mapping[int, Function],
        errors: dict[int, BaseException],
        mask: tuple[str, int] | None,
    ) -> None:
        """`steps` are by the number that their draws follow from."""
        for step in steps.values():
            if step.function is None:
                raise LoaderError(
                    f"The transforms include the Python function {step.label}, of which a file can "
                    f"hold only the name. Pass it again, as in functions=[{step.label}]."
                )
        self.chain = chain = FunctionChain(steps, mask)
        results = threading.local()  # Keeps each thread's last result alive.

        @called_from_c
        def call(header_address: int, key: int, draw: int, output: int, _: int) -> int:
            try:
                header = np.frombuffer(memory_at(header_address, HEADER.itemsize), HEADER)
                address, *shape = header[["address", "height", "width", "channels"]].item()
                pixels = np.array(memory_at(address, shape[0] * shape[1] * shape[2]))
                result = chain.checked(chain.run(pixels.reshape(shape), key))
                if isinstance(result, torch.Tensor):
                    target = memory_at(output, result.nbytes)
                    torch.frombuffer(target, dtype=result.dtype).view(result.shape).copy_(result)
                    return 0
                results.pixels = np.empty(result.size + SLACK_BYTES, np.uint8)
                results.pixels[: result.size].reshape(result.shape)[...] = result
                describe_raw(header.view(np.recarray)[0], address_of(results.pixels), *result.shape)
            except BaseException as error:
                errors[draw] = error
                return -1
            return 0

        self._callback = _CALLBACK(call)
        self.address = function_address(self._callback)


class FunctionChain:
    """Python functions that follow one another in a list of transforms."""

    def __init__(self, numbered: Mapping[int, Function], mask: tuple[str, int] | None) -> None:
        self.steps = steps = list(numbered.values())
        self._streams, self._is_mask = list(numbered), mask is not None
        self._functions: list[Any] = [
            Seeded(s.function, *mask or ()) if s.takes == ALBUMENTATIONS else s.function
            for s in steps
        ]
        self.spent_s, self.calls = [0.0] * len(steps), 0
        self.unrepeatable: set[str] = set()
        """The labels of those that were seen to draw from a global generator."""
        self.finished: Finished | None = None
        self.channels = 0

    def run(self, value: Any, key: int) -> Any:
        for n in range(len(self.steps)):
            start_s = time.perf_counter()
            value = self.call(n, value, key)
            self.spent_s[n] += time.perf_counter() - start_s
        self.calls += 1
        return value

    def call(self, n: int, value: Any, key: int) -> Any:
        """Runs the nth function alone."""
        step, function = self.steps[n], self._functions[n]
        try:
            value = value if self._is_mask else probing.in_form(value, step.takes)
            if step.takes == ALBUMENTATIONS:
                return function(value, key + (self._streams[n] << 16))
            return (
                function(value, rng=np.random.default_rng([key, self._streams[n]]))
                if step.takes_rng
                else function(value)
            )
        except Exception as error:
            raise LoaderError(f"the transform {step.label} raised {error!r}") from error

    def probe(self, height: int, width: int, channels: int) -> tuple[int, ...] | Finished:
        """Height, width and channels after them. The first probe sets what they must give."""
        value = probing.noise(height, width, channels)
        for n, step in enumerate(self.steps):
            if self.calls:  # Winding the generators back would make the workers repeat draws.
                value = self.call(n, value, 0)
                continue
            with probing.preserving_global_rng() as used:
                value = self.call(n, value, 0)
            self.unrepeatable |= {step.label} if any(used) else set()
        result = self._understood(value)
        found = (
            Finished(tuple(result.shape), result.dtype)
            if isinstance(result, torch.Tensor)
            else result.shape
        )
        if not (self.channels or self.finished):
            self.finished, self.channels = (
                (found, 0) if isinstance(found, Finished) else (None, found[2])
            )
        return found

    def _understood(self, value: Any) -> np.ndarray | torch.Tensor:
        pixels = value if self._is_mask else probing.pixels_of(value)
        if pixels is not None:
            formats.check_pixel_count(*pixels.shape[:2])
            return pixels
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            tensor = torch.from_numpy(value.copy())
            value = (
                tensor.permute(2, 0, 1)
                if value.ndim == 3 and value.shape[2] in formats.MODES
                else tensor
            )
        if not (isinstance(value, torch.Tensor) and value.numel()):
            raise LoaderError(
                f"the transform {self.steps[-1].label} must give an image or one tensor, not "
                f"{probing.described(value)}. Views makes several"
            )
        return value.detach().as_subclass(torch.Tensor)

    def checked(self, value: Any) -> np.ndarray | torch.Tensor:
        result = self._understood(value)
        if isinstance(result, torch.Tensor):
            is_same = (tuple(result.shape), result.dtype) == self.finished
        else:
            is_same = result.shape[2] == self.channels
        if not is_same:
            wanted = (
                probing.described(self.finished)
                if self.finished
                else f"uint8 of {self.channels} channel(s)"
            )
            raise LoaderError(
                f"the transform {self.steps[-1].label} gave {probing.described(result)}, and at "
                f"first {wanted}"
            )
        return result
