"""Setting memory aside for one column of a batch, and pointing the engine's VALUEs at it."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders.devices.ring import PinnedRing
from loaders.devices.transfer import HostImages, HostTensor
from loaders.errors import LoaderError
from loaders.imaging.formats import MAX_PIXELS
from loaders.imaging.gpu_handoff import GPU_JPEG
from loaders.loading.batches.failures import TOO_MANY_PIXELS
from loaders.loading.batches.memory import MemoryPool
from loaders.loading.batches.own_outputs import OwnOutputs
from loaders.loading.batches.skipping import can_be_skipped
from loaders.loading.epoch_plan import Column, EpochPlan
from loaders.native import Scratch, address_of
from loaders.transforms.compiler.plan import Plan

Getter = Callable[[np.ndarray], Any]
"""Gives these rows of a column, once the engine is done. It keeps the memory alive.

Leaving rows out moves the others, so that can be done only once.
"""


def is_decoded_in_python(field: fields.Field) -> bool:
    """Whether the engine leaves a blob of this type as bytes."""
    return not isinstance(field, fields.AnyImage | fields.Mask)


def allocate(epoch: EpochPlan, column: Column, indices: np.ndarray, values: np.ndarray) -> Getter:
    """Makes room for the results of a column's `values`, and gives the function to get them."""
    name, view, plan = column
    if plan and plan.is_joint and isinstance(plan.field, fields.Boxes):  # Their count may change.
        own = OwnOutputs(values)
        return lambda rows: [own.view_of(row, 1).tobytes() for row in rows.tolist()]
    if plan is None or is_decoded_in_python(plan.field):
        return _allocate_bytes(values)
    if epoch.settings.takes_samples_apart and not (plan.fixed_size or epoch.program.mixes_samples):
        return _allocate_each_at_its_size(plan, values)

    is_uploaded = plan.is_uploaded and name not in epoch.program.field_functions
    pool = epoch.memory.pool(name, view, is_pinned=plan.for_device or is_uploaded)
    height, width = _common_size(epoch, name, indices, plan)
    shape, dtype = plan.finished or ((height, width, plan.channels), plan.dtype)
    values["height"] = height
    values["width"] = width
    stacked = _allocate_images(pool, values, math.prod(shape) * dtype.itemsize)

    def as_written(rows: np.ndarray) -> torch.Tensor:
        return _as_tensor(_keep_rows(stacked, rows), plan, height, width)

    if not isinstance(pool, PinnedRing):
        return lambda rows: plan.with_output_dtype(as_written(rows))
    if not plan.for_device:
        return lambda rows: HostTensor(plan, pool, as_written(rows))

    gpu_jpegs, owner = _allocate_gpu_jpegs(values) if epoch.decodes_on_gpu else (None, Scratch(0))

    def for_device(rows: np.ndarray) -> HostImages:
        return HostImages(
            plan=plan,
            ring=pool,
            pixels=_keep_rows(stacked, rows).view(-1, *shape),
            gpu_jpegs=None if gpu_jpegs is None else gpu_jpegs[rows],
            jpeg_buffers=owner,
            decode_whole=lambda row: epoch.reader.value(name, int(indices[rows[row]])),
        )

    return for_device


def _allocate_each_at_its_size(plan: Plan, values: np.ndarray) -> Getter:
    """Leaves it to the workers to make room for each image or mask. The getter gives a list."""
    own = OwnOutputs(values)
    pixel_bytes = plan.channels * plan.dtype.itemsize

    def get_one(row: int) -> torch.Tensor | None:
        pixels = own.view_of(row, pixel_bytes)
        if not pixels.size:  # The sample has failed.
            return None
        written = _as_tensor(torch.from_numpy(pixels.reshape(1, -1)), plan, *pixels.shape[:2])
        return plan.with_output_dtype(written[0])

    return lambda rows: list(map(get_one, rows.tolist()))


def _keep_rows(stacked: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
    """Closes the gaps between these rows of bytes in place, which costs less than a new batch."""
    if len(rows) == len(stacked):
        return stacked
    start, row_bytes = stacked.data_ptr(), stacked.shape[1]
    for to, row in enumerate(rows.tolist()):
        if to != row:
            ctypes.memmove(start + to * row_bytes, start + row * row_bytes, row_bytes)
    return stacked[: len(rows)]


def _as_tensor(stacked: torch.Tensor, plan: Plan, height: int, width: int) -> torch.Tensor:
    """Gives rows of bytes the dtype and the shape of a batch of images or masks."""
    if isinstance(plan.field, fields.Mask):
        return stacked.view(getattr(torch, plan.field.dtype)).view(-1, height, width)
    if plan.finished:
        return stacked.view(plan.finished.dtype).view(-1, *plan.finished.shape)
    values = stacked.view(plan.dtype)
    if plan.channels_last:
        return values.view(-1, height, width, plan.channels).permute(0, 3, 1, 2)
    return values.view(-1, plan.channels, height, width)


def _common_size(epoch: EpochPlan, name: str, indices: np.ndarray, plan: Plan) -> tuple[int, int]:
    """The height and width of the batch: fixed by the transforms, or else the first sample's."""
    reader = epoch.reader
    image_field = getattr(plan.field, "of", name)
    for index in map(int, indices):
        try:
            height, width = plan.fixed_size or plan.output_size(
                *reader.common_image_size(image_field) or reader.image_size(image_field, index)
            )
            if height * width > MAX_PIXELS:
                raise reader.error(index, TOO_MANY_PIXELS)
        except LoaderError as error:
            if plan.fixed_size or not (epoch.skips_bad_samples and can_be_skipped(error)):
                raise
        else:
            return height, width
    return 1, 1  # Every sample is bad, as the engine will find too.


def _allocate_images(pool: MemoryPool, values: np.ndarray, image_bytes: int) -> torch.Tensor:
    """Gives a uint8 tensor with a row for each image or mask."""
    count = len(values)
    try:
        flat = pool.empty(count * image_bytes)
    except MemoryError as error:
        raise LoaderError(
            f"There is no memory for a batch of {count:,} images of {values['width'][0]} x "
            f"{values['height'][0]}, which takes {count * image_bytes / 1e9:,.1f} GB. Lower "
            "batch_size."
        ) from error
    values["output"] = flat.data_ptr() + np.arange(count) * image_bytes
    return flat.view(count, image_bytes)


def _allocate_gpu_jpegs(values: np.ndarray) -> tuple[np.ndarray, Scratch]:
    """Gives a GPU_JPEG row for each image, and the buffers in which workers leave the JPEGs."""
    buffers = Scratch(len(values))
    rows = np.zeros(len(values), GPU_JPEG)
    rows["scratch"] = buffers.address
    rows["buffer"] = np.arange(len(values))
    values["gpu_jpeg"] = address_of(rows) + rows["buffer"] * GPU_JPEG.itemsize
    return rows, buffers


def _allocate_bytes(values: np.ndarray) -> Getter:
    """Makes room for values that keep their stored length, and that Python then decodes."""
    ends = np.cumsum(values["length"])
    starts = ends - values["length"]
    stored = np.empty(ends[-1], np.uint8)
    values["output"] = address_of(stored) + starts

    def get(rows: np.ndarray) -> list[bytes]:
        spans = zip(starts[rows].tolist(), ends[rows].tolist(), strict=True)
        return [stored[start:end].tobytes() for start, end in spans]

    return get
