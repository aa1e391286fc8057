"""Checking that a mask or boxes can move exactly as their image does."""

import contextlib
from typing import Any

import numpy as np
import torch
from PIL import Image

from loaders import fields
from loaders.errors import LoaderError, warn
from loaders.transforms.adapters import probing
from loaders.transforms.adapters.albumentations import PIXEL_CORNERS, box_params_of
from loaders.transforms.adapters.behaviour import planes_of
from loaders.transforms.adapters.functions import FunctionChain
from loaders.transforms.choosing import Choosing
from loaders.transforms.compiler.chains import every_transform
from loaders.transforms.compiler.steps import TriedCall
from loaders.transforms.compiler.views import NumberedTransforms
from loaders.transforms.forms import ALBUMENTATIONS, PIL, PREVIOUS, TENSOR
from loaders.transforms.function import Function, name_of

_MARKED_TRIES = 12
"""A flip that acts half of the time gets through these once in 4,000 loaders."""
_MIN_MARKED_SIDE = 16
_KEY_SPACING = 1 << 20


def check_can_follow(name: str, field: fields.Annotation, transforms: NumberedTransforms) -> None:
    """Refuses a transform that may move pixels, and cannot move this field too."""
    for transform in every_transform([transform for _, transform in transforms]):
        if isinstance(transform, Choosing) or not transform.moves_pixels:
            continue
        is_albumentations = isinstance(transform, Function) and transform.takes == ALBUMENTATIONS
        if not isinstance(field, transform.followed_by):
            cure = " Put it in a Compose that has bbox_params." if is_albumentations else ""
            raise LoaderError(
                f"The field {name!r} cannot follow {name_of(transform)}, which may move pixels."
                + cure
            )
        params = box_params_of(getattr(transform, "function", None))
        if isinstance(field, fields.Boxes) and params and params.format != PIXEL_CORNERS:
            warn(
                f"bbox_params has the format {params.format!r}, but {name!r} stays as left, top, "
                f"right and bottom in pixels. With format={PIXEL_CORNERS!r} there is no warning."
            )


def check_stays_in_place(annotations: dict[str, fields.Annotation], call: TriedCall) -> None:
    """Tries those of a call's functions that get the image alone, to see that they move nothing.

    One that changes the size is refused. One that only seems to move pixels gets a warning.
    """
    chain = call.caller.chain
    name = next(iter(annotations))
    value: Any = probing.noise(*call.input_size, call.caller.channels)
    examples = probing.example_annotations(annotations, *call.input_size)
    size: Any = call.input_size
    with probing.preserving_global_rng():
        for n, function in enumerate(chain.functions):
            moves = not chain.is_joint[n] and _is_seen_to_move_pixels(chain, n, value)
            value = chain.call(n, value, 0, examples)
            if chain.is_joint[n]:
                size = _size_of(value)
            elif _size_of(value) not in (size, None):
                if not _is_passed_to_plain_function(chain, n):
                    raise LoaderError(
                        f"The field {name!r} cannot follow {function.label}, which changes the "
                        "image's size."
                    )
                moves = True  # The next one may restore the size, but not what was cut off.
            if moves:
                warn(
                    f"The transform {function.label} moves pixels, and {name!r} does not move with "
                    "them. Use a transform of loaders, torchvision's v2 or albumentations for that."
                )


def _size_of(value: Any) -> tuple[int, ...] | None:
    """An image's height and width. What one function passes to the next need not be an image."""
    is_image = isinstance(value, Image.Image | np.ndarray | torch.Tensor)
    return planes_of(value).shape[-2:] if is_image else None


def _is_passed_to_plain_function(chain: FunctionChain, n: int) -> bool:
    is_last = n + 1 == len(chain.functions)
    return not is_last and chain.functions[n + 1].takes == PREVIOUS and not chain.is_joint[n + 1]


def _is_seen_to_move_pixels(chain: FunctionChain, n: int, given: Any) -> bool:
    """Whether marking a patch of the nth function's input ever changes its result elsewhere.

    Each try makes the same draws twice. A change of levels or a blur leaves most of the difference
    in the patch.
    """
    planes = planes_of(given)
    if planes.ndim != 3:
        return False
    channels, height, width = planes.shape
    if min(height, width) < _MIN_MARKED_SIDE:
        return False
    # The patch lies on no axis of symmetry. Both images have the same levels at their extremes.
    patch = (slice(height // 8, 3 * height // 8), slice(width // 2, 7 * width // 8))
    plain = probing.noise(height, width, channels) // 4 + 32
    plain[0, 0], plain[-1, -1] = 0, 255
    marked = plain.copy()
    marked[patch] += 128
    with contextlib.suppress(LoaderError):  # It may refuse such an image.
        for key in range(0, _MARKED_TRIES * _KEY_SPACING, _KEY_SPACING):
            with probing.preserving_global_rng():
                first = planes_of(chain.call(n, _like(given, plain), key)).astype(np.float32)
            second = planes_of(chain.call(n, _like(given, marked), key))
            if first.shape != second.shape or first.shape[-2:] != (height, width):
                return False
            if _lies_outside(np.abs(first - second).reshape(-1, height, width).sum(0), patch):
                return True
    return False


def _like(example: Any, pixels: np.ndarray) -> Any:
    """A copy of an image in the class and dtype of an example. Floats run from 0 to 1."""
    if isinstance(example, Image.Image):
        return probing.in_form(pixels.copy(), PIL)
    if isinstance(example, torch.Tensor):
        planes = probing.in_form(pixels.copy(), TENSOR)
        return (planes / 255 if example.is_floating_point() else planes).to(example.dtype)
    levels = pixels / 255 if example.dtype.kind == "f" else pixels
    is_channels_first = example.ndim == 3 and example.shape != pixels.shape
    laid_out = levels.transpose(2, 0, 1) if is_channels_first else levels.reshape(example.shape)
    return laid_out.astype(example.dtype)


def _lies_outside(difference: np.ndarray, patch: tuple[slice, slice]) -> bool:
    """Whether the strong part of a difference is of the patch's size, and largely not in it."""
    if np.median(difference) > difference.max() / 8:  # It adds noise that no seed repeats.
        return False
    is_strong = difference > difference.max() / 2
    count = is_strong.sum()
    is_like_patch = is_strong[patch].size / 4 < count < 2 * is_strong[patch].size
    return bool(is_like_patch and is_strong[patch].sum() < 0.85 * count)
