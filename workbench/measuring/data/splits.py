"""The training split of some data, and the validation split that goes with it."""

import contextlib
from typing import Any

from loaders import LoaderError
from loaders.errors import format_names
from loaders.sources import (
    TRAINING,
    VALIDATION,
    ShardedReader,
    Source,
    SplitsError,
    find_split,
    open_source,
    subfolders,
)
from loaders.storage import is_folder, location
from workbench.results.study import Opening


def open_training(data: Any, **options: Any) -> Source:
    try:
        return open_source(data, **options)
    except SplitsError:
        return open_source(data, None, **options | {"split": "train"})


def validation_of(source: Source, notes: list[str]) -> Opening | None:
    """Found by name, without listing its files."""
    if source.origin is None:
        return None
    path, options = location(source.origin.path), source.origin.options
    if source.splits:
        found = find_split(source.splits, VALIDATION)
        return Opening(path=str(path), options=options | {"split": found}) if found else None
    if not (path.name.lower() in TRAINING and is_folder(path)):
        return None
    with contextlib.suppress(LoaderError):
        if (found := find_split(subfolders(path.parent), VALIDATION)) is None:
            return None
        if isinstance(source, ShardedReader):
            return Opening(path=str(path.with_name(found)), options=options)
        classes = subfolders(path.with_name(found))
        if source.classes and not (classes and set(classes) <= set(source.classes)):
            unknown = format_names(sorted(set(classes) - set(source.classes)))
            why = f"train lacks its classes {unknown}" if classes else "it has no class folders"
            notes.append(f"The {found} folder is left out of the export, because {why}.")
        elif classes == (source.classes or []):
            return Opening(path=str(path.with_name(found)), options=options)
        else:
            return Opening(path=str(path.parent), options=options | {"split": found})
    return None
