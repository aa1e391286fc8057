"""Whether the files in the export folder are those of the present choice, and of the data."""

import functools
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from loaders import LoaderError
from loaders.sources import open_reader
from workbench.api.saving import CONFIG_NAME
from workbench.measuring.data.survey import class_counts
from workbench.results.study import StudyResult
from workbench.views.export import records_name
from workbench.views.summary import StudySummary
from workbench.widgets.state import State

Status = Literal["missing", "other", "outdated", "current"]
"""A file is "other" if it is of another choice, and "outdated" if it is of other data."""


class Exported(NamedTuple):
    config: Status
    records: Status


class _Records(NamedTuple):
    write: dict[str, Any] | None
    samples: int
    class_counts: dict[str, int]


def exported_by(state: State, view: StudySummary) -> Exported:
    """Looks at the files themselves, so that it is right after a restart or an edit by hand."""
    assert view.chosen
    folder, survey = state.export_folder, view.study.survey
    train = folder / records_name(survey, "train")
    # Changed data is surveyed after its conversion, and the survey counts the files it skipped.
    surveyed = None if state.converted_to == folder else state.described
    records = _records_status(train, view.chosen.write, surveyed)
    if records == "current" and survey.validation:
        records = _records_status(folder / records_name(survey, "val"), view.chosen.write)
    return Exported(_config_status(folder / CONFIG_NAME, view.loader_toml), records)


def _config_status(path: Path, toml: str) -> Status:
    try:
        return "current" if path.read_bytes() == toml.encode() else "other"
    except (OSError, ValueError):
        return "missing"


def _records_status(path: Path, write: object, surveyed: StudyResult | None = None) -> Status:
    try:
        modified_s = path.stat().st_mtime
        found = _records_in(path, modified_s)
    except (OSError, ValueError):
        return "missing"
    except LoaderError:
        return "other"
    if found.write != write:
        return "other"
    # What a file lacks that was written after the survey, converting has skipped.
    if surveyed and modified_s < _created_s(surveyed):
        survey = surveyed.survey
        has_other_labels = survey.class_counts and survey.class_counts != found.class_counts
        if found.samples != survey.samples or has_other_labels:
            return "outdated"
    return "current"


def _created_s(study: StudyResult) -> float:
    return datetime.fromisoformat(study.created.replace(" UTC", "Z")).timestamp()


@functools.lru_cache(maxsize=8)
def _records_in(path: Path, _modified_s: float) -> _Records:
    reader = open_reader(path)
    return _Records(reader.write_settings, len(reader), class_counts(reader))
