"""Trying a Python function on noise, and converting images between the forms that it may use."""

import contextlib
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders import fields
from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.transforms.forms import PIL, PREVIOUS, TENSOR, Annotations


def noise(height: int, width: int, channels: int) -> np.ndarray:
    """An image of random levels, which is the same each time."""
    return np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)


def example_annotations(
    annotations: Mapping[str, fields.Annotation], height: int, width: int
) -> Annotations:
    """A value for each of these fields, with one object in the middle of an image of this size."""
    examples: Annotations = {}
    for name, field in annotations.items():
        if isinstance(field, fields.Boxes):
            examples[name] = np.zeros((1, field.columns), np.float32)
            examples[name][0, :4] = np.outer((1 / 4, 3 / 4), (width, height)).ravel()
        elif isinstance(field, fields.Mask):
            examples[name] = np.zeros((height, width), field.dtype)
            examples[name][height // 4 : height - height // 4, width // 4 : width - width // 4] = 1
    return examples


def another_size(height: int, width: int) -> tuple[int, int]:
    """A larger size of another shape, to see whether a function's result depends on the size."""
    return height + 17, width + 40


def pixels_of(value: Any) -> np.ndarray | None:
    """A uint8 image in any form as a (height, width, channels) array. Anything else gives None."""
    if isinstance(value, Image.Image):
        return formats.to_array(value) if value.mode in formats.MODES.values() else None
    if isinstance(value, torch.Tensor) and value.dtype == torch.uint8 and value.ndim == 3:
        value = value.permute(1, 2, 0).numpy()
    if not (isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim in (2, 3)):
        return None
    pixels = np.atleast_3d(value)
    return pixels if pixels.shape[2] in formats.MODES else None


def in_form(value: Any, form: str) -> Any:
    """Converts a uint8 image to the form that a function takes."""
    if form == PREVIOUS or (form == PIL and isinstance(value, Image.Image)):
        return value
    pixels = pixels_of(value)
    if pixels is None:
        raise LoaderError(
            f"it takes a uint8 image, but the transform before it returned {describe(value)}"
        )
    if form == PIL:
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if form == TENSOR:
        return torch.from_numpy(np.ascontiguousarray(pixels)).permute(2, 0, 1)
    return pixels


def describe(value: Any) -> str:
    """Words for what a function returned: its dtype and shape, or else its class."""
    is_array = hasattr(value, "dtype") and hasattr(value, "shape")
    return f"{value.dtype} {tuple(value.shape)}" if is_array else f"a {type(value).__name__}"


@contextlib.contextmanager
def preserving_global_rng() -> Iterator[list[bool]]:
    """Leaves the global generators of torch, NumPy and Python as they were.

    Afterwards, the list that it yields says whether each was used.
    """
    used: list[bool] = []
    torch_state = torch.get_rng_state()
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    try:
        yield used
    finally:
        used.append(not torch.equal(torch_state, torch.get_rng_state()))
        used.append(not all(map(np.array_equal, numpy_state, np.random.get_state())))
        used.append(python_state != random.getstate())
        torch.set_rng_state(torch_state)
        np.random.set_state(numpy_state)
        random.setstate(python_state)
