"""Finishing a ragged batch on the device, with Triton if it works there, and else with torch."""

import functools
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch

from loaders.errors import LoaderWarning

Upload = Callable[[torch.Tensor], torch.Tensor]
Resampler = Callable[[Sequence[torch.Tensor], np.ndarray, torch.Tensor, torch.Tensor, Upload], None]
"""Takes (images, axes, affine, out, upload), and fills `out`.

Each image is uint8, (channels, height, width), and either contiguous or channels-last. `axes` is
(images, 2, 4): for rows and then columns, an Axis's start, step, low and high. `affine` is
(2, channels): the factor and the offset that follow rounding to a whole level.
"""
_MOST_IMAGES = 65_535  # CUDA's limit on a grid's second axis.


def with_torch(
    images: Sequence[torch.Tensor],
    axes: np.ndarray,
    affine: torch.Tensor,
    out: torch.Tensor,
    upload: Upload,
) -> None:
    for n, (image, (rows, columns)) in enumerate(zip(images, axes, strict=True)):
        down, across = upload(_weights(rows, out.shape[2])), upload(_weights(columns, out.shape[3]))
        window = image[:, int(rows[2]) : int(rows[3]), int(columns[2]) : int(columns[3])]
        levels = (down @ window.float() @ across.T + 0.5).floor().clamp(max=255)
        out[n].copy_(torch.addcmul(affine[1, :, None, None], levels, affine[0, :, None, None]))


def _weights(axis: np.ndarray, size: int) -> torch.Tensor:
    start, step, low, high = axis.tolist()
    distances = np.arange(low, high) + 0.5 - (start + (np.arange(size)[:, None] + 0.5) * step)
    weights = np.maximum(1 - np.abs(distances) / max(abs(step), 1), 0)
    return torch.from_numpy((weights / weights.sum(1, keepdims=True)).astype(np.float32))


def with_triton(
    images: Sequence[torch.Tensor],
    axes: np.ndarray,
    affine: torch.Tensor,
    out: torch.Tensor,
    upload: Upload,
) -> None:
    from loaders.devices import triton_kernel

    pixels = torch.cat([image.as_strided((image.numel(),), (1,)) for image in images])
    offsets = np.cumsum([0, *(image.numel() for image in images[:-1])])
    layouts = np.column_stack([offsets, [image.stride() for image in images]])
    tables = upload(torch.from_numpy(layouts)), upload(torch.from_numpy(axes.astype(np.float32)))
    for first in range(0, len(images), _MOST_IMAGES):
        part = slice(first, first + _MOST_IMAGES)
        triton_kernel.resample(pixels, tables[0][part], tables[1][part], affine, out[part])


@functools.cache
def best_resampler(where: torch.device) -> Resampler:
    """Triton needs a C compiler and a recent GPU, so it is tried against torch first."""
    image = (torch.arange(3 * 7 * 9, device=where) * 37 % 256).to(torch.uint8).view(3, 7, 9)
    axes = np.array([[[0, 1.75, 0, 7], [8, -1.4, 1, 8]]])
    affine = torch.tensor([[1.0] * 3, [0.0] * 3], dtype=torch.float32, device=where)
    results = torch.zeros((2, 1, 3, 4, 5), dtype=torch.float32, device=where)
    with_torch([image], axes, affine, results[0], lambda tensor: tensor.to(where))
    try:
        with_triton([image], axes, affine, results[1], lambda tensor: tensor.to(where))
        if (results[0] - results[1]).abs().max() > 1:
            raise ValueError("its pixels were wrong")
    except Exception as error:
        message = (
            f"Resizing with plain torch, which is slower, because Triton failed: {error!r:.200}"
        )
        warnings.warn(message, LoaderWarning, stacklevel=2)
        return with_torch
    return with_triton
