"""Cropping, resizing and normalising images of differing sizes into one batch, on the device.

Triton does it where it works, and plain torch elsewhere.
"""

import functools
import warnings
from collections.abc import Callable

import numpy as np
import torch

from loaders.errors import LoaderWarning

Upload = Callable[[torch.Tensor], torch.Tensor]
Resampler = Callable[
    [torch.Tensor, np.ndarray, np.ndarray, torch.Tensor, torch.Tensor, Upload], None
]
"""A function of (pixels, layouts, axes, affine, out, upload) that fills `out`.

`pixels` is a flat uint8 tensor of all the images. `layouts` is (images, 4): where each starts in
it, and its channel, row and column strides. `axes` is (images, 2, 4): for rows and then columns, an
Axis's start, step, low and high. `affine` is (2, channels): the factor and the offset that follow
rounding to a whole level.
"""
_MAX_IMAGES_PER_LAUNCH = 65_535  # CUDA's limit on a grid's second axis.


def with_torch(
    pixels: torch.Tensor,
    layouts: np.ndarray,
    axes: np.ndarray,
    affine: torch.Tensor,
    out: torch.Tensor,
    upload: Upload,
) -> None:
    """The Resampler that multiplies each image by two matrices of weights."""
    for n, ((start, *strides), (rows, columns)) in enumerate(
        zip(layouts.tolist(), axes, strict=True)
    ):
        down = upload(_weight_matrix(rows, out.shape[2]))
        across = upload(_weight_matrix(columns, out.shape[3]))
        top, bottom = map(int, rows[2:])
        left, right = map(int, columns[2:])
        window = pixels.as_strided((out.shape[1], bottom, right), strides, start)[:, top:, left:]
        levels = (down @ window.float() @ across.T + 0.5).floor().clamp(max=255)
        out[n].copy_(torch.addcmul(affine[1, :, None, None], levels, affine[0, :, None, None]))


def _weight_matrix(axis: np.ndarray, size: int) -> torch.Tensor:
    """The antialiased bilinear weights along an axis, with a row for each output pixel."""
    start, step, low, high = axis.tolist()
    centres = start + (np.arange(size)[:, None] + 0.5) * step
    distances = np.arange(low, high) + 0.5 - centres
    weights = np.maximum(1 - np.abs(distances) / max(abs(step), 1), 0)
    return torch.from_numpy((weights / weights.sum(1, keepdims=True)).astype(np.float32))


def with_triton(
    pixels: torch.Tensor,
    layouts: np.ndarray,
    axes: np.ndarray,
    affine: torch.Tensor,
    out: torch.Tensor,
    upload: Upload,
) -> None:
    """The Resampler that does the whole batch in one Triton kernel."""
    from loaders.devices import triton_kernel

    device_layouts = upload(torch.from_numpy(layouts))
    device_axes = upload(torch.from_numpy(axes.astype(np.float32)))
    for first in range(0, len(out), _MAX_IMAGES_PER_LAUNCH):
        part = slice(first, first + _MAX_IMAGES_PER_LAUNCH)
        triton_kernel.resample(
            pixels,
            layouts=device_layouts[part],
            axes=device_axes[part],
            affine=affine,
            out=out[part],
        )


@functools.cache
def best_resampler(where: torch.device) -> Resampler:
    """Chooses Triton if it agrees with torch on a small image, and otherwise torch.

    Triton needs a C compiler and a recent GPU, so it is tried before it is trusted.
    """
    pixels = (torch.arange(3 * 7 * 9, device=where) * 37 % 256).to(torch.uint8)
    layouts = np.array([[0, 7 * 9, 9, 1]])
    axes = np.array([[[0, 1.75, 0, 7], [8, -1.4, 1, 8]]])
    affine = torch.tensor([[1.0] * 3, [0.0] * 3], dtype=torch.float32, device=where)
    results = torch.zeros((2, 1, 3, 4, 5), dtype=torch.float32, device=where)

    def upload(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(where)

    with_torch(pixels, layouts, axes, affine, out=results[0], upload=upload)
    try:
        with_triton(pixels, layouts, axes, affine, out=results[1], upload=upload)
        if (results[0] - results[1]).abs().max() > 1:
            raise ValueError("its pixels were wrong")
    except Exception as error:
        message = (
            "Images are resized with plain torch, which is slower, because Triton failed: "
            f"{error!r:.200}"
        )
        warnings.warn(message, LoaderWarning, stacklevel=2)
        return with_torch
    return with_triton
