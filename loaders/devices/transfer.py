"""Taking a batch from the host to the device, and finishing it there."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from loaders.devices import nvjpeg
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
    staged: np.ndarray | None
    """STAGED rows. Where one has a length, the worker left a JPEG in place of pixels."""
    jpegs: Scratch
    """The owner of those JPEGs."""
    decode_whole: Callable[[int], np.ndarray]
    """The CPU's decoding of a row's whole image, or the error that names it."""


@dataclass
class Sent:
    values: tuple[Any, ...]
    started: Event
    ready: Event


class Uploader:
    def __init__(self, device: Device, channels_last: bool, decodes: bool) -> None:
        self.device = device
        self._layout = torch.channels_last if channels_last else torch.contiguous_format
        self._decode = nvjpeg.find_decoder() if decodes else None
        self._resample = None
        if decodes:
            with device.side_stream():
                self._resample = best_resampler(device.where)
        self.decoded_on: Counter[str] = Counter()
        # Each iterator has a thread, and none may queue work between another's drain and decode.
        self._lock = threading.Lock()

    def send(self, values: Sequence[Any]) -> Sent:
        """Only queues the work, unless JPEGs are to be decoded."""
        with self._lock, self.device.side_stream():
            started = self.device.mark()
            sent = tuple(map(self._send, values))
            return Sent(sent, started, self.device.mark())

    def receive(self, sent: Sent) -> tuple[Any, ...]:
        self.device.hand_over(sent.ready, _tensors(sent.values))
        return sent.values

    def _send(self, value: Any) -> Any:
        if isinstance(value, HostImages):
            has_jpegs = value.staged is not None and value.staged["length"].any()
            return self._decode_and_finish(value) if has_jpegs else self._finish(value)
        if isinstance(value, list):
            return list(map(self._send, value))
        return self.device.upload(value) if isinstance(value, torch.Tensor) else value

    def _finish(self, images: HostImages) -> torch.Tensor:
        batch = self.device.upload(images.pixels).permute(0, 3, 1, 2)
        images.ring.give_back(images.pixels, self.device.mark())
        self.decoded_on["cpu"] += len(batch)
        if images.plan.output_dtype != torch.uint8:
            factor, offset = self.device.upload(images.plan.affine)[:, :, None, None]
            batch = torch.addcmul(offset, batch.float(), factor).to(images.plan.output_dtype)
        return batch.contiguous(memory_format=self._layout)

    def _decode_and_finish(self, images: HostImages) -> torch.Tensor:
        staged, (count, height, width, channels) = images.staged, images.pixels.shape
        assert staged is not None
        assert self._resample
        is_jpeg = staged["length"] > 0
        sources = dict(self._decoded(images, staged, np.flatnonzero(is_jpeg).tolist()))
        for is_staged, group in itertools.groupby(range(count), is_jpeg.__getitem__):
            if not is_staged:
                rows = list(group)
                finished = self.device.upload(images.pixels[rows[0] : rows[-1] + 1])
                sources.update(zip(rows, finished.permute(0, 3, 1, 2), strict=True))
                self.decoded_on["cpu"] += len(rows)
        images.ring.give_back(images.pixels, self.device.mark())

        as_they_are = np.array([[0, 1, 0, height], [0, 1, 0, width]])
        axes = np.where(is_jpeg[:, None, None], staged["axes"], as_they_are)
        shape, dtype = (count, channels, height, width), images.plan.output_dtype
        out = torch.empty(shape, dtype=dtype, device=self.device.where, memory_format=self._layout)
        affine = self.device.upload(images.plan.affine)
        self._resample([sources[n] for n in range(count)], axes, affine, out, self.device.upload)
        return out

    def _decoded(
        self, images: HostImages, staged: np.ndarray, rows: list[int]
    ) -> Iterator[tuple[int, torch.Tensor]]:
        assert self._decode
        channels, names = (
            images.plan.channels,
            ["address", "length", "top", "left", "height", "width"],
        )
        pieces = staged[names][rows].tolist()
        jpegs = [torch.frombuffer(memory_at(*piece[:2]), dtype=torch.uint8) for piece in pieces]
        # nvJPEG writes without waiting for the stream, into memory that the allocator may have
        # taken back from kernels that are still queued. An event is not enough to stop that.
        self.device.drain()
        try:
            decoded: Sequence[torch.Tensor | None] = self._decode(
                jpegs, channels, self.device.where
            )
        except RuntimeError as error:  # One JPEG fails them all, and is not named.
            warn(f"The CPU decodes a batch on one thread, because nvJPEG failed: {error!r:.200}")
            decoded = [None] * len(rows)
        for row, image, (_, _, top, left, height, width) in zip(rows, decoded, pieces, strict=True):
            # The kernel trusts these sizes, and a read outside them would end the CUDA context.
            if image is not None and image.shape == (channels, height, width):
                self.decoded_on["gpu"] += 1
                yield row, image.contiguous()
            else:
                self.decoded_on["cpu"] += 1
                piece = images.decode_whole(row)[top : top + height, left : left + width]
                yield row, self.device.upload(torch.from_numpy(piece.copy())).permute(2, 0, 1)


def _tensors(values: Sequence[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list):
            yield from _tensors(value)
