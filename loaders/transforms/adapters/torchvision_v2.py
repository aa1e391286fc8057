"""Calling a transform of torchvision's v2 on an image, its masks and its boxes together."""

from typing import Any

import numpy as np
import torch

from loaders.errors import LoaderError
from loaders.transforms.forms import Annotations, as_mask, is_boxes


def as_image(pixels: torch.Tensor) -> torch.Tensor:
    """Marks a tensor as an image, as ToImage does. A dict of fills or dtypes goes by that."""
    from torchvision import tv_tensors  # Whoever has such a transform has imported it already.

    return tv_tensors.Image(pixels)  # type: ignore[no-any-return]


def call_with_annotations(transform: Any, image: Any, annotations: Annotations) -> Any:
    """Returns the new image, and replaces each of the annotations by its new value.

    The target is a dict with the usual keys: "masks", "boxes", and "labels" for further columns.
    """
    from torchvision import tv_tensors
    from torchvision.transforms.v2.functional import get_size

    target: dict[str, Any] = {}
    suffixes = {}
    for n, (name, value) in enumerate(annotations.items()):
        is_second = ("boxes" if is_boxes(value) else "masks") in target
        suffixes[name] = suffix = f"_{n}" if is_second else ""
        if is_boxes(value):
            target[f"boxes{suffix}"] = tv_tensors.BoundingBoxes(
                value[:, :4], format="XYXY", canvas_size=tuple(get_size(image))
            )
            target[f"labels{suffix}"] = torch.from_numpy(value[:, 4:]).squeeze(1)
        else:  # torch can do little with uint16.
            usable = value.astype(np.int32) if value.dtype == np.uint16 else value
            target[f"masks{suffix}"] = tv_tensors.Mask(usable)
    image, target = transform(image, target)
    for name, value in annotations.items():
        if is_boxes(value):
            annotations[name] = _rows(target, suffixes[name], value.shape[1])
        else:
            annotations[name] = as_mask(target[f"masks{suffixes[name]}"], value.dtype)
    return image


def _rows(target: dict[str, Any], suffix: str, columns: int) -> np.ndarray:
    """A target's boxes with their labels attached again."""
    boxes, labels = target[f"boxes{suffix}"], target[f"labels{suffix}"]
    if boxes.format.name != "XYXY":
        raise LoaderError(f"a batch has its boxes as XYXY, so convert to {boxes.format.name} later")
    if columns > 4 and len(labels) != len(boxes):
        raise LoaderError('it changed the number of boxes, and not that of target["labels"]')
    rest = labels.reshape(len(boxes), columns - 4)
    return np.hstack([np.asarray(boxes), np.asarray(rest)], dtype=np.float32)
