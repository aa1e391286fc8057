"""Lists of transforms: checking their order, expanding their views, and their form in files."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from loaders.errors import LoaderError, check_choice, did_you_mean
from loaders.transforms import batchwise, photometric, spatial, steps
from loaders.transforms.adapters.torchvision import translated
from loaders.transforms.base import Transform
from loaders.transforms.batchwise import Batchwise
from loaders.transforms.photometric import RandomErasing
from loaders.transforms.steps import Branching, Function, Normalize, Views, library_of

TransformList = Sequence[Transform | Callable[..., Any]] | Callable[..., Any]
Transforms = TransformList | Mapping[str, TransformList]
"""A list or a Compose for the image, or one per field."""
NumberedSteps = list[tuple[int, Transform]]
"""Each step with the number that its random draws follow from."""
_ABSTRACT = ("Transform", "Spatial", "Photometric", "Policy", "Batchwise", "Mix", "Branching")
BY_NAME: dict[str, type[Transform]] = {
    name: step
    for module in (spatial, photometric, batchwise, steps)
    for name, step in vars(module).items()
    if isinstance(step, type) and issubclass(step, Transform) and name not in _ABSTRACT
}
_VIEW_SHIFT = 16


def checked_chain(given: Any) -> tuple[Transform, ...]:
    if not (isinstance(given, list | tuple) or callable(given)):
        raise LoaderError(f"transforms must be a list from loaders.transforms, not {given!r}.")
    chain = tuple(map(_checked_step, translated(given)))
    if sum(isinstance(step, Branching) for step in every_step(chain)) > 1:
        raise LoaderError("A list of transforms can branch into views only once.")
    for view in views_of(chain):
        is_normalised = False
        for (_, step), (_, following) in itertools.pairwise(view):
            is_normalised |= isinstance(step, Normalize)
            if isinstance(step, Batchwise) and not isinstance(following, Batchwise):
                raise LoaderError(
                    f"{type(step).__name__} must come last, but {following!r} follows it."
                )
            if is_normalised and not isinstance(following, Batchwise | RandomErasing):
                raise LoaderError(
                    f"Normalize must come last, but for erasing and mixing, and {following!r} "
                    "follows it."
                )
    return chain


def _checked_step(step: Any) -> Transform:
    if isinstance(step, Transform) and type(step) in BY_NAME.values():
        return step
    if not callable(step) or isinstance(step, type):
        raise LoaderError(
            f"The loader cannot run the transform {step!r}. It runs instances from "
            "loaders.transforms, torchvision and albumentations, and functions of a uint8 array."
        )
    return Function.of(step)


def views_of(chain: Sequence[Transform]) -> list[NumberedSteps]:
    for place, step in enumerate(chain):
        if isinstance(step, Branching):
            return [
                [
                    *enumerate(chain[:place]),
                    *enumerate([*branch, *chain[place + 1 :]], place + (view << _VIEW_SHIFT)),
                ]
                for view, branch in enumerate(step.branches())
            ]
    return [list(enumerate(chain))]


def every_step(transforms: Any) -> Iterator[Transform]:
    """Of a chain or a dict of chains, with those inside Views."""
    for chain in transforms.values() if isinstance(transforms, Mapping) else [transforms]:
        for step in chain:
            yield step
            for inner in step.chains if isinstance(step, Views) else ():
                yield from every_step(inner)


def replace_steps(change: Callable[[Transform], Sequence[Transform]], transforms: Any) -> Any:
    """Replaces each step, those inside Views too, by any number of steps."""
    if isinstance(transforms, Mapping):
        return {name: replace_steps(change, chain) for name, chain in transforms.items()}
    return [
        new
        for step in transforms
        for new in change(
            Views([replace_steps(change, c) for c in step.chains])
            if isinstance(step, Views)
            else step
        )
    ]


def functions_by_label(transforms: Any) -> dict[str, Function]:
    """A file can tell Python functions apart only by name."""
    found: dict[str, Function] = {}
    for step in (step for step in every_step(transforms) if isinstance(step, Function)):
        is_described = library_of(step.function) == "torchvision" and "Lambda" not in step.label
        if found.setdefault(step.label, step).function != step.function and not is_described:
            raise LoaderError(
                f"Two different functions are called {step.label}. Give each its own name."
            )
    return found


def to_json(value: Any) -> Any:
    """Of a step, a chain, or a dict of chains."""
    if isinstance(value, Transform):
        given = {k: to_json(v) for k, v in vars(value).items() if v is not None and not callable(v)}
        return {"name": type(value).__name__} | given
    if isinstance(value, Mapping):
        return {name: to_json(chain) for name, chain in value.items()}
    return list(map(to_json, value)) if isinstance(value, list | tuple) else value


def from_json(described: Any) -> Any:
    """A chain, or a dict of chains."""
    if isinstance(described, Mapping):
        return {name: _chain_from_json(chain) for name, chain in described.items()}
    return _chain_from_json(described)


def _chain_from_json(tables: Any) -> list[Transform]:
    if not isinstance(tables, list):
        raise LoaderError(f"transforms must be a list of tables, not {tables!r}.")
    return list(map(_step_from_json, tables))


def _step_from_json(table: Any) -> Transform:
    if not isinstance(table, dict) or "name" not in table:
        raise LoaderError(f'a transform is like {{ name = "Resize", size = 256 }}, not {table!r}.')
    arguments = dict(table)
    name = arguments.pop("name")
    check_choice("a transform's name", name, BY_NAME)
    parameters = {parameter.name: parameter for parameter in dataclasses.fields(BY_NAME[name])}
    for key in arguments.keys() - parameters.keys():
        raise LoaderError(f"There is no setting {key!r} in {name}. {did_you_mean(key, parameters)}")
    for key, parameter in parameters.items():
        if parameter.default is dataclasses.MISSING and key not in arguments:
            raise LoaderError(f"{name} needs a {key}.")
    if "transforms" in arguments:
        arguments["transforms"] = _chain_from_json(arguments["transforms"])
    if isinstance(arguments.get("chains"), list):
        arguments["chains"] = list(map(_chain_from_json, arguments["chains"]))
    return BY_NAME[name](**arguments)
