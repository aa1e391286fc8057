"""The forms in which a Python function, or another library's transform, can take an image."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from loaders.errors import LoaderError

ARRAY = "array"
"""A uint8 array of (height, width, channels)."""
PIL = "pil"
TENSOR = "tensor"
"""A uint8 tensor of (channels, height, width)."""
FLOATS = "floats"
"""Such a tensor, scaled to floats from 0 to 1. Only translations meet this form."""
PREVIOUS = "previous"
"""Whatever the function before it returned."""
ALBUMENTATIONS = "albumentations"
"""An array, as the keyword `image`."""

Annotations = dict[str, np.ndarray]
"""A sample's masks and boxes, by their fields' names."""


def is_boxes(annotation: np.ndarray) -> bool:
    """Whether an annotation is rows of boxes. A mask has whole numbers."""
    return annotation.dtype.kind == "f"


def as_mask(result: Any, dtype: np.dtype) -> np.ndarray:
    """What a Python transform made of a mask, in the stored dtype, which must hold it."""
    given = np.asarray(result)
    mask = given.astype(dtype)
    if given.dtype != dtype and not np.array_equal(mask, given):
        raise LoaderError(
            f"it gave a mask values that its {dtype} cannot hold. To compute such values, give the "
            "mask's field a function of its own"
        )
    return mask


def entry_for_image(by_class: Mapping[Any, Any], form: str) -> Any:
    """The entry for an image in this form, in one of the dicts by class that torchvision takes."""
    wanted = ["PIL.Image"] if form == PIL else ["torchvision.Image", "torch.Tensor"]
    return _entry(by_class, wanted)


def entry_for_mask(by_class: Mapping[Any, Any]) -> Any:
    """The entry for a mask in such a dict."""
    return _entry(by_class, ["torchvision.Mask"])


def _entry(by_class: Mapping[Any, Any], wanted: list[str]) -> Any:
    """The first entry that the dict has of these, or else that for "others", or else None."""
    by_name = {
        f"{kind.__module__.partition('.')[0]}.{kind.__name__}": entry
        for kind, entry in by_class.items()
        if isinstance(kind, type)
    }
    return next((by_name[name] for name in wanted if name in by_name), by_class.get("others"))
