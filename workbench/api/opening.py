"""Opening a saved study or profile."""

from typing import Any

from loaders.errors import warn
from loaders.storage import PathLike, as_path
from workbench.api.profile import Profile
from workbench.api.study import Study
from workbench.measuring.data.changes import change_at_origin
from workbench.results.base import Document, open_document
from workbench.results.profile import ProfileResult
from workbench.results.study import StudyResult
from workbench.views import words


def load(path: PathLike) -> Any:
    """Opens a saved Study or Profile. It needs no data, and runs no code.

    If a study's data is on this machine and has changed since, that gets a warning.
    """
    opened = open_saved(path)
    if isinstance(opened, Study):
        warn_if_data_changed(opened)
    return opened


def open_saved(path: PathLike) -> Study | Profile:
    """Opens the file alone, without a look at the data."""
    kinds: dict[str, type[Document]] = {"study": StudyResult, "profile": ProfileResult}
    result = open_document(path, kinds)
    if isinstance(result, ProfileResult):
        return Profile(result)
    assert isinstance(result, StudyResult)
    return Study(result, file=as_path("The study", path).absolute())


def warn_if_data_changed(study: Study) -> None:
    """Compares the data at the study's path with its survey. Its reports then show any change."""
    result = study.internal_result
    result.data_change = change_at_origin(result.survey)
    if result.data_change:
        warn(words.data_change_warning(result))
