"""Setting memory aside for one column of a batch, and pointing the engine's VALUEs at it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from loaders import fields
from loaders.devices.ring import PinnedRing
from loaders.devices.transfer import HostImages
from loaders.errors import LoaderError
from loaders.imaging.formats import MAX_PIXELS
from loaders.imaging.gpu_handoff import GPU_JPEG
from loaders.loading.epoch_plan import Column, EpochPlan
from loaders.loading.failures import TOO_MANY_PIXELS
from loaders.loading.memory import MemoryPool
from loaders.native import Scratch, address_of
from loaders.records.base import Reader
from loaders.transforms.compiler.plan import Plan

Getter = Callable[[], Any]
"""Gives a column's entry in the batch once the engine is done. It keeps the memory alive."""


def allocate(epoch: EpochPlan, column: Column, indices: np.ndarray, values: np.ndarray) -> Getter:
    """Makes room for the results of a column's `values`, and gives the function to get them."""
    reader = epoch.reader
    name, view, plan = column
    if plan is None or isinstance(plan.field, fields.Boxes):
        return _allocate_bytes(reader, name, indices, values)

    pool = epoch.memory.pool(name, view, is_pinned=plan.for_device)
    height, width = _output_size(reader, name, int(indices[0]), plan)
    shape, dtype = plan.finished or ((height, width, plan.channels), plan.dtype)
    values["height"] = height
    values["width"] = width
    flat = _allocate_images(pool, values, math.prod(shape) * dtype.itemsize)

    if isinstance(plan.field, fields.Mask):
        masks = flat.view(getattr(torch, plan.field.dtype)).view(-1, height, width)
        return lambda: masks
    images = flat.view(dtype).view(-1, *shape)
    if plan.finished:
        return lambda: images
    if isinstance(pool, PinnedRing):
        gpu_jpegs, owner = (
            _allocate_gpu_jpegs(values) if epoch.decodes_on_gpu else (None, Scratch(0))
        )

        def decode_whole(row: int) -> Any:
            return reader.value(name, int(indices[row]))

        host_images = HostImages(
            plan=plan,
            ring=pool,
            pixels=images,
            gpu_jpegs=gpu_jpegs,
            jpeg_buffers=owner,
            decode_whole=decode_whole,
        )
        return lambda: host_images
    if plan.channels_last:
        return lambda: images.permute(0, 3, 1, 2)
    return lambda: images.view(-1, plan.channels, height, width)


def _output_size(reader: Reader, name: str, first_index: int, plan: Plan) -> tuple[int, int]:
    """The height and width of the batch: fixed by the transforms, or else the first sample's."""
    if plan.fixed_size:
        height, width = plan.fixed_size
    else:
        image_field = getattr(plan.field, "of", name)
        size = reader.common_image_size(image_field) or reader.image_size(image_field, first_index)
        height, width = plan.output_size(*size)
    if height * width > MAX_PIXELS:
        raise reader.error(first_index, TOO_MANY_PIXELS)
    return height, width


def _allocate_images(pool: MemoryPool, values: np.ndarray, image_bytes: int) -> torch.Tensor:
    """Gives one flat uint8 tensor for all of the images or masks."""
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
    return flat


def _allocate_gpu_jpegs(values: np.ndarray) -> tuple[np.ndarray, Scratch]:
    """Gives a GPU_JPEG row for each image, and the buffers in which workers leave the JPEGs."""
    buffers = Scratch(len(values))
    rows = np.zeros(len(values), GPU_JPEG)
    rows["scratch"] = buffers.address
    rows["buffer"] = np.arange(len(values))
    values["gpu_jpeg"] = address_of(rows) + rows["buffer"] * GPU_JPEG.itemsize
    return rows, buffers


def _allocate_bytes(reader: Reader, name: str, indices: np.ndarray, values: np.ndarray) -> Getter:
    """Makes room for values that keep their stored length, and that Python then decodes."""
    ends = np.cumsum(values["length"])
    starts = ends - values["length"]
    stored = np.empty(ends[-1], np.uint8)
    values["output"] = address_of(stored) + starts
    field = reader.fields[name]

    def decode() -> Any:
        spans = zip(indices.tolist(), starts.tolist(), ends.tolist(), strict=True)
        decoded = [reader.decode(name, i, stored[start:end].tobytes()) for i, start, end in spans]
        if not isinstance(field, fields.Array | fields.Boxes):
            return decoded
        if isinstance(field, fields.Array) and field.is_fixed:
            return torch.from_numpy(np.stack(decoded))
        return [torch.from_numpy(array) for array in decoded]

    return decode
