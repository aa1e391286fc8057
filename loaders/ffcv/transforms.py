"""FFCV's transforms. Levels, means and deviations are on the scale of 0 to 255."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from loaders import transforms as T
from loaders.errors import LoaderError, warn
from loaders.ffcv.pipeline import BuiltIn, Context
from loaders.transforms.steps import FLOAT_DTYPES

__all__ = [
    "Convert",
    "Cutout",
    "ImageMixup",
    "LabelMixup",
    "MixupToOneHot",
    "ModuleWrapper",
    "NormalizeImage",
    "Poison",
    "RandomBrightness",
    "RandomContrast",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomSaturation",
    "RandomTranslate",
    "ReplaceLabel",
    "Squeeze",
    "ToDevice",
    "ToTensor",
    "ToTorchImage",
    "View",
]


class _OnArrays(BuiltIn):
    _takes = np.ndarray


class _OnTensors(BuiltIn):
    _takes = torch.Tensor


def _dtype_name(dtype: Any) -> str:
    return (
        str(dtype).removeprefix("torch.")
        if isinstance(dtype, torch.dtype)
        else np.dtype(dtype).name
    )


def _like(batch: Any, dtype: Any) -> Any:
    """The dtype as the batch's library spells it."""
    return (
        getattr(torch, _dtype_name(dtype))
        if isinstance(batch, torch.Tensor)
        else np.dtype(_dtype_name(dtype))
    )


@dataclass(eq=False)
class RandomHorizontalFlip(_OnArrays):
    flip_prob: float = 0.5

    def _steps(self) -> list[T.Transform]:
        return [T.RandomHorizontalFlip(self.flip_prob)]


@dataclass(eq=False)
class RandomTranslate(_OnArrays):
    padding: int
    fill: Any = (0, 0, 0)

    def _steps(self) -> list[T.Transform]:
        return [T.RandomTranslate(self.padding, np.array(self.fill, int).tolist())]


@dataclass(eq=False)
class Cutout(_OnArrays):
    crop_size: int
    fill: Any = (0, 0, 0)

    def _steps(self) -> list[T.Transform]:
        return [T.Cutout(self.crop_size, np.array(self.fill, int).tolist())]


@dataclass(eq=False)
class RandomResizedCrop(_OnArrays):
    scale: Any
    ratio: Any
    size: int

    def _steps(self) -> list[T.Transform]:
        return [T.RandomResizedCrop(self.size, self.scale, self.ratio, "area")]


@dataclass(eq=False)
class RandomBrightness(_OnArrays):
    magnitude: float
    p: float = 0.5

    def _steps(self) -> list[T.Transform]:
        return [T.ColorJitter(brightness=self.magnitude, p=self.p)]


class RandomContrast(RandomBrightness):
    def _steps(self) -> list[T.Transform]:
        return [T.ColorJitter(contrast=self.magnitude, p=self.p)]


class RandomSaturation(RandomBrightness):
    def _steps(self) -> list[T.Transform]:
        return [T.ColorJitter(saturation=self.magnitude, p=self.p)]


@dataclass(eq=False)
class NormalizeImage(BuiltIn):
    mean: Any
    std: Any
    type: Any

    def __post_init__(self) -> None:
        if 0 < np.max(np.asarray(self.mean)) <= 1 and np.max(np.asarray(self.std)) <= 1:
            warn(
                f"NormalizeImage takes mean and std on the scale of 0 to 255, and got {self.mean} "
                f"and {self.std}."
            )

    def _fused(self) -> T.Normalize | None:
        mean, std = (np.asarray(values, float) / 255 for values in (self.mean, self.std))
        return (
            T.Normalize(mean.tolist(), std.tolist(), dtype=_dtype_name(self.type))
            if _dtype_name(self.type) in FLOAT_DTYPES
            else None
        )

    def _run(self, batch: Any, context: Context) -> Any:
        values = torch.as_tensor(batch)
        is_turned = values.shape[-1] != 3  # By ToTorchImage.
        mean, std = (
            torch.tensor(np.asarray(n, np.float32), device=values.device).view(
                -1, *[1, 1] * is_turned
            )
            for n in (self.mean, self.std)
        )
        result = ((values - mean) / std).to(_like(values, self.type))
        return result if values is batch or result.dtype == torch.bfloat16 else result.numpy()


