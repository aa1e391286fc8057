"""Calling an albumentations pipeline from many threads. The library itself is not imported."""

import copy
import inspect
import threading
from collections.abc import Iterator
from numbers import Number
from typing import Any

import numpy as np

from loaders.errors import LoaderError
from loaders.transforms.adapters import libraries
from loaders.transforms.forms import Annotations, as_mask, is_boxes

PIXEL_CORNERS = "pascal_voc"
"""The library's name for the format of our boxes."""
LEFT_OUT = "..."
"""Stands in a label for what words cannot hold, such as a function's code."""
_CHOOSERS = ("OneOf", "SomeOf", "OneOrOther", "RandomOrder")
"""The containers that run only some of their parts."""


def parts_of(pipeline: Any) -> list[Any]:
    """The transforms directly inside a pipeline.

    ColorJitter has plain functions under the same attribute, and those do not count.
    """
    return [part for part in getattr(pipeline, "transforms", ()) if hasattr(part, "p")]


def walk(pipeline: Any) -> Iterator[Any]:
    """Yields a pipeline and all that is inside it, at any depth."""
    yield pipeline
    for part in parts_of(pipeline):
        yield from walk(part)


def box_params_of(pipeline: Any) -> Any:
    """A pipeline's `bbox_params`, or None."""
    processor = getattr(pipeline, "processors", {}).get("bboxes")
    return processor.params if processor else None


def has_chances(pipeline: Any) -> bool:
    """Whether some part of a pipeline acts only now and then."""
    return any(0 < getattr(part, "p", 1) < 1 for part in walk(pipeline))


def certain_parts(pipeline: Any) -> list[str]:
    """The class names of the transforms in a pipeline that act on every image."""
    name = type(pipeline).__name__
    if getattr(pipeline, "p", 1) < 1 or name in _CHOOSERS:
        return []
    parts = parts_of(pipeline)
    if not parts:
        return [name]
    return [found for part in parts for found in certain_parts(part)]


def label_of(value: Any) -> str:
    """Words for a step and those arguments that were set. They are the same in every process.

    The library's own repr holds addresses, and raises for a Lambda that has no name.
    """
    if value is None or isinstance(value, Number | str):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(label_of, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {label_of(item)}" for key, item in value.items()) + "}"
    name = getattr(value, "__name__", type(value).__name__)
    if libraries.library_of(value) != libraries.ALBUMENTATIONS:
        return f"{name}({LEFT_OUT})"
    # A Compose and a Lambda keep some of their arguments under other names.
    held = vars(value) | {"bbox_params": box_params_of(value)}
    held |= {k: f for k, f in held.get("custom_apply_fns", {}).items() if not _is_no_op(f)}
    arguments = [
        f"{key}={label_of(held[key])}"
        for key, parameter in inspect.signature(type(value)).parameters.items()
        if held.get(key) is not None and label_of(held[key]) != label_of(parameter.default)
    ]
    return f"{name}({', '.join(arguments)})"


def _is_no_op(function: Any) -> bool:
    """Whether it is what a Lambda holds for a target that it was given no function for."""
    return getattr(function, "__name__", "") == "noop"


class SeededPipeline:
    """Runs a pipeline with a seed for each call. Each thread has its own copy of it."""

    def __init__(self, pipeline: Any) -> None:
        if not hasattr(pipeline, "set_random_seed"):
            raise LoaderError(
                "The loader cannot seed this albumentations pipeline. Install albumentations 2 or "
                "later."
            )
        self._pipeline = pipeline
        self._copies = threading.local()

    def __call__(self, pixels: np.ndarray, key: int, annotations: Annotations) -> Any:
        """Returns the new image, and replaces each of the annotations by its new value."""
        keywords = _keywords_of(annotations)
        if not hasattr(self._copies, "parts"):
            self._copies.parts = list(walk(self._own_copy()))
        # The library would give all parts one seed, so that all would act or none.
        for n, part in enumerate(self._copies.parts):
            part.set_random_seed(key + n)
        pipeline = self._copies.parts[0]
        given = {"image": pixels}
        if box_params_of(pipeline):
            given["bboxes"] = np.zeros((0, 4), np.float32)
        for name, value in annotations.items():
            keyword = keywords[name]
            given[keyword] = _with_area(value) if is_boxes(value) else value
            if keyword not in pipeline.available_keys:
                pipeline.add_targets({keyword: keyword.partition("_")[0]})
        result = pipeline(**given)
        for name, value in annotations.items():
            moved = result[keywords[name]]
            if is_boxes(value):
                annotations[name] = np.asarray(moved, value.dtype).reshape(-1, value.shape[1])
            else:
                annotations[name] = as_mask(moved, value.dtype)
        return result["image"]

    def _own_copy(self) -> Any:
        """A copy that takes boxes as the Loader has them: in pixels, with their labels attached."""
        pipeline = copy.deepcopy(self._pipeline)
        if params := box_params_of(pipeline):
            params.format = PIXEL_CORNERS
            params.label_fields = None
        return pipeline


def _keywords_of(annotations: Annotations) -> dict[str, str]:
    """The keyword for each annotation. Those after the first of a kind are additional targets."""
    keywords: dict[str, str] = {}
    for n, (name, value) in enumerate(annotations.items()):
        kind = "bboxes" if is_boxes(value) else "mask"
        keywords[name] = f"{kind}_{n}" if kind in keywords.values() else kind
    return keywords


def _with_area(boxes: np.ndarray) -> np.ndarray:
    """The boxes that have an area. The library raises for any other."""
    return boxes[(boxes[:, 2:4] > boxes[:, :2]).all(1)]
