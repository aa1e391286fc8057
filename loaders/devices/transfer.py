"""Taking a batch from the host to the device, and finishing it there."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from loaders.devices import decoders
from loaders.devices.nested import leaves, map_leaves
from loaders.devices.resampling import best_resampler
from loaders.devices.ring import PinnedRing
from loaders.devices.streams import Device, Event
from loaders.errors import warn
from loaders.imaging.gpu_handoff import decoded_layout
from loaders.native import Scratch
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
class HostTensor:
    """A field that the workers have finished in the ring, such as masks, rasters or floats."""

    plan: Plan
    ring: PinnedRing
    values: torch.Tensor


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
        if decodes:
            with device.side_stream():
                self._resample = best_resampler(device.where)
            self._decoders = decoders.decoders_for(device)
        self.decoded_on: Counter[str] = Counter()
        """How many images the "cpu" and the "gpu" have decoded."""

    def send(self, values: Any) -> Sent:
        """Queues a batch's copies and kernels. It blocks only if JPEGs are to be decoded."""
        with self.device.side_stream():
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
        if isinstance(value, HostTensor):
            return value.plan.with_output_dtype(self._upload_from(value.ring, value.values))
        return self.device.upload(value) if isinstance(value, torch.Tensor) else value

    def _upload_from(self, ring: PinnedRing, tensor: torch.Tensor) -> torch.Tensor:
        uploaded = self.device.upload(tensor)
        ring.give_back(tensor, self.device.mark())
        return uploaded

    def _empty_batch(self, images: HostImages) -> torch.Tensor:
        count, height, width, channels = images.pixels.shape
        return torch.empty(
            (count, channels, height, width),
            dtype=images.plan.output_dtype,
            device=self.device.where,
            memory_format=self._layout,
        )

    def _upload_and_finish(self, images: HostImages) -> torch.Tensor:
        """Uploads pixels that the workers have resized, and normalises them on the device."""
        batch = self._upload_from(images.ring, images.pixels).permute(0, 3, 1, 2)
        self.decoded_on["cpu"] += len(batch)
        if images.plan.output_dtype == torch.uint8:
            return batch.contiguous(memory_format=self._layout)
        factor, offset = self.device.upload(images.plan.affine)[:, :, None, None]
        return torch.addcmul(offset, batch, factor, out=self._empty_batch(images))

    def _decode_and_finish(self, images: HostImages) -> torch.Tensor:
        """Decodes the rows that are JPEGs, uploads the others, and resamples all into a batch.

        Nearly every call into torch gives up the GIL, so none is made for a single image.
        """
        jpegs = images.gpu_jpegs
        assert jpegs is not None
        _, height, width, channels = images.pixels.shape
        is_jpeg = jpegs["length"] > 0
        starts, plane_bytes = decoded_layout(jpegs, channels)
        decoded_bytes = channels * int(plane_bytes.sum())
        others = np.flatnonzero(~is_jpeg)
        first, end = (int(others[0]), int(others[-1]) + 1) if len(others) else (0, 0)
        finished = images.pixels[first:end].flatten()

        pixels = torch.empty(
            decoded_bytes + len(finished), dtype=torch.uint8, device=self.device.where
        )
        self._decode(images, jpegs, np.flatnonzero(is_jpeg), pixels[:decoded_bytes])
        if len(others):
            pixels[decoded_bytes:].copy_(finished, non_blocking=True)
            self.decoded_on["cpu"] += len(others)
        images.ring.give_back(images.pixels, self.device.mark())

        layouts = np.column_stack([starts, plane_bytes, jpegs["width"], np.ones_like(starts)])
        layouts[others, 0] = decoded_bytes + (others - first) * height * width * channels
        layouts[others, 1:] = 1, width * channels, channels
        identity_axes = np.array([[0, 1, 0, height], [0, 1, 0, width]])
        axes = np.where(is_jpeg[:, None, None], jpegs["axes"], identity_axes)
        out = self._empty_batch(images)
        affine = self.device.upload(images.plan.affine)
        self._resample(pixels, layouts, axes, affine, out, self.device.upload)
        return out

    def _decode(
        self, images: HostImages, jpegs: np.ndarray, rows: np.ndarray, out: torch.Tensor
    ) -> None:
        """Decodes these rows with the best decoder that takes them all. The last is the CPU."""
        for decoder in self._decoders:
            try:
                decoders.decode(decoder, self.device, jpegs[rows], images.plan.channels, out)
            except RuntimeError as error:
                warn(f"A batch is decoded more slowly, as {decoder.name} failed: {error!r:.200}")
            else:
                self.decoded_on["gpu"] += len(rows)
                return
        pieces = []
        boxes = jpegs[["top", "left", "height", "width"]][rows].tolist()
        for row, (top, left, height, width) in zip(rows.tolist(), boxes, strict=True):
            piece = images.decode_whole(row)[top : top + height, left : left + width]
            pieces.append(piece.transpose(2, 0, 1))
        out.copy_(self.device.upload(torch.from_numpy(np.concatenate(pieces, axis=None))))
        self.decoded_on["cpu"] += len(rows)
