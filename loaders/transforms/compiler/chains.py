"""Walking over the transforms of a chain, or of a dict with a chain per field."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from loaders.errors import LoaderError
from loaders.transforms.adapters.libraries import TORCHVISION, library_of
from loaders.transforms.base import Transform
from loaders.transforms.function import Function
from loaders.transforms.multiview import Views


def every_transform(transforms: Any) -> Iterator[Transform]:
    """Yields each transform, those inside Views too."""
    chains = transforms.values() if isinstance(transforms, Mapping) else [transforms]
    for chain in chains:
        for transform in chain:
            yield transform
            if isinstance(transform, Views):
                for branch in transform.chains:
                    yield from every_transform(branch)


def replace_transforms(change: Callable[[Transform], Sequence[Transform]], transforms: Any) -> Any:
    """Replaces each transform, those inside Views too, by any number of transforms."""
    if isinstance(transforms, Mapping):
        return {name: replace_transforms(change, chain) for name, chain in transforms.items()}
    replaced: list[Transform] = []
    for transform in transforms:
        if isinstance(transform, Views):
            transform = Views([replace_transforms(change, branch) for branch in transform.chains])
        replaced += change(transform)
    return replaced


def functions_by_label(transforms: Any) -> dict[str, Function]:
    """The Python functions by their labels, which must differ, since a file holds nothing else."""
    found: dict[str, Function] = {}
    for transform in every_transform(transforms):
        if not isinstance(transform, Function):
            continue
        first = found.setdefault(transform.label, transform)
        # torchvision's labels hold all of the arguments, so equal labels mean equal work.
        is_torchvision = library_of(transform.function) == TORCHVISION
        is_described = is_torchvision and "Lambda" not in transform.label
        if first.function != transform.function and not is_described:
            raise LoaderError(
                f"Two different functions are called {transform.label}. Give each its own name."
            )
    return found
