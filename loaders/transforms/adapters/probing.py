"""Trying a Python function on noise, to learn what it gives."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.transforms.steps import PIL, PREVIOUS, TENSOR


def noise(height: int, width: int, channels: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)


def pixels_of(value: Any) -> np.ndarray | None:
    """As uint8 (height, width, channels), if it is such an image in any form."""
    if isinstance(value, Image.Image):
        return formats.to_array(value) if value.mode in formats.MODES.values() else None
    if isinstance(value, torch.Tensor) and value.dtype == torch.uint8 and value.ndim == 3:
        value = value.permute(1, 2, 0).numpy()
    if not (isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim in (2, 3)):
        return None
    return np.atleast_3d(value) if np.atleast_3d(value).shape[2] in formats.MODES else None


def in_form(value: Any, form: str) -> Any:
    if form == PREVIOUS or (form == PIL and isinstance(value, Image.Image)):
        return value
    if (pixels := pixels_of(value)) is None:
        raise LoaderError(f"it takes a uint8 image, and the step before gave {described(value)}")
    if form == PIL:
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return (
        torch.from_numpy(np.ascontiguousarray(pixels)).permute(2, 0, 1)
        if form == TENSOR
        else pixels
    )


def described(value: Any) -> str:
    is_array = hasattr(value, "dtype") and hasattr(value, "shape")
    return f"{value.dtype} {tuple(value.shape)}" if is_array else f"a {type(value).__name__}"


@contextlib.contextmanager
def preserving_global_rng() -> Iterator[list[bool]]:
    """Leaves torch's, NumPy's and Python's as they were. The list then says if each was used."""
    used: list[bool] = []
    of_torch, of_numpy, of_python = torch.get_rng_state(), np.random.get_state(), random.getstate()
    try:
        yield used
    finally:
        used.append(not torch.equal(of_torch, torch.get_rng_state()))
        used.append(not all(map(np.array_equal, of_numpy, np.random.get_state())))
        used.append(of_python != random.getstate())
        torch.set_rng_state(of_torch)
        np.random.set_state(of_numpy)
        random.setstate(of_python)
