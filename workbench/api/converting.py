"""Converting all splits of a study's data into a folder, beside the config that loads them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from loaders import LoaderError, WriteSummary
from loaders.sources import Source, open_source
from loaders.storage import reporting_os_errors, write_text
from loaders.writing import ProgressCallback
from workbench.api.saving import holds_edits, move_aside
from workbench.api.study import Recommendation
from workbench.measuring.trials.scratch import scratch_folder
from workbench.results.study import Opening
from workbench.views.export import records_name


class Converted(NamedTuple):
    config: Path
    summaries: list[WriteSummary]
    kept: list[Path]
    """The new names of the files that were in the way."""


def convert_splits(
    chosen: Recommendation,
    source: Source,
    folder: Path,
    progress_of: Callable[[str], ProgressCallback],
) -> Converted:
    """Nothing in the folder changes until every split is whole, so they never mix two formats."""
    survey, config = chosen._view.study.survey, folder / "loader.toml"
    # The small split first, so that its faults show before the hours that the large one may take.
    sources = {"val": _validation(survey.validation, source)} if survey.validation else {}
    sources["train"] = source
    records = {split: folder / records_name(survey, split) for split in sources}
    for path in records.values():
        if any(data.uses(path) for data in sources.values()):
            raise LoaderError(f"{path} is the source. Convert into another folder.")
    with scratch_folder(folder) as staging:
        assert isinstance(staging, Path)
        summaries = []
        for split, path in records.items():
            summary = chosen.convert(
                sources[split], staging / path.name, on_error="skip", progress=progress_of(split)
            )
            summaries.append(replace(summary, path=path))
        write_text(staging / config.name, chosen._view.loader_toml())
        with reporting_os_errors("write", folder):
            # Earlier records need their own config, whether or not it was edited.
            is_work_there = any(map(Path.exists, records.values())) or holds_edits(config)
            kept = move_aside(*records.values(), config) if is_work_there else []
            for path in (*records.values(), config):
                (staging / path.name).rename(path)
    return Converted(config, summaries[::-1], kept)


def _validation(opening: Opening, training: Source) -> Source:
    """With the labels of the training data as it is now, which may have gained a class."""
    validation = open_source(opening.open())
    if validation.classes and training.classes:
        return open_source(validation, classes=training.classes)
    return validation
