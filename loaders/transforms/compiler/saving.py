"""Transforms as plain lists and dicts, which is how configs and studies hold them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from loaders.errors import LoaderError, check_choice, did_you_mean
from loaders.transforms.base import BY_NAME, Transform


def to_json(value: Any) -> Any:
    """Describes a transform, a chain, or a dict of chains. A function leaves only its label."""
    if isinstance(value, Transform):
        table = {"name": type(value).__name__}
        for name, argument in vars(value).items():
            if argument is not None and not callable(argument) and name != "reason":
                table[name] = to_json(argument)
        return table
    if isinstance(value, Mapping):
        return {name: to_json(chain) for name, chain in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value


def from_json(described: Any) -> Any:
    """Rebuilds a chain, or a dict of chains."""
    if isinstance(described, Mapping):
        return {name: _chain_from_json(chain) for name, chain in described.items()}
    return _chain_from_json(described)


def _chain_from_json(tables: Any) -> list[Transform]:
    if not isinstance(tables, list):
        raise LoaderError(f"transforms must be a list of tables, not {tables!r}.")
    return [_transform_from_json(table) for table in tables]


def _transform_from_json(table: Any) -> Transform:
    if not isinstance(table, dict) or "name" not in table:
        raise LoaderError(f'a transform is like {{ name = "Resize", size = 256 }}, not {table!r}.')
    arguments = dict(table)
    name = arguments.pop("name")
    check_choice("a transform's name", name, sorted(BY_NAME))
    _check_argument_names(name, arguments)
    if "transforms" in arguments:
        arguments["transforms"] = _chain_from_json(arguments["transforms"])
    if isinstance(arguments.get("chains"), list):
        arguments["chains"] = [_chain_from_json(chain) for chain in arguments["chains"]]
    return BY_NAME[name](**arguments)


def _check_argument_names(name: str, arguments: Mapping[str, Any]) -> None:
    parameters = {parameter.name: parameter for parameter in dataclasses.fields(BY_NAME[name])}
    for key in arguments:
        if key not in parameters:
            hint = did_you_mean(key, parameters)
            raise LoaderError(f"There is no setting {key!r} in {name}. {hint}")
    for key, parameter in parameters.items():
        if parameter.default is dataclasses.MISSING and key not in arguments:
            raise LoaderError(f"{name} needs a {key}.")
