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
from loaders.storage import Location, is_folder, location
from workbench.results.study import Opening


def open_training(data: Any, **options: Any) -> Source:
    """Opens the data, or its training split if it has several."""
    try:
        return open_source(data, **options)
    except SplitsError:
        return open_source(data, None, **options | {"split": "train"})


def validation_of(source: Source, notes: list[str]) -> Opening | None:
    """Finds the source's validation split by its name, without listing its files.

    If there is one that cannot be used, the reason is added to `notes`.
    """
    if source.origin is None:
        return None
    path = location(source.origin.path)
    options = source.origin.options
    if source.splits:
        split = find_split(source.splits, VALIDATION)
        return Opening(path=str(path), options=options | {"split": split}) if split else None
    if path.name.lower() in TRAINING and is_folder(path):
        with contextlib.suppress(LoaderError):
            return _validation_beside(source, path, options, notes)
    return None


def _validation_beside(
    source: Source, train: Location, options: dict[str, Any], notes: list[str]
) -> Opening | None:
    """Finds a validation folder beside the training folder."""
    split = find_split(subfolders(train.parent), VALIDATION)
    if split is None:
        return None
    folder = train.with_name(split)
    if isinstance(source, ShardedReader):
        return Opening(path=str(folder), options=options)
    classes = subfolders(folder)
    train_classes = source.classes or []
    unknown = sorted(set(classes) - set(train_classes))
    if train_classes and (unknown or not classes):
        why = "it has no class folders"
        if unknown:
            why = f"train lacks its classes {format_names(unknown)}"
        notes.append(f"The {split} folder is left out of the export, because {why}.")
        return None
    if classes == train_classes:
        return Opening(path=str(folder), options=options)
    # Opened as a split, it numbers its classes as the training split does.
    return Opening(path=str(train.parent), options=options | {"split": split})
