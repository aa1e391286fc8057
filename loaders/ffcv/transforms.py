"""FFCV's transforms. Levels, means and deviations are on the scale of 0 to 255."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from loaders import transforms as T
from loaders.errors import LoaderError, warn
from loaders.ffcv.pipeline import BuiltIn, Context
from loaders.transforms.normalize import FLOAT_DTYPES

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
    """The base of the operations that come before ToTensor."""

    required_batch_type = np.ndarray


class _OnTensors(BuiltIn):
    """The base of the operations that come after ToTensor."""

    required_batch_type = torch.Tensor


def dtype_name(dtype: Any) -> str:
    """The name of a torch or NumPy dtype, such as "float16"."""
    if isinstance(dtype, torch.dtype):
        return str(dtype).removeprefix("torch.")
    return str(np.dtype(dtype).name)


def _dtype_for(batch: Any, dtype: Any) -> Any:
    """The dtype as the batch's library, torch or NumPy, spells it."""
    name = dtype_name(dtype)
    return getattr(torch, name) if isinstance(batch, torch.Tensor) else np.dtype(name)


@dataclass(eq=False)
class RandomHorizontalFlip(_OnArrays):
    """Mirrors each image with the probability `flip_prob`."""

    flip_prob: float = 0.5

    def to_native_transforms(self) -> list[T.Transform]:
        return [T.RandomHorizontalFlip(self.flip_prob)]


@dataclass(eq=False)
class RandomTranslate(_OnArrays):
    """Shifts each image by up to `padding` pixels along each axis, and fills the gap."""

    padding: int
    fill: Any = (0, 0, 0)

    def to_native_transforms(self) -> list[T.Transform]:
        return [T.RandomTranslate(self.padding, np.array(self.fill, int).tolist())]


@dataclass(eq=False)
class Cutout(_OnArrays):
    """Fills a random square of each image with one colour."""

    crop_size: int
    fill: Any = (0, 0, 0)

    def to_native_transforms(self) -> list[T.Transform]:
        return [T.Cutout(self.crop_size, np.array(self.fill, int).tolist())]


@dataclass(eq=False)
class RandomResizedCrop(_OnArrays):
    """Crops a random part of each image, and resizes it to a square."""

    scale: Any
    ratio: Any
    size: int

    def to_native_transforms(self) -> list[T.Transform]:
        return [T.RandomResizedCrop(self.size, self.scale, self.ratio, "area")]


@dataclass(eq=False)
class RandomBrightness(_OnArrays):
    """Scales the brightness by 1 plus or minus up to `magnitude`, with the probability `p`."""

    magnitude: float
    p: float = 0.5

    def to_native_transforms(self) -> list[T.Transform]:
        return [T.ColorJitter(brightness=self.magnitude, p=self.p)]


class RandomContrast(RandomBrightness):
    """Scales the contrast by 1 plus or minus up to `magnitude`, with the probability `p`."""

    def to_native_transforms(self) -> list[T.Transform]:
        return [T.ColorJitter(contrast=self.magnitude, p=self.p)]


class RandomSaturation(RandomBrightness):
    """Scales the saturation by 1 plus or minus up to `magnitude`, with the probability `p`."""

    def to_native_transforms(self) -> list[T.Transform]:
        return [T.ColorJitter(saturation=self.magnitude, p=self.p)]


@dataclass(eq=False)
class NormalizeImage(BuiltIn):
    """Subtracts `mean`, divides by `std`, and converts to the dtype `type`."""

    mean: Any
    std: Any
    type: Any

    def __post_init__(self) -> None:
        if 0 < np.max(np.asarray(self.mean)) <= 1 and np.max(np.asarray(self.std)) <= 1:
            warn(
                f"NormalizeImage takes mean and std on the scale of 0 to 255, but got {self.mean} "
                f"and {self.std}. Multiply both by 255."
            )

    def to_native_normalize(self) -> T.Normalize | None:
        """The native transform that does the same, or None if the result is not of floats."""
        mean, std = (np.asarray(values, float) / 255 for values in (self.mean, self.std))
        dtype = dtype_name(self.type)
        if dtype not in FLOAT_DTYPES:
            return None
        return T.Normalize(mean.tolist(), std.tolist(), dtype=dtype)

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        values = torch.as_tensor(batch)
        is_channels_first = values.shape[-1] != 3  # As it is after ToTorchImage.
        shape = (-1, 1, 1) if is_channels_first else (-1,)
        mean, std = (
            torch.tensor(np.asarray(numbers, np.float32), device=values.device).view(shape)
            for numbers in (self.mean, self.std)
        )
        result = ((values - mean) / std).to(_dtype_for(values, self.type))
        if values is batch or result.dtype == torch.bfloat16:  # NumPy has no bfloat16.
            return result
        return result.numpy()


