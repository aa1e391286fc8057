"""Telling splits, such as train and val, from classes and from shards, and choosing one."""

import os
import re
from collections.abc import Collection

from loaders.errors import LoaderError, did_you_mean

TRAINING = ("train", "training")
VALIDATION = ("val", "valid", "validation", "dev", "eval")
_SPLIT_NAMES = (*TRAINING, *VALIDATION, "test", "testing")
_SPLIT_IN_NAME = re.compile(rf"(?<![a-z])({'|'.join(_SPLIT_NAMES)})(?![a-z])", re.IGNORECASE)


class SplitsError(LoaderError):
    """The data has several splits, and none was chosen."""


def are_splits(folders: Collection[str]) -> bool:
    """Says whether sibling folders are splits. A lone "train" or "test" among others is a class."""
    names = {name.lower() for name in folders}
    splits = names & set(_SPLIT_NAMES)
    if not splits:
        return False
    has_training = not splits.isdisjoint(TRAINING)
    return splits == names or (len(splits) > 1 and has_training)


def split_folders(folders: Collection[str]) -> dict[str, str]:
    """Gives the folder of each split, if sibling folders are splits.

    They may be named alike around the split, as train_images and test_images are.
    """
    if are_splits(folders):
        return {name: name for name in folders}
    by_pattern: dict[str, dict[str, str]] = {}
    for name in folders:
        if split := split_in_name(name):
            by_pattern.setdefault(name.replace(split, ""), {})[split] = name
    groups = {pattern: named for pattern, named in by_pattern.items() if are_splits(named)}
    # Kaggle has train_tfrecords beside train_images.
    for pattern in sorted(groups, key=lambda pattern: "im" not in pattern.lower()):
        is_few = len(folders) <= 2 * sum(map(len, groups.values()))  # Among many, they are classes.
        if len(groups[pattern]) > 1 and is_few:
            return groups[pattern]
    return {}


def is_same_split(one: str, other: str) -> bool:
    return _matching_split([one], other) is not None


def look_like_splits(folders: Collection[str]) -> bool:
    """Says whether folders are named like train2017 and val2017, which might yet be classes."""
    splits = {(split_in_name(name) or "").lower() for name in folders}
    return len(splits) > 1 and "" not in splits and not splits.isdisjoint(TRAINING)


def split_in_name(path: str) -> str | None:
    """Finds the last split that a path mentions, as in train-00000-of-00004 or val/shard-0.tar."""
    mentions = _SPLIT_IN_NAME.findall(path)
    return mentions[-1] if mentions else None


def files_by_split(files: list[str]) -> dict[str, list[str]]:
    """Groups files by the split that each names below their common folder, if it names one."""
    common = os.path.commonpath([os.path.dirname(file) for file in files])
    groups: dict[str, list[str]] = {}
    for file in files:
        if split := split_in_name(os.path.relpath(file, common)):
            groups.setdefault(split, []).append(file)
    return groups


def find_split(splits: Collection[str], spellings: Collection[str]) -> str | None:
    """Finds the first split that has one of these lower-case names, or the one that adds a year."""
    found = [name for name in splits if name.lower() in spellings]
    with_year = [name for name in splits if name.rstrip("0123456789").lower() in spellings]
    if not found and len(with_year) == 1:
        return with_year[0]
    return found[0] if found else None


def choose_split(data_name: object, splits: Collection[str], wanted: str | None) -> str | None:
    """Returns the data's name for the wanted split, or None if it has no splits.

    "val" also finds "validation". If there is only one split, it need not be asked for.
    """
    if not splits and not wanted:
        return None
    if wanted is None:
        first = next(iter(splits))
        if len(splits) == 1:
            return first
        raise SplitsError(
            f"{data_name} holds the splits {', '.join(splits)}. Choose one with the option split, "
            f"as in loaders.Dataset(path, split={first!r})."
        )
    found = _matching_split(splits, wanted)
    if found is None:
        advice = did_you_mean(wanted, splits) if splits else "It has no splits."
        raise LoaderError(f"{data_name} has no split {wanted!r}. {advice}")
    return found


def training_split_beside(splits: Collection[str], wanted: str | None) -> str | None:
    """Finds the training split, if there is one and it is not the wanted split itself."""
    training = find_split(splits, TRAINING)
    if wanted is None or _matching_split(splits, wanted) == training:
        return None
    return training


def _matching_split(splits: Collection[str], wanted: str) -> str | None:
    if wanted in splits:
        return wanted
    groups = (group for group in (TRAINING, VALIDATION) if wanted.lower() in group)
    return find_split(splits, next(groups, [wanted.lower()]))
