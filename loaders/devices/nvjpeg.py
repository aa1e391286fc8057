"""The JPEG engines of NVIDIA's GPUs, through nvJPEG's C interface.

torchcodec and torchvision do not say whether they use the engines. They also make two tensors for
each image, and freeing a tensor gives up the GIL. Here a batch is one call, into one tensor.
"""

import contextlib
import ctypes
import importlib.metadata
from ctypes import byref, c_uint, c_void_p
from typing import Any

import numpy as np
import torch

from loaders.devices.streams import Device
from loaders.imaging.gpu_handoff import decoded_layout
from loaders.native import address_of

_CARRIERS = ("torchcodec", "torchvision")
"""The packages whose CUDA builds bring libnvjpeg."""

# From nvjpeg.h.
_BACKEND_HARDWARE = 3
_ARCH_MISMATCH = 7
_OUTPUT_FORMATS = {1: 2, 3: 3}
"""By the number of channels: Y, and planes of R, G and B."""
_IMAGE = np.dtype([("planes", np.uintp, 4), ("pitches", np.uintp, 4)])


class NvjpegError(RuntimeError):
    """nvJPEG is absent, or has failed. It is a RuntimeError, as torchvision's failures are."""


def load_library() -> Any:
    """Loads the libnvjpeg that comes with torchcodec, or else with torchvision."""
    for package in _CARRIERS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError, OSError):
            for file in importlib.metadata.files(package) or ():
                if file.name.startswith("libnvjpeg"):
                    return ctypes.CDLL(str(file.locate()))
    raise NvjpegError("neither torchcodec nor torchvision has brought libnvjpeg")


class HardwareDecoder:
    """Decodes baseline JPEGs on the GPU that is current. It lasts as long as the process."""

    name = "nvJPEG's hardware"

    def __init__(self, device: Device) -> None:
        self._device = device
        self._library = load_library()
        self._handle, self._state = c_void_p(), c_void_p()
        self._call("CreateEx", _BACKEND_HARDWARE, None, None, 0, byref(self._handle))
        self._call("JpegStateCreate", self._handle, byref(self._state))

    def count_engines(self) -> tuple[int, int]:
        """The GPU's JPEG engines, and the cores of each."""
        engines, cores = c_uint(), c_uint()
        self._call("GetHardwareDecoderInfo", self._handle, byref(engines), byref(cores))
        return engines.value, cores.value

    def __call__(self, jpegs: np.ndarray, channels: int, out: torch.Tensor) -> None:
        offsets, plane_bytes = decoded_layout(jpegs, channels)
        starts = out.data_ptr() + offsets
        images = np.zeros(len(jpegs), _IMAGE)
        images["planes"][:, :channels] = starts[:, None] + np.outer(plane_bytes, range(channels))
        images["pitches"][:, :channels] = jpegs["width"][:, None]
        tables = jpegs["address"].astype(np.uintp), jpegs["length"].astype(np.uintp), images
        decoder = self._handle, self._state
        self._call("DecodeBatchedInitialize", *decoder, len(jpegs), 1, _OUTPUT_FORMATS[channels])
        pointers = (c_void_p(address_of(table)) for table in tables)
        self._call("DecodeBatched", *decoder, *pointers, c_void_p(self._device.stream_handle))

    def _call(self, function: str, *arguments: Any) -> None:
        status = getattr(self._library, f"nvjpeg{function}")(*arguments)
        if status == _ARCH_MISMATCH:
            raise NvjpegError(
                "this GPU has no JPEG engine, or else its container lacks 'video' in "
                "NVIDIA_DRIVER_CAPABILITIES"
            )
        if status:
            raise NvjpegError(f"nvjpeg{function} gave the status {status}")
