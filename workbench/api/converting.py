"""Converting all splits of a study's data into a folder, beside the config that loads them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from loaders import LoaderError, WriteSummary
from loaders.records.base import Source
from loaders.sources import open_source
from loaders.storage.files import reporting_os_errors, write_text
from loaders.writing.progress import Progress
from workbench.api.saving import move_aside
from workbench.api.study import Recommendation
from workbench.measuring.scratch import scratch_folder
from workbench.results.study import Opening
from workbench.views.export import is_unedited, records_name


class Converted(NamedTuple):
    config: Path
    summaries: list[WriteSummary]
    kept: list[Path]
    """The new names of the files that were in the way."""


def convert_splits(
    chosen: Recommendation, source: Source, folder: Path, progress_of: Callable[[str], Progress]
) -> Converted:
    """Nothing in the folder changes until every split is whole, so they never mix two formats."""
    survey, config = chosen._view.study.survey, folder / "loader.toml"
    # The small split first, so that its faults show before the hours that the large one may take.
    sources = {"val": _validation(survey.validation, source)} if survey.validation else {}
    sources["train"] = source
    for path in (folder / records_name(survey, split) for split in sources):
        if any(data.uses(path) for data in sources.values()):
            raise LoaderError(f"{path} is the source. Convert into another folder.")
    with scratch_folder(folder) as staging:
        assert isinstance(staging, Path)
        summaries = [
            chosen.convert(
                data,
                staging / records_name(survey, split),
                on_error="skip",
                progress=progress_of(split),
            )
            for split, data in sources.items()
        ]
        write_text(staging / config.name, chosen._view.loader_toml())
        records = [folder / summary.path.name for summary in summaries]
        with reporting_os_errors("write", folder):
            # Earlier records need their own config, whether or not it was edited.
            is_config_needed = any(path.exists() for path in records) or (
                config.is_file() and not is_unedited(config.read_bytes())
            )
            kept = move_aside(*records, config) if is_config_needed else []
            for path in (*records, config):
                (staging / path.name).rename(path)
    moved = [replace(s, path=path) for s, path in zip(summaries, records, strict=True)]
    return Converted(config, moved[::-1], kept)


def _validation(opening: Opening, training: Source) -> Source:
    """With the labels of the training data as it is now, which may have gained a class."""
    validation = open_source(opening.open())
    if validation.classes and training.classes:
        return open_source(validation, classes=training.classes)
    return validation
