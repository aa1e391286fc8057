"""Normalize as a table for the workers, and as a factor and an offset for a device."""

from typing import cast

import numpy as np
import torch

from loaders.errors import LoaderError
from loaders.transforms.steps import Normalize


def table_of(step: Normalize | None, channels: int) -> torch.Tensor:
    """Each value is computed as torchvision computes it, and then rounded to the dtype."""
    if step is None:
        return torch.from_numpy(np.tile(np.arange(256, dtype=np.uint8), (channels, 1)))
    mean, std = _mean_and_std(step, channels)[..., None]
    levels = np.arange(256, dtype=np.float32) / np.float32(255)
    return torch.from_numpy((levels - mean) / std).to(cast(torch.dtype, getattr(torch, step.dtype)))


def affine_of(step: Normalize | None, channels: int) -> torch.Tensor:
    """A factor and an offset per channel."""
    if step is None:
        return torch.from_numpy(np.array([[1] * channels, [0] * channels], np.float32))
    mean, std = _mean_and_std(step, channels)
    return torch.from_numpy(np.array([1 / (255 * std), -mean / std], np.float32))


def _mean_and_std(step: Normalize, channels: int) -> np.ndarray:
    if not {np.size(step.mean), np.size(step.std)} <= {1, channels}:
        raise LoaderError(f"{step!r} does not fit images of {channels} channel(s).")
    return np.array([np.broadcast_to(n, channels) for n in (step.mean, step.std)], np.float32)
