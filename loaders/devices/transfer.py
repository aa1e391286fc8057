"""Taking a batch from the host to the device, and finishing it there."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from loaders.devices import nvjpeg
from loaders.devices.nested import leaves, map_leaves
from loaders.devices.resampling import best_resampler
from loaders.devices.ring import PinnedRing
from loaders.devices.streams import Device, Event
from loaders.errors import warn
from loaders.native import Scratch, memory_at
from loaders.transforms.compiler.plan import Plan


@dataclass
class HostImages:
    """One image field of a batch, as the workers left it."""

    plan: Plan
    ring: PinnedRing
    pixels: torch.Tensor
    """uint8 (batch, height, width, channels), in the ring."""
    gpu_jpegs: np.ndarray | None
    """A GPU_JPEG for each row. Where one has a length, the worker left a JPEG and no pixels."""
    jpeg_buffers: Scratch
    """The memory that holds those JPEGs."""
    decode_whole: Callable[[int], np.ndarray]
    """Decodes a row's whole image on the CPU, or raises the error that names the sample."""


@dataclass
class Sent:
    """A batch on its way to the device, with the events before and after its work there."""

    values: Any
    started: Event
    ready: Event


class Uploader:
    """Sends batches to a device on its side stream, and finishes their images there."""

    def __init__(self, device: Device, channels_last: bool, decodes: bool) -> None:
        self.device = device
        self._layout = torch.channels_last if channels_last else torch.contiguous_format
        self._decode = nvjpeg.find_decoder() if decodes else None
        self._resample = None
        if decodes:
            with device.side_stream():
                self._resample = best_resampler(device.where)
        self.decoded_on: Counter[str] = Counter()
        """How many images the "cpu" and the "gpu" have decoded."""
        # Each iterator has a thread, and none may queue work between another's drain and decode.
        self._lock = threading.Lock()

    def send(self, values: Any) -> Sent:
        """Queues a batch's copies and kernels. It blocks only if JPEGs are to be decoded."""
        with self._lock, self.device.side_stream():
            started = self.device.mark()
            sent = map_leaves(self._send_value, values)
            return Sent(sent, started, self.device.mark())

    def receive(self, sent: Sent) -> Any:
        """Gives a sent batch's values, made safe to use on the stream that is current now."""
        tensors = (leaf for leaf in leaves(sent.values) if isinstance(leaf, torch.Tensor))
        self.device.hand_over(sent.ready, tensors)
        return sent.values

    def _send_value(self, value: Any) -> Any:
        """Sends one part of a batch. What is neither images nor tensors stays on the host."""
        if isinstance(value, HostImages):
            has_jpegs = value.gpu_jpegs is not None and value.gpu_jpegs["length"].any()
            return self._decode_and_finish(value) if has_jpegs else self._upload_and_finish(value)
        return self.device.upload(value) if isinstance(value, torch.Tensor) else value

    def _upload_and_finish(self, images: HostImages) -> torch.Tensor:
        """Uploads pixels that the workers have resized, and normalises them on the device."""
        batch = self.device.upload(images.pixels).permute(0, 3, 1, 2)
        images.ring.give_back(images.pixels, self.device.mark())
        self.decoded_on["cpu"] += len(batch)
        if images.plan.output_dtype != torch.uint8:
            factor, offset = self.device.upload(images.plan.affine)[:, :, None, None]
            batch = torch.addcmul(offset, batch.float(), factor).to(images.plan.output_dtype)
        return batch.contiguous(memory_format=self._layout)

    def _decode_and_finish(self, images: HostImages) -> torch.Tensor:
        """Decodes the rows that are JPEGs, uploads the others, and resamples all into a batch."""
        gpu_jpegs = images.gpu_jpegs
        assert gpu_jpegs is not None
        assert self._resample
        count, height, width, channels = images.pixels.shape
        is_jpeg = gpu_jpegs["length"] > 0
        sources = self._decode_rows(images, gpu_jpegs, np.flatnonzero(is_jpeg).tolist())
        sources |= self._upload_other_rows(images, is_jpeg)
        images.ring.give_back(images.pixels, self.device.mark())

        identity_axes = np.array([[0, 1, 0, height], [0, 1, 0, width]])
        axes = np.where(is_jpeg[:, None, None], gpu_jpegs["axes"], identity_axes)
        out = torch.empty(
            (count, channels, height, width),
            dtype=images.plan.output_dtype,
            device=self.device.where,
            memory_format=self._layout,
        )
        affine = self.device.upload(images.plan.affine)
        self._resample([sources[n] for n in range(count)], axes, affine, out, self.device.upload)
        return out

    def _upload_other_rows(
        self, images: HostImages, is_jpeg: np.ndarray
    ) -> dict[int, torch.Tensor]:
        """Uploads the rows that the workers finished, by row. Adjacent ones go in one copy."""
        sources: dict[int, torch.Tensor] = {}
        for are_jpegs, group in itertools.groupby(range(len(is_jpeg)), is_jpeg.__getitem__):
            if not are_jpegs:
                rows = list(group)
                finished = self.device.upload(images.pixels[rows[0] : rows[-1] + 1])
                sources.update(zip(rows, finished.permute(0, 3, 1, 2), strict=True))
                self.decoded_on["cpu"] += len(rows)
        return sources

    def _decode_rows(
        self, images: HostImages, gpu_jpegs: np.ndarray, rows: list[int]
    ) -> dict[int, torch.Tensor]:
        """Decodes the JPEGs of these rows, by row. The CPU steps in for any that nvJPEG fails."""
        assert self._decode
        channels = images.plan.channels
        spans = gpu_jpegs[["address", "length"]][rows].tolist()
        boxes = gpu_jpegs[["top", "left", "height", "width"]][rows].tolist()
        jpegs = [torch.frombuffer(memory_at(*span), dtype=torch.uint8) for span in spans]
        # nvJPEG writes without waiting for the stream, into memory that the allocator may have
        # taken back from kernels that are still queued. An event is not enough to stop that.
        self.device.drain()
        decoded: Sequence[torch.Tensor | None]
        try:
            decoded = self._decode(jpegs, channels, self.device.where)
        except RuntimeError as error:  # One JPEG fails them all, and is not named.
            warn(f"The CPU decodes a batch on one thread, because nvJPEG failed: {error!r:.200}")
            decoded = [None] * len(rows)
        sources = {}
        for row, image, (top, left, height, width) in zip(rows, decoded, boxes, strict=True):
            # The kernel trusts these sizes, and a read outside them would end the CUDA context.
            if image is not None and image.shape == (channels, height, width):
                self.decoded_on["gpu"] += 1
                sources[row] = image.contiguous()
            else:
                self.decoded_on["cpu"] += 1
                piece = images.decode_whole(row)[top : top + height, left : left + width]
                sources[row] = self.device.upload(torch.from_numpy(piece.copy())).permute(2, 0, 1)
        return sources
