"""A chosen configuration as the Python that converts and loads the data.

Text from the user goes in only through repr, or as a name that Python would take.
"""

from pathlib import Path
from typing import Any

from loaders import introspection
from workbench.results.study import Opening, Recipe, StudyResult
from workbench.tuning.forecast import Row
from workbench.views.export import records_name

_CHECK_CONFIG = """\
if not os.path.exists(config):
    raise FileNotFoundError(f'There is no {config}. Export it from the workbench first.')"""


def snippet(study: StudyResult, row: Row, config_path: str, converts: bool) -> str:
    """Writes a program that makes each split's Loader. If it `converts`, it does that only once."""
    survey = study.survey
    data_by_split = {"train": training_code(study)}
    if survey.validation:
        data_by_split["val"] = source_code(survey.validation)
    reads_source = converts or not row.write
    needs_workbench = reads_source and data_by_split["train"].startswith("wb.")
    lines = ["import loaders", *["import workbench as wb"] * needs_workbench, ""]
    lines.append(f"config = {config_path!r}")

    if row.write:
        folder = Path(config_path).parent
        records = {split: str(folder / records_name(survey, split)) for split in data_by_split}
        if converts:
            lines = ["import os", "", *lines, _CHECK_CONFIG, ""]
            lines.append(f"storage = dict({keywords_code(row.write | {'on_error': 'skip'})})")
            for split, source in data_by_split.items():
                lines += write_once_code(source, records[split])
            lines.append("")
        data_by_split = {split: repr(path) for split, path in records.items()}

    functions = _function_names(study.recipe)
    for split, data in data_by_split.items():
        arguments = ["config", data]
        if split == "val":
            arguments.append("split='val'")
        if functions:
            arguments.append(f"functions=[{', '.join(functions)}]")
        lines.append(f"{split} = loaders.Loader.from_config({', '.join(arguments)})")
    if not survey.validation:
        lines.append("# Do the same with the validation data, and add split='val'.")
    return "\n".join([*lines, ""])


def write_once_code(source: str, records_path: str) -> list[str]:
    """The lines that convert a source with `storage`. A record file is whole if it is there."""
    return [
        f"if not os.path.exists({records_path!r}):",
        f"    loaders.write({source}, {records_path!r}, **storage)",
    ]


def training_code(study: StudyResult) -> str:
    """The expression for the training data. In it, `loader` is the user's DataLoader."""
    if study.survey.origin is None and study.present and study.present.is_source:
        return "wb.samples_of(loader)"
    return source_code(study.survey.origin)


def source_code(data: Opening | None) -> str:
    """The expression that opens some data. A Python object, which has none, gets a placeholder."""
    if data is None:
        return "train_dataset"
    if data.options:
        return f"loaders.Dataset({data.path!r}, {keywords_code(data.options)})"
    return repr(data.path)


def keywords_code(keywords: dict[str, Any]) -> str:
    """The keyword arguments of a call, as code."""
    return ", ".join(f"{name}={value!r}" for name, value in keywords.items())


def _function_names(recipe: Recipe) -> list[str]:
    """The names of the user's own functions, with a placeholder for any that have no name."""
    transforms = introspection.from_json([*recipe.transforms, *(recipe.val_transforms or [])])
    labels = introspection.functions_by_label(transforms)
    names = [label if label.isidentifier() else "your_transforms" for label in labels]
    return list(dict.fromkeys(names))