@dataclass(eq=False)
class ImageMixup(_OnArrays):
    """Blends each image with the one before it in the batch."""

    alpha: float
    same_lambda: bool

    def _mixing_weights(self, context: Context) -> np.ndarray:
        """Each sample's own share of its mix. A batch's images and labels get the same ones."""
        count = len(context.indices)
        generator = np.random.default_rng(context.seed)
        weights = generator.beta(self.alpha, self.alpha, 1 if self.same_lambda else count)
        return np.resize(weights, count).astype(np.float32)

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        own = self._mixing_weights(context).reshape(-1, *[1] * (batch.ndim - 1))
        return (own * batch + (1 - own) * np.roll(batch, 1, 0)).astype(batch.dtype)


class LabelMixup(ImageMixup):
    """Turns each label into a row: itself, the label before it, and ImageMixup's weight."""

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        columns = [batch, np.roll(batch, 1, 0), self._mixing_weights(context)]
        return np.column_stack(columns).astype(np.float32)


@dataclass(eq=False)
class MixupToOneHot(_OnTensors):
    """Turns LabelMixup's rows into a weight for each class."""

    num_classes: int

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        weights = torch.stack([batch[:, 2], 1 - batch[:, 2]], 1)
        labels = batch[:, :2].long()
        return batch.new_zeros(len(batch), self.num_classes).scatter_add_(1, labels, weights)


@dataclass(eq=False)
class Poison(_OnArrays):
    """Blends `mask`, at the opacity `alpha`, into the images with these indices."""

    mask: Any
    alpha: Any
    indices: Any
    clamp: Any = (0, 255)

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        rows = np.isin(context.indices, self.indices)
        opacity = np.asarray(self.alpha)[..., None]
        batch[rows] = np.clip(batch[rows] * (1 - opacity) + self.mask * opacity, *self.clamp)
        return batch


@dataclass(eq=False)
class ReplaceLabel(_OnArrays):
    """Gives the samples with these indices another label."""

    indices: Any
    new_label: int

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        batch[np.isin(context.indices, self.indices)] = self.new_label
        return batch


class ToTensor(BuiltIn):
    """Turns a NumPy batch into a torch tensor."""

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        return torch.as_tensor(batch)


@dataclass(eq=False)
class ToDevice(_OnTensors):
    """Moves a batch to a device."""

    device: Any
    non_blocking: bool = True

    def __post_init__(self) -> None:
        try:
            if type(self.device) is not int:
                torch.device(self.device)
        except (RuntimeError, TypeError) as error:
            raise LoaderError(f"ToDevice takes a torch device, not {self.device!r}.") from error

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        # A copy to the host must block, or it could be read before it has arrived.
        return batch.to(self.device, non_blocking=self.non_blocking and batch.is_cpu)


@dataclass(eq=False)
class ToTorchImage(_OnTensors):
    """Reorders the axes of images to (batch, channels, height, width)."""

    channels_last: bool = True
    convert_back_int16: bool = True

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        if batch.dtype == torch.int16 and self.convert_back_int16:
            batch = batch.view(torch.float16)
        batch = batch.permute(0, 3, 1, 2)
        return batch if self.channels_last else batch.contiguous()


@dataclass(eq=False)
class Convert(BuiltIn):
    """Converts a batch's values to another dtype."""

    target_dtype: Any

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        dtype = _dtype_for(batch, self.target_dtype)
        return batch.to(dtype) if isinstance(batch, torch.Tensor) else batch.astype(dtype)


class View(Convert):
    """Reads a batch's bytes as another dtype."""

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        return batch.view(_dtype_for(batch, self.target_dtype))


class Squeeze(_OnTensors):
    """Removes the axes `dims` of size 1, or all such axes but the batch's."""

    def __init__(self, *dims: int) -> None:
        self.dims = dims

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        return batch.squeeze(self.dims or tuple(range(1, batch.ndim)))


@dataclass(eq=False)
class ModuleWrapper(_OnTensors):
    """Calls a torch module on each batch."""

    module: Any

    def __post_init__(self) -> None:
        if not callable(self.module):
            raise LoaderError(f"ModuleWrapper takes a torch module, not {self.module!r:.60}.")

    def apply_to_batch(self, batch: Any, context: Context) -> Any:
        return self.module(batch)
