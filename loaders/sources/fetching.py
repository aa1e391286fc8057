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
"""A list is not among them, since its PIL images may be one object, or read from one archive."""
_FIXED_TRANSFORMS = {
    *("Resize", "CenterCrop", "Pad", "Grayscale", "RGB"),
    *("PILToTensor", "ToImage", "ToTensor", "ToDtype", "Normalize"),
}
"""Those of torchvision that neither draw random numbers nor call the user's code."""


def is_thread_safe(dataset: Any) -> bool:
    """Whether several threads may fetch items at once: it says so, or is of a known kind."""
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
    loader = getattr(dataset, "loader", None)
    if loader is not None and not _is_from_torchvision(loader):
        return False
    steps = [getattr(dataset, name, None) for name in ("transform", "target_transform")]
    # torchvision wraps those two as `transforms`, unless the user gave a joint one.
    if type(joint := getattr(dataset, "transforms", None)).__name__ != "StandardTransform":
        steps.append(joint)
    return all(map(_is_fixed_transform, steps))


def _is_fixed_transform(step: Any) -> bool:
    if step is None or not _is_from_torchvision(type(step)):
        return step is None
    if type(step).__name__ == "Compose":
        return all(map(_is_fixed_transform, step.transforms))
    return type(step).__name__ in _FIXED_TRANSFORMS


def _is_from_torchvision(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith("torchvision.")


def snapshot(value: Any) -> Any:
    """A copy of an item that shares no memory and no open file with the dataset."""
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
    return list(map(snapshot, value)) if isinstance(value, list) else value


def is_same_value(left: Any, right: Any) -> bool:
    """Whether two values of a field would be stored alike."""
    if isinstance(left, torch.Tensor) and isinstance(right, torch.Tensor):
        is_alike = (left.shape, left.dtype) == (right.shape, right.dtype)
        return is_alike and bool(((left == right) | (left.isnan() & right.isnan())).all())
    if isinstance(left, Image.Image | np.ndarray):
        left, right = np.asarray(left), np.asarray(right)
        if left.dtype != object:
            return bool(left.shape == right.shape and left.tobytes() == right.tobytes())
    return repr(left) == repr(right)
