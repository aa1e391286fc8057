"""The files that a choice is exported as: loader.toml, and the names of the record files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Item, Table

from loaders import config, introspection
from loaders.storage import digest
from workbench.results.study import Recipe, StudyResult, Survey
from workbench.tuning.forecast import Row, Scenario

_HEADER = (
    "Settings chosen with loader-workbench. The keys are the keywords of loaders.write and",
    "loaders.Loader. Use: loaders.Loader.from_config(this file, the data)",
)
_SEAL_START = "\n# If you edit this file, the next export keeps a copy. It can tell by this digest:"
"""Files that were exported earlier are recognised by these words, so they must not change."""


def loader_toml(study: StudyResult, row: Row, scenario: Scenario) -> str:
    """Writes a row's settings as the text of a loader.toml.

    It holds no timing and no path, so the same choice always gives the same bytes.
    """
    document = tomlkit.document()
    for line in _HEADER:
        document.add(tomlkit.comment(line))
    document.add("version", config.VERSION)

    if row.write:
        how = "Write both splits with these: workbench write SOURCE OUT --config this-file"
        _add_table(document, "write", row.write, [how])
    else:
        _add_comments(document, ["There is no [write] table: the data is loaded as it is."])

    train = row.load | {"transforms": _transforms_array(study.recipe.transforms)}
    load = _add_table(document, "load", train, ["batch_size and num_workers are per rank."])
    val = {
        "order": "sequential",
        "drop_last": False,
        "transforms": _transforms_array(introspection.to_json(study.val_transforms())),
    }
    _add_table(load, "val", val, _validation_comments(study.recipe))

    host = {"cores": scenario.cores or study.machine.cores, "ranks": scenario.ranks_of(study)}
    _add_table(document, "tuned_for", host, ["Loading warns on a host that differs."])
    text = tomlkit.dumps(document)
    return text + _seal(text)


def is_unedited(config_bytes: bytes) -> bool:
    """Whether a loader.toml is just as it was exported, so that replacing it loses nothing."""
    text = config_bytes.decode(errors="replace")
    body = text.rpartition(_SEAL_START)[0]
    return text == body + _seal(body)


def records_name(survey: Survey, split: str) -> str:
    """Names a split's record file. It is never the source's name, which may not be written over."""
    is_taken = survey.origin and Path(survey.origin.path).name == f"{split}.records"
    return f"{split}-tuned.records" if is_taken else f"{split}.records"


def _seal(text: str) -> str:
    """The closing comment, which holds a digest of all the text before it."""
    return f"{_SEAL_START} {digest(text)}\n"


def _validation_comments(recipe: Recipe) -> list[str]:
    lines = ['For split="val". What is not set here is taken from [load].']
    if recipe.val_transforms is None:
        lines.append("A random crop became a centre crop, and other random steps were left out.")
        if recipe.derived_val_transforms is None:
            lines.append("Python functions were kept: remove any that is random.")
    if recipe.random_val_steps:
        names = json.dumps(recipe.random_val_steps)  # Escaped, so that no name ends the comment.
        lines.append(f"WARNING: these steps are still random: {names}")
    return lines


def _add_comments(parent: tomlkit.TOMLDocument | Table, comments: Sequence[str]) -> None:
    """Adds an empty line, and then a line for each comment."""
    parent.add(tomlkit.nl())
    for line in comments:
        parent.add(tomlkit.comment(line))


def _add_table(
    parent: tomlkit.TOMLDocument | Table, name: str, values: dict[str, Any], comments: Sequence[str]
) -> Table:
    """Adds a table with comments right above its header, and returns it."""
    _add_comments(parent, comments)
    table = tomlkit.table()
    table.update(values)
    parent.add(name, table)
    table.trivia.indent = ""  # tomlkit would put an empty line after the comments.
    return table


def _transforms_array(transforms: list[dict[str, Any]]) -> Item:
    """An array with one transform to a line."""
    array = tomlkit.array()
    for transform in transforms:
        array.add_line(_inline(transform), indent="  ")
    array.add_line(indent="")
    return array


def _inline(value: Any) -> Item:
    """Makes an item that stays on one line, however its tables and arrays are nested."""
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    if isinstance(value, dict):
        items = [_inline(part) for part in value.values()]
        table = tomlkit.inline_table()
        table.update(zip(value, items, strict=True))
        if items:  # A space inside each brace.
            items[0].trivia.indent = " "
            items[-1].trivia.trail = " "
        return table
    item: Item = tomlkit.item(value)
    return item