@dataclass(eq=False)
class ImageMixup(_OnArrays):
    alpha: float
    same_lambda: bool

    def _weights(self, context: Context) -> np.ndarray:
        """Images and labels get the same ones."""
        count = len(context.indices)
        weights = np.random.default_rng(context.seed).beta(
            self.alpha, self.alpha, 1 if self.same_lambda else count
        )
        return np.resize(weights, count).astype(np.float32)

    def _run(self, batch: Any, context: Context) -> Any:
        own = self._weights(context).reshape(-1, *[1] * (batch.ndim - 1))
        return (own * batch + (1 - own) * np.roll(batch, 1, 0)).astype(batch.dtype)


class LabelMixup(ImageMixup):
    def _run(self, batch: Any, context: Context) -> Any:
        return np.column_stack([batch, np.roll(batch, 1, 0), self._weights(context)]).astype(
            np.float32
        )


@dataclass(eq=False)
class MixupToOneHot(_OnTensors):
    num_classes: int

    def _run(self, batch: Any, context: Context) -> Any:
        weights = torch.stack([batch[:, 2], 1 - batch[:, 2]], 1)
        return batch.new_zeros(len(batch), self.num_classes).scatter_add_(
            1, batch[:, :2].long(), weights
        )


@dataclass(eq=False)
class Poison(_OnArrays):
    mask: Any
    alpha: Any
    indices: Any
    clamp: Any = (0, 255)

    def _run(self, batch: Any, context: Context) -> Any:
        rows, opacity = np.isin(context.indices, self.indices), np.asarray(self.alpha)[..., None]
        batch[rows] = np.clip(batch[rows] * (1 - opacity) + self.mask * opacity, *self.clamp)
        return batch


@dataclass(eq=False)
class ReplaceLabel(_OnArrays):
    indices: Any
    new_label: int

    def _run(self, batch: Any, context: Context) -> Any:
        batch[np.isin(context.indices, self.indices)] = self.new_label
        return batch


class ToTensor(BuiltIn):
    def _run(self, batch: Any, context: Context) -> Any:
        return torch.as_tensor(batch)


@dataclass(eq=False)
class ToDevice(_OnTensors):
    device: Any
    non_blocking: bool = True

    def __post_init__(self) -> None:
        try:
            if type(self.device) is not int:
                torch.device(self.device)
        except (RuntimeError, TypeError) as error:
            raise LoaderError(f"ToDevice takes a torch device, not {self.device!r}.") from error

    def _run(self, batch: Any, context: Context) -> Any:
        # Without waiting, a copy to the host would not be there yet.
        return batch.to(self.device, non_blocking=self.non_blocking and batch.is_cpu)


@dataclass(eq=False)
class ToTorchImage(_OnTensors):
    channels_last: bool = True
    convert_back_int16: bool = True

    def _run(self, batch: Any, context: Context) -> Any:
        batch = (
            batch.view(torch.float16)
            if batch.dtype == torch.int16 and self.convert_back_int16
            else batch
        )
        return (
            batch.permute(0, 3, 1, 2)
            if self.channels_last
            else batch.permute(0, 3, 1, 2).contiguous()
        )


@dataclass(eq=False)
class Convert(BuiltIn):
    target_dtype: Any

    def _run(self, batch: Any, context: Context) -> Any:
        dtype = _like(batch, self.target_dtype)
        return batch.to(dtype) if isinstance(batch, torch.Tensor) else batch.astype(dtype)


class View(Convert):
    def _run(self, batch: Any, context: Context) -> Any:
        return batch.view(_like(batch, self.target_dtype))


class Squeeze(_OnTensors):
    def __init__(self, *dims: int) -> None:
        self.dims = dims

    def _run(self, batch: Any, context: Context) -> Any:
        return batch.squeeze(self.dims or tuple(range(1, batch.ndim)))


@dataclass(eq=False)
class ModuleWrapper(_OnTensors):
    module: Any

    def __post_init__(self) -> None:
        if not callable(self.module):
            raise LoaderError(f"ModuleWrapper takes a torch module, not {self.module!r:.60}.")

    def _run(self, batch: Any, context: Context) -> Any:
        return self.module(batch)
