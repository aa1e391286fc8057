"""Compiling lists of transforms to the tables that the kernels run."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch

from loaders.errors import LoaderError
from loaders.fields import Image
from loaders.native import address_of, int_struct, new_struct
from loaders.transforms import geometry
from loaders.transforms.functions import FunctionCaller
from loaders.transforms.geometry import STEP
from loaders.transforms.steps import (
    CenterCrop,
    Function,
    Normalize,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    Transform,
)

PLAN = int_struct("steps step_count channels table table_entry_bytes is_planar is_upright")
"""`steps` is the address of STEP rows. `table`, if not 0, maps each channel's bytes to outputs."""


class Plan:
    """What happens to one image field: geometry, then a table look-up into the batch.

    For a device, the workers stop at channels-last uint8, and `affine` stands for the table.
    """

    def __init__(
        self, steps: Sequence[Any], field: Image, channels_last: bool, for_device: bool = False
    ) -> None:
        channels = field.channels
        self.channels, self.channels_last = channels, channels_last or for_device
        self.errors: dict[int, BaseException] = {}
        """What Python functions raised, by the sample's draw number."""
        self._callers = {
            n: FunctionCaller(step, channels, self.errors)
            for n, step in enumerate(steps)
            if isinstance(step, Function)
        }
        rows = [
            new_struct(STEP, kind=geometry.FUNCTION, callback=self._callers[n].address)
            if n in self._callers
            else compile_step(step)
            for n, step in enumerate(steps)
            if not isinstance(step, Normalize)
        ]
        self._steps = np.array(rows, STEP)
        # The same rows as plain objects, from which Python reads far faster.
        self._readable_steps = [
            SimpleNamespace(**dict(zip(STEP.fields or (), row, strict=True)))
            for row in self._steps.tolist()
        ]
        normalize = steps[-1] if steps and isinstance(steps[-1], Normalize) else None
        table = _table(normalize, channels)
        self.output_dtype, self.affine = table.dtype, _affine(normalize, channels)
        self._table = table if not for_device and (normalize or not channels_last) else None
        self.dtype = torch.uint8 if for_device else table.dtype
        """Of what the workers write."""
        row = new_struct(
            PLAN,
            steps=address_of(self._steps),
            step_count=len(rows),
            channels=channels,
            table=0 if self._table is None else self._table.data_ptr(),
            table_entry_bytes=self.dtype.itemsize,
            is_upright=field.upright,
            is_planar=not self.channels_last,
        )
        self._row = np.array([row], PLAN)
        self.address = address_of(self._row)
        follows_input = (geometry.FLIP, geometry.RESIZE_SHORT_SIDE, geometry.FUNCTION)
        fixing = [n for n, row in enumerate(rows) if row.kind not in follows_input]
        self.fixes_size, self._sizing_from = bool(fixing), max(fixing, default=0)

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        for n in range(self._sizing_from, len(self._steps)):
            if n in self._callers:
                height, width = self._callers[n].size_after(height, width)
            else:
                height, width = geometry.size_after(self._readable_steps[n], height, width)
        return height, width


def compile_step(step: Transform) -> Any:
    match step:
        case RandomResizedCrop((height, width), (min_scale, max_scale), (min_ratio, max_ratio)):
            return new_struct(
                STEP,
                kind=geometry.RANDOM_RESIZED_CROP,
                height=height,
                width=width,
                min_scale=min_scale,
                max_scale=max_scale,
                min_ratio=min_ratio,
                max_ratio=max_ratio,
            )
        case Resize((height, width)):
            return new_struct(STEP, kind=geometry.RESIZE, height=height, width=width)
        case Resize(side, max_size=max_size):
            kind = geometry.RESIZE_SHORT_SIDE
            return new_struct(STEP, kind=kind, short_side=side, max_size=max_size or 0)
        case CenterCrop((height, width)):
            return new_struct(STEP, kind=geometry.CENTER_CROP, height=height, width=width)
        case RandomHorizontalFlip(p):
            return new_struct(STEP, kind=geometry.FLIP, probability=p)
    raise AssertionError(f"{step!r} has no kernel")


def _table(step: Normalize | None, channels: int) -> torch.Tensor:
    """Each value is computed as torchvision computes it, and then rounded to the dtype."""
    if step is None:
        return torch.from_numpy(np.tile(np.arange(256, dtype=np.uint8), (channels, 1)))
    mean, std = _mean_and_std(step, channels)[..., None]
    levels = np.arange(256, dtype=np.float32) / np.float32(255)
    return torch.from_numpy((levels - mean) / std).to(cast(torch.dtype, getattr(torch, step.dtype)))


def _affine(step: Normalize | None, channels: int) -> torch.Tensor:
    """A factor and an offset per channel."""
    if step is None:
        return torch.from_numpy(np.array([[1] * channels, [0] * channels], np.float32))
    mean, std = _mean_and_std(step, channels)
    return torch.from_numpy(np.array([1 / (255 * std), -mean / std], np.float32))


def _mean_and_std(step: Normalize, channels: int) -> np.ndarray:
    if not {np.size(step.mean), np.size(step.std)} <= {1, channels}:
        raise LoaderError(f"{step!r} does not fit images of {channels} channel(s).")
    return np.array([np.broadcast_to(n, channels) for n in (step.mean, step.std)], np.float32)
