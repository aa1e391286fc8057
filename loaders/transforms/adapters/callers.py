"""Calling Python functions from the middle of a plan."""

import ctypes
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging.header import HEADER, describe_raw
from loaders.interrupts import called_from_c
from loaders.native import SLACK_BYTES, Struct, address_of, function_address, memory_at
from loaders.transforms.adapters import probing
from loaders.transforms.adapters.functions import Finished, FunctionChain
from loaders.transforms.forms import is_boxes
from loaders.transforms.function import Function

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 5)
_SUCCEEDED = 0
_FAILED = -1
_EXTENT = ("address", "length", "height", "width", "channels")
IMAGE = ""
"""Stands for the image among the names of its annotations."""


class FunctionCaller:
    """Runs some Python functions on a sample, for the plans of its image and its annotations.

    Each plan has a callback, which hands its value over and takes the result back. If the call
    `is_joint`, these are two steps, and all of the plans hand over before any takes back.
    `functions` are by their streams.
    """

    def __init__(
        self,
        functions: Mapping[int, Function],
        channels: int,
        annotations: Mapping[str, fields.Annotation],
    ) -> None:
        self.chain = FunctionChain(functions)
        self.channels = channels
        """Those of the image that it is given."""
        self.is_joint = bool(annotations) and any(self.chain.is_joint)
        self._annotations = annotations if self.is_joint else {}
        self._sample = _Sample()

    def probe(self, height: int, width: int) -> tuple[int, ...] | Finished:
        """Tries the functions on noise of this size. See `FunctionChain.probe`."""
        examples = probing.example_annotations(self._annotations, height, width)
        return self.chain.probe(probing.noise(height, width, self.channels), examples)

    def callback(self, name: str, errors: dict[int, BaseException]) -> "PythonCallback":
        """Makes the callback for the plan of the IMAGE, or of the annotation with this name.

        What it raises goes into `errors`, by the sample's draw.
        """

        def call(header: Struct, key: int, output: int, resumes: bool) -> None:
            if not resumes:
                self._hand_over(name, header)
            if resumes or not self.is_joint:
                self._take_back(name, header, key, output)

        return PythonCallback(call, errors)

    def _hand_over(self, name: str, header: Struct) -> None:
        address, length, height, width, channels = (int(header[n]) for n in _EXTENT)
        field = self._annotations.get(name)
        value: np.ndarray
        if isinstance(field, fields.Boxes):
            value = np.array(memory_at(address, length)).view(np.float32).reshape(-1, channels)
        else:
            value = np.array(memory_at(address, height * width * channels))
            value = value.reshape(height, width, channels)
            if isinstance(field, fields.Mask):
                value = value.view(field.dtype)[..., 0]
        self._sample.given[name] = value
        self._sample.size = (height, width)
        self._sample.has_results = False

    def _take_back(self, name: str, header: Struct, key: int, output: int) -> None:
        sample = self._sample
        if not sample.has_results:
            self._run(key)
        result = sample.results[name]
        if isinstance(result, torch.Tensor):
            if not output:
                raise LoaderError(
                    f"the transform {self.chain.functions[-1].label} must give a uint8 image for "
                    "images to differ in size"
                )
            target = memory_at(output, result.nbytes)
            torch.frombuffer(target, dtype=result.dtype).view(result.shape).copy_(result)
            return
        kept = sample.memory[name] = np.empty(result.nbytes + SLACK_BYTES, np.uint8)
        kept[: result.nbytes].view(result.dtype).reshape(result.shape)[...] = result
        # A mask has a channel for each byte of a value, and boxes have one for each column.
        channels = result.shape[-1] if name == IMAGE or is_boxes(result) else result.itemsize
        height, width = sample.size
        describe_raw(header, address_of(kept), height, width, channels)
        header["length"] = result.nbytes

    def _run(self, key: int) -> None:
        sample = self._sample
        annotations = {name: sample.given.pop(name) for name in self._annotations}
        if IMAGE not in sample.given:  # The batch has only annotations.
            sample.given[IMAGE] = np.zeros((*sample.size, self.channels), np.uint8)
        image = self.chain.run(sample.given.pop(IMAGE), key, annotations)
        sample.size = tuple(image.shape[-2:] if torch.is_tensor(image) else image.shape[:2])
        for name, value in annotations.items():
            if not is_boxes(value) and value.shape != sample.size:
                raise LoaderError(
                    f"the transform {self.chain.functions[-1].label} left the image at "
                    f"{sample.size}, and {name!r} at {value.shape}"
                )
        sample.results = {IMAGE: image, **annotations}
        sample.has_results = True


class _Sample(threading.local):
    """The values of the sample that a thread is working on, by name."""

    def __init__(self) -> None:
        self.given: dict[str, np.ndarray] = {}
        self.results: dict[str, Any] = {}
        self.has_results = False
        self.size: tuple[int, ...] = (0, 0)
        """The image's height and width: as it was given, and then as it came out."""
        self.memory: dict[str, np.ndarray] = {}
        """Keeps alive what the kernels are pointed to."""


class PythonCallback:
    """The C function through which a plan's step reaches Python."""

    def __init__(
        self, call: Callable[[Struct, int, int, bool], None], errors: dict[int, BaseException]
    ) -> None:
        @called_from_c
        def status(header_address: int, key: int, draw: int, output: int, resumes: int) -> int:
            try:
                headers = np.frombuffer(memory_at(header_address, HEADER.itemsize), HEADER)
                call(headers.view(np.recarray)[0], key, output, bool(resumes))
            except BaseException as error:
                errors[draw] = error
                return _FAILED
            return _SUCCEEDED

        self._function = _CALLBACK(status)
        self.address = function_address(self._function)
