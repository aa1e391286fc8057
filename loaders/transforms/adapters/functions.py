"""Running some Python functions one after another, and checking what they return."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from loaders.errors import LoaderError
from loaders.imaging import formats
from loaders.transforms.adapters import libraries, probing, torchvision_v2
from loaders.transforms.adapters.albumentations import SeededPipeline
from loaders.transforms.forms import ALBUMENTATIONS, TENSOR, Annotations
from loaders.transforms.function import Function

_SEEDS_PER_STREAM = 1 << 16
"""Each part of an albumentations pipeline takes a seed of its own."""


class Finished(NamedTuple):
    """The shape and dtype of a result that is no longer a uint8 image.

    Such a result goes into the batch as it is.
    """

    shape: tuple[int, ...]
    dtype: torch.dtype


class FunctionChain:
    """Python functions that follow one another in a list of transforms, given by their streams."""

    def __init__(self, functions: Mapping[int, Function]) -> None:
        self.functions = list(functions.values())
        for function in self.functions:
            if function.function is None:
                raise LoaderError(
                    f"The transforms include the Python function {function.label}, and a file can "
                    f"hold only its name. Pass it again, as in functions=[{function.label}]."
                )
        self.unrepeatable: set[str] = set()
        """The labels of those that were seen to draw from a global generator."""
        self._streams = list(functions)
        self._callables: list[Any] = [
            SeededPipeline(f.function) if f.takes == ALBUMENTATIONS else f.function
            for f in self.functions
        ]
        self._is_v2 = [libraries.is_v2(f.function) for f in self.functions]
        self.is_joint = [f.moves_pixels and bool(f.followed_by) for f in self.functions]
        """For each function, whether it is given the masks and boxes too."""
        self._spent_s = [0.0] * len(self.functions)
        self._calls = 0
        self._first_result: Finished | int | None = None
        """What every result must match: see `_signature_of`."""

    def run(self, value: Any, key: int, annotations: Annotations) -> np.ndarray | torch.Tensor:
        """Runs all of the functions on a sample, and checks their result against the first."""
        for n in range(len(self.functions)):
            start_s = time.perf_counter()
            value = self.call(n, value, key, annotations)
            self._spent_s[n] += time.perf_counter() - start_s
        self._calls += 1
        result = self._as_pixels_or_tensor(value)
        if _signature_of(result) != self._first_result:
            raise self._changed_result_error(result)
        return result

    def call(self, n: int, value: Any, key: int, annotations: Annotations | None = None) -> Any:
        """Runs the nth function alone. If it moves the annotations, it replaces them there."""
        function = self.functions[n]
        stream = self._streams[n]
        moved = annotations if annotations and self.is_joint[n] else {}
        try:
            value = probing.in_form(value, function.takes)
            if function.takes == ALBUMENTATIONS:
                return self._callables[n](value, key + stream * _SEEDS_PER_STREAM, moved)
            if function.takes == TENSOR and self._is_v2[n]:
                value = torchvision_v2.as_image(value)
            if moved:
                return torchvision_v2.call_with_annotations(self._callables[n], value, moved)
            if function.takes_rng:
                return self._callables[n](value, rng=np.random.default_rng([key, stream]))
            return self._callables[n](value)
        except Exception as error:
            raise LoaderError(f"the transform {function.label} raised {error!r}") from error

    def probe(self, value: Any, annotations: Annotations) -> tuple[int, ...] | Finished:
        """Tries the functions on an image, and gives the result's height, width and channels.

        A result that is no uint8 image gives `Finished`. The first probe sets what they must
        return for every sample.
        """
        for n, function in enumerate(self.functions):
            if self._calls:  # Winding the generators back would make the workers repeat draws.
                value = self.call(n, value, 0, annotations)
                continue
            with probing.preserving_global_rng() as used:
                value = self.call(n, value, 0, annotations)
            if any(used):
                self.unrepeatable.add(function.label)
        result = self._as_pixels_or_tensor(value)
        signature = _signature_of(result)
        if self._first_result is None:
            self._first_result = signature
        return signature if isinstance(signature, Finished) else result.shape

    def spent_s(self) -> list[tuple[str, float]]:
        """Each function's label with all the time that it has taken, once they have run."""
        timed = zip(self.functions, self._spent_s, strict=True)
        return [(function.label, spent_s) for function, spent_s in timed if self._calls]

    def _as_pixels_or_tensor(self, value: Any) -> np.ndarray | torch.Tensor:
        """The last function's result as a uint8 image's array, or else as a plain tensor."""
        pixels = probing.pixels_of(value)
        if pixels is not None:
            formats.check_pixel_count(*pixels.shape[:2])
            return pixels
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            has_channels_last = value.ndim == 3 and value.shape[2] in formats.MODES
            value = torch.from_numpy(value.copy())
            if has_channels_last:
                value = value.permute(2, 0, 1)
        if not (isinstance(value, torch.Tensor) and value.numel()):
            raise LoaderError(
                f"the transform {self.functions[-1].label} must give an image or one tensor, not "
                f"{probing.describe(value)}. For several images of a sample, use Views"
            )
        return value.detach().as_subclass(torch.Tensor)

    def _changed_result_error(self, result: np.ndarray | torch.Tensor) -> LoaderError:
        if isinstance(self._first_result, Finished):
            first = probing.describe(self._first_result)
            rule = "shape and dtype"
        else:
            first = f"uint8 with {self._first_result} channel(s)"
            rule = "channels and dtype"
        return LoaderError(
            f"the transform {self.functions[-1].label} returned {probing.describe(result)}, but "
            f"returned {first} when it was first tried. Its output's {rule} must not change"
        )


def _signature_of(result: np.ndarray | torch.Tensor) -> Finished | int:
    """What must be the same in every result: an image's channels, or a tensor's shape and dtype."""
    if isinstance(result, torch.Tensor):
        return Finished(tuple(result.shape), result.dtype)
    return int(result.shape[2])
