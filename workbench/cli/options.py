"""The options and exit statuses that commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

MISSED, BAD_INPUT, INTERRUPTED = 1, 2, 130
Data = Annotated[
    str, Argument(help="A folder, a record file, a table, or shards such as 'a-*.tar'. Or a URL.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress bar.")]


def size_bytes(text: str | None) -> float | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", text.strip().lower())):
        raise typer.BadParameter(f"{text!r} is not a size, such as 80GB.")
    return float(found[1]) * float(1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


_SOURCE_OPTIONS: dict[str, tuple[Any, str]] = {
    "split": (str, "Which to take, such as val."),
    "root": (str, "The folder or archive of a table's images."),
    "image": (str, "The image's column or key."),
    "label": (list[str], "The label's column or key. Repeat it for several, or give none."),
    "name": (str, "The column or key of the sample's name."),
    "extra": (list[str], "Another column or key to take."),
    "label_type": (str, "class, multi, int, float or text."),
    "label_offset": (int, "Added to the labels, such as -1."),
    "classes": (str, "The training data, whose classes to use."),
    "class_order": (str, "text or numeric, for classes that are numbers."),
    "encoding": (str, "That of a table's file."),
    "upright": (bool, "Whether to apply EXIF orientation. Default: yes."),
}


def takes_source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of Dataset. The command gets them as `source_options`."""
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(help=text)],
        )
        for name, (kind, text) in _SOURCE_OPTIONS.items()
    ]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        options = given(**{name: arguments.pop(name) for name in _SOURCE_OPTIONS})
        if options.get("label") == ["none"]:
            options["label"] = False
        command(source_options=options, **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "source_options"]
    run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return run
