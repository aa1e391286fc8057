"""The ladder of cures in words and in code.

Text from the user goes into the code only through repr, or as a name that Python would take.
"""

from dataclasses import dataclass
from typing import Any

from workbench.results.present import PresentLoader
from workbench.results.study import StudyResult
from workbench.results.units import bytes_text, duration_text, psnr_text, rate_text
from workbench.tuning.forecast import Row
from workbench.tuning.ladder import Step
from workbench.views.export import records_name
from workbench.views.snippet import keywords_code, training_code, write_once_code
from workbench.views.words import storage_name

_TITLES = {
    "now": "Your loader as it is",
    "arguments": "Change the DataLoader's arguments",
    "swap": "Swap in loaders.Loader, on the files as they are",
    "convert": "Convert the data",
}
_TRANSFORM_CALLS = {
    "pil": "transform(PIL.Image.fromarray(image.squeeze()))",
    "array": "transform(image)",
    "tensor": "transform(torch.from_numpy(image).permute(2, 0, 1))",
    "albumentations": 'transform(image=image)["image"]',
}
_RECORDS_DATASET = """\
class Records(torch.utils.data.Dataset):
    def __init__(self, path, transform):
        self.records = loaders.Dataset(path)
        self.transform = transform

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        image, *labels = self.records[index]
        return self.{call}, *labels
"""


@dataclass(frozen=True)
class Rung:
    """One cure for a slow DataLoader. A figure is None if the cure could not be tried."""

    title: str
    helps: bool
    """Whether it is surely faster than the user's loader and every rung before it."""
    finding: str
    """Its gain and its cost in words, or why it has none."""
    code: str
    """Python that applies it, in which `loader` is the user's DataLoader. It is empty if the cure
    is to change nothing."""
    images_per_s: float | None
    """What it can deliver, whether or not the trainer takes that many."""
    epoch_minutes: float | None
    saved_minutes: float | None
    """The gain per epoch, over the user's loader as it is."""


def rungs(study: StudyResult, steps: list[Step]) -> list[Rung]:
    """Words each step but the first, which is the user's loader as it is."""
    found = []
    best = steps[0] if steps else None
    for step in steps[1:]:
        assert best
        row = step.row
        found.append(
            Rung(
                title=_title(step),
                helps=step.helps,
                finding=_finding(study, step, steps[0], best),
                code=_code(study, step, steps[0]),
                images_per_s=row.images_per_s.value if row else None,
                epoch_minutes=step.epoch_s / 60 if row else None,
                saved_minutes=(steps[0].epoch_s - step.epoch_s) / 60 if row else None,
            )
        )
        best = step if step.helps else best
    return found


def present_text(now: Step, has_demand: bool) -> str:
    """Says what the user's loader does now."""
    assert now.row
    what = "An epoch" if has_demand else "With no trainer, an epoch"
    rate = rate_text(now.row.images_per_s.value)
    why = ", as loading and training take turns" if has_demand and not now.row.num_workers else ""
    return f"Your loader delivers {rate}. {what} takes {duration_text(now.epoch_s)}{why}."


def _title(step: Step) -> str:
    if step.kind != "convert" or step.row is None:
        return _TITLES[step.kind]
    how = ", and keep a DataLoader" if step.row.baseline else ""
    return f"Convert the data to {storage_name(step.row.write)}{how}"


def _finding(study: StudyResult, step: Step, now: Step, best: Step) -> str:
    row = step.row
    if row is None:
        return _why_untried(study, step)
    rate = rate_text(row.images_per_s.value)
    figures = f"It delivers {rate}, and an epoch takes {duration_text(step.epoch_s)}"
    if step.helps:
        text = f"Saves {duration_text(now.epoch_s - step.epoch_s)} per epoch"
        if best is not now:
            text += f", or {duration_text(best.epoch_s - step.epoch_s)} more than the cure above"
        text += f". {figures}."
        if step.is_trainer_bound:
            text += " The trainer then sets the pace."
        return text + _costs(step, now)
    if best.is_trainer_bound:
        return "No gain, since the trainer already sets the pace."
    if step.kind == "arguments":
        return "No other workers, prefetch_factor or persistent_workers that were tried do better."
    other = "your loader" if best is now else "the cure above"
    if step.epoch_s > best.epoch_s:
        return f"It is not faster than {other}. {figures}."
    return f"It is not surely faster than {other}. {figures}."


def _why_untried(study: StudyResult, step: Step) -> str:
    if step.kind == "swap" and not study.survey.is_loadable:
        return "Not tried, since a Loader cannot read these samples as they are."
    if step.kind == "swap" and study.survey.problems:
        return "Not advised, since some of the images cannot be read."
    return "No trial of this has succeeded."


