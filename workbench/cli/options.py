"""The options and exit statuses that commands share, and options that are declared as a group."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

EXIT_CHECK_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130

Data = Annotated[
    str, Argument(help="A folder, a record file, a table, or shards such as 'a-*.tar'. Or a URL.")
]
DataOrLoader = Annotated[
    str,
    Argument(
        help="A folder, a record file, a table, shards such as 'a-*.tar', or a URL. Or your "
        "DataLoader, as train.py:loader."
    ),
]
Config = Annotated[Path | None, Option(help="A loader.toml. Other options override it.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress bar.")]

_SIZE = re.compile(r"(?P<number>\d+(?:\.\d+)?) ?(?:(?P<prefix>[kmgt])(?P<binary>i)?)?b?")
_POWER_OF_PREFIX = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}


def size_bytes(text: str | None) -> float | None:
    """Reads a size such as "80GB" or "1.5 GiB"."""
    if text is None:
        return None
    found = _SIZE.fullmatch(text.strip().lower())
    if not found:
        raise typer.BadParameter(f"{text!r} is not a size, such as 80GB.")
    base = 1024.0 if found["binary"] else 1000.0
    return float(found["number"]) * base ** _POWER_OF_PREFIX[found["prefix"]]


def without_none(**options: Any) -> dict[str, Any]:
    """Keeps the options that were given."""
    return {name: value for name, value in options.items() if value is not None}


def option(name: str, value_type: Any, default: Any = None, **keywords: Any) -> inspect.Parameter:
    """Declares one option of a group. `keywords` are those of `typer.Option`."""
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[value_type | None, Option(**keywords)],
    )


@dataclass(frozen=True)
class OptionGroup:
    """Marks a command's parameter that stands for several options.

    Annotate it as `Annotated[dict[str, Any], OptionGroup(...)]`. The command then gets the options
    that have a value, by name.
    """

    declare: Callable[[], list[inspect.Parameter]]
    """Gives the options. It is called only for the command in use, so it may import `loaders`."""
    convert: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """Turns the values as they were typed into those that the command gets."""


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wraps a command in a function that has each group's options as parameters, for typer."""
    parameters = []
    groups: dict[str, tuple[OptionGroup, list[str]]] = {}
    for parameter in inspect.signature(command).parameters.values():
        group = getattr(parameter.annotation, "__metadata__", [None])[0]
        if isinstance(group, OptionGroup):
            members = group.declare()
            groups[parameter.name] = (group, [member.name for member in members])
            parameters += members
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def expanded(**arguments: Any) -> None:
        for group_name, (group, names) in groups.items():
            values = {name: arguments.pop(name) for name in names}
            arguments[group_name] = group.convert(without_none(**values))
        command(**arguments)

    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def _source_options() -> list[inspect.Parameter]:
    return [
        option("split", str, help="Which to take, such as val."),
        option("root", str, help="The folder or archive of a table's images."),
        option("image", str, help="The image's column or key."),
        option(
            "label",
            list[str],
            help="The label's column or key. Repeat it for several. Or give none, or beside for "
            "the labels that lie beside the images.",
        ),
        option("mask", str, help="The key of each image's mask, such as seg.png."),
        option("name", str, help="The column or key of the sample's name."),
        option("extra", list[str], help="Another column or key to take."),
        option("label_type", str, help="class, multi, int, float or text."),
        option("label_offset", int, help="Added to the labels, such as -1."),
        option("classes", str, help="The training data, whose classes to use."),
        option("class_order", str, help="text or numeric, for classes that are numbers."),
        option("encoding", str, help="The text encoding of a table's file."),
        option("upright", bool, help="Whether to apply EXIF orientation. Default: yes."),
        option("exact", bool, help="Keep every bit and every band of deep images."),
        option("background", str, help="The colour under transparency, such as white."),
    ]


def _as_dataset_keywords(options: dict[str, Any]) -> dict[str, Any]:
    flags = {("none",): False, ("beside",): True}
    label = tuple(options.get("label") or ())
    if str(options.get("background")).isdecimal():  # A grey level.
        options = options | {"background": int(options["background"])}
    return options | {"label": flags[label]} if label in flags else options


SourceOptions = Annotated[dict[str, Any], OptionGroup(_source_options, _as_dataset_keywords)]
"""The keywords of `loaders.Dataset` that say how to read a source."""
