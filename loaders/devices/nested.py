"""Going through the lists, tuples and dicts that a batch may be made of."""

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any


def leaves(value: Any) -> Iterator[Any]:
    """Yields all that is no list, tuple or dict, at any depth."""
    if isinstance(value, list | tuple | Mapping):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(part)
    else:
        yield value


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Gives a value of the same form, with the function's result for each leaf."""
    if isinstance(value, Mapping):
        return like(value, {key: map_leaves(function, part) for key, part in value.items()})
    if isinstance(value, list | tuple):
        return like(value, [map_leaves(function, part) for part in value])
    return function(value)


def like(example: Any, parts: Any) -> Any:
    """Puts a dict or a list of new parts into the example's type of container."""
    if isinstance(example, MutableMapping) and type(example) is not dict:
        twin = copy.copy(example)  # Such as a tokeniser's result, which has methods of its own.
        twin.update(parts)
        return twin
    if isinstance(example, tuple):
        return example._make(parts) if hasattr(example, "_make") else tuple(parts)
    return parts
