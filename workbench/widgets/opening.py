"""Finding the data and the study that a new workbench starts with."""

import contextlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from loaders import Dataset, LoaderError, introspection
from loaders.settings import LoadSettings
from loaders.sources import Origin, exists
from loaders.storage import as_location, as_path
from workbench.api.opening import open_saved
from workbench.api.saving import STUDY_NAME
from workbench.api.study import Study
from workbench.measuring.data.changes import change_in
from workbench.measuring.dataloaders.examining import Examined, examine, is_dataloader
from workbench.results.study import Opening, Recipe, StudyResult
from workbench.tuning.grid import checked_grid
from workbench.widgets.wishes import recall


class Found(NamedTuple):
    """What a new workbench starts with."""

    data: Any
    """Anything that `sweep` takes, or an Opening. None if the images are not on this machine."""
    study: Study | None
    study_folder: Path


def find_data_and_study(source: Any, out: Path, options: dict[str, Any]) -> Found:
    """Finds the data, and the study to show if there is one.

    `source` is data, a Study, or the path of a saved one. Given data, the study that is saved in
    `out` is taken if it is of the same data and the same job.
    """
    if isinstance(source, Study):
        return Found(_data_of(source), source, out)
    if isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".json"):
        study = open_saved(source)
        if not isinstance(study, Study):
            raise LoaderError(f"{source} is a profile, not a study. workbench.load shows it.")
        return Found(_data_of(study), study, as_path("The study", source).parent)
    with contextlib.suppress(LoaderError):
        earlier = open_saved(out / STUDY_NAME)
        if isinstance(earlier, Study):
            result = earlier.internal_result
            options = recall(out, result).standing(options)
            if result.present and result.present.is_source and is_dataloader(source):
                job = examine(source, options.get("transforms"))
                return Found(job, earlier if _is_of(job, result, options) else None, out)
            if _is_same_data(result.survey.origin, source) and _is_same_job(result, options):
                return Found(source, earlier, out)
    return Found(source, None, out)


def _is_of(job: Examined, study: StudyResult, options: dict[str, Any]) -> bool:
    """Whether a study is of this DataLoader. That has no path to go by, so its samples decide."""
    asked = options | {"transforms": job.transforms}
    assert study.present
    sentences = {"findings", "differences"}  # They depend on how many items there was time for.
    then, now = (loader.model_dump(exclude=sentences) for loader in (study.present, job.present))
    is_same_loader = then == now
    return is_same_loader and _is_same_job(study, asked) and not change_in(job.source, study.survey)


def _data_of(study: Study) -> Any:
    origin = study.internal_result.survey.origin
    if origin and exists(origin.path):
        return origin  # It is opened again, since its files may have changed.
    return study.internal_inputs.source if study.internal_inputs else None


def _is_same_data(surveyed: Opening | None, source: Any) -> bool:
    """Whether the source has the path and the options that a study was made with."""
    origin = _origin_of(source)
    if surveyed is None or origin is None or surveyed.path != origin.path:
        return False
    # Of several splits, a sweep takes the training one.
    return surveyed.options in (origin.options, origin.options | {"split": "train"})


def _origin_of(source: Any) -> Origin | None:
    if isinstance(source, str | os.PathLike):
        return Origin(str(as_location("The source", source).absolute()), {})
    if isinstance(source, Dataset):
        return introspection.source_of(source).origin
    return None


def _is_same_job(study: StudyResult, options: dict[str, Any]) -> bool:
    """Whether the study has the transforms, the ranks and the batch sizes that are asked for."""
    grid = checked_grid({"batch_size": options.get("batch_size")})
    tried_batch_sizes = {candidate.batch_size for candidate in study.candidates}
    return (
        _has_same_training_transforms(study.recipe, options)
        and _as_json(options.get("val_transforms")) == study.recipe.val_transforms
        and options.get("ranks", 1) == study.ranks
        and set(grid.get("batch_size", [])) <= tried_batch_sizes
    )


def _has_same_training_transforms(recipe: Recipe, options: dict[str, Any]) -> bool:
    transforms = _as_json(options.get("transforms"))
    if transforms is not None:
        return transforms == recipe.transforms
    if not recipe.is_assumed:
        return False
    assumed_crop_size = recipe.transforms[0]["size"][0]
    return options.get("crop_size") in (None, assumed_crop_size)


def _as_json(transforms: Any) -> list[dict[str, Any]] | None:
    """Gives a list of transforms in the form that a study keeps."""
    if transforms is None:
        return None
    described: list[dict[str, Any]] = introspection.to_json(
        LoadSettings(transforms=transforms).transforms
    )
    return described
