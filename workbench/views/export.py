"""A chosen configuration as loader.toml, and as the Python that uses it."""

import json
from pathlib import Path
from typing import Any

import tomlkit

from loaders import config, introspection
from loaders.storage import digest
from workbench.results.study import Opening, StudyResult, Survey
from workbench.tuning.forecast import Row, Scenario

_SEAL_START = "\n# If you edit this file, the next export keeps a copy. It can tell by this digest:"


def loader_toml(study: StudyResult, row: Row, scenario: Scenario) -> str:
    """Holds no timing and no path, so the same choice always gives the same bytes."""
    lines = [
        "# Settings chosen with loader-workbench. The keys are the keywords of loaders.write and",
        "# loaders.Loader. Use: loaders.Loader.from_config(this file, the data)",
        f"version = {config.VERSION}",
        "",
    ]
    if row.write:
        lines += ["# Write both splits with these: workbench write SOURCE OUT --config this-file"]
        lines += ["[write]", *_pairs(row.write), ""]
    else:
        lines += ["# There is no [write] table: the data is loaded as it is.", ""]
    lines += ["# batch_size and num_workers are per rank.", "[load]", *_pairs(row.load)]
    lines += [*_transforms(study.recipe.transforms), ""]
    lines += ['# For split="val". What is not set here is taken from [load].']
    lines += _validation_comments(study)
    lines += [
        "[load.val]",
        *_pairs({"order": "sequential", "drop_last": False}),
        *_transforms(introspection.to_json(study.val_transforms())),
        "",
    ]
    tuned_for = {
        "cores": scenario.cores or study.machine.cores,
        "ranks": scenario.ranks_of(study),
    }
    lines += ["# Loading warns on a host that differs.", "[tuned_for]", *_pairs(tuned_for), ""]
    text = "\n".join(lines)
    return text + _seal(text)


def is_unedited(config_bytes: bytes) -> bool:
    """Whether a loader.toml is just as it was exported, so that replacing it loses nothing."""
    text = config_bytes.decode(errors="replace")
    body = text.rpartition(_SEAL_START)[0]
    return text == body + _seal(body)


def _seal(text: str) -> str:
    return f"{_SEAL_START} {digest(text)}\n"


def _validation_comments(study: StudyResult) -> list[str]:
    recipe, lines = study.recipe, []
    if recipe.val_transforms is None:
        lines += ["# A random crop became a centre crop, and other random steps were left out."]
        if recipe.derived_val_transforms is None:
            lines += ["# Python functions were kept: remove any that is random."]
    if recipe.random_val_steps:
        lines += [f"# WARNING: these steps are still random: {json.dumps(recipe.random_val_steps)}"]
    return lines


def _pairs(table: dict[str, Any]) -> list[str]:
    return [f"{tomlkit.key(k).as_string()} = {_inline(v)}" for k, v in table.items()]


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    return (
        f"[{', '.join(map(_inline, value))}]"
        if isinstance(value, list)
        else tomlkit.item(value).as_string()
    )


def _transforms(steps: list[dict[str, Any]]) -> list[str]:
    return ["transforms = [", *(f"  {_inline(step)}," for step in steps), "]"]


def opening(data: Opening) -> str:
    options = "".join(f", {name}={value!r}" for name, value in data.options.items())
    return f"loaders.Dataset({data.path!r}{options})" if options else repr(data.path)


def records_name(survey: Survey, split: str) -> str:
    """Never the source's own name, since nothing may be written over its source."""
    is_taken = survey.origin and Path(survey.origin.path).name == f"{split}.records"
    return f"{split}-tuned.records" if is_taken else f"{split}.records"


def snippet(study: StudyResult, row: Row, config_path: str = "loader.toml") -> str:
    """Text from the user goes in only through repr, or as a name that Python would take."""
    survey = study.survey
    sources = {"train": opening(survey.origin) if survey.origin else "train_dataset"}
    if survey.validation:
        sources["val"] = opening(survey.validation)
    labels = introspection.functions_by_label(
        introspection.from_json([*study.recipe.transforms, *(study.recipe.val_transforms or [])])
    )
    names = dict.fromkeys(label if label.isidentifier() else "your_transforms" for label in labels)
    functions = f", functions=[{', '.join(names)}]" if names else ""
    lines = ["import loaders", ""]
    if row.write:
        records = {
            split: str(Path(config_path).parent / records_name(survey, split)) for split in sources
        }
        settings = row.write | ({"on_error": "skip"} if survey.problems else {})
        arguments = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        lines += [f"storage = dict({arguments})"]
        lines += [
            f"loaders.write({path}, {records[split]!r}, **storage)"
            for split, path in sources.items()
        ]
        lines += [""]
        sources = {split: repr(path) for split, path in records.items()}
    for split, data in sources.items():
        which = ", split='val'" if split == "val" else ""
        lines += [
            f"{split} = loaders.Loader.from_config({config_path!r}, {data}{which}{functions})"
        ]
    if "val" not in sources:
        lines += ["# Do the same with the validation data, and add split='val'."]
    return "\n".join([*lines, ""])
