"""The transform that changes masks alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from loaders.errors import LoaderError, check_choice
from loaders.transforms.base import Transform

_DTYPES = ("int16", "int32", "int64", "float16", "bfloat16", "float32", "float64", "bool")


@dataclass(frozen=True)
class MaskDtype(Transform):
    """Gives the image's masks another dtype. It runs after Normalize, on the batch's device."""

    dtype: Any = "int64"
    """A torch dtype, or its name."""

    is_random = False
    moves_pixels = False
    resizes = False
    fixes_size = False
    is_measured_in_pixels = False

    def __post_init__(self) -> None:
        dtype = str(self.dtype).removeprefix("torch.")
        check_choice(self._label("dtype"), dtype, _DTYPES)
        self._set(dtype=dtype)

    def apply(self, masks: Any) -> Any:
        """Converts a tensor of masks, or a list of them."""
        if isinstance(masks, list):
            return [self.apply(mask) for mask in masks]
        if isinstance(masks, np.ndarray):  # What a mask's function gives, on its way to collate_fn.
            masks = torch.from_numpy(masks.copy())
        if not isinstance(masks, torch.Tensor):
            raise LoaderError(
                f"MaskDtype takes masks, but a mask's function gave a {type(masks).__name__}. Set "
                "the dtype in that function instead."
            )
        return masks.to(getattr(torch, self.dtype))

    def to_torchvision(self, v2: Any) -> list[Callable[..., Any]]:
        return []  # The baseline has no masks.
