"""The checks that a study can go on: the same machine, the same data, and its Python objects."""

from collections.abc import Callable, Sequence
from typing import Any

from loaders import LoaderError, config
from loaders.introspection import plans_of
from loaders.sources import Source, exists
from loaders.storage import URL, location
from workbench.api.job import data_in, examined, functions_in
from workbench.measuring.data.changes import change_at_origin, change_in
from workbench.measuring.data.survey import open_studied
from workbench.measuring.system.machine import storage_of, this_machine
from workbench.measuring.trials.scratch import scratch_of
from workbench.results.study import Opening, StudyResult, Survey
from workbench.tuning.jobs import SweepInputs


def restore_inputs(
    study: StudyResult,
    source: Any,
    *,
    functions: Sequence[Callable[..., Any]],
    baseline: Any,
    model: Any,
) -> SweepInputs:
    """Puts together again what the trials of a study need, after it was opened from a file."""
    _check_machine_is_the_same(study)
    _move_scratch_here(study)
    survey = study.survey
    found_transform = None
    if study.present and study.present.is_source:
        if source is None:
            raise LoaderError("The study was of your DataLoader. Pass it again: resume(loader).")
        stored = None if study.present.transform_code else study.load_settings({}).transforms
        if job := examined(source, stored and config.with_functions(stored, functions)):
            source, baseline, found_transform = job.source, job.loader, job.found_transform
            functions = functions_in(job.transforms)
    if baseline is None and any(candidate.is_users for candidate in study.candidates):
        raise LoaderError("The study compares with your own loader. Pass it again as baseline.")
    opened = open_data_of(study, source)
    transforms: Any = config.with_functions(study.load_settings({}).transforms, functions)
    plans_of(transforms, survey.image_type, survey.sizes[0])  # Names any missing function.
    return SweepInputs(opened, transforms, baseline, model, found_transform)


def open_data_of(study: StudyResult, source: Any) -> Source:
    """Opens the data that a study was made of. `source` may be None if the study knows its path."""
    origin = study.survey.origin
    if source is None and origin is None:
        raise LoaderError("The study was of a Python dataset. Pass it again, as the source.")
    return open_studied(
        origin.open() if origin and source is None else data_in(source), study.survey
    )


def _check_machine_is_the_same(study: StudyResult) -> None:
    then = study.machine
    now = this_machine()
    if (then.cpu, then.cores, then.decoder) != (now.cpu, now.cores, now.decoder):
        raise LoaderError(
            f"The study began on {then.cores} cores of {then.cpu} with {then.decoder}, and this "
            f"machine has {now.cores} cores of {now.cpu} with {now.decoder}. "
            "Their timings cannot be mixed. Run a new sweep."
        )


def _move_scratch_here(study: StudyResult) -> None:
    """Gives the study a folder for trial files on this machine, if its own is on another."""
    folder = scratch_of(study)
    if folder != location(study.scratch.path):
        study.scratch = storage_of(folder)
        study.add_public_note(
            "The study was resumed on another host, so its cold trials are of two storages."
        )


def check_data_is_the_same(study: StudyResult, source: Source) -> None:
    """Compares the data with the survey. A change is noted in the study, and then raised."""
    if _is_surveyed_local_data(source, study.survey):
        # The open source may be an old listing, so the files are listed again.
        study.data_change = change_at_origin(study.survey)
    else:
        study.data_change = change_in(source, study.survey)
    if study.data_change:
        raise LoaderError(
            f"The study cannot go on, because the data has changed: {study.data_change}. "
            "Run a new sweep."
        )


def _is_surveyed_local_data(source: Source, survey: Survey) -> bool:
    """Whether the source was opened as the surveyed one was, from a path on this machine."""
    origin = source.origin
    if origin is None or Opening(**origin._asdict()) != survey.origin:
        return False
    return not URL.match(origin.path) and exists(origin.path)