def _costs(step: Step, now: Step) -> str:
    row = step.row
    assert row
    if step.kind == "arguments" and step.keeps_workers and not now.keeps_workers:
        return " Persistent workers do not see changes that you make to the dataset between epochs."
    if step.kind != "convert":
        return ""
    return (
        f" Converting takes {duration_text(row.conversion_s)}, and "
        f"{bytes_text(row.dataset_bytes.value)} of disk ({psnr_text(row.psnr_db)})."
    )


def _code(study: StudyResult, step: Step, now: Step) -> str:
    present, row = study.present, step.row
    if present is None or row is None:
        return ""
    if step.kind == "arguments":
        is_unchanged = row is now.row and step.keeps_workers == now.keeps_workers
        return "" if is_unchanged else _arguments_code(present, step)
    data = training_code(study)
    imports = ["import loaders"] + ["import workbench as wb"] * data.startswith("wb.")
    lines = []
    if row.write:
        records = records_name(study.survey, "train")
        write = row.write | ({"on_error": "skip"} if study.survey.problems else {})
        lines += [f"storage = dict({keywords_code(write)})", *write_once_code(data, records)]
        data = repr(records)
    # Converting leaves out bad images, after which a sampler's indices would name other samples.
    is_aligned = present.is_source and not (row.write and study.survey.problems)
    if row.baseline:
        assert present.transform_form
        imports = ["import PIL.Image"] * (present.transform_form == "pil") + [
            "import torch",
            *imports,
        ]
        lines += [
            "",
            "",
            _RECORDS_DATASET.format(call=_TRANSFORM_CALLS[present.transform_form]),
            "",
        ]
        dataset = f"Records({data}, {present.transform_code})"
        lines.append(_dataloader_call(dataset, present, step, is_aligned))
    else:
        if present.needs_compose:
            imports.append("from torchvision.transforms import v2")
        lines.append(_loader_call(data, present, row, is_aligned))
    module = present.transform_module
    if module and module != "__main__" and all(map(str.isidentifier, module.split("."))):
        imports.append(f"from {module} import {present.transform_code}")
    if row.write:
        imports = ["import os", "", *imports]
    return "\n".join([*imports, "", *lines, ""])


def _arguments_code(present: PresentLoader, step: Step) -> str:
    if present.is_wrapped:
        return f"# Where you make the loader, set {keywords_code(_worker_settings(step))}.\n"
    return f"import torch\n\n{_dataloader_call('loader.dataset', present, step, True)}\n"


def _worker_settings(step: Step) -> dict[str, Any]:
    assert step.row
    return {
        "num_workers": step.row.num_workers,
        "prefetch_factor": step.row.prefetch_factor or 2,
        "persistent_workers": step.keeps_workers,
    }


def _dataloader_call(dataset: str, present: PresentLoader, step: Step, is_aligned: bool) -> str:
    own = [name for name in present.own_arguments if is_aligned or "sampler" not in name]
    if step.kind == "convert":  # These expect the items and the attributes of the user's dataset.
        own = [name for name in own if "sampler" in name]
    settings: dict[str, Any] = {}
    if "batch_sampler" not in own:
        settings["batch_size"] = present.batch_size
        if present.is_shuffled and "sampler" not in own and not present.is_iterable:
            settings["shuffle"] = True
        if present.drop_last:
            settings["drop_last"] = True
    settings |= _worker_settings(step) | ({"pin_memory": True} if present.pin_memory else {})
    return _call("torch.utils.data.DataLoader", dataset, settings, {n: f"loader.{n}" for n in own})


def _loader_call(data: str, present: PresentLoader, row: Row, is_aligned: bool) -> str:
    transforms = present.transform_code or "your_transforms"
    expressions = {
        "transforms": f"v2.Compose([{transforms}])" if present.needs_compose else transforms
    }
    settings = row.load | ({"drop_last": True} if present.drop_last else {})
    for name in ("sampler", "batch_sampler"):
        if name in present.own_arguments and is_aligned:
            expressions[name] = f"loader.{name}"
            replaced = {"order"} if name == "sampler" else {"order", "batch_size"}
            settings = {key: value for key, value in settings.items() if key not in replaced}
    return _call("loaders.Loader", data, settings, expressions)


def _call(function: str, data: str, settings: dict[str, Any], expressions: dict[str, str]) -> str:
    """Writes a call with an argument to a line, whose result replaces the user's loader."""
    keywords = {name: repr(value) for name, value in settings.items()} | expressions
    lines = [data, *(f"{name}={code}" for name, code in keywords.items())]
    return "\n".join([f"loader = {function}(", *(f"    {line}," for line in lines), ")"])
