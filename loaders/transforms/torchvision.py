"""Translating torchvision's transforms, v1 or v2, to ours. torchvision itself is not imported."""

from collections.abc import Iterator
from typing import Any

from loaders.errors import LoaderError
from loaders.transforms import steps

_KEEP_VALUES = ("ToImage", "PILToTensor", "ToPureTensor")


def translated(given: Any) -> list[Any]:
    """The steps of a list or a Compose, with ours in place of torchvision's."""
    result: list[Any] = []
    for step in _flattened(given):
        name, last = type(step).__name__, result[-1] if result else None
        is_unit_range = isinstance(last, steps.Normalize) and (last.mean, last.std) == ((0,), (1,))
        if not is_torchvisions(step):
            result.append(step)
        elif name in ("ToTensor", "ConvertImageDtype") or (name == "ToDtype" and step.scale):
            dtype = getattr(step, "dtype", "float32")
            if str(dtype) != "torch.uint8":
                result.append(steps.Normalize(0, 1, dtype=dtype))
        elif name == "Normalize" and is_unit_range:
            result[-1] = steps.Normalize(step.mean, step.std, dtype=result[-1].dtype)
        elif name not in _KEEP_VALUES:
            # Scaling to 0..1 commutes with geometry, rounding apart, so it can stay last.
            result.insert(len(result) - is_unit_range, _geometric(step))
    return result


def is_torchvisions(step: Any) -> bool:
    return type(step).__module__.startswith("torchvision.")


def _flattened(given: Any) -> Iterator[Any]:
    for step in given if isinstance(given, list | tuple) else [given]:
        if is_torchvisions(step) and type(step).__name__ == "Compose":
            yield from _flattened(step.transforms)
        else:
            yield step


def _geometric(step: Any) -> steps.Transform:
    interpolation = getattr(step, "interpolation", "bilinear")
    is_bilinear = getattr(interpolation, "value", interpolation) == "bilinear"
    if is_bilinear and getattr(step, "antialias", True):
        match type(step).__name__:
            case "RandomResizedCrop":
                return steps.RandomResizedCrop(step.size, step.scale, step.ratio)
            case "Resize":
                return steps.Resize(step.size, max_size=step.max_size)
            case "CenterCrop":
                return steps.CenterCrop(step.size)
            case "RandomHorizontalFlip":
                return steps.RandomHorizontalFlip(step.p)
    raise LoaderError(
        f"The loader cannot run torchvision's {step!r}. It takes Resize and RandomResizedCrop "
        "(bilinear, antialiased), CenterCrop, RandomHorizontalFlip, and ToTensor or "
        "ToDtype(scale=True) followed by Normalize. Wrap any other in a function from one uint8 "
        "array to another."
    )
