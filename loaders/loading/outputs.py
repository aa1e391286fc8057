"""Room for one column of a batch. Each function points the VALUEs at it, and gives its getter."""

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
from loaders.loading.memory import BatchMemory
from loaders.native import Scratch, address_of
from loaders.records.base import Reader
from loaders.transforms.compiler.plan import Plan

Memory = BatchMemory | PinnedRing


def pixels(
    reader: Reader,
    name: str,
    indices: np.ndarray,
    column: np.ndarray,
    plan: Plan,
    memory: Memory,
    stages_jpegs: bool,
) -> Callable[[], torch.Tensor | HostImages]:
    """For images and masks."""
    image, first = getattr(plan.field, "of", name), int(indices[0])
    height, width = plan.fixed_size or plan.output_size(
        *(reader.common_image_size(image) or reader.image_size(image, first))
    )
    if height * width > MAX_PIXELS:
        raise reader.error(first, f"the transforms make it larger than {MAX_PIXELS:,} pixels")
    shape, dtype = plan.finished or ((height, width, plan.channels), plan.dtype)
    sample_bytes = math.prod(shape) * dtype.itemsize
    try:
        flat = memory.empty(len(indices) * sample_bytes)
    except MemoryError as error:
        raise LoaderError(
            f"There is no memory for a batch of {len(indices):,} images of {width} x {height}, "
            f"which takes {len(indices) * sample_bytes / 1e9:,.1f} GB. Lower batch_size."
        ) from error
    column["output"] = flat.data_ptr() + np.arange(len(indices)) * sample_bytes
    column["height"], column["width"] = height, width
    if isinstance(plan.field, fields.Mask):
        return lambda: flat.view(getattr(torch, plan.field.dtype)).view(-1, height, width)  # type: ignore[union-attr]
    batch = flat.view(dtype).view(-1, *shape)
    if plan.finished:
        return lambda: batch
    if isinstance(memory, PinnedRing):
        staged, jpegs = None, Scratch(len(indices) * stages_jpegs)
        if stages_jpegs:
            staged = np.zeros(len(indices), GPU_JPEG)
            staged["scratch"], staged["buffer"] = jpegs.address, np.arange(len(indices))
            column["staged"] = address_of(staged) + staged["buffer"] * GPU_JPEG.itemsize
        images = HostImages(
            plan, memory, batch, staged, jpegs, lambda row: reader.value(name, int(indices[row]))
        )
        return lambda: images
    if plan.channels_last:
        return lambda: batch.permute(0, 3, 1, 2)
    return lambda: batch.view(-1, plan.channels, height, width)


def blobs(reader: Reader, name: str, indices: np.ndarray, column: np.ndarray) -> Callable[[], Any]:
    ends = np.cumsum(column["length"])
    starts, stored = ends - column["length"], np.empty(ends[-1], np.uint8)
    column["output"] = address_of(stored) + starts
    field = reader.fields[name]

    def output() -> Any:
        places = zip(indices.tolist(), starts.tolist(), ends.tolist(), strict=True)
        values = [reader.decode(name, i, stored[start:end].tobytes()) for i, start, end in places]
        if not isinstance(field, fields.Array | fields.Boxes):
            return values
        is_fixed = getattr(field, "is_fixed", False)
        return torch.from_numpy(np.stack(values)) if is_fixed else [*map(torch.from_numpy, values)]

    return output
