"""Converting all splits of a study's data into a folder, beside the config that loads them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from loaders import LoaderError, WriteSummary
from loaders.sources import Source, open_source
from loaders.storage import reporting_os_errors, write_text
from loaders.writing import ProgressCallback
from workbench.api.recommendation import Recommendation
from workbench.api.saving import CONFIG_NAME, holds_edits, move_aside
from workbench.measuring.trials.scratch import scratch_folder
from workbench.results.study import Opening
from workbench.views.export import records_name


class Converted(NamedTuple):
    """What `convert_splits` wrote."""

    config: Path
    summaries: list[WriteSummary]
    """One per split, the training split first."""
    kept: list[Path]
    """The new names of the files that were in the way."""


def convert_splits(
    chosen: Recommendation,
    source: Source,
    folder: Path,
    progress_of: Callable[[str], ProgressCallback],
) -> Converted:
    """Writes the training split, any validation split, and their config into a folder.

    Nothing in the folder changes until every split is whole, so the splits never mix two formats.
    `progress_of` gives the progress callback for a split's name.
    """
    survey = chosen.internal_summary.study.survey
    config = folder / CONFIG_NAME
    # The small split comes first, so that its faults show before the large one has taken hours.
    sources = {}
    if survey.validation:
        sources["val"] = _open_validation(survey.validation, source)
    sources["train"] = source
    records = {split: folder / records_name(survey, split) for split in sources}
    for path in records.values():
        if any(data.uses(path) for data in sources.values()):
            raise LoaderError(f"{path} is the source. Convert into another folder.")

    with scratch_folder(folder) as unfinished:
        assert isinstance(unfinished, Path)
        summaries = []
        for split, path in records.items():
            summary = chosen.convert(
                sources[split], unfinished / path.name, on_error="skip", progress=progress_of(split)
            )
            summaries.append(replace(summary, path=path))
        write_text(unfinished / config.name, chosen.internal_summary.loader_toml)
        kept = _move_into_place(unfinished, list(records.values()), config)
    return Converted(config, summaries[::-1], kept)


def _move_into_place(unfinished: Path, records: list[Path], config: Path) -> list[Path]:
    """Moves the new files out of `unfinished`, and gives the new names of those in their way."""
    with reporting_os_errors("write", config.parent):
        # Earlier records need their own config, whether or not it was edited.
        is_work_there = any(path.exists() for path in records) or holds_edits(config)
        kept = move_aside(*records, config) if is_work_there else []
        for path in (*records, config):
            (unfinished / path.name).rename(path)
    return kept


def _open_validation(opening: Opening, training: Source) -> Source:
    """Opens the validation split with the training data's classes, which may have gained one."""
    validation = open_source(opening.open())
    if validation.classes and training.classes:
        return open_source(validation, classes=training.classes)
    return validation
