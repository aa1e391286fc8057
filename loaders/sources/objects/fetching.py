"""Taking items from a user's dataset, which was written for a DataLoader's processes.

Such a dataset may seed a global generator, seek in a shared file, or fill the same buffer for every
item. So its items are fetched one at a time, and copied before other threads encode them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from loaders.imaging import formats

_IN_MEMORY = (np.ndarray, torch.Tensor, TensorDataset)
"""Types that any thread can index. A list is not one: its PIL images may share a file."""
_FIXED_TRANSFORMS = {
    *("Resize", "CenterCrop", "Pad", "Grayscale", "RGB"),
    *("PILToTensor", "ToImage", "ToTensor", "ToDtype", "Normalize"),
}
"""The transforms of torchvision that neither draw random numbers nor call the user's code."""


def is_thread_safe(dataset: Any) -> bool:
    """Says whether threads may fetch items at once: the dataset says so, or is of a known kind."""
    declared = getattr(dataset, "thread_safe", None)
    if isinstance(declared, bool):
        return declared
    # The method's owner decides, since a subclass that overrides it may do anything.
    fetch = getattr(type(dataset), "__getitem__", None)
    module = getattr(fetch, "__module__", "")
    if fetch is Subset.__getitem__:
        return is_thread_safe(dataset.dataset)
    if fetch is ConcatDataset.__getitem__:
        return all(map(is_thread_safe, dataset.datasets))
    if module == "torchvision.datasets.folder":
        return _is_plain_torchvision(dataset)
    if module.startswith("torchvision.datasets."):
        # A subclass may override a method that these call, and FakeData seeds torch.
        is_unchanged = _is_from_torchvision(type(dataset)) and not module.endswith("fakedata")
        return is_unchanged and _is_plain_torchvision(dataset)
    if type(dataset).__module__ == "datasets.arrow_dataset":  # Hugging Face's.
        return bool(dataset.format["type"] != "custom")  # That is the user's own transform.
    return module == "loaders.dataset" or type(dataset) in _IN_MEMORY


def _is_plain_torchvision(dataset: Any) -> bool:
    """Says whether a torchvision dataset runs none of the user's code and draws nothing."""
    loader = getattr(dataset, "loader", None)
    if loader is not None and not _is_from_torchvision(loader):
        return False
    transforms = [getattr(dataset, name, None) for name in ("transform", "target_transform")]
    # torchvision wraps those two as `transforms`, unless the user gave a joint one.
    joint = getattr(dataset, "transforms", None)
    if type(joint).__name__ != "StandardTransform":
        transforms.append(joint)
    return all(map(_is_fixed_transform, transforms))


def _is_fixed_transform(transform: Any) -> bool:
    if transform is None:
        return True
    if not _is_from_torchvision(type(transform)):
        return False
    if type(transform).__name__ == "Compose":
        return all(map(_is_fixed_transform, transform.transforms))
    return type(transform).__name__ in _FIXED_TRANSFORMS


def _is_from_torchvision(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith("torchvision.")


def snapshot(value: Any) -> Any:
    """Copies an item, so that it shares no memory and no open file with the dataset."""
    if isinstance(value, Image.Image):
        with formats.reporting_bad_images():
            copy = formats.as_pil_image(value).copy()  # Pillow reads an opened file only now.
        copy.format = value.format
        return copy
    if isinstance(value, np.ndarray):
        return np.array(value)
    if isinstance(value, torch.Tensor):
        return value.clone()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping):
        return {key: snapshot(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(snapshot, value))
    if isinstance(value, list):
        return list(map(snapshot, value))
    return value


def is_same_value(left: Any, right: Any) -> bool:
    """Says whether two values of a field would be stored alike."""
    if isinstance(left, torch.Tensor) and isinstance(right, torch.Tensor):
        if left.shape != right.shape or left.dtype != right.dtype:
            return False
        both_nan = left.isnan() & right.isnan()
        return bool(((left == right) | both_nan).all())
    if isinstance(left, Image.Image | np.ndarray):
        left = np.asarray(left)
        right = np.asarray(right)
        if left.dtype != object:
            return bool(left.shape == right.shape and left.tobytes() == right.tobytes())
    return repr(left) == repr(right)
