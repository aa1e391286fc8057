"""Opening what was saved."""

from typing import Any

from loaders.storage.files import PathLike, as_path
from workbench.api.profile import Profile
from workbench.api.study import Study
from workbench.results.base import Document, open_document
from workbench.results.profile import ProfileResult
from workbench.results.study import StudyResult


def load(path: PathLike) -> Any:
    """Opens a saved Study or Profile. It needs no data, and runs no code."""
    kinds: dict[str, type[Document]] = {"study": StudyResult, "profile": ProfileResult}
    result = open_document(path, kinds)
    if isinstance(result, ProfileResult):
        return Profile(result)
    assert isinstance(result, StudyResult)
    return Study(result, file=as_path("The study", path).absolute())
