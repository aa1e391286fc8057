"""The Python functions of a field that is no image, such as a tokeniser for captions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from loaders.errors import LoaderError
from loaders.transforms import forms
from loaders.transforms.base import Transform
from loaders.transforms.function import Function, name_of
from loaders.transforms.kernels.rng import derive_key


class FieldFunctions:
    """Runs a field's chain on one decoded value at a time."""

    def __init__(self, name: str, chain: Sequence[Transform]) -> None:
        self.functions = [_checked(name, transform) for transform in chain]

    def apply(self, value: Any, epoch_key: int, draw_number: int) -> Any:
        """Transforms a sample's value. A function's `rng` is the one that an image's would get."""
        for stream, function in enumerate(self.functions):
            assert function.function
            keywords = {}
            if function.takes_rng:
                with np.errstate(over="ignore"):
                    key = int(derive_key(epoch_key, draw_number))
                keywords["rng"] = np.random.default_rng([key, stream])
            try:
                if function.takes == forms.TENSOR and isinstance(value, np.ndarray):
                    value = torch.from_numpy(value.copy())
                value = function.function(value, **keywords)
            except Exception as error:
                raise LoaderError(f"the transform {function.label} raised {error!r}") from error
        return value


def _checked(name: str, transform: Transform) -> Function:
    if not isinstance(transform, Function) or transform.takes in (forms.PIL, forms.ALBUMENTATIONS):
        raise LoaderError(
            f"The field {name!r} is no image, so it cannot take {name_of(transform)}. Give it a "
            "function of one sample's value, which may call any library."
        )
    if transform.function is None:
        raise LoaderError(
            f"The transforms include the Python function {transform.label}, and a file can hold "
            f"only its name. Pass it again, as in functions=[{transform.label}]."
        )
    return transform
