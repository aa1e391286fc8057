"""Choosing what decodes JPEGs on a GPU: its engines, or else torchcodec or torchvision."""

import functools
import importlib
import io
from types import ModuleType
from typing import Protocol

import numpy as np
import torch
from PIL import Image

from loaders.devices.nvjpeg import HardwareDecoder, NvjpegError
from loaders.devices.streams import Device
from loaders.errors import LoaderError, warn
from loaders.imaging.gpu_handoff import GPU_JPEG
from loaders.native import address_of, memory_at

_MODES = {1: "GRAY", 3: "RGB"}
_MAX_LEVELS_OFF = 8

# JPEG markers.
_EXIF = 0xE1
_COMMENT = 0xFE
_SCAN = 0xDA
_PADDING = 0xFF


class Decoder(Protocol):
    name: str

    def __call__(self, jpegs: np.ndarray, channels: int, out: torch.Tensor) -> None:
        """Decodes GPU_JPEGs into `out`, where they lie end to end as (channels, height, width).

        One JPEG that fails raises a RuntimeError for all.
        """


def decode(
    decoder: Decoder, device: Device, jpegs: np.ndarray, channels: int, out: torch.Tensor
) -> None:
    """Runs a decoder on the side stream, which must be current, and waits for it."""
    # nvJPEG writes without waiting for the stream, into memory that the allocator may have
    # taken back from kernels that are still queued. An event is not enough to stop that.
    device.drain()
    try:
        decoder(jpegs, channels, out)
    finally:
        device.drain()  # Until now, it may read the JPEGs' memory.


@functools.cache
def decoders_for(device: Device) -> list[Decoder]:
    """Lists a device's decoders, best first, and warns if its JPEG engines are not among them."""
    library = LibraryDecoder()
    try:
        hardware = HardwareDecoder(device)
        _check_pixels(hardware, device)
    except NvjpegError as error:
        warn(
            f"decode='gpu' cannot use the hardware decoder of {device.where}, because {error}. "
            f"{library.name} decodes instead, mostly on one CPU thread, so decode='cpu' is likely "
            "to be faster."
        )
        return [library]
    return [hardware, library]


def _check_pixels(decoder: Decoder, device: Device) -> None:
    """Raises an NvjpegError unless the decoder agrees with Pillow on two small JPEGs."""
    files, wanted = [], []
    for height, width in ((70, 99), (81, 64)):
        rows, columns = np.indices((height, width), np.uint8)
        pixels = np.dstack([3 * rows, 2 * columns, 255 - rows - columns])
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
        files.append(np.frombuffer(file.getvalue(), np.uint8))
        wanted.append(np.asarray(Image.open(file), int).transpose(2, 0, 1))
    jpegs = np.zeros(len(files), GPU_JPEG)
    jpegs[["address", "length", "height", "width"]] = [
        (address_of(file), len(file), *planes.shape[1:])
        for file, planes in zip(files, wanted, strict=True)
    ]
    expected = np.concatenate(wanted, axis=None)
    with device.side_stream():
        out = torch.zeros(len(expected), dtype=torch.uint8, device=device.where)
        decode(decoder, device, jpegs, 3, out)
    if np.abs(out.cpu().numpy() - expected).max() > _MAX_LEVELS_OFF:
        raise NvjpegError("its pixels were wrong")


class LibraryDecoder:
    """torchcodec's decoder, or else torchvision's. They also work without the engines."""

    def __init__(self) -> None:
        self._codec = _module_with_decoder("torchcodec.decoders")
        self._vision = None if self._codec else _module_with_decoder("torchvision.io")
        if not (self._codec or self._vision):
            raise LoaderError("decode='gpu' needs torchcodec, which the extra [gpu] installs.")
        self.name = "torchcodec" if self._codec else "torchvision"

    def __call__(self, jpegs: np.ndarray, channels: int, out: torch.Tensor) -> None:
        spans = jpegs[["address", "length"]].tolist()
        files = [torch.frombuffer(memory_at(*span), dtype=torch.uint8) for span in spans]
        images = self._decode(files, _MODES[channels], out.device)
        # The kernel trusts these sizes, and a read outside them would end the CUDA context.
        shapes = [(channels, *size) for size in jpegs[["height", "width"]].tolist()]
        if [image.shape for image in images] != shapes:
            raise RuntimeError("an image came out at another size than its header gives")
        torch.cat([image.reshape(-1) for image in images], out=out)

    def _decode(
        self, files: list[torch.Tensor], mode: str, where: torch.device
    ) -> list[torch.Tensor]:
        if self._codec:
            files = list(map(_hide_exif, files))
            return list(self._codec.decode_jpeg(files, mode=mode, device=where))
        assert self._vision
        return list(self._vision.decode_jpeg(files, self._vision.ImageReadMode[mode], where))


def _hide_exif(jpeg: torch.Tensor) -> torch.Tensor:
    """Turns a JPEG's EXIF segments into comments, in place, and returns it.

    torchcodec applies any orientation that it finds, even where the field is not to be upright.
    """
    data = jpeg.numpy().data
    offset = 2  # After the marker that starts the image.
    while offset + 4 <= len(data):
        marker = data[offset + 1]
        if marker == _SCAN:
            break
        if marker == _EXIF:
            data[offset + 1] = _COMMENT
        if marker == _PADDING:
            offset += 1
        else:
            offset += 2 + int.from_bytes(data[offset + 2 : offset + 4], "big")
    return jpeg


def _module_with_decoder(name: str) -> ModuleType | None:
    """Imports the module, if that works and it has a `decode_jpeg`."""
    try:
        module = importlib.import_module(name)
    except (
        ImportError,
        OSError,
        RuntimeError,
    ):  # The last two are a build that does not match torch.
        return None
    return module if hasattr(module, "decode_jpeg") else None
