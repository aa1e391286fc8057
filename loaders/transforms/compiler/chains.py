"""Walking over the transforms of a chain, or of a dict with a chain per field."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from loaders.errors import LoaderError
from loaders.transforms.adapters.albumentations import label_of
from loaders.transforms.adapters.libraries import TORCHVISION, library_of
from loaders.transforms.base import Transform
from loaders.transforms.choosing import Choosing, as_one
from loaders.transforms.forms import ALBUMENTATIONS
from loaders.transforms.function import Function
from loaders.transforms.multiview import Views


def every_transform(transforms: Any) -> Iterator[Transform]:
    """Yields each transform, those inside others too."""
    chains = transforms.values() if isinstance(transforms, Mapping) else [transforms]
    for chain in chains:
        for transform in chain:
            yield transform
            if isinstance(transform, Views):
                for branch in transform.chains:
                    yield from every_transform(branch)
            elif isinstance(transform, Choosing):
                yield from every_transform(transform.transforms)


def replace_transforms(change: Callable[[Transform], Sequence[Transform]], transforms: Any) -> Any:
    """Replaces each transform, those inside others too, by any number of transforms."""
    if isinstance(transforms, Mapping):
        return {name: replace_transforms(change, chain) for name, chain in transforms.items()}
    replaced: list[Transform] = []
    for transform in transforms:
        if isinstance(transform, Views):
            transform = Views([replace_transforms(change, branch) for branch in transform.chains])
        elif isinstance(transform, Choosing):
            parts = [as_one(replace_transforms(change, [part])) for part in transform.transforms]
            transform = dataclasses.replace(transform, transforms=parts)
        replaced += change(transform)
    return replaced


def functions_by_label(transforms: Any) -> dict[str, Function]:
    """The Python functions by their labels, which must differ, since a file holds nothing else."""
    found: dict[str, Function] = {}
    for transform in every_transform(transforms):
        if not isinstance(transform, Function):
            continue
        first = found.setdefault(transform.label, transform)
        is_same = first.function == transform.function or (
            first.pipeline is not None and first.pipeline is transform.pipeline
        )
        if not (is_same or _label_says_all(transform)):
            raise LoaderError(
                f"Two different functions are called {transform.label}. Give each its own name."
            )
    return found


def _label_says_all(function: Function) -> bool:
    """Whether its label holds all of its arguments, so that equal labels mean equal work."""
    if function.takes == ALBUMENTATIONS:
        return function.label == label_of(function.function)
    return library_of(function.function) == TORCHVISION and "Lambda" not in function.label
